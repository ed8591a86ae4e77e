#include "monitor/sampler.h"

#include "monitor/state.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/perf_event.h>
#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SWITCH_SHARE 0.15 // of the budget
#define SAVED_NS 200e6    // of running, whose share a thread may keep
#define NOTED_NS 100e6
#define MIN_PERIOD_NS 500000
#define UNLIMITED_PERIOD_NS 750000    // for --memory without a budget
#define PERIOD_SLACK 1.5              // beyond this factor, a thread gets a new timer
#define MIN_CPU_NS (2 * MILLISECONDS) // between two reviews, for a thread to be worth a ring
#define MOST_STRETCH 256
#define SHORT_RUN_NS (10 * MILLISECONDS) // too short for samples to tell anything
#define FIRST_REVIEW_GAP_NS (10 * MILLISECONDS)
#define BUSY_REVIEW_GAP_NS (160 * MILLISECONDS)
#define EAGER_REVIEW_GAP_NS (20 * MILLISECONDS)
#define FEW_THREADS 32
#define IDLE_REVIEW_GAP_NS (640 * MILLISECONDS)
// A plain user may lock only a few megabytes, so later threads make do with smaller rings.
#define RING_MOST_BYTES (512u << 10)
#define RING_LEAST_BYTES (32u << 10)

// A PERF_RECORD_SAMPLE, up to the stack's bytes.
struct sample_head {
    struct perf_event_header header;
    uint64_t time_ns;
    uint32_t cpu, unused;
    uint64_t abi;
    struct perf_registers registers;
    uint64_t stack_room;
};

uint64_t sampler_period_ns(const struct monitor *monitor)
{
    if (!monitor->options->budget_ppm)
        return UNLIMITED_PERIOD_NS + 7919;
    double period_ns =
        monitor->governor.prices.sample_ns / (SAMPLE_SHARE * monitor->options->budget_ppm / 1e6);
    period_ns *= (monitor->governor.halves_samples ? 2 : 1) / (1 + monitor->governor.sample_boost);
    // An odd period does not fall into step with a program's round ones.
    return (period_ns > MIN_PERIOD_NS ? (uint64_t)period_ns : MIN_PERIOD_NS) + 7919;
}

static _Atomic enum {
    KERNEL_COLD,
    KERNEL_WARMING,
    KERNEL_WARM,
} kernel;

static void *warm_kernel_up(void *unused)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .size = sizeof event,
                                    .config = PERF_COUNT_SW_DUMMY,
                                    .disabled = 1,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
    syscall(SYS_perf_event_open, &event, getpid(), -1, -1, PERF_FLAG_FD_CLOEXEC); // stays open
    kernel = KERNEL_WARM;
    return unused;
}

// A machine's first perf event takes tens of milliseconds to open, in which rings would fill and
// hold the program up. So another thread opens one first.
static bool kernel_is_warm(void)
{
    if (kernel != KERNEL_COLD)
        return kernel == KERNEL_WARM;
    kernel = KERNEL_WARMING;
    sigset_t all, mask;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &mask);
    pthread_t thread;
    if (pthread_create(&thread, NULL, warm_kernel_up, NULL))
        kernel = KERNEL_WARM;
    else
        pthread_detach(thread);
    pthread_sigmask(SIG_SETMASK, &mask, NULL);
    return false;
}

