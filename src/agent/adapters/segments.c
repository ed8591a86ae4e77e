#include "agent/adapters/segments.h"

#include "agent/link.h"
#include "agent/ring.h"

#define FIRST_CAPACITY 4
#define STATIC_ID (UINT64_C(1) << 63) // keeps clear of the numbers that a model gives its windows

AGENT_TLS uint32_t segments_hint;

// A reader may still be in the old array, so that is kept. All old ones are less than the new one.
static bool make_room(struct segments *table)
{
    if (table->count < table->capacity)
        return true;
    uint32_t capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;
    struct segment *items = heap_take(capacity * sizeof *items);
    if (!items)
        return false;
    if (table->count)
        memcpy(items, table->items, table->count * sizeof *items);
    table->items = items;
    table->capacity = capacity;
    return true;
}

// Puts `fresh`, unless it is NULL, in the place of all that overlap the range. Returns the window
// of the first of those.
static uint64_t replace(struct segments *table, uintptr_t start, uintptr_t end,
                        const struct segment *fresh)
{
    // Volatile, or the compiler would call memmove, which the agent lacks.
    volatile struct segment *items = table->items;
    uint32_t count = table->count, first = count;
    while (first && items[first - 1].end > start)
        first--;
    uint32_t after = first;
    while (after < count && items[after].start < end)
        after++;
    uint64_t window = after > first ? items[first].window : 0;
    uint32_t to = first + (fresh != NULL), rest = count - after;

    table->version++;
    for (uint32_t i = 0; i < rest; i++) {
        uint32_t at = to > after ? rest - 1 - i : i;
        items[to + at] = items[after + at];
    }
    if (fresh)
        items[first] = *fresh;
    table->count = to + rest;
    table->version++;
    return window;
}

static bool insert(struct segments *table, struct segment segment)
{
    spin_take(&table->lock);
    bool fits = make_room(table);
    if (fits && segment.start < segment.end)
        replace(table, segment.start, segment.end, &segment);
    spin_release(&table->lock);
    return fits;
}

bool segments_add(struct segments *table, uintptr_t start, uint64_t bytes, uint64_t window)
{
    return insert(table, (struct segment){start, start + bytes, start, window});
}

void segments_clear(struct segments *table)
{
    spin_take(&table->lock);
    replace(table, 0, UINTPTR_MAX, NULL);
    spin_release(&table->lock);
}

uint64_t segments_remove(struct segments *table, uintptr_t address)
{
    spin_take(&table->lock);
    uint64_t window = replace(table, address, address + 1, NULL);
    spin_release(&table->lock);
    return window;
}

// Only the monitor reads symbol tables.
static struct variable_reply ask_about(uintptr_t address)
{
    struct variable_reply reply = {.end = UINTPTR_MAX};
    if (link_is_closed())
        return reply;
    uint64_t began = cpu_cycles(), mask = signals_block();
    struct channel *channel = link_begin();
    if (channel) {
        channel->request.variable_address = address;
        if (link_ask(channel, REQUEST_VARIABLE))
            reply = channel->reply.variable;
        link_end();
    }
    ring_note_pause(began);
    signals_restore(mask);
    return reply;
}

struct place segments_find_variable(struct segments *variables, struct communicator *members,
                                    uintptr_t address)
{
    struct place place = segments_find(variables, address);
    if (place.window)
        return place;
    struct variable_reply found = ask_about(address);
    uint64_t window = window_new(members, RMA_WINDOW_STATIC, found.id | STATIC_ID, 0);
    if (found.has_name)
        window_name_after(window, (const void *)found.origin);
    insert(variables, (struct segment){found.start, found.end, found.origin, window});
    return (struct place){window, address - found.origin};
}
