// The heap's totals for a selection: the blocks that were allocated inside it, each followed to its
// free, whenever and wherever that came.
//
// A peak needs all threads' records in the order of time, and a replay gives them thread by thread.
// So they are gathered and sorted, one stretch of time after another, which bounds the memory.
#include "analysis/task_scope.h"
#include "totals/heap.h"
#include "trace/trace.h"

#define STRETCH_CHANGES (1u << 20)

enum { // of a process, as to the scope
    HAS_INSIDE = 1,
    HAS_OUTSIDE = 2,
};

struct change {
    uint64_t time, number;
    uint32_t process, kind;
    union {
        struct heap_block block;
        struct record_HEAP_TURN turn;
    };
};

struct gathering {
    const struct defs *defs;
    const struct scope *scope;
    uint8_t *coverage; // by process
    struct heap_books *books;
    struct map selected; // the live blocks, by block_key()

    uint64_t end; // of the stretch; it draws nearer when there are too many changes
    size_t most;
    VECTOR(struct change) changes;
    struct depths { // by thread
        size_t open;
        size_t matched; // of the outermost selected region, or 0
    } * depths;
};

static uint64_t block_key(const struct change *change)
{
    return (uint64_t)change->process << 40 ^ change->number;
}

static int by_time(const void *left, const void *right)
{
    const struct change *a = left, *b = right;
    if (a->time != b->time)
        return a->time < b->time ? -1 : 1;
    if (a->number != b->number) // blocks are numbered in order, and one is freed before the next
        return a->number < b->number ? -1 : 1;
    return (a->kind > b->kind) - (a->kind < b->kind);
}

static void add_change(struct gathering *gathering, struct change change)
{
    if (change.time >= gathering->end)
        return;
    vector_push(&gathering->changes, change);
    if (gathering->changes.count < gathering->most)
        return;
    vector_sort(&gathering->changes, by_time);
    gathering->end = gathering->changes.items[gathering->changes.count / 2].time + 1;
    while (vector_last(&gathering->changes)->time >= gathering->end)
        gathering->changes.count--;
    if (gathering->changes.count > gathering->most * 3 / 4) // they share one tick
        gathering->most *= 2;
}

static bool is_selected(const struct gathering *gathering, uint32_t thread, uint64_t time,
                        uint64_t task)
{
    const struct scope *scope = gathering->scope;
    return time >= scope->begin && time < scope->end &&
           (!scope->threads || scope->threads[thread]) &&
           (!scope->regions || gathering->depths[thread].matched) &&
           task_scope_has(scope, gathering->defs->threads.items[thread].process, task);
}

static void take_record(struct gathering *gathering, const struct event_batch *batch,
                        const struct event *event)
{
    uint32_t process = (uint32_t)gathering->defs->threads.items[batch->thread].process;
    const struct record_HEAP_FREE *record = EVENT_FIELDS(batch, event, HEAP_FREE);
    if (event->kind == EVENT_HEAP_ALLOC &&
        !is_selected(gathering, batch->thread, event->time,
                     EVENT_FIELDS(batch, event, HEAP_ALLOC)->task))
        return;
    add_change(gathering,
               (struct change){event->time, record->block, process, event->kind,
                               .block = {record->bytes, record->shift, (uint32_t)record->path,
                                         (uint32_t)record->thread, (uint32_t)record->entry}});
}

// Its gap counts as far as it lies in the selection.
static void take_turn(struct gathering *gathering, const struct event_batch *batch,
                      const struct event *event)
{
    const struct scope *scope = gathering->scope;
    uint32_t process = (uint32_t)gathering->defs->threads.items[batch->thread].process;
    struct record_HEAP_TURN turn = *EVENT_FIELDS(batch, event, HEAP_TURN);
    if (event->time < scope->begin || !(gathering->coverage[process] & HAS_INSIDE))
        return;
    if (event->time >= scope->end) { // the last window inside must stand for the rest
        if (!turn.gap || turn.gap + turn.open <= event->time - scope->end)
            return;
        turn.gap += turn.open - (event->time - scope->end);
        turn.open = 0;
    }
    turn.gap = turn.gap < event->time - scope->begin ? turn.gap : event->time - scope->begin;
    add_change(gathering, (struct change){event->time, 0, process, event->kind, .turn = turn});
}

