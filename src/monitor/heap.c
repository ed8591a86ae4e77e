#include "monitor/heap.h"

#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/planner.h"
#include "totals/totals.h"

bool heap_is_hooked(const struct monitor *monitor)
{
    return monitor->options->heap || monitor->options->memory.on;
}

void heap_put_record(struct stream *stream, enum event_kind kind, const uint64_t *fields)
{
    bool silent = stream->process->silent;
    if (silent)
        stack_flush(&stream->stack);
    stream->process->silent = false;
    stack_put_record(&stream->stack, kind, fields, record_field_counts[kind]);
    if (silent)
        stack_flush(&stream->stack);
    stream->process->silent = silent;
}

static void tell_news(struct monitor *monitor, struct process *process)
{
    struct process_heap *heap = &process->heap;
    VECTOR_EACH (stream, &process->streams) {
        if (!heap->has_news || !(*stream)->tid || !monitor->options->heap)
            continue;
        const struct record_HEAP_STATE state = {heap->shift, heap->flags};
        heap_books_add_state(totals_heap(monitor->totals), process->def, &state);
        heap_put_record(*stream, EVENT_HEAP_STATE, (const uint64_t[]){state.shift, state.flags});
        heap->has_news = false;
    }
}

void heap_set_shift(struct monitor *monitor, struct process *process, unsigned shift)
{
    if (shift == process->heap.shift)
        return;
    process->channel->heap_shift = process->heap.shift = shift;
    process->heap.has_drawn = true;
    process->heap.has_news = true;
    tell_news(monitor, process);
}

// The threads still record now and then, which is when they take the order.
void heap_stop(struct monitor *monitor, struct process *process)
{
    process->heap.flags |= HEAP_STOPPED;
    process->heap.has_news = true;
    tell_news(monitor, process);
    heap_blocks_fini(&process->heap.blocks);
}

static void check_hooks(struct monitor *monitor, struct process *process)
{
    VECTOR_EACH (module, &process->modules) {
        for (size_t i = 0; module->plan && module->runtimes && i < module->plan->requests.count;
             i++) {
            const struct stub_request *request = &module->plan->requests.items[i];
            if (request->kind == STUB_WRAPPER && request->refusal &&
                monitor->hooks.items[request->id].group == GROUP_HEAP) {
                process->heap.flags |= HEAP_PARTIAL;
                process->heap.has_news = true;
            }
        }
    }
}

static void release(struct monitor *monitor, struct stream *stream, struct live_block live)
{
    if (!live.number)
        return;
    struct heap_block block = live.block;
    struct heap_level level =
        heap_books_release(totals_heap(monitor->totals), stream->process->def, block);
    heap_put_record(stream, EVENT_HEAP_FREE,
                    (const uint64_t[]){live.number, block.bytes, block.shift, block.path,
                                       block.thread, block.entry, level.bytes, level.error});
}

// A task that has yet to call a traced function is named by this stack, as by a timer sample's.
static void name_task(struct monitor *monitor, struct stream *stream, uint64_t sp,
                      const uint64_t *returns, size_t count)
{
    uint32_t functions[HEAP_MOST_FRAMES];
    size_t found = 0;
    for (size_t i = 0; i < count; i++) {
        const struct module *module = modules_find(stream->process, returns[i] - 1);
        functions[found] =
            module ? names_function_at(monitor, module->file, returns[i] - 1 - module->bias) : 0;
        found += functions[found] != 0;
    }
    tasks_sample(monitor, stream, sp, stream->stack.time, functions, found);
}

// Returns the task's number. The owner stays unknown on a stack that no hook saw being made.
static uint64_t find_owner(struct monitor *monitor, struct stream *stream, uint64_t sp,
                           const uint64_t *returns, size_t count, struct heap_block *block)
{
    tasks_locate(monitor, stream, sp, 0, false);
    if (stream->process->tasks.all.count && !stack_holds(&stream->stack, sp))
        return 0;
    if (stream->tasks.running && !stream->tasks.running->is_named)
        name_task(monitor, stream, sp, returns, count);
    const struct task *task = stream->tasks.running;
    if (!task || !task->number) {
        block->thread = stream->stack.thread;
        return 0;
    }
    block->entry = task->label.entry;
    return task->number;
}

