// From a pc and registers to a data address; and from a variable's name to its bytes.
#include "binary/accesses.h"
#include "binary/workshop.h"

#include <string.h>

#define START 0x1000
#define BIAS 0x7000000
#define THREAD_POINTER 0x9000000
#define R(number) (((uint64_t)(number) + 1) << 16)
#define NO_ADDRESS 1
#define CODE(text) text, sizeof(text) - 1

enum {
    AX,
    CX,
    DX,
    BX,
    SP,
    BP,
    SI,
    DI
};

struct example {
    const char *what, *code;
    size_t bytes, pc;
    unsigned size;
    char operation;
    uint64_t address;
};

static struct access_rule rule_for(const void *code, size_t bytes, size_t pc,
                                   enum access_cause cause)
{
    return access_rule_in((struct access_code){code, START, START + bytes}, START + pc, cause);
}

static void check(const struct example *example, enum access_cause cause)
{
    struct access_registers registers = {.thread_pointer = THREAD_POINTER, .bias = BIAS};
    for (int i = 0; i < ACCESS_REGISTERS; i++)
        registers.general[i] = R(i);
    struct access_rule rule = rule_for(example->code, example->bytes, example->pc, cause);
    uint64_t address = NO_ADDRESS;
    access_address(&rule, &registers, &address);
    int operation = !rule.size ? '-' : rule.is_atomic ? 'a' : rule.writes ? 'w' : 'r';
    if (rule.size != example->size || operation != example->operation ||
        address != example->address)
        fail_msg("%s: %c of %u bytes at %#lx", example->what, operation, rule.size, address);
}

static void a_sample_blames_the_instruction_that_has_just_finished(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"mov 8(%rdi,%rsi,4),%eax", CODE("\x8b\x44\xb7\x08\xc3"), 4, 4, 'r', R(DI) + 4 * R(SI) + 8},
        {"incb -1(%rbx)", CODE("\xfe\x43\xff\xc3"), 3, 1, 'w', R(BX) - 1},
        {"lock incq 16(%rip)", CODE("\xf0\x48\xff\x05\x10\0\0\0\xc3"), 8, 8, 'a',
         BIAS + START + 24},
        {"xchg %eax,(%rdx)", CODE("\x87\x02\xc3"), 2, 4, 'a', R(DX)},
        {"vmovupd %ymm0,(%r9)", CODE("\xc4\xc1\x7d\x11\x01\xc3"), 5, 32, 'w', R(9)},
        {"vmovupd 64(%rax),%zmm0", CODE("\x62\xf1\xfd\x48\x10\x40\x01\xc3"), 7, 64, 'r',
         R(AX) + 64},
        {"mov %fs:-8,%rax", CODE("\x64\x48\x8b\x04\x25\xf8\xff\xff\xff\xc3"), 9, 8, 'r',
         THREAD_POINTER - 8},
        {"cmp %eax,(%rdi); jne", CODE("\x39\x07\x75\xfc\xc3"), 4, 4, 'r', R(DI)},
        {"the next, after arithmetic", CODE("\xff\xc0\x48\x8b\x00"), 2, 8, 'r', R(AX)},
        {"rep movsb, in its middle", CODE("\x8b\x03\xf3\xa4"), 2, 1, 'w', R(DI)},
        {"lea", CODE("\x48\x8d\x47\x08\xc3"), 4, 0, '-', NO_ADDRESS},
        {"a long nop", CODE("\x0f\x1f\x40\x00\xc3"), 4, 0, '-', NO_ADDRESS},
        {"prefetcht0", CODE("\x0f\x18\x0f\xc3"), 3, 0, '-', NO_ADDRESS},
        {"a gather", CODE("\xc4\xe2\x6d\x90\x04\x8f\xc3"), 6, 0, '-', NO_ADDRESS},
        {"call *(%rax), after its return", CODE("\xff\x10\xc3"), 2, 0, '-', NO_ADDRESS},
        {"a loop's head", CODE("\x8b\x07\xff\xc8\x75\xfc"), 2, 0, '-', NO_ADDRESS},
        {"a long jump's target", CODE("\x8b\x07\xff\xc8\xe9\xf9\xff\xff\xff"), 2, 0, '-',
         NO_ADDRESS},
        {"bts %rax,(%rdi)", CODE("\x48\x0f\xab\x07\xc3"), 4, 8, 'w', NO_ADDRESS},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        check(&examples[i], ACCESS_TIMER);
}

