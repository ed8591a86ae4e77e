#include "output/relay.h"

#include "base/parallel.h"
#include "format/decoder.h"

#include <pthread.h>
#include <semaphore.h>

#define LOADS 3
#define LOAD_BYTES ((size_t)256 << 10) // it is handed over once it has so many

#define COPIED_EVENTS 4096 // a longer batch stays where it was decoded

_Static_assert(COPIED_EVENTS >= TRACE_MADE_UP_EVENTS, "a longer batch is the decoder's");

struct head { // of a copied batch. Its events and their fields follow.
    uint64_t thread, events, fields;
};

struct load {
    struct buffer copies;
    struct event_batch kept; // one that was not copied, if it has events
    size_t kept_at;          // so many bytes of the copies come before it
    struct decoder store;    // only its `events` and `values`, in which that batch lies
};

struct relay {
    struct trace *trace;
    const struct trace_window *window;
    struct weft_error error;
    bool is_done;

    struct load loads[LOADS]; // an empty one is the last
    size_t filling;
    sem_t full, free;
};

static bool is_empty(const struct load *load)
{
    return !load->copies.count && !load->kept.count;
}

static void hand_over(struct relay *relay)
{
    sem_post(&relay->full);
    parallel_await(&relay->free);
    relay->filling = (relay->filling + 1) % LOADS;
    relay->loads[relay->filling].copies.count = relay->loads[relay->filling].kept.count = 0;
}

// A later record's fields lie after an earlier one's.
static size_t count_fields(const struct event_batch *batch)
{
    for (const struct event *event = batch->events + batch->count; event-- > batch->events;)
        if (event->kind >= EVENT_FIRST_RECORD)
            return event->id + record_field_counts[event->kind];
    return 0;
}

static void take_batch(void *state, const struct event_batch *batch)
{
    struct relay *relay = state;
    struct load *load = &relay->loads[relay->filling];
    if (batch->count > COPIED_EVENTS && !load->kept.count) {
        load->kept = *batch;
        load->kept_at = load->copies.count;
        return;
    }
    struct head head = {batch->thread, batch->count, count_fields(batch)};
    buffer_append(&load->copies, &head, sizeof head);
    buffer_append(&load->copies, batch->events, head.events * sizeof *batch->events);
    buffer_append(&load->copies, batch->fields, head.fields * sizeof *batch->fields);
    if (load->copies.count >= LOAD_BYTES && !load->kept.count)
        hand_over(relay);
}

static void keep_batch(void *state, struct decoder *decoder)
{
    struct relay *relay = state;
    struct load *load = &relay->loads[relay->filling];
    if (!load->kept.count)
        return;
    struct decoder spare = load->store;
    load->store.events = decoder->events;
    load->store.values = decoder->values;
    decoder->events = spare.events;
    decoder->values = spare.values;
    hand_over(relay);
}

static void *decode(void *state)
{
    struct relay *relay = state;
    relay->is_done = trace_replay_keeping(relay->trace, relay->window, take_batch, keep_batch,
                                          relay, &relay->error);
    if (!is_empty(&relay->loads[relay->filling]))
        hand_over(relay);
    sem_post(&relay->full);
    return NULL;
}

static void consume_copies(const struct buffer *copies, size_t at, size_t end,
                           trace_consumer *consume, void *state)
{
    while (at < end) {
        const struct head *head = (const struct head *)(copies->items + at);
        const struct event *events = (const struct event *)(head + 1);
        const uint64_t *fields = (const uint64_t *)(events + head->events);
        consume(state, &(struct event_batch){(uint32_t)head->thread, head->events, events, fields});
        at = (size_t)((const uint8_t *)(fields + head->fields) - copies->items);
    }
}

static void consume_load(const struct load *load, trace_consumer *consume, void *state)
{
    size_t before = load->kept.count ? load->kept_at : 0;
    consume_copies(&load->copies, 0, before, consume, state);
    if (load->kept.count)
        consume(state, &load->kept);
    consume_copies(&load->copies, before, load->copies.count, consume, state);
}

bool relay_replay(struct trace *trace, const struct trace_window *window, trace_consumer *consume,
                  void *state, struct weft_error *err)
{
    if (!trace_align(trace, err)) // which changes the defs
        return false;
    struct relay relay = {trace, .window = window};
    pthread_t thread;
    sem_init(&relay.full, 0, 0);
    sem_init(&relay.free, 0, LOADS - 1);
    if (parallel_cpus() < 2 || pthread_create(&thread, NULL, decode, &relay)) {
        relay.is_done = trace_replay(trace, window, consume, state, &relay.error);
    } else {
        for (size_t at = 0; parallel_await(&relay.full), !is_empty(&relay.loads[at]);
             at = (at + 1) % LOADS) {
            consume_load(&relay.loads[at], consume, state);
            sem_post(&relay.free);
        }
        pthread_join(thread, NULL);
    }
    sem_destroy(&relay.full);
    sem_destroy(&relay.free);
    for (size_t i = 0; i < LOADS; i++) {
        buffer_fini(&relay.loads[i].copies);
        decoder_fini(&relay.loads[i].store);
    }
    if (!relay.is_done)
        *err = relay.error;
    return relay.is_done;
}
