// A thread turns its counters' running values into the counts between two boundaries. It does so
// with signals blocked, since a handler's probes would come between a reading and its event.
#include "agent/counters.h"

#include "agent/adapter.h"
#include "agent/counters_descriptors.h"
#include "agent/link.h"
#include "agent/probe/probe.h"
#include "agent/ring.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/resource.h>

#define MAX_THREADS SESSION_UNITS
// Writing an event takes a fraction of this, and a page fault or a switch takes more.
#define QUIET_CYCLES 600
// A reading is of no use to an event that is written this long after the fact.
#define LATE_CYCLES (1u << 14)
#define TOUCH_AHEAD_BYTES 2048 // for the adapters' events before the next boundary

#define READING_FIELDS (sizeof(struct counters_reading) / sizeof(uint64_t))
_Static_assert(1 + (READING_FIELDS + 1) / 2 + 1 == RING_PARTING_SLOTS, "a reading and its end");

enum stage {
    STAGE_STOPPED,
    STAGE_COUNTING,
    STAGE_ROBBED, // the program has closed one of its descriptors
};

struct counting_thread {
    _Alignas(64) _Atomic uint32_t tid; // 0 while the place is free
    _Atomic enum stage stage;
    struct ring *ring;
    struct descriptor_set set; // its lock also covers the rest, which an exiting thread reads
    struct counters_group_values values;
    struct counters_reading seen, unwritten; // running values, and the counts since `since`
    uint64_t since, paused_at;
    union raw_slot slots[RING_PARTING_SLOTS + EMIT_MAX_SLOTS]; // a record, then its boundary
    unsigned slot_count;
};

static struct unshared { // a fork wipes it
    _Atomic uint32_t places_used, threads_alive;
    struct counting_thread threads[MAX_THREADS];
} * process;

bool counters_on;
static struct counters_plan plan;
static bool needs_rusage;

static AGENT_TLS struct counting_thread *self;
static AGENT_TLS bool paused, exiting;

void counters_prepare(void)
{
    if (!link_state.session->counters.count)
        return;
    memcpy(&plan, &link_state.session->counters, sizeof plan);
    process = process ? process : system_allocate(sizeof *process);
    if (plan.count > COUNTERS_MAX || !process || !descriptors_init() ||
        SYSCALL(madvise, process, sizeof *process, MADV_WIPEONFORK) ||
        !probe_divert_returns(true)) {
        agent_note(true, "a process had no counters: Weft could not set them up in it");
        return;
    }
    for (unsigned i = 0; i < plan.count; i++)
        needs_rusage |= plan.sources[i] == COUNTER_FROM_RUSAGE;
    counters_on = true;
}

void counters_init(uint64_t cycles)
{
    counters_prepare();
    paused = counters_on;
    if (counters_on)
        counters_begin_thread(cycles);
}

void counters_stop(void)
{
    if (!counters_on)
        return;
    counters_on = false;
    for (uint32_t i = 0; i < process->places_used; i++) {
        process->threads[i].stage = STAGE_STOPPED;
        descriptors_close(&process->threads[i].set);
        process->threads[i].tid = 0;
    }
    process->threads_alive = 0;
    probe_divert_returns(false);
}

// A vfork child runs on its parent's thread state. So does LeakSanitizer's tracer, and at the same
// time.
static bool is_calling(const struct counting_thread *thread)
{
    return thread && thread->tid == SYSCALL(gettid);
}

static void advance(uint64_t *seen, uint64_t now, uint64_t *sum, bool keep)
{
    *sum += keep ? now - *seen : 0;
    *seen = now;
}

