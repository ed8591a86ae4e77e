// A register covers one word, and a line has eight. But each thread has registers of its own. One
// goes to the word that the thread was last seen in, which shows how the threads interleave. The
// next goes to another thread's word, which shows whether they share bytes. The rest go round.
//
// A hot word uses up its hits within microseconds, and the monitor may be holding a thread off its
// CPU. So all are opened first, and switched on in one go just before the monitor sleeps.
#include "monitor/memory/loads_state.h"

#include <math.h>
#include <sched.h>
#include <unistd.h>

#define FIRST_HITS 48 // on the thread's own word
#define OTHER_HITS 24
#define RING_BYTES_WANTED (32u << 10)
#define LINE_WORDS (LINE_BYTES / WATCHPOINT_BYTES)
#define MOST_USERS 6
#define TRIES 4           // lines, until one is found that another thread can touch
#define DEBT_THROTTLE 0.7 // below this, cold lines get no turns
#define LEAST_TURN_NS MILLISECONDS
#define USUAL_TURN_NS (10 * MILLISECONDS) // it ends at the first look after this
// Debug registers are loaded at each context switch, which is dear in a virtual machine.
#define SWITCHING_TURN_NS (2 * MILLISECONDS)
// On busy CPUs the governor looks too seldom for a short run. So the first look comes early, and
// the first turns of a line that several threads use follow each other closely.
#define FIRST_LOOK_NS (60 * MILLISECONDS)
#define EAGER_TURN_NS (5 * MILLISECONDS)
#define EAGER_TURNS 3
// Switching one on and closing it each interrupt the thread, as a sample does.
#define SAMPLES_TO_SET 1.0
// The monitor's own work, which delays the program where they compete for CPUs.
#define HIT_EVENTS 30 // decoding, naming and comparing a hit, in plain events
#define WAKE_NS 150e3 // for a look that only a turn wants
#define LEAST_COMPETITION 0.1

_Static_assert((FIRST_HITS + (WATCHPOINTS_MOST - 1) * OTHER_HITS) * sizeof(struct hit) <
                   RING_BYTES_WANTED,
               "a turn's hits fit the ring");

static const struct savings_plan plan = {.share = 0.14, .first_ns = 2.5e6, .most_ns = 2.5e6};

static uint64_t switches_of(const struct stream *stream)
{
    return stream->sampler.blocks + stream->sampler.preemptions;
}

static struct watcher *watcher_of(struct vigil *vigil, uint32_t thread)
{
    for (unsigned i = 0; i < vigil->count; i++)
        if (vigil->watchers[i].thread == thread)
            return &vigil->watchers[i];
    return NULL;
}

bool vigil_has(struct monitor *monitor, const struct stream *stream)
{
    return watcher_of(&monitor->loads->vigil, stream->stack.thread);
}

static void charge_monitor(struct monitor *monitor, double ticks)
{
    monitor->loads->vigil.savings.ticks -=
        ticks * fmax(monitor->ledger.competition, LEAST_COMPETITION);
}

void vigil_count_hit(struct monitor *monitor, const struct stream *stream)
{
    struct vigil *vigil = &monitor->loads->vigil;
    charge_monitor(monitor, HIT_EVENTS * monitor->governor.prices.monitor_ns *
                                monitor->governor.ticks_per_ns);
    struct watcher *watcher = watcher_of(vigil, stream->stack.thread);
    if (watcher)
        watcher->ticks += watchpoints_hit_ticks(monitor);
    else
        vigil->savings.ticks -= watchpoints_hit_ticks(monitor);
}

