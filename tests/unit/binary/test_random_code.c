// Random tangles of tiny functions must act the same patched and unpatched, with exact counts, and
// still do so as their probes are taken out.
#include "binary/rig.h"
#include "binary/workshop.h"

#include <stdio.h>

enum {
    GROUPS = 40,
    GROUP_SIZE = 5, // functions lead only to later ones of their group, so every run ends
    FUNCTIONS = GROUPS * GROUP_SIZE,
    MAX_ITEMS = 7,
    FUEL = 4, // bounds the backward branches
};

static bool jumped_into[FUNCTIONS];

struct writer {
    FILE *out;
    uint64_t seed;
    unsigned items[FUNCTIONS];
};

static unsigned pick(struct writer *writer, unsigned bound)
{
    return workshop_random(&writer->seed, bound);
}

static const char *width(struct writer *writer)
{
    return pick(writer, 4) ? "" : "{disp32} ";
}

static void write_item(struct writer *writer, unsigned function, unsigned item)
{
    static const char *const plain[] = {"cmc",
                                        "inc %eax",
                                        "adc %ecx,%eax",
                                        "rol $5,%eax",
                                        "xor $7777,%eax",
                                        "adc .Lvalue(%rip),%eax",
                                        "nop",
                                        "mov $77,%r8d",
                                        "lea 3(%rax),%r9",
                                        "push %rax; adc (%rsp),%eax; pop %r8",
                                        "push %r9; push %rcx; pop %r8; pop %r9",
                                        "cmpl $9,.Lvalue(%rip)",
                                        "endbr64"};
    static const char *const conditions[] = {"jc", "jz", "js", "jp", "jnc"};
    FILE *out = writer->out;
    unsigned later_functions = GROUP_SIZE - 1 - function % GROUP_SIZE;
    unsigned other = later_functions ? function + 1 + pick(writer, later_functions) : 0;
    unsigned ahead = item + 1 + pick(writer, writer->items[function] - item);
    const char *condition = conditions[pick(writer, COUNT_OF(conditions))];
    switch (pick(writer, later_functions ? 14 : 9)) {
    case 0:
        fprintf(out, "%s%s .L%u_%u\n", width(writer), condition, function, ahead);
        break;
    case 1:
        fprintf(out, "%s .L%u_%u\n", pick(writer, 2) ? "loop" : "jrcxz", function, ahead);
        break;
    case 2:
        fprintf(out, "dec %%ecx; %sjg .L%u_%u\n", width(writer), function, pick(writer, item + 1));
        break;
    case 3:
        fprintf(out, "%s 1f; ret; 1:\n", condition);
        break;
    case 9:
        fprintf(out, "call f%u\n", other);
        break;
    case 10:
        fprintf(out, pick(writer, 2) ? "call *.Lpointer%u(%%rip)\n" : "call *%%rdx\n", other);
        break;
    case 11:
    case 12:
        jumped_into[other] = true;
        fprintf(out, "%s%s .L%u_%u\n", width(writer), condition, other,
                pick(writer, writer->items[other] + 1));
        break;
    default:
        fprintf(out, "%s\n", plain[pick(writer, COUNT_OF(plain))]);
    }
}

static char *write_library(uint64_t seed)
{
    memset(jumped_into, 0, sizeof jumped_into);
    char *text;
    size_t size;
    struct writer writer = {open_memstream(&text, &size), seed, {0}};
    for (unsigned i = 0; i < FUNCTIONS; i++)
        writer.items[i] = pick(&writer, MAX_ITEMS + 1);
    fputs(RIG_PRELUDE ".data\n.Lvalue: .quad 12345\n", writer.out);
    for (unsigned i = 0; i < FUNCTIONS; i++) {
        fprintf(writer.out, ".data\n.Lpointer%u: .quad f%u\nfn f%u\n", i, i, i);
        for (unsigned item = 0; item < writer.items[i]; item++) {
            fprintf(writer.out, ".L%u_%u: ", i, item);
            write_item(&writer, i, item);
        }
        fprintf(writer.out, ".L%u_%u: ", i, writer.items[i]);
        unsigned ending = (i + 1) % GROUP_SIZE ? pick(&writer, 6) : 2;
        if (ending == 0)
            fprintf(writer.out, "%sjmp .L%u_0\n", width(&writer), i + 1);
        else
            fputs(ending == 1 ? "inc %eax\n" : "ret\n", writer.out); // 1 runs on into the next
        fprintf(writer.out, "end f%u\n.fill %u,1,%u\n", i, pick(&writer, 3) ? 0 : pick(&writer, 14),
                ending == 1 || pick(&writer, 2) ? 0x90 : 0xcc);
    }
    fclose(writer.out);
    return text;
}

