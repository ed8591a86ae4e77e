#include "monitor/gaps.h"

#include "monitor/state.h"

#include <math.h>

// These regions end at a later call than they begin, and that call may now go unseen.
static void close_constructs(struct stack *stack, enum hook_group group)
{
    const struct monitor *monitor = stack->owner;
    for (size_t i = stack->floating ? stack->open.count : 1; --i;) {
        struct frame frame = stack->open.items[i];
        const struct def_region *region = &monitor->defs.regions.items[frame.region];
        if (frame.sp & 1 && region->group == group &&
            (region->role == ROLE_LOOP || region->role == ROLE_SECTIONS ||
             region->role == ROLE_SINGLE))
            stack_close_floating(stack, frame.api, frame.region);
    }
}

static void tell_thread(struct stream *stream, enum event_kind kind, enum hook_group group,
                        double unseen)
{
    uint64_t fields[] = {group, whole_number(1e6 * unseen)};
    if (stream->tid && (group == GROUP_OMP_WORK || group == GROUP_OMP_BARRIER))
        close_constructs(&stream->stack, group);
    if (stream->tid)
        stack_put_record(&stream->stack, kind, fields, kind == EVENT_HOOKS_OUT ? 2 : 1);
}

static void tell(struct process *process, enum event_kind kind, enum hook_group group,
                 double unseen)
{
    VECTOR_EACH (stream, &process->streams)
        tell_thread(*stream, kind, group, unseen);
    process->gaps.groups[group].out = kind == EVENT_HOOKS_OUT;
    process->tasks.epoch += group == GROUP_TASK_SWITCH;
    if (kind == EVENT_HOOKS_OUT && group == GROUP_TASK_LIFE)
        task_orders_forget(process);
    if (kind == EVENT_HOOKS_OUT)
        process->channel->groups_out |= 1u << group;
}

void gaps_publish(struct process *process)
{
    uint32_t out = 0;
    for (enum hook_group group = 1; group < GROUP_LIMIT; group++)
        out |= (uint32_t)process->gaps.groups[group].out << group;
    if (process->channel->groups_out != out)
        process->channel->groups_out = out;
}

static double uncovered_share(const struct process *process, enum hook_group group, uint64_t now)
{
    const struct group_gaps *gaps = &process->gaps.groups[group];
    double ticks = probes_progress(&process->probes, now) - gaps->covered_until;
    return gaps->open_ticks > 0 ? ticks / gaps->open_ticks : 0;
}

void gaps_note_group(struct process *process, enum hook_group group, enum probe_state before,
                     enum probe_state after, uint64_t now)
{
    struct group_gaps *gaps = &process->gaps.groups[group];
    if (before == PROBE_TURNS && gaps->out)
        tell(process, EVENT_HOOKS_OUT, group, uncovered_share(process, group, now));
    if (gaps->out != (after != PROBE_TRACED))
        tell(process, gaps->out ? EVENT_HOOKS_IN : EVENT_HOOKS_OUT, group, 0);
    gaps->covered_until = probes_progress(&process->probes, now);
    gaps->open_ticks = gaps->unseen = 0;
}

void gaps_begin_thread(struct stream *stream)
{
    for (enum hook_group group = 1; group < GROUP_LIMIT; group++) {
        bool out = stream->process->gaps.groups[group].out;
        if (out || probes_group_takes_turns(&stream->process->probes, group))
            tell_thread(stream, EVENT_HOOKS_OUT, group, 0);
        if (!out && probes_group_takes_turns(&stream->process->probes, group))
            tell_thread(stream, EVENT_HOOKS_IN, group, 0);
    }
}

void gaps_end_thread(struct stream *stream, uint64_t now)
{
    const struct process *process = stream->process;
    for (enum hook_group group = 1; group < GROUP_LIMIT; group++)
        if (process->gaps.groups[group].out && probes_group_takes_turns(&process->probes, group))
            tell_thread(stream, EVENT_HOOKS_OUT, group, uncovered_share(process, group, now));
}

void gaps_open_window(struct process *process, enum hook_group group)
{
    process->channel->comebacks[group]++;
    tell(process, EVENT_HOOKS_IN, group, 0);
}

void gaps_close_window(struct process *process, enum hook_group group, const struct window *window)
{
    struct group_gaps *gaps = &process->gaps.groups[group];
    double unseen = 0;
    if (window) {
        gaps->open_ticks = window->end - window->begin;
        unseen = fmax((window->end - gaps->covered_until) / gaps->open_ticks - 1, 0);
        gaps->covered_until = window->end;
        gaps->unseen = unseen;
    }
    tell(process, EVENT_HOOKS_OUT, group, unseen);
}