static void an_overwritten_register_is_recovered_only_where_that_is_sound(void **state)
{
    (void)state;
    static const struct example examples[] = {
        {"a list's link", CODE("\x48\x8b\x00\xc3"), 3, 8, 'r', NO_ADDRESS},
        {"lea 8(%rdi),%rax first", CODE("\x48\x8d\x47\x08\x48\x8b\x00\xc3"), 7, 8, 'r', R(DI) + 8},
        {"movslq %esi,%rax first", CODE("\x48\x63\xc6\x8b\x04\x87\xc3"), 6, 4, 'r',
         R(DI) + 4 * R(SI)},
        {"its source has changed", CODE("\x48\x89\xf8\x31\xff\x8b\x00\xc3"), 7, 4, 'r', NO_ADDRESS},
        {"a branch comes between", CODE("\x48\x89\xf8\x48\x8b\x00\x75\xfb"), 6, 8, 'r', NO_ADDRESS},
        {"a call comes between", CODE("\x48\x89\xd8\xff\xd1\x8b\x00\xc3"), 7, 4, 'r', NO_ADDRESS},
    };
    for (size_t i = 0; i < COUNT_OF(examples); i++)
        check(&examples[i], ACCESS_TIMER);
}

static void a_trap_blames_only_what_has_run(void **state)
{
    (void)state;
    check(&(struct example){"a loop's head", CODE("\x8b\x07\xff\xc8\x75\xfc"), 2, 4, 'r', R(DI)},
          ACCESS_TRAP);
    check(&(struct example){"the next", CODE("\xff\xc0\x48\x8b\x00"), 2, 0, '-', NO_ADDRESS},
          ACCESS_TRAP);
}

static void a_loop_with_a_pause_is_a_wait(void **state)
{
    (void)state;
    assert_true(rule_for(CODE("\xf3\x90\x8b\x07\x85\xc0\x75\xf8"), 4, ACCESS_TIMER).is_spinning);
    assert_false(rule_for(CODE("\x66\x90\x8b\x07\x85\xc0\x75\xf8"), 4, ACCESS_TIMER).is_spinning);
}

struct machine { // assembles instructions and carries them out
    uint8_t code[128];
    size_t size;
    struct access_registers registers;
};

static void emit(struct machine *machine, const uint8_t *bytes, size_t count)
{
    memcpy(machine->code + machine->size, bytes, count);
    machine->size += count;
}
#define EMIT(machine, ...) \
    emit(machine, (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))

// Emits `opcode displacement(base,index,scale),to`, and returns that address.
static uint64_t emit_indexed(struct machine *machine, uint8_t opcode, unsigned to, uint64_t *seed)
{
    unsigned base = workshop_random(seed, 4), index = workshop_random(seed, 4);
    unsigned scale = workshop_random(seed, 4), displacement = workshop_random(seed, 256);
    EMIT(machine, 0x48, opcode, 0x44 | to << 3, scale << 6 | index << 3 | base, displacement);
    const uint64_t *values = machine->registers.general;
    return values[base] + (values[index] << scale) + (uint64_t)(int8_t)displacement;
}

static void emit_arithmetic(struct machine *machine, uint64_t *seed)
{
    uint64_t *values = machine->registers.general;
    unsigned to = workshop_random(seed, 4), from = workshop_random(seed, 4);
    unsigned both = 0xc0 | to << 3 | from, small = workshop_random(seed, 256);
    uint64_t a = values[to], b = values[from];
    const struct {
        uint8_t bytes[4], size;
        uint64_t result;
    } choices[] = {
        {{0x48, 0x8b, both}, 3, b},
        {{0x8b, both}, 2, (uint32_t)b},
        {{0x48, 0x63, both}, 3, (uint64_t)(int32_t)b},
        {{0x48, 0x03, both}, 3, a + b},
        {{0x03, both}, 2, (uint32_t)(a + b)},
        {{0x48, 0x2b, both}, 3, a - b},
        {{0x48, 0x33, both}, 3, a ^ b},
        {{0x8a, both}, 2, (a & ~UINT64_C(0xff)) | (uint8_t)b},
        {{0x48, 0x83, 0xc0 | to, small}, 4, a + (uint64_t)(int8_t)small},
        {{0x48, 0xc1, 0xe0 | to, small % 8}, 4, a << small % 8},
    };
    size_t choice = workshop_random(seed, COUNT_OF(choices) + 2);
    if (choice < COUNT_OF(choices))
        emit(machine, choices[choice].bytes, choices[choice].size);
    values[to] =
        choice < COUNT_OF(choices) ? choices[choice].result : emit_indexed(machine, 0x8d, to, seed);
}

static uint64_t random_word(uint64_t *seed)
{
    return (uint64_t)workshop_random(seed, UINT32_MAX) << 32 | workshop_random(seed, UINT32_MAX);
}

