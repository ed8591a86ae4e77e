#include "monitor/attach/walk.h"

#include "monitor/attach/patchwork.h"

#include <ucontext.h>

#define MAX_FRAMES 1024
#define WINDOW_BYTES (64u << 10)
#define LARGE_WINDOW_BYTES (1u << 20) // for a frame that does not fit the usual one
#define MAX_SIGNAL_STACKS 4
#define USER_CODE_SEGMENT 0x33
#define SIGNAL_FRAME_BYTES 2048 // at most, up to its vector state
#define SAVED(name) (offsetof(ucontext_t, uc_mcontext.gregs) + sizeof(greg_t) * REG_##name)

static uint8_t window[LARGE_WINDOW_BYTES];

// A thread's descriptor lies at the top of its stack.
static struct stack_copy copy_stack(const struct target *target, const struct halted *thread,
                                    uint64_t sp, size_t bytes)
{
    uint64_t to_top = thread->regs.fs_base - sp;
    return (struct stack_copy){
        sp, target_read_some(target, sp, window, to_top < bytes ? to_top : bytes), window};
}

static bool code_starts(const struct target *target, uint64_t address, const char *bytes,
                        size_t size)
{
    uint8_t found[16];
    return target_read(target, address, found, size) && !memcmp(found, bytes, size);
}

#define CODE_STARTS(target, address, bytes) code_starts(target, address, bytes, sizeof(bytes) - 1)

static bool is_signal_return(const struct target *target, uint64_t pc)
{
    return CODE_STARTS(target, pc, "\x48\xc7\xc0\x0f\0\0\0\x0f\x05");
}

// Where the jump or call through a slot that is at this address leads, or 0.
static uint64_t follow_slot(const struct target *target, uint64_t address, uint8_t form)
{
    uint8_t code[6];
    int32_t distance;
    if (!target_read(target, address, code, sizeof code) || code[0] != 0xff || code[1] != form)
        return 0;
    memcpy(&distance, code + 2, sizeof distance);
    return target_word(target, address + sizeof code + distance);
}

static uint64_t follow_plt(const struct target *target, uint64_t address)
{
    address += CODE_STARTS(target, address, "\xf3\x0f\x1e\xfa") ? 4 : 0; // endbr64
    address += CODE_STARTS(target, address, "\xf2");                     // bnd
    return follow_slot(target, address, 0x25);
}

uint64_t walk_callee(const struct target *target, const struct walk_frame *frame)
{
    uint64_t end = frame->return_address;
    if (!CODE_STARTS(target, end - 5, "\xe8"))
        return follow_slot(target, end - 6, 0x15);
    return follow_plt(target, end + (int32_t)target_word(target, end - 4));
}

// Wrong unwind rules in hand-written code must not pass some other word off as a return address.
static bool follows_call(const struct target *target, uint64_t address)
{
    uint8_t code[7];
    if (!target_read(target, address - sizeof code, code, sizeof code))
        return false;
    for (size_t at = 0; at + 2 <= sizeof code; at++)
        if (code[at] == 0xff && (code[at + 1] >> 3 & 7) == 2)
            return true;
    return code[sizeof code - 5] == 0xe8;
}

static uint64_t true_return(const struct target *target, uint64_t address)
{
    const struct agent_place *agent = &target->place;
    uint64_t index = agent->stride ? (address - agent->thunks) / agent->stride : UINT64_MAX;
    return index < agent->thunk_count ? target_word(target, agent->slots + index * agent->stride)
                                      : address;
}

static enum caller_step find_caller(const struct target *target, const struct halted *thread,
                                    const struct walk_frame *frame, struct stack_copy *stack,
                                    struct frame_registers *registers)
{
    uint64_t address = frame->address - frame->module->bias;
    struct frame_registers own = *registers;
    enum caller_step step = binary_find_caller(frame->module->binary, address, stack, registers);
    if (step == CALLER_UNKNOWN && frame->was_interrupted && follow_plt(target, frame->pc)) {
        *registers = (struct frame_registers){target_word(target, own.sp), own.sp + 8, own.fp};
        return CALLER_FOUND;
    }
    if (step != CALLER_UNKNOWN || stack->size < WINDOW_BYTES)
        return step;
    *stack = copy_stack(target, thread, own.sp, LARGE_WINDOW_BYTES);
    *registers = own;
    return binary_find_caller(frame->module->binary, address, stack, registers);
}

