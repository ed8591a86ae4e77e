// Functions whose first bytes are awkward: each is probed exactly, or refused for the right reason.
#include "binary/rig.h"
#include "binary/workshop.h"

// Far enough that nothing beyond can lend room, and not padding itself.
#define WALL ".fill 140,1,0xf4\n"
#define FILLER ".rept 70; inc %eax; .endr\n"
#define ALL SIZE_MAX

static const char packed[] = RIG_PRELUDE WALL
    ".data\n.Lbias: .long 7\n"
    "fn loop_head; xor %eax,%eax; 1: add %edi,%eax; dec %edi; jg 1b; ret; end loop_head\n"
    "fn shared_body; inc %edi; .Lshared: lea 5(%rdi),%eax; add %eax,%eax; ret; end shared_body\n"
    "fn side_door; add $1000,%edi; jmp .Lshared; end side_door\n"
    "fn early_out; test %edi,%edi; jz 1f; lea 1(%rdi),%eax; ret; 1: mov $-1,%eax; ret\n"
    "end early_out\n"
    "fn rip_first; cmpl $7,.Lbias(%rip); sete %al; movzbl %al,%eax; add %edi,%eax; ret\n"
    "end rip_first\n"
    "fn call_first; call tiny; add $3,%eax; ret; end call_first\n"
    "fn tiny; mov %edi,%eax; ret; end tiny\n"
    "fn neighbour; lea (%rdi,%rdi),%eax; add $9,%eax; ret; end neighbour\n" WALL;

static const char loops[] = RIG_PRELUDE WALL
    "fn to_entry; 1: add %edi,%eax; dec %edi; jg 1b; ret; end to_entry\n" WALL
    "fn long_loop; 1: add %edi,%eax\n" FILLER "dec %edi; jg 1b; ret; end long_loop\n" WALL
    // Its call keeps the loop from moving, so the island lies in its own prologue.
    "fn calling_loop; 1: add $1000,%eax; add $1000,%eax; call leaf; dec %edi; jg 1b; ret\n"
    "end calling_loop\n" WALL "fn leaf; inc %eax; ret; end leaf; .fill 2,1,0x90\n" WALL
    "fn bare_return; ret; end bare_return; .fill 15,1,0x90\n" WALL
    "fn recursive; dec %edi; jle 1f; call recursive; 1: inc %eax; ret; end recursive\n" WALL
    "fn via_cold; 1: inc %eax; dec %edi; jg via_cold.cold; ret; end via_cold\n" WALL
    "fn via_cold.cold; add $5,%eax; jmp 1b; end via_cold.cold\n" WALL
    "fn switching; xor %eax,%eax; 1: inc %eax; dec %edi; jle 2f; lea 3f(%rip),%r8\n"
    "movslq (%r8),%r9; add %r8,%r9; jmp *%r9; 2: ret; end switching; .fill 5,1,0x90\n"
    ".section .rodata; .balign 4; 3: .long 1b-3b, 2b-3b\n.text\n" WALL
    "fn computed; xor %eax,%eax; 1: inc %eax; dec %edi; jle 2f; jmp *3f(%rip); 2: ret\n"
    "end computed; .fill 5,1,0xcc\n.data; 3: .quad 1b\n.text\n" WALL;

// Probes one function, or all, and calls every one.
static size_t check_library(const char *assembly, size_t only)
{
    struct rig rig;
    struct run expected[16];
    rig_init(&rig, assembly);
    size_t count = rig.function_count;
    assert_in_range(count, 1, COUNT_OF(expected));
    for (size_t i = 0; i < count; i++) {
        expected[i] = rig_run(&rig, i, 3, 0);
        if (only == ALL || only == i)
            rig_request(&rig, i, STUB_PROBE);
    }
    rig_plan(&rig);
    VECTOR_EACH (request, &rig.requests)
        if (request->refusal || request->untimed)
            fail_msg("%s: %s", rig.functions[request->id].symbol, request->refusal);
    rig_patch(&rig);
    for (size_t i = 0; i < count; i++) {
        struct run run = rig_run(&rig, i, 3, 0);
        assert_int_equal(run.result, expected[i].result);
        VECTOR_EACH (request, &rig.requests)
            assert_int_equal(map_get(&run.calls, request->id),
                             map_get(&expected[i].calls, request->id));
        map_fini(&run.calls);
        map_fini(&expected[i].calls);
    }
    rig_fini(&rig);
    return count;
}