static void any_address_that_is_given_is_the_true_one(void **state)
{
    (void)state;
    uint64_t seed = 1;
    int recovered = 0;
    for (int round = 0; round < 20000; round++) {
        struct machine machine = {0};
        for (int i = 0; i < ACCESS_REGISTERS; i++)
            machine.registers.general[i] = random_word(&seed);
        for (unsigned left = workshop_random(&seed, 10); left--;)
            emit_arithmetic(&machine, &seed);
        unsigned to = workshop_random(&seed, 4);
        uint64_t truth = emit_indexed(&machine, 0x8b, to, &seed), address;
        machine.registers.general[to] = random_word(&seed);
        uint8_t sib = machine.code[machine.size - 2];
        bool is_lost = (sib & 7) == to || (sib >> 3 & 7) == to;
        struct access_rule rule = rule_for(machine.code, machine.size, machine.size, ACCESS_TIMER);
        bool is_given = access_address(&rule, &machine.registers, &address);
        assert_true(is_given ? address == truth : is_lost);
        recovered += is_given && is_lost;
    }
    assert_true(recovered > 500);
}

static void check_variable(struct binary *binary, const char *text, uint64_t bytes,
                           const char *name)
{
    uint64_t address, size;
    struct weft_error err = {0};
    char found[BINARY_NAME_MAX];
    if (!binary_variable_find(binary, text, &address, &size, &err))
        fail_msg("%s: %s", text, err.text);
    assert_int_equal(size, bytes);
    assert_true(binary_variable_name(binary, address, true, found));
    assert_string_equal(found, name);
}

static void check_refusal(struct binary *binary, const char *text, const char *why)
{
    uint64_t address, size;
    struct weft_error err = {0};
    assert_false(binary_variable_find(binary, text, &address, &size, &err));
    assert_int_equal(err.code, *why ? WEFT_ERR_USAGE : WEFT_OK);
    assert_non_null(strstr(err.text, why));
}

static void a_name_leads_to_its_bytes_and_back(void **state)
{
    (void)state;
    workshop_write("data.c", "struct { int id; struct { short a, b; } cells[3][5]; } grid;\n"
                             "long row[7]; __thread long own[2];\n");
    workshop_run("gcc -g -shared -fPIC data.c -o data.so && gcc -shared -fPIC data.c -o bare.so");
    struct binary *binary = workshop_binary("data.so");
    check_variable(binary, "grid", 64, "grid.id");
    check_variable(binary, "grid.cells[2]", 20, "grid.cells[2][0].a");
    check_variable(binary, "grid.cells[1][4].b", 2, "grid.cells[1][4].b");
    check_refusal(binary, "gri", "");
    check_refusal(binary, "grid.cell", "no field 'cell'");
    check_refusal(binary, "grid[0]", "not an array");
    check_refusal(binary, "row[7]", "outside the array's 7");
    check_refusal(binary, "row[-1]", "outside");
    check_refusal(binary, "row[1", "an index");
    check_refusal(binary, "grid.cells[1].a", "an index");
    assert_int_equal(binary_variable_element_bytes(binary, binary_find_symbol(binary, "row")), 8);
    assert_int_equal(binary_thread_local_bytes(binary), 16);
    binary_free(binary);
    binary = workshop_binary("bare.so");
    check_variable(binary, "row", 56, "row");
    check_refusal(binary, "row[1]", "debug information");
    binary_free(binary);
}

static void fortran_has_its_own_bounds_order_and_case(void **state)
{
    (void)state;
    workshop_need("gfortran");
    workshop_write("field.f90", "module field\n real(8) :: u(0:2, 4)\nend module\n");
    workshop_run("gfortran -g -shared -fPIC field.f90 -o field.so");
    struct binary *binary = workshop_binary("field.so");
    check_variable(binary, "U(2,3)", 8, "field::u(2,3)");
    check_variable(binary, "field::u", 96, "field::u(0,1)");
    check_refusal(binary, "u(1)", "one for each dimension");
    binary_free(binary);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sample_blames_the_instruction_that_has_just_finished),
        cmocka_unit_test(an_overwritten_register_is_recovered_only_where_that_is_sound),
        cmocka_unit_test(a_trap_blames_only_what_has_run),
        cmocka_unit_test(a_loop_with_a_pause_is_a_wait),
        cmocka_unit_test(any_address_that_is_given_is_the_true_one),
        cmocka_unit_test(a_name_leads_to_its_bytes_and_back),
        cmocka_unit_test(fortran_has_its_own_bounds_order_and_case),
    };
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