static void gather(void *state, const struct event_batch *batch)
{
    struct gathering *gathering = state;
    struct depths *depths = &gathering->depths[batch->thread];
    const bool *regions = gathering->scope->regions;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (event->kind == EVENT_ENTER || event->kind == EVENT_RESUME) {
            depths->open++;
            if (regions && regions[event->id] && !depths->matched)
                depths->matched = depths->open;
        } else if (event->kind == EVENT_LEAVE || event->kind == EVENT_SUSPEND) {
            depths->matched = depths->matched == depths->open-- ? 0 : depths->matched;
        } else if (event->kind == EVENT_HEAP_ALLOC || event->kind == EVENT_HEAP_FREE) {
            take_record(gathering, batch, event);
        } else if (event->kind == EVENT_HEAP_TURN) {
            take_turn(gathering, batch, event);
        }
    }
}

// These need no order, so the first pass, which reads everything, takes them all.
static void gather_first(void *state, const struct event_batch *batch)
{
    struct gathering *gathering = state;
    const struct scope *scope = gathering->scope;
    uint32_t process = (uint32_t)gathering->defs->threads.items[batch->thread].process;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++) {
        if (event->kind == EVENT_HEAP_UNRECORDED && gathering->coverage[process] == HAS_INSIDE) {
            heap_books_add_unrecorded(gathering->books, process,
                                      EVENT_FIELDS(batch, event, HEAP_UNRECORDED));
        } else if (event->kind == EVENT_HEAP_STATE && gathering->coverage[process] & HAS_INSIDE) {
            struct record_HEAP_STATE change = *EVENT_FIELDS(batch, event, HEAP_STATE);
            change.shift = event->time < scope->end ? change.shift : 0;
            heap_books_add_state(gathering->books, process, &change);
        }
    }
    gather(state, batch);
}

static void feed(struct gathering *gathering)
{
    vector_sort(&gathering->changes, by_time);
    VECTOR_EACH (change, &gathering->changes) {
        if (change->kind == EVENT_HEAP_TURN) {
            heap_books_add_turn(gathering->books, change->process, &change->turn);
        } else if (change->kind == EVENT_HEAP_ALLOC) {
            heap_books_allocate(gathering->books, change->process, change->block, change->number);
            if (change->number)
                map_put(&gathering->selected, block_key(change), 1);
        } else if (map_get(&gathering->selected, block_key(change))) {
            heap_books_release(gathering->books, change->process, change->block);
            map_remove(&gathering->selected, block_key(change));
        }
    }
    gathering->changes.count = 0;
}

static uint8_t *find_coverage(const struct defs *defs, const struct scope *scope)
{
    uint8_t *coverage = memory_zeroed(defs->processes.count, sizeof *coverage);
    bool cuts = scope->begin || scope->end != UINT64_MAX || scope->regions || scope->names_tasks;
    for (size_t id = 1; id < defs->threads.count; id++) {
        bool is_in = !scope->threads || scope->threads[id];
        coverage[defs->threads.items[id].process] |=
            (is_in ? HAS_INSIDE : 0) | (!is_in || cuts ? HAS_OUTSIDE : 0);
    }
    return coverage;
}

bool heap_replay(struct trace *trace, const struct scope *scope, struct tables *out,
                 struct weft_error *err)
{
    const struct defs *defs = trace_defs(trace);
    bool has_allocations = false; // other frames are those of the threads' stances
    VECTOR_EACH (frame, &defs->frames)
        has_allocations |= *frame->callee != '\0';
    if (!has_allocations)
        return true;
    struct gathering gathering = {defs,
                                  scope,
                                  find_coverage(defs, scope),
                                  heap_books_new(defs),
                                  .end = UINT64_MAX,
                                  .most = STRETCH_CHANGES,
                                  .depths =
                                      memory_zeroed(defs->threads.count, sizeof(struct depths))};
    bool done = true;
    for (uint64_t begin = 0; done && begin != UINT64_MAX;) {
        done = trace_replay(trace, &(struct trace_window){begin, gathering.end, NULL},
                            begin ? gather : gather_first, &gathering, err);
        feed(&gathering);
        uint64_t lasted = gathering.end - begin;
        begin = gathering.end;
        gathering.end = begin < defs_run(defs)->end && lasted < (UINT64_MAX - begin) / 2
                            ? begin + 2 * lasted
                            : UINT64_MAX;
    }
    heap_books_store(gathering.books, out);
    heap_books_free(gathering.books);
    map_fini(&gathering.selected);
    vector_fini(&gathering.changes);
    free(gathering.depths);
    free(gathering.coverage);
    return done;
}
