// Waits come from the events: traced ones with their own time, and hot ones as sums, which are
// placed like the traced calls of their kind. The rest of a thread's time is running.
#include "monitor/search/state.h"

#include "format/traffic.h"

#include <math.h>
#include <unistd.h>
#include <xxhash.h>

#define SMALL_IO_BYTES 4096 // exclusive
#define SMALL_MESSAGE_BYTES 1024
#define DORMANT_NS 1000e6 // a longer wait for work is no part of the program's work
#define NOT_BEGUN (UINT64_C(1) << 63)
#define WITNESS_NS 1e6
#define MOST_WITNESSES 4096
#define MOST_WINDOWED 64
#define MOST_TRAITS 4096
#define MOST_WAIT_SHARE 0.9
#define TURNS_DOUBT 0.15 // of an estimate for the time between two windows

struct watched_thread *observe_thread(struct stream *stream)
{
    if (!stream->searched) {
        stream->searched = NEW(struct watched_thread);
        stream->searched->time = NOT_BEGUN;
    }
    return stream->searched;
}

double observe_load(const struct stream *stream)
{
    return 1 / (1 - fmin(stream->sampler.wait_share, MOST_WAIT_SHARE));
}

bool observe_is_sampled(struct search *search, const struct stream *stream)
{
    if (stream->sampler.period_ns || !stream->sampler.is_sparing)
        return stream->sampler.period_ns;
    if (!search->has_tried_timer) {
        struct perf_event_attr event = {
            .type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK, .disabled = 1};
        WEFT_SCOPED(descriptor_drop) int fd = perf_open(event, (uint32_t)gettid());
        search->has_timer = fd >= 0;
        search->has_tried_timer = true;
    }
    return search->has_timer;
}

struct observation observation_at(struct monitor *monitor, enum cause cause,
                                  struct code_place place)
{
    uint32_t function =
        place.is_vague ? 0 : paths_get(&monitor->search->paths, place.path).function;
    return (struct observation){.at = {[AXIS_CAUSE] = cause,
                                       [AXIS_MODULE] = foci_kind(monitor, function)->module,
                                       [AXIS_FUNCTION] = function,
                                       [AXIS_PATH] = place.path,
                                       [AXIS_LINE] = place.site}};
}

static void observation_add(struct observation *sum, const struct observation *more)
{
    sum->ticks += more->ticks;
    sum->doubt += more->doubt;
    sum->grain = fmax(sum->grain, more->grain);
    sum->operations += more->operations;
    sum->bytes += more->bytes;
}

void observe_book(struct stream *stream, const struct observation *seen)
{
    struct watched_thread *thread = stream->searched;
    uint64_t key =
        XXH3_64bits_withSeed(seen->at, sizeof seen->at, 2 * seen->sighting + seen->is_small);
    size_t index = map_get(&thread->booked_by_place, key);
    if (index) {
        observation_add(&thread->booked.items[index - 1], seen);
    } else {
        vector_push(&thread->booked, *seen);
        map_put(&thread->booked_by_place, key, thread->booked.count);
    }
}

static uint32_t traced_path(struct monitor *monitor, const struct watched_thread *thread)
{
    uint32_t path = 0;
    foci_begin_path(&monitor->search->foci);
    size_t count = thread->open.count;
    for (size_t i = count > STACKS_DEPTH ? count - STACKS_DEPTH : 0; i < count; i++)
        path = foci_extend_path(monitor, path, thread->open.items[i].region);
    return path;
}

// What the thread's latest traced call of this kind was about. The pointer soon goes stale.
static struct call_traits *traits_of(struct monitor *monitor, struct watched_thread *thread,
                                     uint32_t region, uint32_t site)
{
    uint64_t key = (uint64_t)region << 32 | site;
    size_t index = map_get(&thread->traits_by_call, key);
    if (index)
        return &thread->traits.items[index - 1];
    if (thread->traits.count == MOST_TRAITS) {
        thread->traits.count = 0;
        map_fini(&thread->traits_by_call);
    }
    struct call_traits traits = {.traced_path = traced_path(monitor, thread),
                                 .cause = foci_kind(monitor, region)->cause};
    vector_push(&thread->traits, traits);
    map_put(&thread->traits_by_call, key, thread->traits.count);
    return vector_last(&thread->traits);
}