struct walk walk_thread(const struct target *target, const struct halted *thread)
{
    struct walk walk = {0};
    struct frame_registers at = {thread->regs.rip, thread->regs.rsp, thread->regs.rbp};
    struct stack_copy stack = copy_stack(target, thread, at.sp, WINDOW_BYTES);
    struct walk_frame frame = {.was_interrupted = true, .rax = thread->regs.rax};
    while (walk.frames.count < MAX_FRAMES) {
        frame.pc = frame.was_interrupted ? patchwork_origin(target, at.pc) : at.pc;
        frame.sp = at.sp;
        frame.address = frame.pc - !frame.was_interrupted;
        frame.module = target_module_at(target, frame.address);
        vector_push(&walk.frames, frame);
        if (!frame.module || !frame.module->is_warm) {
            walk.cold = frame.module;
            break;
        }
        enum caller_step step = find_caller(target, thread, &frame, &stack, &at);
        walk.is_whole = step == CALLER_NONE;
        if (step != CALLER_FOUND)
            break;
        struct walk_frame *found = vector_last(&walk.frames);
        found->slot = at.sp - sizeof at.pc;
        found->return_address = true_return(target, at.pc);
        found->returns_to_thunk = found->return_address != at.pc;
        at.pc = found->return_address;
        frame = (struct walk_frame){.was_interrupted = is_signal_return(target, at.pc)};
        if (frame.was_interrupted) {
            frame.rax = target_word(target, at.sp + SAVED(RAX));
            at = (struct frame_registers){target_word(target, at.sp + SAVED(RIP)),
                                          target_word(target, at.sp + SAVED(RSP)),
                                          target_word(target, at.sp + SAVED(RBP))};
            stack = copy_stack(target, thread, at.sp, WINDOW_BYTES);
        } else if (!follows_call(target, at.pc)) { // such as the start of a fiber
            found->return_address = 0;
            break;
        }
    }
    return walk;
}

void walk_fini(struct walk *walk)
{
    vector_fini(&walk->frames);
}

void walk_warm(struct target_module *module)
{
    if (module && module->binary && !module->is_warm) {
        binary_find_caller(module->binary, 1, &(struct stack_copy){0},
                           &(struct frame_registers){0});
        module->is_warm = true;
    }
}

void walk_name(const struct walk_frame *frame, char name[BINARY_NAME_MAX])
{
    const struct target_module *module = frame->module;
    ptrdiff_t index = module && module->is_warm
                          ? binary_function_at(module->binary, frame->address - module->bias)
                          : -1;
    name[0] = '\0';
    if (index >= 0)
        binary_function_name(module->binary, (size_t)index, name);
}

static uint64_t word_in(const struct stack_copy *stack, size_t offset)
{
    uint64_t word;
    memcpy(&word, stack->bytes + offset, sizeof word);
    return word;
}

struct address_list walk_find_saved_pcs(const struct target *target, const struct halted *thread)
{
    const size_t vectors_at = offsetof(ucontext_t, uc_mcontext.fpregs);
    struct address_list found = {0};
    uint64_t sp = thread->regs.rsp;
    for (int stacks = 0; sp && stacks < MAX_SIGNAL_STACKS; stacks++) {
        struct stack_copy stack = copy_stack(target, thread, sp & -(uint64_t)8, WINDOW_BYTES);
        sp = 0;
        for (size_t at = 0; at + vectors_at + 8 <= stack.size; at += 8) {
            uint64_t vectors = word_in(&stack, at + vectors_at);
            if ((uint16_t)word_in(&stack, at + SAVED(CSGSFS)) != USER_CODE_SEGMENT ||
                vectors - (stack.address + at) > SIGNAL_FRAME_BYTES || vectors % 64)
                continue;
            vector_push(&found, stack.address + at + SAVED(RIP));
            uint64_t below = word_in(&stack, at + SAVED(RSP));
            sp = below - stack.address < stack.size ? sp : below;
        }
    }
    return found;
}
