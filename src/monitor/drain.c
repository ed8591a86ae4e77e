// Most events concern one thread, so each ring is read on its own. The few that depend on other
// threads wait until every ring has been read up to them. Whatever led to an event from before the
// drain began was in its ring by then, so no cause is ever missed.
#include "monitor/drain.h"

#include "monitor/memory/threads.h"
#include "monitor/process.h"
#include "monitor/stream.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

// A binary heap of the streams that wait for their turn, earliest first.
struct queue {
    struct stream **items;
    size_t count, capacity;
};

static void queue_add(struct queue *queue, struct stream *stream)
{
    vector_push(queue, stream);
    size_t at = queue->count - 1;
    for (; at && queue->items[(at - 1) / 2]->next_time > stream->next_time; at = (at - 1) / 2)
        queue->items[at] = queue->items[(at - 1) / 2];
    queue->items[at] = stream;
}

static struct stream *queue_take(struct queue *queue)
{
    struct stream **heap = queue->items, *first = heap[0], *last = heap[--queue->count];
    size_t at = 0;
    for (size_t child; (child = 2 * at + 1) < queue->count; at = child) {
        child += child + 1 < queue->count && heap[child + 1]->next_time < heap[child]->next_time;
        if (heap[child]->next_time >= last->next_time)
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return first;
}

uint64_t drain_process(struct monitor *monitor, struct process *process)
{
    uint64_t now_cycles = clock_cycles();
    process_find_rings(monitor); // an event before this moment may name any thread begun by now
    struct queue queue = {0};
    VECTOR_EACH (stream, &process->streams)
        if (stream_read(monitor, *stream, (struct stream_bounds){now_cycles, 0}))
            queue_add(&queue, *stream);
    while (queue.count) {
        struct stream *stream = queue_take(&queue);
        uint64_t turn_end = queue.count ? queue.items[0]->next_time + 1 : UINT64_MAX;
        if (stream_read(monitor, stream, (struct stream_bounds){now_cycles, turn_end}))
            queue_add(&queue, stream);
    }
    vector_fini(&queue);

    VECTOR_EACH (each, &process->streams) {
        struct stream *stream = *each;
        if (stream->tid) {
            stream_take_old_handover(monitor, stream, now_cycles);
            memory_tend_thread(monitor, stream, clock_ticks_at(monitor->clock, now_cycles));
            stack_flush(&stream->stack);
        }
        if (stream->ring->waiting)
            shared_wake(&stream->ring->freed);
    }
    return clock_ticks_at(monitor->clock, now_cycles);
}

static void hand_back(struct ring *ring, size_t counters, bool has_budget)
{
    if (ring->refuels)
        memset(&ring->counts, 0, offsetof(struct counts, calls) + counters * sizeof(uint64_t));
    if (ring->tallied) {
        memset(ring->tallies, 0, sizeof ring->tallies);
        memset(ring->briefs, 0, sizeof ring->briefs);
    }
    if (ring->exchanged)
        memset(ring->call_sums, 0, sizeof ring->call_sums);
    if (ring->exchanged && has_budget)
        memset(&ring->traffic, 0, offsetof(struct traffic_sums, entries));
    memset(ring, 0, offsetof(struct ring, tallies));
    ring->retired = 1;
}

static bool thread_is_gone(const struct process *process, int tid)
{
    if (tid != process->pid || process->streams.count == 1)
        return tgkill(process->pid, tid, 0) && errno == ESRCH;
    // A main thread keeps its id for as long as the others run, but lets go of the program.
    char path[64], target;
    snprintf(path, sizeof path, "/proc/%d/exe", tid);
    return readlink(path, &target, 1) < 0 && errno == ENOENT;
}

void drain_retire_threads(struct monitor *monitor, struct process *process)
{
    VECTOR(struct stream *) gone = {0};
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->ending && thread_is_gone(process, (int)(*stream)->tid))
            vector_push(&gone, *stream);
    if (gone.count)
        drain_process(monitor, process); // their destructors' last calls
    VECTOR_EACH (stream, &gone) {
        stream_end_thread(monitor, *stream, (*stream)->stack.time);
        size_t counters = process->probes.accounts.count;
        hand_back((*stream)->ring, counters < RING_COUNTERS ? counters : RING_COUNTERS,
                  monitor->options->budget_ppm);
    }
    vector_fini(&gone);
}