static void allocate(struct monitor *monitor, struct stream *stream, union heap_tag tag,
                     uint64_t address, const union raw_slot *following)
{
    struct process *process = stream->process;
    struct process_heap *heap = &process->heap;
    uint64_t returns[HEAP_MOST_FRAMES], place = following->words[1];
    uint64_t own = place >> RAW_WORD_BITS >> CYCLES_PER_TICK_BITS;
    size_t count = tag.frames < HEAP_MOST_FRAMES ? tag.frames : HEAP_MOST_FRAMES;
    memcpy(returns, following + 1, count * sizeof *returns);
    struct heap_block block = {.bytes = following->words[0] & RAW_WORD_MASK, .shift = tag.shift};
    heap_pace_add_block(monitor, stream, block.bytes, tag.is_extra ? 0 : block.shift, own);
    if (tag.is_extra || !monitor->options->heap)
        return;
    stream->heap.last_freed = 0;
    release(monitor, stream, heap_blocks_take(&heap->blocks, address)); // its free went unseen
    if (process->silent || !heap_turns_let_count(process))
        return;
    if (!heap->numbered && !(heap->flags & HEAP_STOPPED))
        check_hooks(monitor, process);
    if (heap->has_news)
        tell_news(monitor, process);

    uint64_t task = find_owner(monitor, stream, place & RAW_WORD_MASK, returns, count, &block);
    block.path = heap_paths_find(monitor, process, tag.call, returns, count);
    bool is_followed =
        !(heap->flags & HEAP_STOPPED) &&
        heap_blocks_add(&heap->blocks, address,
                        (struct live_block){.number = heap->numbered + 1, .block = block});
    heap->numbered += is_followed;
    struct heap_level level =
        heap_books_allocate(totals_heap(monitor->totals), process->def, block, is_followed);
    const uint64_t fields[] = {is_followed ? heap->numbered : 0,
                               block.bytes,
                               block.shift,
                               block.path,
                               block.thread,
                               block.entry,
                               level.bytes,
                               level.error,
                               task,
                               own};
    stack_put_record(&stream->stack, EVENT_HEAP_ALLOC, fields, COUNT_OF(fields));
}

// A wrapper inside another repeats its free, and glibc frees an ending thread's cached blocks
// again.
static struct live_block take_block(struct stream *stream, uint64_t address)
{
    struct process_heap *heap = &stream->process->heap;
    struct live_block live = heap_blocks_take(&heap->blocks, address);
    stream->heap.unreported.stray_frees += !live.number && address != stream->heap.last_freed &&
                                           !stream->ending && !stream->process->silent &&
                                           !heap->has_drawn && !heap->flags;
    stream->heap.last_freed = address;
    return live;
}

void heap_apply(struct monitor *monitor, struct stream *stream, union heap_tag tag,
                uint64_t address, const union raw_slot *following)
{
    struct process_heap *heap = &stream->process->heap;
    struct live_block *resizing = &stream->heap.resizing;
    if (tag.op == HEAP_OP_ALLOC) {
        allocate(monitor, stream, tag, address, following);
        return;
    }
    heap_pace_add_step(monitor, stream);
    if (heap->flags & HEAP_STOPPED || !monitor->options->heap)
        return;
    if (tag.op == HEAP_OP_FREE) {
        if (address != stream->heap.resizing_at) // a realloc may call free
            release(monitor, stream, take_block(stream, address));
        return;
    }
    stream->heap.resizing_at = tag.op == HEAP_OP_RESIZE ? address : 0;
    if (tag.op == HEAP_OP_KEPT && resizing->number) {
        release(monitor, stream, heap_blocks_take(&heap->blocks, address));
        heap_blocks_add(&heap->blocks, address, *resizing);
    } else {
        release(monitor, stream, *resizing);
    }
    *resizing = tag.op == HEAP_OP_RESIZE ? take_block(stream, address) : (struct live_block){0};
}

static uint64_t growth(const volatile uint64_t *counter, uint64_t *seen)
{
    uint64_t now = *counter, before = *seen;
    *seen = now;
    return now > before ? now - before : 0;
}

void heap_read_counts(struct monitor *monitor, struct stream *stream)
{
    if (!heap_is_hooked(monitor) || !stream->tid)
        return;
    struct thread_heap *own = &stream->heap;
    const struct heap_counts *counts = &stream->ring->heap;
    uint64_t skipped = growth(&counts->skipped, &own->seen.skipped);
    uint64_t bytes = growth(&counts->skipped_bytes, &own->seen.skipped_bytes);
    heap_pace_add_calls(monitor, stream, skipped + growth(&counts->frees, &own->seen.frees));
    if (stream->process->silent || !heap_turns_let_count(stream->process) ||
        !monitor->options->heap)
        return;
    own->unreported.allocations += skipped;
    own->unreported.bytes += bytes;
}

void heap_report_counts(struct monitor *monitor, struct stream *stream)
{
    struct process *process = stream->process;
    struct record_HEAP_UNRECORDED *sums = &stream->heap.unreported;
    if (process->heap.has_news)
        tell_news(monitor, process);
    if (!sums->allocations && !sums->bytes && !sums->stray_frees)
        return;
    heap_books_add_unrecorded(totals_heap(monitor->totals), process->def, sums);
    heap_put_record(stream, EVENT_HEAP_UNRECORDED,
                    (const uint64_t[]){sums->allocations, sums->bytes, sums->stray_frees});
    *sums = (struct record_HEAP_UNRECORDED){0};
}

void heap_inherit(struct process *child, const struct process *parent)
{
    child->channel->heap_shift = child->heap.shift = parent->heap.shift;
    child->heap.flags = parent->heap.flags;
    child->heap.has_drawn = child->heap.shift;
    child->heap.has_news = child->heap.shift || child->heap.flags;
}

void heap_end_process(struct monitor *monitor, struct process *process)
{
    if (monitor->options->heap)
        heap_books_close(totals_heap(monitor->totals), process->def);
    heap_blocks_fini(&process->heap.blocks);
    map_fini(&process->heap.stacks.paths);
}