static void remember_for_turns(const struct monitor *monitor, struct stream *stream,
                               uint32_t region, const struct observation *seen)
{
    struct watched_thread *thread = stream->searched;
    enum hook_group group = (enum hook_group)monitor->defs.regions.items[region].group;
    group = group == GROUP_MUTEX ? GROUP_MUTEX_WAIT : group; // which sees them between windows
    if (!probes_group_takes_turns(&stream->process->probes, group) ||
        thread->groups_out >> group & 1)
        return;
    VECTOR_EACH (known, &thread->windowed) {
        if (known->group == group && known->seen.is_small == seen->is_small &&
            !memcmp(known->seen.at, seen->at, sizeof seen->at)) {
            observation_add(&known->seen, seen);
            return;
        }
    }
    if (thread->windowed.count < MOST_WINDOWED)
        vector_push(&thread->windowed, (struct windowed){*seen, group});
}

static void book_call(struct monitor *monitor, struct stream *stream, const struct open_call *call)
{
    struct watched_thread *thread = stream->searched;
    struct call_traits traits = call->traits, latest = thread->latest[traits.cause];
    if (traits.cause <= CAUSE_LEFT_OUT)
        return;
    // A call that only waits, such as MPI_Wait, is about what the thread last began.
    if (cause_hypothesis(traits.cause) >= HYPOTHESIS_COMM && !traits.has_size) {
        bool is_flush = strstr(monitor->defs.regions.items[call->region].name, "sync");
        if (!traits.object && (traits.cause != CAUSE_FILE || is_flush))
            traits.object = latest.object;
        traits.is_small = latest.is_small;
    }
    uint32_t site =
        call->site ? call->site : (uint32_t)monitor->defs.regions.items[call->region].site;
    struct observation seen = observation_at(
        monitor, traits.cause, stacks_complete(monitor, traits.traced_path, traits.cause, site));
    seen.at[AXIS_OBJECT] = traits.object;
    seen.at[AXIS_TASK] = thread->task;
    seen.is_small = traits.is_small;
    seen.ticks = call->ticks;
    seen.operations = call->operations;
    seen.bytes = call->bytes;
    observe_book(stream, &seen);
    remember_for_turns(monitor, stream, call->region, &seen);
}

static void book_sum(struct monitor *monitor, struct stream *stream, const struct open_call *sum)
{
    if (sum->traits.cause == CAUSE_RUNNING)
        return;
    stream->searched->running -= sum->ticks;
    stream->searched->summed += sum->ticks;
    book_call(monitor, stream, sum);
}

// In these a thread waits for work, perhaps for ever. So may any but the first in a read.
static bool may_be_dormant(const struct monitor *monitor, const struct stream *stream,
                           enum cause cause)
{
    if (cause == CAUSE_READ)
        return monitor->defs.threads.items[stream->stack.thread].number;
    return cause == CAUSE_SLEEP || cause == CAUSE_POLL ||
           (cause >= CAUSE_CONDITION && cause <= CAUSE_IDLE && cause != CAUSE_TASKS);
}

// Without timer samples, the traced functions tell where a thread runs.
static void witness_traced(struct monitor *monitor, struct stream *stream)
{
    struct watched_thread *thread = stream->searched;
    const struct probes *probes = &stream->process->probes;
    struct witness witness = {
        {traced_path(monitor, thread), .is_vague = probes->in_turns || probes->steady_calls > 0},
        thread->task,
        .ticks = thread->unwitnessed};
    if (thread->traced.count < MOST_WITNESSES)
        vector_push(&thread->traced, witness);
    thread->unwitnessed = 0;
}

static void advance(struct monitor *monitor, struct stream *stream, uint64_t time)
{
    struct watched_thread *thread = stream->searched;
    thread->time = thread->time == NOT_BEGUN ? time : thread->time;
    if (time <= thread->time)
        return;
    double ticks = thread->is_off ? 0 : (double)(time - thread->time);
    thread->time = time;
    if (thread->open.count && vector_last(&thread->open)->waits) {
        vector_last(&thread->calls)->ticks += ticks;
        return;
    }
    thread->running += ticks;
    if (!observe_is_sampled(monitor->search, stream) &&
        (thread->unwitnessed += ticks) > WITNESS_NS * monitor->governor.ticks_per_ns)
        witness_traced(monitor, stream);
}

static struct open_call *open_call_of(const struct watched_thread *thread)
{
    return thread->open.count && vector_last(&thread->open)->waits ? vector_last(&thread->calls)
                                                                   : NULL;
}

