#include "monitor/attach/visit.h"

#include "binary/image.h"
#include "monitor/attach/interrupted.h"
#include "monitor/attach/safety.h"
#include "monitor/files.h"
#include "monitor/requests.h"
#include "protocol/x86_64/visit.h"

#include <signal.h>
#include <sys/ptrace.h>

#define PATIENCE_NS (3000 * MILLISECONDS)
#define LINGER_NS (500 * MILLISECONDS)
#define POLL_NS 20000
#define MOST_TRIES 64 // of threads, before the monitor sees to its other work
#define LEAST_TRIES 8
#define RED_ZONE_BYTES 128
#define TRAP_AND_DIRECTION_FLAGS 0x500
#define LOADER_STATE_BYTES 4096
#define MAX_NAMESPACES 16

#define BIT(signal) (UINT64_C(1) << ((signal)-1))
// Faults, and the signal by which setuid reaches every thread while it holds a lock of dlopen's.
#define LEFT_UNBLOCKED (BIT(SIGSEGV) | BIT(SIGBUS) | BIT(__SIGRTMIN + 1))

struct visit {
    struct target *target;
    uint64_t code, function;
    const char *text;
    enum visit_need need;
    struct visit_frame frame;
    bool code_is_in_use; // a thread that was given up on may yet run it
};

// glibc keeps its recursive locks side by side, after the number of namespaces. dlopen's is first.
static uint64_t find_loader_lock(const struct target *target)
{
    struct candidate {
        size_t namespaces;
        pthread_mutex_t locks[2];
    } here;
    static uint8_t state[LOADER_STATE_BYTES];
    uint64_t address = target_symbol(target->loader, "_rtld_global");
    size_t size = address ? target_read_some(target, address, state, sizeof state) : 0;
    for (size_t at = 0; at + sizeof here <= size; at += sizeof(size_t)) {
        memcpy(&here, state + at, sizeof here);
        if (here.namespaces && here.namespaces <= MAX_NAMESPACES &&
            here.locks[0].__data.__kind == PTHREAD_MUTEX_RECURSIVE &&
            here.locks[1].__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            return address + at + offsetof(struct candidate, locks);
    }
    return 0;
}

static enum step prepare(struct visit *visit, struct weft_error *err)
{
    const struct target_module *libc = visit->target->libc;
    uint64_t errno_at, error_at;
    struct visit_frame *frame = &visit->frame;
    *frame = (struct visit_frame){.function = visit->function,
                                  .try_lock = target_symbol(libc, "pthread_mutex_trylock"),
                                  .unlock = target_symbol(libc, "pthread_mutex_unlock"),
                                  .lock = find_loader_lock(visit->target),
                                  .find_errno = target_symbol(libc, "__errno_location"),
                                  .explain = target_symbol(libc, "dlerror"),
                                  .blocked = ~LEFT_UNBLOCKED,
                                  .result = VISIT_NO_MEMORY,
                                  .linger = {.tv_nsec = LINGER_NS}};
    if (!frame->function || !frame->try_lock || !frame->unlock || !frame->lock ||
        !frame->find_errno || !frame->explain ||
        !binary_find_thread_local(libc->binary, "errno", &errno_at) ||
        !binary_find_thread_local(libc->binary, "__libc_dlerror_result", &error_at))
        return step_failed(err, "its C library is not glibc 2.34 or later; start it with weft run");
    frame->to_error = (int64_t)(error_at - errno_at);
    return STEP_DONE;
}

// Returns where the frame lies, or 0 if there is no room for it.
static uint64_t push_frame(const struct visit *visit, const struct halted *thread, uint64_t mask)
{
    struct user_regs_struct regs = interrupted_rewound(thread->regs);
    struct visit_frame frame = visit->frame;
    frame.mask = mask;
    frame.blocked |= mask;
    memcpy(&frame.r15, &regs.r15, offsetof(struct user_regs_struct, orig_rax));
    frame.rip = regs.rip;
    frame.cs = regs.cs;
    frame.flags = regs.eflags;
    frame.rsp = regs.rsp;
    frame.ss = regs.ss;
    size_t text_bytes = strlen(visit->text) + 1, bytes = sizeof frame + text_bytes;
    uint64_t at = (thread->actual.rsp - RED_ZONE_BYTES - bytes) & -(uint64_t)16;
    bool is_written = target_read_some(visit->target, at, &(char){0}, 1) &&
                      target_write(visit->target, at, &frame, sizeof frame) &&
                      target_write(visit->target, at + sizeof frame, visit->text, text_bytes);
    return is_written ? at : 0;
}

static void await_end(const struct visit *visit, struct halted *thread, uint64_t frame_at)
{
    struct monitor *monitor = visit->target->monitor;
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
    while (halt_keep_running(visit->target, thread) &&
           !target_word(visit->target, frame_at + VISIT_IS_OVER) &&
           clock_ns(CLOCK_MONOTONIC) < deadline_ns) {
        uint32_t bell = monitor->shared.session->bell;
        if (!requests_serve(monitor))
            shared_wait(&monitor->shared, bell, POLL_NS);
    }
}

static bool is_lingering(const struct visit *visit, const struct halted *thread, uint64_t frame_at)
{
    uint16_t from = target_word(visit->target, visit->code + VISIT_LINGERS_FROM_AT);
    uint16_t to = target_word(visit->target, visit->code + VISIT_LINGERS_TO_AT);
    uint64_t offset = thread->actual.rip - visit->code;
    return thread->actual.rsp == frame_at && offset >= from && offset <= to;
}

// Each of the steps leaves a thread that can go on by itself.
static enum step borrow(struct visit *visit, struct halted *thread, struct weft_error *err)
{
    struct target *target = visit->target;
    uint64_t mask, frame_at;
    if (ptrace(PTRACE_GETSIGMASK, thread->tid, sizeof mask, &mask) ||
        !(frame_at = push_frame(visit, thread, mask)))
        return step_again(err, "its stack is full");
    struct user_regs_struct regs = thread->actual;
    regs.rip = visit->code;
    regs.rsp = frame_at;
    regs.orig_rax = -1;
    regs.eflags &= ~TRAP_AND_DIRECTION_FLAGS;
    ptrace(PTRACE_SETREGS, thread->tid, 0, &regs);
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof mask, &(uint64_t){visit->frame.blocked | mask});
    ptrace(PTRACE_CONT, thread->tid, 0, 0);
    thread->is_stopped = false;
    visit->code_is_in_use = true;
    await_end(visit, thread, frame_at);
    if (thread->has_gone || !halt_again(target, thread))
        return step_again(err, "it is ending");
    if (!is_lingering(visit, thread, frame_at)) {
        interrupted_settle(target, thread);
        return step_again(err,
                          "its thread %d did not come back in time; is the machine overloaded?",
                          thread->tid);
    }
    target_read(target, frame_at, &visit->frame, sizeof visit->frame);
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof mask, &mask);
    visit->code_is_in_use = false;
    return STEP_DONE;
}