static void packed_functions_are_probed_together_and_alone(void **state)
{
    (void)state;
    assert_int_equal(check_library(packed, ALL), 8);
    for (size_t i = 0; i < 8; i++)
        check_library(packed, i);
}

static void a_loop_is_not_a_call(void **state)
{
    (void)state;
    assert_int_equal(check_library(loops, ALL), 9);
}

static void expect_refusal(const char *body, const char *reason)
{
    WEFT_SCOPED(memory_drop)
    char *assembly = memory_printf("%s\n%s\n" WALL, RIG_PRELUDE WALL, body);
    struct rig rig;
    rig_init(&rig, assembly);
    rig_request(&rig, rig_function(&rig, "f"), STUB_PROBE);
    rig_plan(&rig);
    const char *refusal = rig.requests.items[0].refusal;
    if (!refusal || !strstr(refusal, reason))
        fail_msg("%s\nwas not refused with '%s' but: %s", body, reason, refusal);
    assert_int_equal(plan_shape(rig.plan).poke_count, 0);
    rig_fini(&rig);
}

static void refusals_name_their_cause(void **state)
{
    (void)state;
    expect_refusal("fn f; inc %eax; ret; end f", "too short");
    expect_refusal("fn f; push %rax; call *%rdx; pop %rcx; ret; end f", "a call returns");
    expect_refusal("fn f; .cfi_undefined rip\n" FILLER "end f", "entry point");
    expect_refusal("fn f; .cfi_signal_frame\n" FILLER "end f", "signal trampoline");
    expect_refusal("fn f; mov $15,%rax; syscall; end f", "signal trampoline");
    expect_refusal("fn f; .cfi_def_cfa_offset 32\n" FILLER "end f", "ordinary call");
    expect_refusal("fn f; call 1f; 0: pause; lfence; jmp 0b; 1: mov %rax,(%rsp); ret; end f",
                   "thunk");
    expect_refusal(".type f,@function; f: .quad 0x0606060190909090, 0; .size f,16", "data");
    expect_refusal("fn f; movabs $f,%rax; ret; end f", "loader rewrites");
    expect_refusal("fn f; call *-8(%rsp)\n" FILLER "end f", "cannot be moved");
    expect_refusal("fn f; nop; .globl label; label:\n" FILLER "ret; end f", "jumps into");
    expect_refusal("fn f; lock; 1: incl (%rdi); inc %eax; ret; end f; fn g; jmp 1b; end g",
                   "jumps into");
    // What follows g's return only looks like a branch, so it must not be rewritten.
    expect_refusal("fn f; nop; 1: mov $1,%eax; mov $1,%eax; ret; end f; fn g; ret; jmp 1b; end g",
                   "jumps into");
    expect_refusal("fn f; 1: lea 3f(%rip),%r8; movslq (%r8),%r9; add %r8,%r9; jmp *%r9; 2: ret\n"
                   "end f; .section .rodata; .balign 4; 3: .long 2b-3b, 1b-3b\n.text",
                   "jumps into");
    expect_refusal("fn f; .cfi_lsda 0x1b,3f; nop; 1:\n" FILLER "ret; end f\n"
                   ".section .rodata; 3: .byte 0xff,0xff,1,4, 0,1,1,0\n.text",
                   "jumps into");
    expect_refusal(".type f,@function; f:\n" FILLER "ret; .size f,.-f\n"
                   ".globl v8_Default_embedded_blob_code_; v8_Default_embedded_blob_code_:",
                   "managed runtime");
    expect_refusal(".type f,@function; f:\n" FILLER "ret; .size f,.-f\n"
                   ".section .go.buildinfo,\"aw\"; .byte 0\n.text",
                   "Go code");
}

static bool is_untimed(const char *body)
{
    WEFT_SCOPED(memory_drop)
    char *assembly = memory_printf("%sfn f\n%s\nend f; .fill 16,1,0xcc\n", RIG_PRELUDE, body);
    struct rig rig;
    rig_init(&rig, assembly);
    rig_request(&rig, 0, STUB_PROBE);
    rig_plan(&rig);
    assert_null(rig.requests.items[0].refusal);
    bool untimed = rig.requests.items[0].untimed;
    rig_fini(&rig);
    return untimed;
}