static void enter(struct monitor *monitor, struct watched_thread *thread, uint32_t region,
                  uint64_t time)
{
    const struct region_kind *kind = foci_kind(monitor, region);
    enum cause cause = kind->cause;
    // What a communication runtime does on the way is part of its call.
    const struct open_call *outer = kind->is_own ? NULL : open_call_of(thread);
    bool is_inner = outer && cause != CAUSE_LEFT_OUT &&
                    model_communicates(monitor->defs.regions.items[outer->region].model);
    uint64_t late_until = thread->calls.count ? 0 : thread->time;
    vector_push(&thread->open, (struct open_region){region, is_inner || cause != CAUSE_RUNNING});
    if (!is_inner && cause != CAUSE_RUNNING)
        vector_push(&thread->calls,
                    (struct open_call){region, .depth = thread->open.count, .traits.cause = cause,
                                       .late_from = time, .late_until = late_until});
}

// A call's entry may be written only when it ends, after a slice has taken its start for running.
static void claim_start(struct watched_thread *thread, struct open_call *call, uint64_t end)
{
    end = end < call->late_until ? end : call->late_until;
    double ticks = end > call->late_from && !thread->is_off ? (double)(end - call->late_from) : 0;
    call->ticks += ticks;
    thread->running -= ticks;
    call->late_until = 0;
}

static void leave(struct monitor *monitor, struct stream *stream, uint64_t time)
{
    struct watched_thread *thread = stream->searched;
    struct open_call *call = open_call_of(thread);
    if (call && call->depth == thread->open.count) {
        claim_start(thread, call, time);
        call->traits.traced_path = traced_path(monitor, thread);
        *traits_of(monitor, thread, call->region, call->site) = call->traits;
        if (call->ticks < DORMANT_NS * monitor->governor.ticks_per_ns ||
            !may_be_dormant(monitor, stream, call->traits.cause))
            book_call(monitor, stream, call);
        thread->calls.count--;
    }
    thread->open.count -= thread->open.count > 0;
}

static void set_size(struct watched_thread *thread, struct call_traits *traits, double bytes)
{
    bool is_io = cause_hypothesis(traits->cause) == HYPOTHESIS_IO;
    traits->has_size = traits->cause != CAUSE_BARRIER;
    traits->is_small = traits->has_size && bytes < (is_io ? SMALL_IO_BYTES : SMALL_MESSAGE_BYTES);
    thread->latest[traits->cause] = *traits;
    if (traits->cause == CAUSE_WRITE) // which is what an fsync is most likely about
        thread->latest[CAUSE_FILE].object = traits->object;
}

static void add_transfer(struct watched_thread *thread, struct open_call *call, uint32_t object,
                         uint64_t bytes)
{
    call->traits.object = object;
    call->operations++;
    call->bytes += (double)bytes;
    set_size(thread, &call->traits, call->bytes / call->operations);
}

static uint32_t scope_of(struct monitor *monitor, uint64_t communicator, uint64_t window)
{
    return window ? foci_thing(monitor, THING_WINDOW, window)
                  : foci_thing(monitor, THING_COMMUNICATOR, communicator);
}

static uint64_t shared_file_key(const struct stream *stream, uint64_t descriptor)
{
    return (uint64_t)stream->process->serial << 40 ^ descriptor;
}

static void take_io(struct monitor *monitor, struct stream *stream, struct open_call *call,
                    const struct record_IO *io)
{
    uint32_t object = io->descriptor < OBJECT_IS_DESCRIPTOR
                          ? (uint32_t)io->descriptor | OBJECT_IS_DESCRIPTOR
                          : (uint32_t)map_get(&monitor->search->foci.shared_files,
                                              shared_file_key(stream, io->descriptor));
    if (call->traits.cause == CAUSE_FILE)
        call->traits.cause = io->operation == IO_READ ? CAUSE_READ : CAUSE_WRITE;
    add_transfer(stream->searched, call, object, io->bytes);
}

static void take_collective(struct monitor *monitor, struct watched_thread *thread,
                            struct open_call *call, const struct record_COLLECTIVE *collective)
{
    if (collective->inner || cause_hypothesis(call->traits.cause) != HYPOTHESIS_COMM)
        return;
    if (collective->operation == COLLECTIVE_BARRIER)
        call->traits.cause = collective->window ? CAUSE_ONE_SIDED : CAUSE_BARRIER;
    uint32_t scope = scope_of(monitor, collective->communicator, collective->window);
    call->traits.object = scope;
    if (collective->operation != COLLECTIVE_BARRIER)
        add_transfer(thread, call, scope,
                     collective->sent > collective->received ? collective->sent
                                                             : collective->received);
}

#define FIELDS(name) EVENT_FIELDS(batch, event, name)

