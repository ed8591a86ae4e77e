#include "monitor/heap_turns.h"

#include "monitor/state.h"
#include "totals/totals.h"

#include <math.h>

void heap_turns_begin(struct monitor *monitor, struct process *process, double progress)
{
    struct probe *probe = &process->probes.all.items[GROUP_HEAP];
    process->heap.turns.covered_until = progress;
    // No region stands for these calls, so windows go by the hooks' own count.
    process->probes.accounts.items[probe->account - 1].probe = GROUP_HEAP;
    probe->seen_calls = 1;
    probe->seen_cost = heap_pace_call_ticks(monitor);
    const struct heap_mix *past = &process->heap.pace.past;
    probe->window_rate = past->wrapper_ticks / probe->seen_cost / fmax(past->ticks, 1);
    heap_pace_begin_turns(monitor, process);
}

bool heap_turns_let_count(const struct process *process)
{
    return process->heap.turns.in_window || !probes_group_takes_turns(&process->probes, GROUP_HEAP);
}

// The share of the time in which the threads wanted a CPU and had none.
static double waiting_share(const struct process *process)
{
    double ran_ns = 1, waited_ns = 0;
    VECTOR_EACH (stream, &process->streams) {
        ran_ns += (double)(*stream)->sampler.seen_cpu_ns;
        waited_ns += (double)(*stream)->sampler.seen_wait_ns;
    }
    return waited_ns / (ran_ns + waited_ns);
}

// On a crowded machine the monitor tends to hand its CPU to the program as a window opens. So the
// window may stand for all of the gap, or only for the part of it in which the program ran.
static void put_turn(struct monitor *monitor, struct stream *stream, double open, double gap)
{
    if (!stream || !monitor->options->heap)
        return;
    double unsure = waiting_share(stream->process) / 2;
    double doubt = stream->process->heap.turns.doubt + unsure / (1 - unsure);
    const struct record_HEAP_TURN turn = {whole_number(open), whole_number(gap * (1 - unsure)),
                                          whole_number(1e6 * doubt)};
    heap_books_add_turn(totals_heap(monitor->totals), stream->process->def, &turn);
    heap_put_record(stream, EVENT_HEAP_TURN,
                    (const uint64_t[]){turn.open, turn.gap, turn.doubt_ppm});
}

// The record must sort between the allocations before it and those after, on whichever thread.
static struct stream *stream_for_now(const struct process *process)
{
    struct stream *latest = NULL;
    VECTOR_EACH (stream, &process->streams)
        if ((*stream)->tid && (!latest || (*stream)->stack.time > latest->stack.time))
            latest = *stream;
    if (latest)
        stack_advance(&latest->stack, latest->stack.time + 1);
    return latest;
}

void heap_turns_open(struct monitor *monitor, struct process *process)
{
    process->heap.turns.in_window = true;
    put_turn(monitor, stream_for_now(process), 0, 0);
}

void heap_turns_close(struct monitor *monitor, struct process *process, struct window window,
                      double stretch)
{
    struct heap_turns *turns = &process->heap.turns;
    double open = fmax((window.end - window.begin) * stretch, 1);
    turns->doubt = estimate_window_doubt(window);
    put_turn(monitor, stream_for_now(process), open,
             fmax(window.end - turns->covered_until - open, 0));
    turns->covered_until = window.end;
    heap_pace_end_window(monitor, process, open);
}

void heap_turns_end_thread(struct monitor *monitor, struct stream *stream)
{
    struct process *process = stream->process;
    struct heap_turns *turns = &process->heap.turns;
    double gap = probes_progress(&process->probes, stream->stack.time) - turns->covered_until;
    if (!probes_group_takes_turns(&process->probes, GROUP_HEAP) || gap < 1)
        return;
    put_turn(monitor, stream, 0, gap);
    turns->covered_until += gap;
}
