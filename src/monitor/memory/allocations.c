// Keeps track of the heap blocks and the windows that give addresses their names.
#include "monitor/memory/loads.h"
#include "monitor/memory/loads_state.h"

// While its hooks take turns no free is seen, and the table must not grow for ever.
#define MOST_STALE_BLOCKS (1u << 17)

static void add_block(struct monitor *monitor, struct stream *stream, union heap_tag tag,
                      uint64_t address, const union raw_slot *following)
{
    struct process *process = stream->process;
    struct process_places *places = &process->loads->places;
    uint64_t returns[HEAP_MOST_FRAMES];
    size_t count = tag.frames < HEAP_MOST_FRAMES ? tag.frames : HEAP_MOST_FRAMES;
    memcpy(returns, following + 1, count * sizeof *returns);
    heap_blocks_take(&places->blocks, address);
    if (process->heap.flags & HEAP_STOPPED &&
        heap_blocks_count(&places->blocks) > MOST_STALE_BLOCKS)
        return;
    struct heap_block block = {.bytes = following->words[0] & RAW_WORD_MASK,
                               .path = heap_paths_find(monitor, process, tag.call, returns, count)};
    heap_blocks_add(&places->blocks, address,
                    (struct live_block){.number = ++places->numbered, .block = block});
}

void loads_apply_heap(struct monitor *monitor, struct stream *stream, union heap_tag tag,
                      uint64_t address, const union raw_slot *following)
{
    if (!stream->loads)
        return;
    struct heap_blocks *blocks = &stream->process->loads->places.blocks;
    struct live_block *resizing = &stream->loads->resizing;
    if (tag.op == HEAP_OP_ALLOC) {
        add_block(monitor, stream, tag, address, following);
    } else if (tag.op == HEAP_OP_FREE) {
        heap_blocks_take(blocks, address);
    } else if (tag.op == HEAP_OP_RESIZE) {
        *resizing = heap_blocks_take(blocks, address);
    } else if (tag.op == HEAP_OP_KEPT && resizing->number) {
        heap_blocks_take(blocks, address);
        heap_blocks_add(blocks, address, *resizing);
    }
}

uint64_t loads_named_blocks(const struct process *process)
{
    return process->loads ? heap_blocks_count(&process->loads->places.blocks) : 0;
}

void loads_inherit(struct process *child, const struct process *parent)
{
    if (!parent->loads)
        return;
    const struct process_places *from = &parent->loads->places;
    struct process_places *to = &loads_of(child)->places;
    to->numbered = from->numbered;
    MAP_EACH (entry, &from->blocks.by_address) {
        struct live_block live = from->blocks.all.items[entry->value - 1];
        live.datum = 0; // the child's copy is another object
        heap_blocks_add(&to->blocks, live.address, live);
    }
}

void loads_place_window(struct monitor *monitor, struct process *process, uint32_t window,
                        uint64_t address, uint64_t bytes)
{
    if (!monitor->loads || !window)
        return;
    struct process_places *places = &loads_of(process)->places;
    vector_push(&places->windows,
                (struct window_part){.window = window, .address = address, .bytes = bytes});
    mappings_mark_stale(&places->mappings);
}

void loads_free_window(struct process *process, uint64_t window)
{
    if (!process->loads)
        return;
    struct process_places *places = &process->loads->places;
    size_t kept = 0;
    VECTOR_EACH (part, &places->windows)
        if (part->window != window)
            places->windows.items[kept++] = *part;
    places->windows.count = kept;
}
