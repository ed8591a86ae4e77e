#include "binary/workshop.h"
#include "binary/x86_64/relocate.h"

#define BYTES(...) (const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__})

// What comes before the jump of an emulated call that returns to 0x10NN.
#define CALL_RETURNING_TO(low)                                                                     \
    0xe8, 9, 0, 0, 0, 0xcc, low, 0x10, 0, 0, 0, 0, 0, 0, 0x48, 0x8d, 0x64, 0x24, 0x08, 0xff, 0x35, \
        0xed, 0xff, 0xff, 0xff

// Moves one instruction from 0x1000 to 0x2000.
static void expect(const uint8_t *before, size_t size, const uint8_t *after, size_t after_size)
{
    struct instruction instruction;
    assert_true(instruction_decode(before, size, 0, &instruction));
    assert_int_equal(instruction.size, size);
    assert_false(instruction.is_immovable);
    struct plan *plan = NEW(struct plan);
    uint32_t displacement_at = relocate_instruction(plan, &instruction);
    if (displacement_at)
        relocate_aim_at_module(plan, displacement_at, instruction.target);
    uint8_t image[128];
    plan_place(plan, (struct plan_place){.bias = 0x1000, .image = 0x2000}, image, NULL);
    assert_int_equal(plan_shape(plan).rows_offset, after_size);
    assert_memory_equal(image, after, after_size);
    plan_free(plan);
}

static void plain_instructions_are_copied(void **state)
{
    (void)state;
    expect(BYTES(0xf3, 0x0f, 0x1e, 0xfa), BYTES(0xf3, 0x0f, 0x1e, 0xfa)); // endbr64
    expect(BYTES(0xff, 0xe0), BYTES(0xff, 0xe0));                         // jmp rax
    // mov rax, fs:[0x28] is absolute, though it has a 32-bit displacement and no base
    expect(BYTES(0x64, 0x48, 0x8b, 0x04, 0x25, 0x28, 0, 0, 0),
           BYTES(0x64, 0x48, 0x8b, 0x04, 0x25, 0x28, 0, 0, 0));
}

static void branches_keep_their_targets(void **state)
{
    (void)state;
    expect(BYTES(0x74, 0x10), BYTES(0x0f, 0x84, 0x0c, 0xf0, 0xff, 0xff));       // je 0x1012
    expect(BYTES(0x3e, 0x7f, 0xfd), BYTES(0x0f, 0x8f, 0xfa, 0xef, 0xff, 0xff)); // hinted jg 0x1000
    expect(BYTES(0xeb, 0x80), BYTES(0xe9, 0x7d, 0xef, 0xff, 0xff));             // jmp 0xf82
    expect(BYTES(0xe9, 0, 0x20, 0, 0), BYTES(0xe9, 0, 0x10, 0, 0));
    expect(BYTES(0x0f, 0x85, 0, 0x20, 0, 0), BYTES(0x0f, 0x85, 0, 0x10, 0, 0));
    expect(BYTES(0xc7, 0xf8, 0, 0x20, 0, 0), BYTES(0xc7, 0xf8, 0, 0x10, 0, 0)); // xbegin
}

static void branches_without_a_long_form_hop(void **state)
{
    (void)state;
    expect(BYTES(0xe2, 0x10), BYTES(0xe2, 2, 0xeb, 5, 0xe9, 0x09, 0xf0, 0xff, 0xff)); // loop
    expect(BYTES(0x67, 0xe3, 0x10),                                                   // jecxz
           BYTES(0x67, 0xe3, 2, 0xeb, 5, 0xe9, 0x09, 0xf0, 0xff, 0xff));
}

static void rip_relative_operands_keep_their_addresses(void **state)
{
    (void)state;
    expect(BYTES(0x48, 0x8d, 0x05, 0, 0x30, 0, 0), BYTES(0x48, 0x8d, 0x05, 0, 0x20, 0, 0)); // lea
    expect(BYTES(0x83, 0x3d, 0, 0x30, 0, 0, 7), BYTES(0x83, 0x3d, 0, 0x20, 0, 0, 7)); // cmp, imm8
    expect(BYTES(0xff, 0x25, 0, 0x30, 0, 0), BYTES(0xff, 0x25, 0, 0x20, 0, 0));       // jmp
    expect(BYTES(0xc5, 0xfd, 0x6f, 0x05, 0, 0x30, 0, 0),                              // VEX
           BYTES(0xc5, 0xfd, 0x6f, 0x05, 0, 0x20, 0, 0));
    expect(BYTES(0x62, 0xf1, 0x7c, 0x48, 0x10, 0x05, 0, 0x30, 0, 0), // EVEX
           BYTES(0x62, 0xf1, 0x7c, 0x48, 0x10, 0x05, 0, 0x20, 0, 0));
}

static void calls_push_the_original_return_address(void **state)
{
    (void)state;
    expect(BYTES(0xe8, 0, 0x20, 0, 0), BYTES(CALL_RETURNING_TO(5), 0xe9, 0xe7, 0x0f, 0, 0));
    expect(BYTES(0x41, 0xff, 0xd4), BYTES(CALL_RETURNING_TO(3), 0x41, 0xff, 0xe4)); // r12
    expect(BYTES(0xff, 0x15, 0, 0x20, 0, 0),
           BYTES(CALL_RETURNING_TO(6), 0xff, 0x25, 0xe7, 0x0f, 0, 0));
    expect(BYTES(0xff, 0x54, 0x24, 0x78), // [rsp+0x78]
           BYTES(CALL_RETURNING_TO(4), 0xff, 0xa4, 0x24, 0x80, 0, 0, 0));
    expect(BYTES(0x41, 0xff, 0x54, 0x24, 0x78), // [r12+0x78]
           BYTES(CALL_RETURNING_TO(5), 0x41, 0xff, 0x64, 0x24, 0x78));
}

static void expect_immovable(const uint8_t *bytes, size_t size)
{
    struct instruction instruction;
    assert_true(instruction_decode(bytes, size, 0, &instruction));
    assert_true(instruction.is_immovable);
}

static void odd_instructions_are_immovable(void **state)
{
    (void)state;
    expect_immovable(BYTES(0xff, 0x54, 0x24, 0xf8));       // call [rsp-8]
    expect_immovable(BYTES(0xff, 0xd4));                   // call rsp
    expect_immovable(BYTES(0xff, 0x18));                   // a far call
    expect_immovable(BYTES(0x66, 0xe9, 0, 0, 0, 0));       // 16 bits on AMD only
    expect_immovable(BYTES(0x67, 0x8b, 0x05, 0, 0, 0, 0)); // relative to eip
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(plain_instructions_are_copied),
        cmocka_unit_test(branches_keep_their_targets),
        cmocka_unit_test(branches_without_a_long_form_hop),
        cmocka_unit_test(rip_relative_operands_keep_their_addresses),
        cmocka_unit_test(calls_push_the_original_return_address),
        cmocka_unit_test(odd_instructions_are_immovable),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
