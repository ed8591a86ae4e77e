#include "binary/rig.h"

#include "binary/workshop.h"
#include "protocol/raw.h"
#include "protocol/x86_64/stub.h"

#include <dlfcn.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#define MAX_STEPS 100000
#define PAGE_BYTES 4096
#define CELLS_BYTES (1 << 17)

uint64_t rig_step_through(uint64_t fuel, uint64_t function, uint64_t helper);
void rig_resume(void);
__asm__(".text\n"
        "rig_step_through: mov %rdi,%rcx; xor %eax,%eax\n"
        "    pushfq; orl $0x100,(%rsp); popfq\n" // the trap flag
        "    call *%rsi\n"
        "    pushfq; andl $~0x100,(%rsp); popfq; ret\n"
        "rig_resume: xchg %rax,(%rsp); jmp *(%rsp)\n");

static struct step {
    uint64_t pc, sp, rax;
} steps[MAX_STEPS];
static volatile size_t step_count;

// What a cell takes for the agent's record of the thread, and for the counts that it leads to.
static int64_t counts[1024];
static __thread int64_t *self = counts;

static void note_step(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (step_count == MAX_STEPS)
        abort(); // the code is lost in a loop
    steps[step_count++] = (struct step){registers[REG_RIP], registers[REG_RSP], registers[REG_RAX]};
}

void rig_init(struct rig *rig, const char *assembly)
{
    static unsigned serial;
    char path[32];
    snprintf(path, sizeof path, "./rig%u.so", serial++);
    workshop_write("rig.s", assembly);
    workshop_run("cc -shared -nostdlib -Wl,-Bsymbolic -Wl,-z,notext rig.s -o %s", path);
    *rig = (struct rig){.binary = workshop_binary(path), .library = dlopen(path, RTLD_NOW)};
    struct link_map *loaded;
    assert_non_null(rig->library);
    assert_int_equal(dlinfo(rig->library, RTLD_DI_LINKMAP, &loaded), 0);
    rig->place.bias = loaded->l_addr;
    rig->function_count = binary_functions(rig->binary, &rig->functions);
}

void rig_fini(struct rig *rig)
{
    if (rig->place.image)
        munmap((void *)(rig->place.image - CELLS_BYTES),
               CELLS_BYTES + plan_shape(rig->plan).image_bytes);
    MAP_EACH (page, &rig->landing_pages)
        munmap((void *)page->key, PAGE_BYTES);
    map_fini(&rig->landing_pages);
    map_fini(&rig->landing_bytes);
    plan_free(rig->plan);
    dlclose(rig->library);
    binary_free(rig->binary);
    vector_fini(&rig->requests);
    map_fini(&rig->visited);
}

size_t rig_function(struct rig *rig, const char *name)
{
    ptrdiff_t index = workshop_find(rig->binary, name);
    if (index < 0)
        fail_msg("no function is called %s", name);
    return (size_t)index;
}

void rig_request(struct rig *rig, size_t function, enum stub_kind kind)
{
    vector_push(&rig->requests, (struct stub_request){.address = rig->functions[function].address,
                                                      .kind = kind,
                                                      .id = (uint32_t)function});
}

void rig_plan(struct rig *rig)
{
    rig->plan = plan_new(rig->binary, rig->requests.items, rig->requests.count);
}

void rig_poke(const struct poke *poke)
{
    uint64_t page = poke->address / PAGE_BYTES * PAGE_BYTES;
    assert_int_equal(mprotect((void *)page, poke->address + poke->size - page,
                              PROT_READ | PROT_WRITE | PROT_EXEC),
                     0);
    assert_memory_equal((void *)poke->address, poke->before, poke->size);
    memcpy((void *)poke->address, poke->after, poke->size);
}

