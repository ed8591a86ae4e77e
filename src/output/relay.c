#include "output/relay.h"

#include "base/parallel.h"

#include <pthread.h>
#include <semaphore.h>

#define LOADS 3
#define LOAD_BYTES ((size_t)256 << 10) // it is handed over once it has so many

struct head { // of a batch in a load. Its events and their fields follow.
    uint64_t thread, events, fields;
};

struct relay {
    struct trace *trace;
    const struct trace_window *window;
    struct weft_error error;
    bool is_done;

    struct buffer loads[LOADS]; // an empty one is the last
    size_t filling;
    sem_t full, free;
};

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore))
        continue;
}

static void hand_over(struct relay *relay)
{
    sem_post(&relay->full);
    await(&relay->free);
    relay->filling = (relay->filling + 1) % LOADS;
    relay->loads[relay->filling].count = 0;
}

// A later record's fields lie after an earlier one's.
static size_t count_fields(const struct event_batch *batch)
{
    for (const struct event *event = batch->events + batch->count; event-- > batch->events;)
        if (event->kind >= EVENT_FIRST_RECORD)
            return event->id + record_field_counts[event->kind];
    return 0;
}

static void copy_batch(void *state, const struct event_batch *batch)
{
    struct relay *relay = state;
    struct buffer *load = &relay->loads[relay->filling];
    struct head head = {batch->thread, batch->count, count_fields(batch)};
    buffer_append(load, &head, sizeof head);
    buffer_append(load, batch->events, head.events * sizeof *batch->events);
    buffer_append(load, batch->fields, head.fields * sizeof *batch->fields);
    if (load->count >= LOAD_BYTES)
        hand_over(relay);
}

static void *decode(void *state)
{
    struct relay *relay = state;
    relay->is_done = trace_replay(relay->trace, relay->window, copy_batch, relay, &relay->error);
    if (relay->loads[relay->filling].count)
        hand_over(relay);
    sem_post(&relay->full);
    return NULL;
}

static void consume_load(const struct buffer *load, trace_consumer *consume, void *state)
{
    for (const uint8_t *at = load->items; at < load->items + load->count;) {
        const struct head *head = (const struct head *)at;
        const struct event *events = (const struct event *)(head + 1);
        const uint64_t *fields = (const uint64_t *)(events + head->events);
        consume(state, &(struct event_batch){(uint32_t)head->thread, head->events, events, fields});
        at = (const uint8_t *)(fields + head->fields);
    }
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
        for (size_t at = 0; await(&relay.full), relay.loads[at].count; at = (at + 1) % LOADS) {
            consume_load(&relay.loads[at], consume, state);
            sem_post(&relay.free);
        }
        pthread_join(thread, NULL);
    }
    sem_destroy(&relay.full);
    sem_destroy(&relay.free);
    for (size_t i = 0; i < LOADS; i++)
        buffer_fini(&relay.loads[i]);
    if (!relay.is_done)
        *err = relay.error;
    return relay.is_done;
}