static void start(struct monitor *monitor, struct sampler *sampler, uint32_t tid)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = sampler_period_ns(monitor),
        .sample_type =
            PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = PERF_REGISTERS_MASK,
        .sample_stack_user = SAMPLE_STACK_BYTES,
        .context_switch = monitor->options->memory.on,
    };
    WEFT_SCOPED(descriptor_drop) int fd = perf_open(event, tid);
    if (fd < 0 && errno != ESRCH && monitor->options->memory.on)
        monitor_note(
            monitor, NOTE_MISSING,
            "--memory saw no loads or stores, since perf events are denied (%s); they need "
            "kernel.perf_event_paranoid at 2 or less, and a container that allows "
            "perf_event_open",
            strerror(errno));
    if (fd < 0 && errno != ESRCH)
        monitor_note(monitor, NOTE_MISSING,
                     "timer samples are not to be had (perf_event_open: %s), so functions that "
                     "are too hot to trace have no estimate of their time",
                     strerror(errno));
    struct perf_ring ring;
    if (fd >= 0 && perf_ring_map(&ring, fd, RING_MOST_BYTES, RING_LEAST_BYTES)) {
        sampler->ring = ring.page;
        sampler->ring_bytes = ring.bytes;
        sampler->period_ns = event.sample_period;
        sampler->blocks++; // it may have, while it was not sampled
        return;
    }
    if (fd >= 0)
        monitor_note(monitor, NOTE_MISSING,
                     "some threads were not sampled, for lack of locked memory (ulimit -l)");
}

static void sampler_stop(struct sampler *sampler)
{
    if (sampler->ring)
        munmap(sampler->ring, SESSION_PAGE_BYTES + sampler->ring_bytes);
    sampler->ring = NULL;
}

struct schedule_figures {
    uint64_t cpu_ns, wait_ns, switches;
};