static uint8_t *map_near(uint64_t address, size_t size)
{
    for (uint64_t distance = 1 << 24; distance < 1 << 30; distance += 1 << 24) {
        void *image = mmap((void *)(address - distance), size, PROT_READ | PROT_WRITE | PROT_EXEC,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
        if (image != MAP_FAILED)
            return image;
    }
    abort();
}

void rig_patch(struct rig *rig)
{
    struct plan_shape shape = plan_shape(rig->plan);
    uint8_t *image = map_near(rig->place.bias, CELLS_BYTES + shape.image_bytes) + CELLS_BYTES;
    rig->cells = rig->place.image = (uintptr_t)image;
    struct poke *pokes = memory_zeroed(shape.poke_count, sizeof *pokes);
    plan_place(rig->plan, rig->place, image, pokes);
    uint64_t *slots = (uint64_t *)image;
    slots[STUB_SLOT_TRACED] = slots[STUB_SLOT_SLOW] = (uintptr_t)rig_resume;
    VECTOR_EACH (request, &rig->requests)
        if (request->kind == STUB_WRAPPER && !request->refusal)
            slots[request->slot] = rig->place.image + request->body;
    for (size_t i = 0; i < shape.poke_count; i++) {
        assert_true(!i || pokes[i - 1].address + pokes[i - 1].size <= pokes[i].address);
        rig_poke(&pokes[i]);
    }
    free(pokes);
}

static struct probe_place place_of(const struct rig *rig, size_t request)
{
    return (struct probe_place){rig->binary, rig->plan, rig->place, request};
}

static struct cell_setup next_cell(struct rig *rig, size_t request)
{
    rig->cells -= CELL_BYTES;
    return (struct cell_setup){rig->cells, rig->requests.items[request].id,
                               (int32_t)((char *)&self - (char *)__builtin_thread_pointer()),
                               1 << 30};
}

struct controls rig_count(struct rig *rig, size_t request)
{
    struct controls controls;
    struct cell_setup setup = next_cell(rig, request);
    if (!controls_make(place_of(rig, request), setup, &controls)) {
        setup = next_cell(rig, request);
        assert_true(controls_make(place_of(rig, request), setup, &controls));
    }
    for (size_t i = 0; i < controls.cell_count; i++)
        memcpy((void *)(rig->cells = setup.address - i * CELL_BYTES), controls.cells[i],
               CELL_BYTES);
    if (controls.cell_count > 1) // each of a wrapper's ways, by turns
        ((uint8_t *)setup.address)[1] = FORK_WRAP + request % 3 * CELL_FORK_WAY_BYTES;
    assert_true(poke_is_atomic(&controls.to_cell));
    rig_poke(&controls.to_cell);
    return controls;
}

static bool claim_landing(struct rig *rig, uint64_t address, size_t size)
{
    for (uint64_t at = address; at < address + size; at++) {
        uint64_t page = at / PAGE_BYTES * PAGE_BYTES;
        if (map_get(&rig->landing_bytes, at) ||
            (!map_get(&rig->landing_pages, page) &&
             mmap((void *)page, PAGE_BYTES, PROT_READ | PROT_WRITE | PROT_EXEC,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == MAP_FAILED))
            return false;
        map_put(&rig->landing_pages, page, 1);
        map_put(&rig->landing_bytes, at, 1);
    }
    return true;
}

bool rig_fit_gate(struct rig *rig, size_t request, const struct controls *controls, size_t choice,
                  struct poke *opening)
{
    int32_t distance;
    memcpy(&distance, controls->to_cell.after + 1, sizeof distance);
    uint64_t cell = controls->to_cell.address + controls->to_cell.size + (uint64_t)distance;
    struct gate gates[GATE_MAX_CHOICES];
    bool taps = choice % 2;
    size_t count = (taps ? controls_find_taps : controls_find_gates)(place_of(rig, request), gates);
    struct cell_setup tap = next_cell(rig, request);
    cell = taps ? tap.address : cell;
    for (size_t i = 0; i < count; i++) {
        const struct gate *gate = &gates[(choice / 2 + i) % count];
        uint8_t code[LANDING_MAX_BYTES];
        size_t size = controls_write_landing(gate, cell, code), changed = 0;
        for (size_t at = 0; at < gate->opening.size; at++)
            changed += gate->opening.before[at] != gate->opening.after[at];
        assert_int_equal(changed, 1);
        if (!claim_landing(rig, gate->landing, size))
            continue;
        memcpy((void *)gate->landing, code, size);
        if (taps)
            controls_make_tap(place_of(rig, request), gate, tap, (uint8_t *)tap.address);
        *opening = gate->opening;
        return true;
    }
    return false;
}

static uint64_t place_key(uint64_t pc, uint64_t sp)
{
    return pc << 16 ^ (steps[0].sp - sp);
}

static void count_call(struct run *run, uint64_t function)
{
    map_put(&run->calls, function, map_get(&run->calls, function) + 1);
}

// A function is called when its entry is reached by a call, or from the code of another.
static void study_original(struct rig *rig, struct run *run)
{
    ptrdiff_t before = -1;
    for (size_t i = 0; i < step_count; i++) {
        uint64_t address = steps[i].pc - rig->place.bias;
        ptrdiff_t now = binary_function_at(rig->binary, address);
        map_put(&rig->visited, place_key(steps[i].pc, steps[i].sp), 1);
        if (now >= 0 && address == rig->functions[now].address &&
            (now != before || steps[i].sp < steps[i - 1].sp))
            count_call(run, (uint64_t)now);
        before = now;
    }
}

static void check_row(const struct rig *rig, const struct step *step)
{
    struct plan_shape shape = plan_shape(rig->plan);
    const struct stub_row *row = (const struct stub_row *)(rig->place.image + shape.rows_offset);
    uint64_t offset = step->pc - rig->place.image;
    for (size_t left = shape.row_count - 1; left && row[1].offset <= offset; left--)
        row++;
    uint64_t lower = row->shape == STUB_ROW_PUSHED ? 8 : 0, inside = offset - row->offset;
    if (row->shape == STUB_ROW_PROLOGUE && inside >= STUB_PUSH_AT)
        lower = STUB_RED_ZONE + (inside >= STUB_PUSHED_AT ? 8 : 0);
    uint64_t origin = rig->place.image + (uint64_t)row->origin;
    assert_true(map_get(&rig->visited, place_key(origin, step->sp + lower)));
}

static void study_patched(struct rig *rig, struct run *run)
{
    for (size_t i = 0; i < step_count; i++) {
        if (steps[i].pc - rig->place.image < plan_shape(rig->plan).image_bytes)
            check_row(rig, &steps[i]);
        unsigned depth = 0;
        uint64_t pc = steps[i].pc;
        if (map_get(&rig->landing_bytes, pc))
            pc = landing_locate(pc, &depth);
        if (pc >= rig->cells && pc < rig->place.image) {
            struct cell_place place = cell_locate(pc);
            struct step stood_for = {place.address, steps[i].sp + depth + place.depth, 0};
            if (place.in_module)
                assert_true(map_get(&rig->visited, place_key(stood_for.pc, stood_for.sp)));
            else
                check_row(rig, &stood_for);
        }
        if (steps[i].pc != (uintptr_t)rig_resume)
            continue;
        uint32_t tag;
        memcpy(&tag, (const char *)steps[i].rax + STUB_TAG_FROM_RESUME, sizeof tag);
        if (tag >> RAW_KIND_SHIFT == STUB_TAG_GUARD)
            run->guard_hits++;
        else
            count_call(run, tag & RAW_ID_MASK);
    }
    for (size_t function = 0; function < rig->function_count; function++)
        for (int64_t left = counts[CELL_COUNTERS / 8 + function]; left; left--)
            count_call(run, function);
}

struct run rig_run(struct rig *rig, size_t function, uint64_t fuel, size_t helper)
{
    struct sigaction action = {.sa_sigaction = note_step, .sa_flags = SA_SIGINFO};
    sigaction(SIGTRAP, &action, NULL);
    step_count = 0;
    // With so little fuel, the later calls go the slow way.
    memset(counts, 0, sizeof counts);
    counts[CELL_FUEL / 8] = 5;
    struct run run = {.result =
                          rig_step_through(fuel, rig->place.bias + rig->functions[function].address,
                                           rig->place.bias + rig->functions[helper].address)};
    assert_true(step_count > 0);
    if (rig->place.image)
        study_patched(rig, &run);
    else
        study_original(rig, &run);
    return run;
}