static enum step try_thread(struct visit *visit, int tid, bool *was_borrowed,
                            struct weft_error *err)
{
    struct halt halt = {.target = visit->target};
    enum step step = halt_one(&halt, tid, err);
    struct target_module *cold = NULL;
    if (step == STEP_DONE)
        step = safety_check(visit->target, halt.threads.items, visit->need, &cold, err);
    *was_borrowed = step == STEP_DONE;
    if (*was_borrowed)
        step = borrow(visit, halt.threads.items, err);
    // The rest of a transfer that the stop cut short needs the agent.
    struct weft_error ignored;
    if (step == STEP_DONE && visit->need == NEEDS_LOADER &&
        halt.threads.items->regs.orig_rax != -1ull && (int64_t)halt.threads.items->regs.rax > 0)
        target_survey(visit->target, &ignored);
    halt_release(&halt);
    walk_warm(cold);
    return step;
}

// A sleeping thread is the least missed. One in the middle of a disk's work cannot be stopped.
static struct id_list order_threads(const struct target *target)
{
    struct id_list order = {0}, later = {0};
    if (target->only_tid) {
        vector_push(&order, target->only_tid);
        return order;
    }
    struct id_list all = target_list_threads(target->pid);
    static size_t turn;
    for (size_t i = 0; i < all.count && i < MOST_TRIES; i++) {
        uint32_t tid = all.items[(turn + i) % all.count];
        char state = target_thread_state(target->pid, (int)tid);
        if (state != 'D')
            vector_push(state == 'S' ? &order : &later, tid);
    }
    turn += all.count > MOST_TRIES ? MOST_TRIES : 0;
    VECTOR_EACH (tid, &later)
        vector_push(&order, *tid);
    vector_fini(&later);
    vector_fini(&all);
    return order;
}

static enum step explain(const struct visit *visit, struct weft_error *err)
{
    char reason[256] = "";
    if (visit->frame.result == VISIT_BUSY)
        return step_again(err, "one of its threads holds the loader's lock, as in dlopen");
    if (visit->frame.result == VISIT_NO_MEMORY)
        return step_failed(err, "it has no memory to spare for Weft; see its ulimit -v");
    if (visit->frame.result != VISIT_FAILED)
        return STEP_DONE;
    if (visit->need != NEEDS_LOADER)
        return step_failed(err, "it cannot reach Weft's shared memory; run weft as its user, and "
                                "in its namespaces");
    target_read_some(visit->target, visit->frame.reason, reason, sizeof reason - 1);
    return step_failed(err, "it cannot load the agent (%s); %s", reason,
                       strstr(reason, "static TLS")
                           ? "start it with weft run --paused, or with "
                             "GLIBC_TUNABLES=glibc.rtld.optional_static_tls=4096"
                           : "install Weft where that process may read it");
}