// Brings the running values up to date, and keeps or drops what they have grown by.
static bool take_values(struct counting_thread *thread, bool keep)
{
    const struct counters_group_values *now = &thread->values;
    struct rusage usage;
    usage.ru_nvcsw = usage.ru_nivcsw = 0;
    if (thread->stage != STAGE_COUNTING || link_is_closed() ||
        (needs_rusage && (!is_calling(thread) || SYSCALL(getrusage, RUSAGE_THREAD, &usage))))
        return false;
    if (!descriptors_read(&thread->set, &thread->values)) {
        if (is_calling(thread))
            thread->stage = STAGE_ROBBED;
        return false;
    }
    struct counters_reading *seen = &thread->seen, *sum = &thread->unwritten;
    advance(&seen->enabled_ns, now->enabled_ns, &sum->enabled_ns, keep);
    advance(&seen->missed_ns, now->enabled_ns - now->running_ns, &sum->missed_ns, keep);
    for (unsigned i = 0, member = 0; i < plan.count; i++) {
        uint64_t value = plan.sources[i] == COUNTER_FROM_PERF
                             ? now->values[member++]
                             : (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
        advance(&seen->counts[i], value, &sum->counts[i], keep);
    }
    return true;
}

bool counters_pause(void)
{
    if (self && self->tid && !is_calling(self))
        return true;
    bool was_paused = paused;
    paused = true;
    if (!was_paused && self) {
        latch_take(&self->set.lock);
        if (take_values(self, true))
            self->paused_at = cpu_cycles();
        latch_release(&self->set.lock);
    }
    return was_paused;
}

void counters_resume(void)
{
    if (self && self->paused_at) {
        latch_take(&self->set.lock);
        if (take_values(self, false))
            self->unwritten.paused += cpu_cycles() - self->paused_at;
        self->paused_at = 0;
        latch_release(&self->set.lock);
    }
    paused = false;
}

// Leaves the thread paused.
static void start_counting(struct counting_thread *thread, uint64_t since)
{
    long error = descriptors_open(&thread->set, &plan);
    if (error == -EMFILE || error == -ENFILE)
        agent_note(true, "some threads had no counters, for lack of descriptors (ulimit -n)");
    else if (error)
        agent_note(true, "some threads had no counters: the kernel refused to open them");
    thread->unwritten = (struct counters_reading){0};
    thread->since = thread->paused_at = since;
    thread->stage = error ? STAGE_STOPPED : STAGE_COUNTING;
}

void counters_begin_thread(uint64_t cycles)
{
    self = NULL;
    for (uint32_t i = 0; i < MAX_THREADS && !self; i++) {
        uint32_t nobody = 0;
        if (!atomic_compare_exchange_strong(&process->threads[i].tid, &nobody, thread_self->tid))
            continue;
        self = &process->threads[i];
        for (uint32_t used = process->places_used; used <= i;)
            atomic_compare_exchange_weak(&process->places_used, &used, i + 1);
    }
    if (!self)
        return;
    process->threads_alive++;
    self->ring = thread_self->ring;
    // The kernel counts no faults for pages that it is asked for.
    SYSCALL(madvise, self->ring, offsetof(struct ring, blocks[0][2 * TOUCH_AHEAD_BYTES / 16]),
            MADV_POPULATE_WRITE);
    start_counting(self, cycles);
}

static void end_thread(void)
{
    latch_take(&self->set.lock);
    self->stage = STAGE_STOPPED;
    latch_release(&self->set.lock);
    descriptors_close(&self->set);
    process->threads_alive--;
    self->tid = 0;
    self = NULL;
}

// Leaves the record in the thread's slots, or none if the counters cannot be read.
static void make_record(struct counting_thread *thread, uint64_t cycles, bool is_last)
{
    thread->slot_count = 0;
    if (!take_values(thread, !thread->paused_at))
        return;
    cycles = cycles > thread->since ? cycles : thread->since;
    thread->unwritten.ticks = cycles - thread->since;
    thread->slots[0] = raw_event(cycles, RAW_RECORD, EVENT_COUNTERS, READING_FIELDS);
    memcpy(thread->slots + 1, &thread->unwritten, sizeof thread->unwritten);
    thread->slots[RING_PARTING_SLOTS - 1] = raw_event(cycles, RAW_RECORD, EVENT_COUNTERS_END, 0);
    thread->slot_count = RING_PARTING_SLOTS - !is_last;
    thread->unwritten = (struct counters_reading){0};
    thread->since = cycles;
}

static void read_own(uint64_t cycles, bool is_last)
{
    latch_take(&self->set.lock);
    make_record(self, cycles, is_last);
    latch_release(&self->set.lock);
}

// A new descriptor has the lowest free number for a moment. A program that has just closed them all
// counts on getting that one, so only a thread that is alone opens them again.
static void recover(uint64_t cycles, bool is_last)
{
    descriptors_close(&self->set);
    if (process->threads_alive == 1) {
        start_counting(self, cycles);
        read_own(cycles, is_last); // of no ticks, which says that counting begins anew
        return;
    }
    self->stage = STAGE_STOPPED;
    agent_note(true, "some threads lost their counters when the program closed their descriptors");
}

static void begin_boundary(struct boundary *boundary, uint64_t cycles, bool is_last)
{
    boundary->began = cpu_cycles();
    boundary->cycles = cycles ? cycles : boundary->began;
    boundary->mask = signals_block_only();
    paused = true;
    read_own(boundary->cycles, is_last);
    if (self->stage == STAGE_ROBBED)
        recover(boundary->cycles, is_last);
    boundary->read_at = cpu_cycles();
}

static void touch_ring_ahead(void)
{
    const struct ring_cursor *cursor = thread_self->block;
    int64_t offset = cursor->offset + TOUCH_AHEAD_BYTES;
    if (offset < 0)
        *(volatile char *)(cursor->block_end + offset) = 0;
}

// One write, so that no pause comes between a reading and its event. If anything since the reading
// was slow, another one drops what was counted meanwhile.
static void write_boundary(const struct boundary *boundary, const union raw_slot *slots,
                           unsigned count)
{
    for (unsigned i = 0; i < count; i++)
        self->slots[self->slot_count + i] = slots[i];
    ring_append(thread_self, self->slots, self->slot_count + count);
    touch_ring_ahead();
    if (self->slot_count && cpu_cycles() - boundary->read_at > QUIET_CYCLES)
        self->paused_at = boundary->read_at;
}

// The reading's own time goes into the next record.
static void finish_boundary(const struct boundary *boundary)
{
    counters_resume();
    uint64_t paused_cycles = self ? self->unwritten.paused : 0;
    bool was_read = self && self->slot_count;
    signals_restore_only(boundary->mask);
    if (was_read && self)
        self->unwritten.own += cpu_cycles() - boundary->began - paused_cycles;
}

// A paused thread gets to a boundary only in the handler of a stack that overflowed in here.
static bool has_place(void)
{
    return self && self->tid && !paused && !link_is_closed() && is_calling(self);
}

bool counters_begin_boundary(struct boundary *boundary)
{
    if (!has_place() || self->stage == STAGE_STOPPED)
        return false;
    begin_boundary(boundary, 0, false);
    return true;
}

void counters_end_boundary(const struct boundary *boundary, const union raw_slot *slots,
                           unsigned count)
{
    write_boundary(boundary, slots, count);
    finish_boundary(boundary);
}

void counters_flush(bool may_be_last)
{
    struct boundary boundary;
    if (!has_place())
        return;
    begin_boundary(&boundary, 0, may_be_last);
    counters_end_boundary(&boundary, NULL, 0);
}

// The other threads will pass no more boundaries.
static void read_for_the_others(void)
{
    for (uint32_t i = 0; i < process->places_used; i++) {
        struct counting_thread *thread = &process->threads[i];
        if (thread == self || !latch_take_within(&thread->set.lock, COUNTERS_PATIENCE_MS))
            continue;
        struct counters_reading *sum = &thread->unwritten;
        if (take_values(thread, !thread->paused_at)) {
            struct emit e;
            emit_begin(&e);
            sum->ticks = e.cycles - thread->since;
            emit_record(&e, EVENT_COUNTERS, (const uint64_t *)sum, READING_FIELDS);
            emit_raw(&e, RAW_RECORD, EVENT_COUNTERS_END, 0);
            memcpy(thread->ring->parting, e.slots, sizeof thread->ring->parting);
            thread->stage = STAGE_STOPPED;
        }
        latch_release(&thread->set.lock);
    }
}

// exit() runs its thread's destructors first, and the program's handlers after them.
static void watch_exit_handlers(struct call *call)
{
    (void)call;
    exiting = true;
}
WATCHER(libc, exit, watch_exit_handlers, .for_counters = true);

static bool wants_reading(const union raw_slot *event, uint64_t age_cycles)
{
    unsigned kind = event->tag >> RAW_KIND_SHIFT;
    if (kind != RAW_OPEN && kind != RAW_CLOSE)
        return true;
    const struct api *api = &__start_weft_apis[event->tag & RAW_ID_MASK];
    // Only waits are written after the fact; another event is late because its thread was held up.
    bool may_be_late = api->state != STATE_RUNNING;
    return counters_bound_role(api->role) && !(may_be_late && age_cycles > LATE_CYCLES);
}

void counters_put(const union raw_slot *slots, unsigned count, const union raw_slot *event)
{
    unsigned kind = event->tag >> RAW_KIND_SHIFT;
    bool is_last = kind == RAW_EXIT || (kind == RAW_THREAD_ENDING && !exiting);
    uint64_t stamp = event->word >> RAW_WORD_BITS << 32 | event->cycles_low, now = cpu_cycles();
    int64_t age = (int64_t)((now - stamp) << (64 - RAW_WORD_BITS)) >> (64 - RAW_WORD_BITS);
    uint64_t age_cycles = age > 0 ? (uint64_t)age : 0;
    if (!has_place() || (self->stage == STAGE_STOPPED && !is_last) ||
        !wants_reading(event, age_cycles)) {
        cpu_ring_put(slots, count);
        return;
    }
    struct boundary boundary;
    begin_boundary(&boundary, now - age_cycles, is_last);
    write_boundary(&boundary, slots, count);
    if (kind == RAW_EXIT)
        read_for_the_others();
    else if (is_last && !link_is_closed())
        end_thread();
    finish_boundary(&boundary);
}

// The creator might otherwise open a file while the new thread has the lowest free descriptor.
void counters_await_thread(_Atomic uint32_t *starting)
{
    uint64_t mask = signals_block(), began = cpu_cycles();
    while (*starting && !link_is_closed() && futex_wait(starting, 1, COUNTERS_PATIENCE_MS))
        continue;
    ring_note_pause(began);
    signals_restore(mask);
}