static struct run run_function(struct rig *rig, size_t function)
{
    return rig_run(rig, function, FUEL, function - function % GROUP_SIZE + GROUP_SIZE - 1);
}

static void compare_runs(struct rig *rig, const struct run *expected, const bool *counting,
                         const bool *tapped)
{
    for (size_t i = 0; i < FUNCTIONS; i++) {
        struct run run = run_function(rig, i);
        assert_int_equal(run.result, expected[i].result);
        for (size_t callee = 0; callee < FUNCTIONS; callee++) {
            uint64_t calls = counting[callee] ? map_get(&expected[i].calls, callee) : 0;
            // A tap also counts another function's jumps into the middle, which compilers never
            // make.
            if (tapped[callee] && counting[callee] && jumped_into[callee])
                assert_true(map_get(&run.calls, callee) >= calls);
            else
                assert_int_equal(map_get(&run.calls, callee), calls);
        }
        map_fini(&run.calls);
    }
}

static void try_seed(uint64_t seed, size_t *requested, size_t *refused, size_t *gated)
{
    WEFT_SCOPED(memory_drop) char *assembly = write_library(seed);
    struct rig rig;
    rig_init(&rig, assembly);
    assert_int_equal(rig.function_count, FUNCTIONS);
    struct run expected[FUNCTIONS];
    unsigned one_in = 1 + seed % 3;
    for (size_t i = 0; i < FUNCTIONS; i++) {
        expected[i] = run_function(&rig, i);
        if (!workshop_random(&seed, one_in))
            rig_request(&rig, i, workshop_random(&seed, 8) ? STUB_PROBE : STUB_WRAPPER);
    }
    rig_plan(&rig);
    rig_patch(&rig);
    bool counting[FUNCTIONS] = {0}, tapped[FUNCTIONS] = {0};
    VECTOR_EACH (request, &rig.requests) {
        counting[request->id] = !request->refusal && request->kind == STUB_PROBE;
        *refused += request->refusal != NULL;
    }
    *requested += rig.requests.count;
    compare_runs(&rig, expected, counting, tapped);

    // To a cell; out; back through a gate; and traced again.
    struct controls controls[FUNCTIONS] = {0};
    struct poke openings[FUNCTIONS] = {0};
    for (int stage = 0; stage < 4; stage++) {
        for (size_t i = 0; i < rig.requests.count; i++) {
            const struct stub_request *request = &rig.requests.items[i];
            struct controls *own = &controls[i];
            if (!stage && !request->refusal && workshop_random(&seed, 4))
                *own = rig_count(&rig, i);
            bool counts = request->kind == STUB_PROBE || i % 3; // see rig_count()
            if (!stage && own->cell_count)
                counting[request->id] = counts;
            if (stage == 1 && own->shunt.size) {
                rig_poke(own->restore.size ? &own->restore : &own->shunt);
                counting[request->id] = false;
                openings[i] = poke_reversed(own->shunt);
                if (own->restore.size)
                    openings[i].size = 0;
                size_t choice = workshop_random(&seed, 32);
                bool fits = own->restore.size && rig_fit_gate(&rig, i, own, choice, &openings[i]);
                tapped[request->id] = fits && choice % 2;
                *gated += fits;
            }
            if (stage == 2 && openings[i].size) {
                rig_poke(&openings[i]);
                counting[request->id] = counts;
            }
            if (stage == 3 && own->retrace.size)
                rig_poke(&own->retrace);
        }
        compare_runs(&rig, expected, counting, tapped);
    }
    for (size_t i = 0; i < FUNCTIONS; i++)
        map_fini(&expected[i].calls);
    rig_fini(&rig);
}

static void patched_code_acts_like_the_original(void **state)
{
    (void)state;
    const char *wanted = getenv("WEFT_TEST_SEEDS");
    uint64_t seeds = wanted ? strtoull(wanted, NULL, 10) : 12;
    size_t requested = 0, refused = 0, gated = 0;
    for (uint64_t seed = 1; seed <= seeds; seed++)
        try_seed(seed, &requested, &refused, &gated);
    print_message("%zu of %zu requests refused; %zu had a gate\n", refused, requested, gated);
    assert_true(gated * 10 > requested);
    assert_true(refused * 4 < requested); // refusing everything would pass too
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(patched_code_acts_like_the_original)};
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