// The records that say what the open call is about.
static void describe_call(struct monitor *monitor, struct stream *stream, struct open_call *call,
                          const struct event_batch *batch, const struct event *event)
{
    struct watched_thread *thread = stream->searched;
    uint32_t *object = &call->traits.object;
    switch (event->kind) {
    case EVENT_LOCK_ASK:
        *object = foci_thing(monitor, THING_OBJECT, FIELDS(LOCK_ASK)->object);
        call->site = (uint32_t)FIELDS(LOCK_ASK)->site;
        break;
    case EVENT_WAIT_BEGIN:
        *object = foci_thing(monitor, THING_OBJECT, FIELDS(WAIT_BEGIN)->object);
        call->site = (uint32_t)FIELDS(WAIT_BEGIN)->site;
        break;
    case EVENT_IO:
        take_io(monitor, stream, call, FIELDS(IO));
        break;
    case EVENT_SEND:
    case EVENT_RECEIVE: // which has the same fields
        if (!FIELDS(SEND)->inner)
            add_transfer(thread, call, scope_of(monitor, FIELDS(SEND)->communicator, 0),
                         FIELDS(SEND)->bytes);
        break;
    case EVENT_COLLECTIVE:
        take_collective(monitor, thread, call, FIELDS(COLLECTIVE));
        break;
    case EVENT_RMA_ACCESS:
        if (!FIELDS(RMA_ACCESS)->inner)
            add_transfer(thread, call, scope_of(monitor, 0, FIELDS(RMA_ACCESS)->window),
                         FIELDS(RMA_ACCESS)->bytes);
        break;
    case EVENT_RMA_COMPLETE:
    case EVENT_RMA_SYNC:
    case EVENT_RMA_GROUP_SYNC:
    case EVENT_RMA_LOCK:
    case EVENT_RMA_WAIT_CHANGE: // each begins with its window
        *object = *object ? *object : scope_of(monitor, 0, FIELDS(RMA_COMPLETE)->window);
        break;
    default:
        break;
    }
}

static void take_brief(struct monitor *monitor, struct stream *stream,
                       const struct record_LOCK_BRIEF *brief)
{
    struct open_call sum = {(uint32_t)brief->region, (uint32_t)brief->site,
                            .ticks = (double)brief->ticks};
    sum.traits = *traits_of(monitor, stream->searched, sum.region, sum.site);
    if (brief->object)
        sum.traits.object = foci_thing(monitor, THING_OBJECT, brief->object);
    if ((sum.traits.cause == CAUSE_READ || sum.traits.cause == CAUSE_WRITE) && brief->waits) {
        sum.operations = (double)brief->waits;
        sum.bytes = (double)brief->bytes;
        set_size(stream->searched, &sum.traits, sum.bytes / sum.operations);
    }
    book_sum(monitor, stream, &sum);
}

static void take_calls(struct monitor *monitor, struct stream *stream,
                       const struct record_CALLS *calls)
{
    struct call_traits *traits = traits_of(monitor, stream->searched, (uint32_t)calls->region, 0);
    traits->weight = 0;
    if (!calls->inner)
        book_sum(monitor, stream,
                 &(struct open_call){(uint32_t)calls->region, .traits = *traits,
                                     .ticks = (double)calls->ticks});
}

// Where one site's calls differ, one sum is drawn by its count to stand for the time of all.
static void take_traffic(struct monitor *monitor, struct stream *stream,
                         const struct record_TRAFFIC *traffic)
{
    if (traffic->inner || !traffic->count)
        return;
    struct watched_thread *thread = stream->searched;
    struct call_traits *traits = traits_of(monitor, thread, (uint32_t)traffic->region, 0);
    uint64_t bytes = traffic->bytes > traffic->received ? traffic->bytes : traffic->received;
    struct open_call sum = {(uint32_t)traffic->region, .traits = *traits,
                            .operations = (double)traffic->count, .bytes = (double)bytes};
    sum.traits.object = scope_of(monitor, traffic->communicator, traffic->window);
    sum.traits.weight = traits->weight += sum.operations;
    bool is_barrier =
        traffic->kind == TRAFFIC_COLLECTIVE && traffic->operation == COLLECTIVE_BARRIER;
    if (!is_barrier)
        set_size(thread, &sum.traits, sum.bytes / sum.operations);
    else if (!traffic->window)
        sum.traits.cause = CAUSE_BARRIER;
    double draw = (double)hash_bits(thread->time + traffic->count, 16) / (1 << 16);
    if (draw * traits->weight < sum.operations)
        *traits = sum.traits;
    if (!is_barrier)
        book_sum(monitor, stream, &sum);
}