static enum step pay_visit(struct visit *visit, struct weft_error *err)
{
    enum step step = prepare(visit, err);
    if (step != STEP_DONE)
        return step;
    struct id_list tids = order_threads(visit->target);
    step = step_again(err, "none of its threads can be stopped; they may be waiting for a disk or "
                           "a file server");
    bool was_borrowed = false;
    size_t least = visit->target->only_tid ? 1 : LEAST_TRIES;
    for (size_t i = 0; tids.count && !was_borrowed && (i < tids.count || i < least); i++) {
        if (i >= tids.count) // so that it has moved on
            halt_nap(POLL_NS);
        step = try_thread(visit, (int)tids.items[i % tids.count], &was_borrowed, err);
    }
    vector_fini(&tids);
    return step == STEP_DONE ? explain(visit, err) : step;
}

static struct cursor visit_code(const struct target *target)
{
    struct binary *agent = files_agent(target->monitor);
    size_t bytes = 0;
    const void *code = agent ? binary_section(agent, VISIT_SECTION, &bytes) : NULL;
    return cursor_over(code, bytes);
}

// The vDSO is mapped whole, and its section headers come last.
static uint64_t end_of_use(const struct target *target, const struct target_module *module)
{
    Elf64_Ehdr file;
    if (module->file)
        return module->bias + binary_info(module->binary)->code_end;
    return target_read(target, module->bias, &file, sizeof file)
               ? module->bias + file.e_shoff + (uint64_t)file.e_shnum * file.e_shentsize
               : 0;
}

// The rest of the last page of some module's code, which nothing uses; 0 if none has room. Those
// that can never be unloaded are listed first.
static uint64_t find_slack(const struct target *target)
{
    struct cursor code = visit_code(target);
    VECTOR_EACH (module, &target->modules) {
        if (!module->binary || module == target->agent)
            continue;
        uint64_t start = (end_of_use(target, module) + 15) & -(uint64_t)16;
        const struct mapping *mapping = target_mapping_at(target, start);
        if (mapping && mapping->executable && start % SESSION_PAGE_BYTES &&
            start % SESSION_PAGE_BYTES + cursor_left(&code) <= SESSION_PAGE_BYTES)
            return start;
    }
    return 0;
}

bool visit_is_at(const struct target *target, uint64_t pc)
{
    struct cursor code = visit_code(target);
    return pc - find_slack(target) < cursor_left(&code) ||
           pc - target_symbol(target->agent, VISIT_SYMBOL) < cursor_left(&code);
}

void visit_clear_up(const struct target *target)
{
    static const uint8_t zeroes[SESSION_PAGE_BYTES];
    uint8_t found[SESSION_PAGE_BYTES];
    struct cursor code = visit_code(target);
    uint64_t slack = find_slack(target);
    if (slack && code.at && target_read(target, slack, found, cursor_left(&code)) &&
        !memcmp(found, code.at, cursor_left(&code)))
        target_write(target, slack, zeroes, cursor_left(&code));
}

enum step visit_load_agent(struct target *target, struct weft_error *err)
{
    struct cursor code = visit_code(target);
    size_t bytes = cursor_left(&code);
    struct visit visit = {target, find_slack(target), target_symbol(target->libc, "dlopen"),
                          target->monitor->agent_path, .need = NEEDS_LOADER};
    uint8_t before[SESSION_PAGE_BYTES];
    if (!visit.code || !bytes || !target_read(target, visit.code, before, bytes))
        return step_failed(err,
                           "its code has no gap for Weft to start from; start it with weft run "
                           "--paused");
    if (!target_write(target, visit.code, code.at, bytes))
        return step_failed(err, "this system does not let code be written through /proc/PID/mem; "
                                "start the program with weft run");
    enum step step = pay_visit(&visit, err);
    if (!visit.code_is_in_use)
        target_write(target, visit.code, before, bytes);
    return step;
}

enum step visit_agent(struct target *target, const char *symbol, const char *text,
                      struct weft_error *err)
{
    struct visit visit = {target, target_symbol(target->agent, VISIT_SYMBOL),
                          target_symbol(target->agent, symbol), text, .need = NEEDS_AGENT};
    return pay_visit(&visit, err);
}
