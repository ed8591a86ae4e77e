#include "monitor/gates.h"

#include "monitor/state.h"

#include <unistd.h>

// A call into the kernel costs as much as copying a few kilobytes, so near gates share one. That
// writes the bytes between them again, which could undo another writer's change, so it is kept for
// when there are many.
#define MANY_GATES 32
#define NEAR_BYTES 2048
#define SPAN_BYTES 65536

// A living program has nothing at address 0, which is an error; an ended one reads as empty.
static bool has_ended(const struct levers *levers)
{
    return pread(levers->memory_fd, &(char){0}, 1, 0) == 0;
}

static bool read_at(const struct levers *levers, uint64_t address, void *out, size_t size)
{
    return pread(levers->memory_fd, out, size, (off_t)address) == (ssize_t)size;
}

static bool write_at(const struct levers *levers, uint64_t address, const void *in, size_t size)
{
    return pwrite(levers->memory_fd, in, size, (off_t)address) == (ssize_t)size;
}

static int by_landing(const void *left, const void *right)
{
    uint64_t a = (*(struct lever *const *)left)->gate.landing;
    uint64_t b = (*(struct lever *const *)right)->gate.landing;
    return (a > b) - (a < b);
}

static void lose(struct levers *levers, struct lever *lever)
{
    if (has_ended(levers))
        return;
    lever->kind = lever->kind == GATE_SHUNT && !lever->wants_open ? GATE_NEVER : GATE_LOST;
    levers->has_news = true;
}

// Those that start in one page are written together, with the landings that lie between them.
static void land_all(struct levers *levers, struct lever **due, size_t count)
{
    qsort(due, count, sizeof(struct lever *), by_landing);
    for (size_t first = 0, end; first < count; first = end) {
        uint8_t bytes[SESSION_PAGE_BYTES + LANDING_MAX_BYTES];
        uint64_t start = due[first]->gate.landing;
        end = first + 1;
        while (end < count && (due[end]->gate.landing ^ start) < SESSION_PAGE_BYTES)
            end++;
        size_t size = due[end - 1]->gate.landing - start;
        bool written = !size || read_at(levers, start, bytes, size);
        for (size_t i = first; i < end; i++) {
            size = due[i]->gate.landing - start;
            size += controls_write_landing(&due[i]->gate, lever_target(due[i]), bytes + size);
        }
        written = written && write_at(levers, start, bytes, size);
        for (size_t i = first; i < end; i++)
            if (!(due[i]->landed = written))
                lose(levers, due[i]);
    }
}

static int by_address(const void *left, const void *right)
{
    uint64_t a = (*(struct lever *const *)left)->gate.opening.address;
    uint64_t b = (*(struct lever *const *)right)->gate.opening.address;
    return (a > b) - (a < b);
}

static uint64_t end_of(const struct lever *lever)
{
    return lever->gate.opening.address + lever->gate.opening.size;
}

static void set_span(struct levers *levers, struct lever **span, size_t count)
{
    static uint8_t bytes[SPAN_BYTES];
    uint64_t start = span[0]->gate.opening.address;
    size_t size = end_of(span[count - 1]) - start, first = size, end = 0;
    if (!read_at(levers, start, bytes, size))
        return;
    for (size_t i = 0; i < count; i++) {
        const struct poke *opening = &span[i]->gate.opening;
        size_t at = opening->address - start;
        if (memcmp(bytes + at, opening->before, opening->size) != 0 &&
            memcmp(bytes + at, opening->after, opening->size) != 0)
            continue;
        const uint8_t *wanted = span[i]->wants_open ? opening->after : opening->before;
        for (size_t k = 0; k < opening->size; k++, at++) {
            if (bytes[at] == wanted[k])
                continue;
            bytes[at] = wanted[k];
            first = at < first ? at : first;
            end = at + 1;
        }
        span[i]->is_set = true;
    }
    if (first < end && !write_at(levers, start + first, bytes + first, end - first))
        for (size_t i = 0; i < count; i++)
            lose(levers, span[i]);
}

static void set_all(struct levers *levers, struct lever **due, size_t count)
{
    qsort(due, count, sizeof(struct lever *), by_address);
    for (size_t first = 0, end; first < count; first = end) {
        end = first + 1;
        while (count >= MANY_GATES && end < count && due[end]->slot == due[first]->slot &&
               end_of(due[end]) - end_of(due[end - 1]) < NEAR_BYTES &&
               end_of(due[end]) - due[first]->gate.opening.address <= SPAN_BYTES)
            end++;
        set_span(levers, due + first, end - first);
    }
}

static bool has_gate(const struct lever *lever)
{
    return !lever->gone && (lever->kind == GATE_TRUE || lever->kind == GATE_SHUNT);
}

static bool needs_landing(const struct lever *lever)
{
    return lever->kind == GATE_TRUE && lever->wants_open && !lever->landed;
}

static void write_landings(struct levers *levers)
{
    VECTOR(struct lever *) due = {0};
    VECTOR_EACH (index, &levers->unset) {
        struct lever *lever = &levers->all.items[*index];
        if (!has_gate(lever) || lever->pending || !needs_landing(lever))
            continue;
        uint8_t code[LANDING_MAX_BYTES];
        size_t size = controls_write_landing(&lever->gate, lever_target(lever), code);
        enum page_state state = landings_state(&levers->landings, lever->gate.landing, size);
        if (state == PAGE_MAPPED)
            vector_push(&due, lever);
        else if (state == PAGE_REFUSED)
            lose(levers, lever);
    }
    if (due.count)
        land_all(levers, due.items, due.count);
    vector_fini(&due);
}

static void steer(const struct levers *levers, struct lever *lever)
{
    uint8_t way = lever->wanted_way;
    if (lever->way != way && lever->wants_open && write_at(levers, lever->cell + 1, &way, 1))
        lever->way = way;
}

void gates_set(struct process *process)
{
    struct levers *levers = &process->levers;
    struct channel *channel = process->channel;
    if (channel->unmapping || atomic_exchange(&channel->code_busy, 1))
        return;
    write_landings(levers);
    VECTOR(struct lever *) due = {0};
    size_t waiting = 0;
    VECTOR_EACH (index, &levers->unset) {
        struct lever *lever = &levers->all.items[*index];
        lever->is_listed = has_gate(lever) && (lever->pending || needs_landing(lever));
        if (lever->is_listed)
            levers->unset.items[waiting++] = *index;
        else if (has_gate(lever) && !lever->is_set)
            vector_push(&due, lever);
    }
    levers->unset.count = waiting;
    VECTOR_EACH (lever, &due)
        steer(levers, *lever);
    if (due.count)
        set_all(levers, due.items, due.count);
    channel->code_busy = 0;
    vector_fini(&due);
}