void vigil_end(struct monitor *monitor)
{
    struct vigil *vigil = &monitor->loads->vigil;
    const struct governor *governor = &monitor->governor;
    uint64_t began_ns = vigil->count ? clock_ns(CLOCK_THREAD_CPUTIME_ID) : 0;
    double most = 0;
    for (struct watcher *watcher = vigil->watchers; watcher < vigil->watchers + vigil->count;
         watcher++) {
        for (unsigned i = 0; i < watcher->count; i++)
            close(watcher->fds[i]);
        struct stream *stream = loads_stream(monitor, watcher->thread);
        if (!stream)
            continue;
        double switching = (double)(switches_of(stream) - watcher->switches) *
                           governor->prices.switch_ns * governor->ticks_per_ns;
        ledger_charge(&stream->ledger, COST_SAMPLES, switching);
        most = fmax(most, watcher->ticks + switching);
        // Locked memory is scarce, and a thread that had no hit may never have one.
        if (!stream->loads->hits.latest_ns && !stream->loads->statics.count &&
            vigil->count == VIGIL_MOST_THREADS)
            hit_ring_close(&stream->loads->hits);
    }
    if (vigil->count)
        vigil->monitor_ticks +=
            (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * governor->ticks_per_ns;
    vigil->savings.ticks -= most;
    charge_monitor(monitor, vigil->monitor_ticks);
    vigil->monitor_ticks = 0;
    vigil->count = 0;
}

static bool can_watch(const struct stream *stream)
{
    return stream && stream->loads && !stream->ending && !stream->process->silent;
}

static void add_users(struct monitor *monitor, const struct line *line)
{
    struct vigil *vigil = &monitor->loads->vigil;
    for (size_t i = 0; i < line->users.count && vigil->count < MOST_USERS; i++) {
        const struct sighting *seen =
            &line->users.items[(i + (size_t)line->turns * MOST_USERS) % line->users.count].latest;
        if (can_watch(loads_stream(monitor, seen->thread)))
            vigil->watchers[vigil->count++] =
                (struct watcher){.thread = seen->thread, .address = seen->address, .is_user = true};
    }
}

// Adds the threads with ids in (after, last] that could touch the line.
static void add_guests(struct monitor *monitor, uint32_t after, uint32_t last)
{
    struct vigil *vigil = &monitor->loads->vigil;
    struct process *home = loads_stream(monitor, vigil->watchers->thread)->process;
    VECTOR_EACH (process, &monitor->living) {
        uint64_t address =
            (*process)->loads ? places_address_in(*process, home, vigil->watchers->address) : 0;
        VECTOR_EACH (stream, &(*process)->streams) {
            uint32_t thread = (*stream)->stack.thread;
            if (!address || vigil->count == VIGIL_MOST_THREADS)
                break;
            if (thread > after && thread <= last && can_watch(*stream) &&
                !watcher_of(vigil, thread)) {
                vigil->watchers[vigil->count++] =
                    (struct watcher){.thread = thread, .address = address};
                vigil->last_guest = thread;
            }
        }
    }
}

// In the order of their worth to this thread. Words may repeat.
static size_t list_words(const struct line *line, uint32_t thread, unsigned words[LINE_WORDS + 2])
{
    size_t count = 0;
    VECTOR_EACH (user, &line->users)
        if (user->latest.thread == thread && !count)
            words[count++] =
                (user->sampled.period_ns && line->turns % 2 == 0 ? &user->sampled : &user->latest)
                    ->usage.place /
                WATCHPOINT_BYTES;
    for (size_t i = 0, own = count; i < line->users.count && count == own; i++) {
        const struct sighting *seen =
            &line->users.items[(i + line->turns) % line->users.count].latest;
        if (seen->thread != thread)
            words[count++] = seen->usage.place / WATCHPOINT_BYTES;
    }
    // Neighbours come first, and two turns do not repeat each other.
    static const unsigned steps[LINE_WORDS] = {1, 7, 2, 6, 3, 5, 4, 0};
    for (unsigned i = 0, centre = count ? words[0] : 0; i < LINE_WORDS; i++)
        words[count++] =
            (centre + steps[(2 * line->turns + line->turns / 4 + i) % LINE_WORDS]) % LINE_WORDS;
    return count;
}

static void open_watcher(struct monitor *monitor, const struct line *line, struct watcher *watcher)
{
    struct stream *stream = loads_stream(monitor, watcher->thread);
    unsigned words[LINE_WORDS + 2], taken = 0, held = stream->loads->statics.count;
    size_t count = list_words(line, watcher->thread, words);
    for (size_t i = 0; i < count; i++) {
        struct watched_bytes word = {watcher->address + (uint64_t)words[i] * WATCHPOINT_BYTES,
                                     WATCHPOINT_BYTES, false};
        if (taken >> words[i] & 1 || statics_cover_word(stream, word.address))
            continue;
        int fd = watchpoint_open(monitor, stream, word, held + watcher->count, RING_BYTES_WANTED);
        if (fd < 0)
            break;
        watcher->fds[watcher->count++] = fd;
        taken |= 1u << words[i];
    }
    const struct governor *governor = &monitor->governor;
    watcher->switches = switches_of(stream);
    watcher->ticks =
        watcher->count * SAMPLES_TO_SET * governor->prices.sample_ns * governor->ticks_per_ns;
    ledger_charge(&stream->ledger, COST_SAMPLES, watcher->ticks);
    bool is_hot = watcher->is_user && watcher->count && line->heat > 2;
    stream->process->loads->planned_ticks +=
        watcher->ticks + (is_hot ? FIRST_HITS * watchpoints_hit_ticks(monitor) : 0);
}

// Those that wait for this CPU lose nothing by going first. The hottest words go last.
static void switch_on(struct monitor *monitor)
{
    const struct vigil *vigil = &monitor->loads->vigil;
    uint32_t cpu = (uint32_t)sched_getcpu();
    for (int round = 0; round < 2; round++) {
        for (unsigned i = WATCHPOINTS_MOST; i--;) {
            for (unsigned k = vigil->count; k--;) {
                const struct watcher *watcher = &vigil->watchers[k];
                bool is_near = loads_stream(monitor, watcher->thread)->loads->cpu == cpu;
                if (i < watcher->count && is_near == !round)
                    watchpoint_grant(watcher->fds[i], i ? OTHER_HITS : FIRST_HITS);
            }
        }
    }
}

static struct line *choose_line(struct monitor *monitor, uint64_t now_ns)
{
    struct vigil *vigil = &monitor->loads->vigil;
    bool is_in_debt = monitor->options->budget_ppm && monitor->governor.throttle < DEBT_THROTTLE;
    for (int i = 0; i < TRIES; i++) {
        struct line *line = lines_choose(&monitor->loads->lines, now_ns, is_in_debt);
        if (!line)
            break;
        add_users(monitor, line);
        uint32_t last_guest = vigil->last_guest;
        if (vigil->count) {
            add_guests(monitor, last_guest, UINT32_MAX);
            add_guests(monitor, 0, last_guest);
        }
        if (vigil->count > 1)
            return line;
        vigil->count = 0;
        line_take_turn(line, now_ns, false);
    }
    return NULL;
}

static void begin(struct monitor *monitor, uint64_t now_ns)
{
    struct vigil *vigil = &monitor->loads->vigil;
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct line *line = choose_line(monitor, now_ns);
    if (!line)
        return;
    bool is_eager = line->users.count > 1 && line->heat > 2 && line->turns < EAGER_TURNS;
    vigil->due_ns = is_eager ? now_ns + EAGER_TURN_NS : 0;
    for (unsigned i = 0; i < vigil->count; i++) {
        open_watcher(monitor, line, &vigil->watchers[i]);
        if (loads_stream(monitor, vigil->watchers[i].thread)->sampler.is_sparing)
            vigil->due_ns = now_ns + SWITCHING_TURN_NS;
    }
    line_take_turn(line, now_ns, true);
    vigil->monitor_ticks =
        (double)(clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns) * monitor->governor.ticks_per_ns;
    vigil->began_ns = clock_ns(CLOCK_MONOTONIC);
    switch_on(monitor);
}

// The hits would slow the calls that a window counts.
static bool any_window_is_open(const struct monitor *monitor)
{
    VECTOR_EACH (process, &monitor->living)
        if ((*process)->window.is_open)
            return true;
    return false;
}

void vigil_start(struct vigil *vigil)
{
    vigil->due_ns = clock_ns(CLOCK_MONOTONIC) + FIRST_LOOK_NS;
}

bool vigil_wants_look(const struct vigil *vigil)
{
    return vigil->due_ns && clock_ns(CLOCK_MONOTONIC) >= vigil->due_ns;
}

uint64_t vigil_tend(struct monitor *monitor, uint64_t idle_ns)
{
    struct vigil *vigil = &monitor->loads->vigil;
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    bool was_due = vigil->due_ns && vigil->looked_ns >= vigil->due_ns;
    bool is_over = was_due || vigil->looked_ns > vigil->began_ns + USUAL_TURN_NS;
    if (was_due && vigil->count)
        charge_monitor(monitor, WAKE_NS * monitor->governor.ticks_per_ns);
    if (was_due || (is_over && vigil->count))
        vigil->due_ns = 0;
    if (is_over)
        vigil_end(monitor);
    // A line's first turns tell the most, so later ones repay a debt faster than other clients do.
    struct savings_plan cut = plan;
    cut.share *= monitor->options->budget_ppm ? monitor->governor.throttle : 1;
    savings_fill(&vigil->savings, monitor, cut);
    if (is_over && vigil->savings.ticks > 0 && idle_ns >= LEAST_TURN_NS &&
        watchpoints_most(monitor) && monitor->loads->streams.count > 1 &&
        !any_window_is_open(monitor)) {
        vigil->began_ns = now_ns;
        begin(monitor, now_ns);
    }
    uint64_t left_ns = vigil->due_ns > now_ns ? vigil->due_ns - now_ns : LEAST_TURN_NS;
    return vigil->due_ns && left_ns < idle_ns ? left_ns : idle_ns;
}