#define RBP_FRAME "push %rbp; .cfi_def_cfa_offset 16; mov %rsp,%rbp; .cfi_def_cfa_register rbp\n"
#define BIG_FRAME "sub $0x400,%rsp; .cfi_def_cfa_offset 0x408\n"

static void users_of_the_return_slot_are_untimed(void **state)
{
    (void)state;
    assert_true(is_untimed("mov (%rsp),%rax; ret"));
    assert_true(is_untimed("mov %rdi,(%rsp); ret"));
    assert_true(is_untimed(RBP_FRAME FILLER FILLER "mov 8(%rbp),%rax; leave; ret"));
    assert_true(is_untimed(BIG_FRAME FILLER "vmovq 0x400(%rsp),%xmm0; ud2"));
    assert_true(is_untimed("pop %rdi; .cfi_def_cfa_offset 0; .cfi_register rip,rdi; jmp *%rdi"));
    // The unwind table may not describe the stack at all.
    assert_true(is_untimed("pop %rdi; jmp *%rdi"));
    assert_true(is_untimed("push %rbx; mov 8(%rsp),%rax; pop %rbx; ret"));
    assert_true(is_untimed("mov %rsp,%rax; mov (%rax),%rax; ret"));

    assert_false(is_untimed("mov 8(%rsp),%rax; mov (%r12),%rax; lock orq $0,(%rsp); ret"));
    assert_false(is_untimed(RBP_FRAME "mov 16(%rbp),%rax; mov 8(%r13),%rax; mov $0x845,%eax; ud2"));
    assert_false(is_untimed(BIG_FRAME "mov 0x500(%rsp),%rax; lea 0x400(%rsp),%rax; ud2"));
    assert_false(is_untimed("lea 8(%rsp),%r10; .cfi_def_cfa r10,0; and $-32,%rsp; push -8(%r10)\n"
                            "lea -8(%r10),%rsp; .cfi_def_cfa rsp,8; ret"));
}

static void unrequested_users_are_guarded_only_beside_probes(void **state)
{
    (void)state;
    for (enum stub_kind kind = STUB_PROBE; kind <= STUB_WATCHER; kind++) {
        struct rig rig;
        rig_init(&rig, RIG_PRELUDE "fn f; mov $1,%eax; jmp g; end f\n"
                                   "fn g; mov (%rsp),%rax; ret; end g\n");
        struct run before = rig_run(&rig, 0, 0, 0);
        rig_request(&rig, 0, kind);
        rig_plan(&rig);
        rig_patch(&rig);
        struct run after = rig_run(&rig, 0, 0, 0);
        assert_int_equal(after.result, before.result);
        assert_int_equal(map_get(&after.calls, 0), 1);
        assert_int_equal(after.guard_hits, kind == STUB_PROBE);
        map_fini(&before.calls);
        map_fini(&after.calls);
        rig_fini(&rig);
    }
}

static void an_entry_can_be_restored_unless_it_is_lent(void **state)
{
    (void)state;
    struct rig rig;
    rig_init(&rig, RIG_PRELUDE ".balign 16; fn plain\n" FILLER "ret; end plain\n" WALL
                               ".balign 16,0xf4; .fill 13,1,0xf4; fn split\n" FILLER
                               "ret; end split\n" WALL
                               ".balign 16,0xf4; fn tiny; inc %eax; ret; end tiny\n"
                               "fn donor\n" FILLER "ret; end donor\n");
    for (size_t i = 0; i < rig.function_count; i++)
        rig_request(&rig, i, STUB_PROBE);
    rig_plan(&rig);
    rig_patch(&rig);
    const bool restored[] = {true, true, true, false};
    for (size_t i = 0; i < COUNT_OF(restored); i++)
        assert_int_equal(rig_count(&rig, i).restore.size != 0, restored[i]);
    rig_fini(&rig);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(packed_functions_are_probed_together_and_alone),
        cmocka_unit_test(a_loop_is_not_a_call),
        cmocka_unit_test(refusals_name_their_cause),
        cmocka_unit_test(users_of_the_return_slot_are_untimed),
        cmocka_unit_test(unrequested_users_are_guarded_only_beside_probes),
        cmocka_unit_test(an_entry_can_be_restored_unless_it_is_lent),
    };
    return cmocka_run_group_tests(tests, workshop_open, workshop_close);
}
