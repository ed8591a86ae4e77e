// Keeps track of the heap blocks and the windows that give addresses their names.
#include "monitor/memory/loads.h"
#include "monitor/memory/loads_state.h"

// While its hooks take turns no free is seen, and the table must not grow for ever.
#define MOST_STALE_BLOCKS (1u << 17)
#define MOST_STACK_WORDS (1u << 22)

// Returns its place plus one, or 0 if there is no room.
static uint32_t keep_stack(struct process_places *places, union heap_tag tag,
                           const union raw_slot *slots)
{
    uint64_t words[1 + HEAP_MOST_FRAMES];
    tag = (union heap_tag){.call = tag.call,
                           .frames = tag.frames < HEAP_MOST_FRAMES ? tag.frames : HEAP_MOST_FRAMES};
    words[0] = (uint64_t)tag.call << STACK_CALL_SHIFT | tag.frames;
    memcpy(words + 1, slots, tag.frames * sizeof *words);
    uint64_t key = XXH3_64bits(words, (1 + tag.frames) * sizeof *words);
    if (!map_get(&places->stack_places, key) && places->stacks.count < MOST_STACK_WORDS) {
        map_put(&places->stack_places, key, places->stacks.count + 1);
        for (unsigned i = 0; i <= tag.frames; i++)
            vector_push(&places->stacks, words[i]);
    }
    return (uint32_t)map_get(&places->stack_places, key);
}

static void add_block(struct stream *stream, union heap_tag tag, uint64_t address,
                      const union raw_slot *following)
{
    struct process *process = stream->process;
    struct process_places *places = &process->loads->places;
    heap_blocks_take(&places->blocks, address);
    if (process->heap.flags & HEAP_STOPPED &&
        heap_blocks_count(&places->blocks) > MOST_STALE_BLOCKS)
        return;
    struct heap_block block = {.bytes = following->words[0] & RAW_WORD_MASK,
                               .path = keep_stack(places, tag, following + 1)};
    heap_blocks_add(&places->blocks, address,
                    (struct live_block){.number = ++places->numbered, .block = block});
}

void loads_apply_heap(struct stream *stream, union heap_tag tag, uint64_t address,
                      const union raw_slot *following)
{
    if (!stream->loads)
        return;
    struct heap_blocks *blocks = &stream->process->loads->places.blocks;
    struct live_block *resizing = &stream->loads->resizing;
    if (tag.op == HEAP_OP_ALLOC) {
        add_block(stream, tag, address, following);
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
    VECTOR_EACH (word, &from->stacks)
        vector_push(&to->stacks, *word);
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
    places->mappings.is_stale = true;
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