// False where the kernel does not keep them.
static bool read_schedule(const struct stream *stream, struct schedule_figures *out)
{
    char text[96];
    snprintf(text, sizeof text, "/proc/%d/task/%u/schedstat", stream->process->pid, stream->tid);
    WEFT_SCOPED(descriptor_drop) int fd = open(text, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    text[length > 0 ? length : 0] = '\0';
    char *rest;
    out->cpu_ns = strtoull(text, &rest, 10);
    out->wait_ns = strtoull(rest, &rest, 10);
    out->switches = strtoull(rest, NULL, 10);
    return out->switches;
}

bool sampler_read_runnable_ns(const struct stream *stream, uint64_t *ns)
{
    struct schedule_figures figures;
    bool is_known = read_schedule(stream, &figures);
    *ns = figures.cpu_ns + figures.wait_ns;
    return is_known;
}

void sampler_start_late(struct stream *stream)
{
    struct schedule_figures so_far;
    read_schedule(stream, &so_far);
    stream->sampler.seen_cpu_ns = so_far.cpu_ns;
    stream->sampler.seen_wait_ns = so_far.wait_ns;
    stream->sampler.seen_switches = so_far.switches;
}

// Without the kernel's figures, threads are taken to wait whenever they leave no CPU free.
static double guess_wait_ns(const struct process *process, uint64_t gap_ns)
{
    cpu_set_t allowed;
    double cpus =
        sched_getaffinity(0, sizeof allowed, &allowed) ? CPU_SETSIZE : CPU_COUNT(&allowed);
    return process->ledger.busy_cpus > cpus - 0.5 ? (double)gap_ns : 0;
}

// The samples stand for the time between spells too, from the first one on.
static void update_stretch(struct sampler *sampler, double runnable_ns)
{
    if (!sampler->period_ns)
        return;
    sampler->runnable_ns += runnable_ns;
    if (!sampler->ring)
        return;
    double sampled_ns = (double)((sampler->samples + 1) * sampler->period_ns);
    sampler->stretch = fmin(sampler->runnable_ns / sampled_ns, MOST_STRETCH);
    sampler->runnable_ns = 0;
}

// A thread saves up for its context switches. One that cannot afford them all along is sampled for
// a spell whenever it has enough.
static void plan_spell(struct monitor *monitor, struct stream *stream, double ran_ns,
                       double switching_ns)
{
    struct sampler *sampler = &stream->sampler;
    double share = SWITCH_SHARE * monitor->options->budget_ppm / 1e6;
    double spell_ns = switching_ns / ran_ns * monitor->governor.gap_ns; // until the next look
    sampler->credit_ns += share * ran_ns - (sampler->ring ? switching_ns : 0);
    sampler->credit_ns = fmin(sampler->credit_ns, fmax(spell_ns, share * SAVED_NS));
    sampler->is_sparing = switching_ns > share * ran_ns;
    sampler->is_sparing &= monitor->options->budget_ppm > 0;
    bool may_run = !sampler->is_sparing || sampler->credit_ns >= (sampler->ring ? 0 : spell_ns);
    double change = (double)sampler->period_ns / (double)sampler_period_ns(monitor);
    if (!may_run || change > PERIOD_SLACK || change < 1 / PERIOD_SLACK)
        sampler_stop(sampler);
    if (may_run && !sampler->ring)
        start(monitor, sampler, stream->tid);
    sampler->unsampled_ns = sampler->period_ns ? 0 : sampler->unsampled_ns + ran_ns;
}

// The kernel keeps only a main thread's figures, and those until it is reaped. Any other is taken
// to have gone on as it was.
void sampler_charge_last_wait(struct monitor *monitor, struct stream *stream)
{
    struct sampler *sampler = &stream->sampler;
    double ticks =
        sampler->wait_share * fmax((double)stream->stack.time - (double)sampler->seen_at, 0);
    struct schedule_figures last;
    if (stream->tid == (uint32_t)stream->process->pid && read_schedule(stream, &last) &&
        last.wait_ns >= sampler->seen_wait_ns) {
        ticks = (double)(last.wait_ns - sampler->seen_wait_ns) * monitor->governor.ticks_per_ns;
        sampler->seen_wait_ns = last.wait_ns;
        ledger_book_monitor(monitor);
    }
    sampler->wait_share = 0;
    ledger_charge_wait(monitor, stream, ticks);
}

void sampler_end_thread(struct monitor *monitor, struct sampler *sampler)
{
    if (sampler->is_sparing && sampler->unsampled_ns > NOTED_NS)
        monitor_note(
            monitor, NOTE_MISSING,
            "some busy threads were not sampled, since they block too often for this budget");
    sampler_stop(sampler);
}

// Returns the CPU time since the last such look.
static double follow_schedule(struct monitor *monitor, struct stream *stream, bool may_sample)
{
    struct sampler *sampler = &stream->sampler;
    const struct governor *governor = &monitor->governor;
    struct schedule_figures now;
    if (!read_schedule(stream, &now)) {
        ledger_charge_wait(monitor, stream,
                           guess_wait_ns(stream->process, sampler->review_gap_ns) *
                               governor->ticks_per_ns);
        if (may_sample && !sampler->ring)
            start(monitor, sampler, stream->tid);
        return 0;
    }
    double ran_ns = (double)(now.cpu_ns - sampler->seen_cpu_ns);
    double waited_ns = (double)(now.wait_ns - sampler->seen_wait_ns);
    double switching_ns =
        (double)(now.switches - sampler->seen_switches) * governor->prices.switch_ns;
    sampler->wait_share = 0;
    if (ran_ns < MIN_CPU_NS)
        return ran_ns;
    uint64_t time = clock_ticks(monitor->clock);
    if (sampler->seen_at && time > sampler->seen_at)
        sampler->wait_share =
            waited_ns * governor->ticks_per_ns / (double)(time - sampler->seen_at);
    sampler->seen_at = time;
    ledger_charge_wait(monitor, stream, waited_ns * governor->ticks_per_ns);
    if (sampler->ring)
        ledger_charge(&stream->ledger, COST_SAMPLES, switching_ns * governor->ticks_per_ns);
    update_stretch(sampler, ran_ns + waited_ns);
    if (may_sample)
        plan_spell(monitor, stream, ran_ns, switching_ns);
    sampler->seen_cpu_ns = now.cpu_ns;
    sampler->seen_wait_ns = now.wait_ns;
    sampler->seen_switches = now.switches;
    sampler->samples = 0;
    return ran_ns;
}

void sampler_review(struct monitor *monitor, struct stream *stream, uint64_t now_ns)
{
    struct sampler *sampler = &stream->sampler;
    bool wanted = monitor->options->budget_ppm || monitor->options->memory.on;
    if (now_ns < sampler->review_ns || now_ns - monitor->clock.start_ns < SHORT_RUN_NS ||
        (wanted && !kernel_is_warm()))
        return;
    double ran_ns = follow_schedule(monitor, stream, wanted);
    uint64_t longest = ran_ns >= MIN_CPU_NS ? BUSY_REVIEW_GAP_NS : IDLE_REVIEW_GAP_NS;
    // The memory monitor has nothing but samples to go by, so they must not start late.
    if (monitor->options->memory.on && !sampler->ring &&
        stream->process->streams.count <= FEW_THREADS)
        longest = EAGER_REVIEW_GAP_NS;
    uint64_t gap = sampler->review_gap_ns ? 2 * sampler->review_gap_ns : FIRST_REVIEW_GAP_NS;
    sampler->review_gap_ns = gap < longest ? gap : longest;
    sampler->review_ns =
        now_ns + (sampler->ring && sampler->is_sparing ? 0 : sampler->review_gap_ns);
}

static void copy_out(const struct sampler *sampler, uint64_t position, void *out, size_t size)
{
    perf_ring_copy(&(struct perf_ring){sampler->ring, sampler->ring_bytes}, position, out, size);
}

static void consume(struct sampler *sampler, size_t bytes)
{
    perf_ring_consume(&(struct perf_ring){sampler->ring, sampler->ring_bytes}, bytes);
}

bool sampler_peek(const struct monitor *monitor, struct sampler *sampler, uint64_t *cycles)
{
    struct perf_event_mmap_page *ring = sampler->ring;
    while (ring && ring->data_tail != __atomic_load_n(&ring->data_head, __ATOMIC_ACQUIRE)) {
        struct sample_head head;
        copy_out(sampler, ring->data_tail, &head, sizeof head);
        if (head.header.type == PERF_RECORD_SAMPLE) {
            *cycles = clock_cycles_at(monitor->clock, head.time_ns);
            return true;
        }
        if (head.header.type != PERF_RECORD_SWITCH) // whatever was lost may have been one
            sampler->blocks++;
        else if (head.header.misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT)
            sampler->preemptions++;
        else
            sampler->blocks += !!(head.header.misc & PERF_RECORD_MISC_SWITCH_OUT);
        consume(sampler, head.header.size); // a lost sample shows in the report's coverage
    }
    return false;
}

bool sampler_read(const struct sampler *sampler, struct timer_sample *sample)
{
    struct sample_head head;
    uint64_t position = sampler->ring->data_tail, used = 0;
    copy_out(sampler, position, &head, sizeof head);
    bool usable = head.abi == PERF_SAMPLE_REGS_ABI_64;
    if (usable && head.stack_room)
        copy_out(sampler, position + sizeof head + head.stack_room, &used, sizeof used);
    used = used < SAMPLE_STACK_BYTES ? used : SAMPLE_STACK_BYTES;
    // Unwinding reads only a few words, so the stack stays in the ring unless it wraps around.
    size_t offset = (position + sizeof head) % sampler->ring_bytes;
    const uint8_t *bytes = (const uint8_t *)sampler->ring + SESSION_PAGE_BYTES + offset;
    if (offset + used > sampler->ring_bytes) {
        copy_out(sampler, position + sizeof head, sample->bytes, used);
        bytes = sample->bytes;
    }
    sample->all = head.registers;
    sample->registers = (struct frame_registers){sample->all.ip, sample->all.sp, sample->all.bp};
    sample->stack = (struct stack_copy){sample->all.sp, used, bytes};
    sample->time_ns = head.time_ns;
    sample->cpu = head.cpu;
    sample->size = head.header.size;
    return usable;
}

void sampler_drop(struct sampler *sampler, const struct timer_sample *sample)
{
    consume(sampler, sample->size);
    sampler->samples++;
}
