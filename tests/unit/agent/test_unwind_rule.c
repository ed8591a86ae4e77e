// Steps out of this program's own frames by its unwind table. The agent is no library, so its
// source is included.
#include "agent/process/unwind_rule.c"  // NOLINT(bugprone-suspicious-include)
#include "agent/process/unwind_table.c" // NOLINT(bugprone-suspicious-include)

#include <link.h>
#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

#define FRAME static __attribute__((noinline))

enum {
    DEPTH = 3
};

static const void *header;
static uintptr_t returns[DEPTH]; // as the compiler has them, innermost first
static unsigned from_frame_pointer;
static volatile size_t some_bytes = 1000;

static int find_header(struct dl_phdr_info *program, size_t size, void *unused)
{
    (void)size;
    (void)unused;
    for (int i = 0; i < program->dlpi_phnum; i++)
        if (program->dlpi_phdr[i].p_type == PT_GNU_EH_FRAME)
            header = (const void *)(program->dlpi_addr + program->dlpi_phdr[i].p_vaddr);
    return 1;
}

FRAME int walk(volatile char *used)
{
    struct cpu_frame frame = cpu_frame_of_caller(cpu_call_frame());
    for (int i = 0; i < DEPTH; i++) {
        struct unwind_rule rule = {0};
        assert_true(unwind_rule_find(header, frame.pc - 1, &rule));
        from_frame_pointer += rule.from_frame_pointer;
        unwind_rule_step(&rule, &frame);
        assert_int_equal(frame.pc, returns[i]);
    }
    return *used = 1;
}

FRAME int with_large_frame(volatile char *used)
{
    volatile char bytes[70000];
    returns[0] = (uintptr_t)__builtin_return_address(0);
    return *used = (char)walk(bytes);
}

FRAME int with_varying_frame(volatile char *used)
{
    volatile char bytes[some_bytes];
    returns[1] = (uintptr_t)__builtin_return_address(0);
    return *used = (char)with_large_frame(bytes);
}

// Its frame pointer is found only where the next one saved it.
FRAME int with_another_varying_frame(void)
{
    volatile char bytes[2 * some_bytes];
    returns[2] = (uintptr_t)__builtin_return_address(0);
    return with_varying_frame(bytes) + 1;
}

static void each_step_finds_the_true_return_address(void **state)
{
    (void)state;
    dl_iterate_phdr(find_header, NULL);
    assert_int_equal(with_another_varying_frame(), 2);
    assert_true(from_frame_pointer >= 2);
}

static void code_without_a_table_has_no_rule(void **state)
{
    (void)state;
    struct unwind_rule rule;
    dl_iterate_phdr(find_header, NULL);
    assert_false(unwind_rule_find(NULL, (uintptr_t)walk, &rule));
    assert_false(unwind_rule_find(header, (uintptr_t)returns, &rule));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_step_finds_the_true_return_address),
        cmocka_unit_test(code_without_a_table_has_no_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