static void estimate_gap(struct stream *stream, const struct record_HOOKS_OUT *out)
{
    struct watched_thread *thread = stream->searched;
    // A call that loses its CPU outlasts its window, so the waits for a CPU are added.
    double others = (double)out->unseen_ppm / 1e6, factor = others * observe_load(stream);
    thread->had_window |= others > 0;
    thread->groups_out |= 1u << out->group;
    VECTOR_EACH (window, &thread->windowed) {
        if (window->group != out->group)
            continue;
        struct observation unseen = window->seen;
        unseen.ticks *= factor;
        unseen.doubt = TURNS_DOUBT * unseen.ticks;
        unseen.operations *= others;
        unseen.bytes *= others;
        thread->running -= unseen.ticks;
        thread->summed += unseen.ticks;
        observe_book(stream, &unseen);
    }
}

static void open_window(struct watched_thread *thread, uint64_t group)
{
    size_t kept = 0;
    VECTOR_EACH (window, &thread->windowed)
        if (window->group != group)
            thread->windowed.items[kept++] = *window;
    thread->windowed.count = kept;
    thread->groups_out &= ~(1u << group);
}

static void take_record(struct monitor *monitor, struct stream *stream,
                        const struct event_batch *batch, const struct event *event)
{
    struct watched_thread *thread = stream->searched;
    switch (event->kind) {
    case EVENT_MEASURE_OFF:
    case EVENT_MEASURE_ON:
        thread->is_off = event->kind == EVENT_MEASURE_OFF;
        break;
    case EVENT_TASK_IN:
        thread->task = (uint32_t)FIELDS(TASK_IN)->entry;
        break;
    case EVENT_TASK_OUT:
        thread->task = 0;
        break;
    case EVENT_LOCK_BRIEF:
        take_brief(monitor, stream, FIELDS(LOCK_BRIEF));
        break;
    case EVENT_CALLS:
        take_calls(monitor, stream, FIELDS(CALLS));
        break;
    case EVENT_TRAFFIC:
        take_traffic(monitor, stream, FIELDS(TRAFFIC));
        break;
    case EVENT_HOOKS_OUT:
        estimate_gap(stream, FIELDS(HOOKS_OUT));
        break;
    case EVENT_HOOKS_IN:
        open_window(thread, FIELDS(HOOKS_IN)->group);
        break;
    case EVENT_FILE_OPEN: {
        uint32_t file = foci_thing(monitor, THING_FILE, FIELDS(FILE_OPEN)->name);
        if (file)
            map_put(&monitor->search->foci.shared_files,
                    shared_file_key(stream, FIELDS(FILE_OPEN)->descriptor), file);
        break;
    }
    default:
        if (open_call_of(thread))
            describe_call(monitor, stream, open_call_of(thread), batch, event);
    }
}

void search_take_events(struct monitor *monitor, struct stream *stream,
                        const struct event_batch *batch)
{
    if (!monitor->search)
        return;
    struct watched_thread *thread = observe_thread(stream);
    uint64_t step = (uint64_t)(WITNESS_NS / 4 * monitor->governor.ticks_per_ns);
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        // Most events are a function's, outside any wait, and soon after the last that was booked.
        bool is_plain = !thread->calls.count && event->time - thread->time < step;
        if (is_plain && event->kind == EVENT_ENTER &&
            monitor->region_origins.items[event->id].file) {
            vector_push(&thread->open, (struct open_region){event->id, false});
            continue;
        }
        if (is_plain && event->kind == EVENT_LEAVE) {
            thread->open.count -= thread->open.count > 0;
            continue;
        }
        advance(monitor, stream, event->time);
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME)
            enter(monitor, thread, event->id, event->time);
        else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND)
            leave(monitor, stream, event->time);
        else if (event->kind >= EVENT_FIRST_RECORD)
            take_record(monitor, stream, batch, event);
    }
}

bool observe_until(struct monitor *monitor, struct stream *stream, uint64_t now)
{
    struct watched_thread *thread = observe_thread(stream);
    advance(monitor, stream, now);
    struct open_call *call = open_call_of(thread);
    if (!call)
        return false;
    claim_start(thread, call, now);
    if (may_be_dormant(monitor, stream, call->traits.cause))
        return call->ticks < DORMANT_NS * monitor->governor.ticks_per_ns;
    // A call tells what it was about only when it returns.
    struct open_call so_far = {call->region, call->site, .ticks = call->ticks};
    so_far.traits = *traits_of(monitor, thread, call->region, call->site);
    so_far.traits.traced_path = traced_path(monitor, thread);
    so_far.traits.object = call->traits.object ? call->traits.object : so_far.traits.object;
    book_call(monitor, stream, &so_far);
    call->ticks = 0;
    return false;
}
