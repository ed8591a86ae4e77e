#include "monitor/landings.h"

#include "binary/sorted.h"
#include "monitor/state.h"

#include <stdio.h>
#include <sys/resource.h>

#define PAGE_BYTES ((uint64_t)SESSION_PAGE_BYTES)
#define LOWEST_ADDRESS (UINT64_C(1) << 20)
#define HIGHEST_ADDRESS ((UINT64_C(1) << 47) - PAGE_BYTES)
#define LEAST_STACK_ROOM (UINT64_C(1) << 30) // a program may raise its limit
#define MOST_STACK_ROOM (UINT64_C(1) << 36)
#define LEAST_HEAP_ROOM (UINT64_C(1) << 20)
#define MANY_PAGES 48
#define START_BRK_FIELD 47 // in /proc/PID/stat

static uint64_t page_of(uint64_t address)
{
    return address & ~(PAGE_BYTES - 1);
}

static FILE *open_proc(const struct process *process, const char *name)
{
    // A main thread that has ended shows an empty map.
    uint32_t tid = (uint32_t)process->pid;
    VECTOR_EACH (stream, &process->streams) {
        if (!(*stream)->tid || (*stream)->ending)
            continue;
        tid = (*stream)->tid;
        if (tid == (uint32_t)process->pid) // any other is likelier to be just ending
            break;
    }
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/task/%u/%s", process->pid, tid, name);
    return fopen(path, "re");
}

static uint64_t read_heap_start(const struct process *process)
{
    char text[2048] = "";
    FILE *file = open_proc(process, "stat");
    if (file) {
        text[fread(text, 1, sizeof text - 1, file)] = '\0';
        fclose(file);
    }
    const char *at = strrchr(text, ')'); // the end of field 2, which may hold spaces
    for (int field = 2; at && field < START_BRK_FIELD; field++)
        at = strchr(at + 1, ' ');
    return at ? strtoull(at, NULL, 10) : 0;
}

static uint64_t stack_room(const struct process *process)
{
    struct rlimit limit = {0};
    prlimit(process->pid, RLIMIT_STACK, NULL, &limit);
    return limit.rlim_cur < LEAST_STACK_ROOM  ? LEAST_STACK_ROOM
           : limit.rlim_cur < MOST_STACK_ROOM ? limit.rlim_cur
                                              : MOST_STACK_ROOM;
}

static bool moves_its_own_break(const struct process *process)
{
    VECTOR_EACH (module, &process->modules) {
        struct module_file *file = module->file;
        if (file && !file->break_known)
            file->moves_break =
                binary_imports(file->binary, "sbrk") || binary_imports(file->binary, "brk");
        if (file)
            file->break_known = true;
        if (file && file->moves_break)
            return true;
    }
    return false;
}

static void read_map(struct process *process)
{
    struct landings *landings = &process->levers.landings;
    uint64_t heap = read_heap_start(process);
    struct address_range way = {heap, HIGHEST_ADDRESS};
    FILE *file = heap ? open_proc(process, "maps") : NULL;
    WEFT_SCOPED(memory_drop) char *line = NULL;
    for (size_t room = 0; file && getline(&line, &room, file) > 0;) {
        char *rest;
        struct address_range range = {strtoull(line, &rest, 16), strtoull(rest + 1, NULL, 16)};
        if (range.start <= way.start && range.end > way.start)
            way.start = range.end;
        else if (range.start > way.start && range.start < way.end)
            way.end = range.start;
        if (strstr(rest, "[stack]"))
            landings->stack_way =
                (struct address_range){range.end - stack_room(process), range.end};
        vector_push(&landings->mapped, range);
    }
    if (file)
        fclose(file);
    if (!landings->mapped.count) // nothing is known to be free
        vector_push(&landings->mapped, (struct address_range){0, UINT64_MAX});
    landings->heap_way = way;
    landings->needs_heap_way = moves_its_own_break(process);
}

// How good a place the page is: 0 if it cannot be had. A heap that meets a page goes on elsewhere,
// but then keeps more of its freed memory, so the later that happens the better.
static uint64_t page_merit(const struct landings *landings, uint64_t page)
{
    enum page_state state = map_get(&landings->pages, page);
    if (state)
        return state == PAGE_REFUSED ? 0 : UINT64_MAX;
    if (page < LOWEST_ADDRESS || page >= HIGHEST_ADDRESS)
        return 0;
    const struct address_range *below = last_up_to(&landings->mapped, page);
    if ((below && page < below->end) ||
        (page >= landings->stack_way.start && page < landings->stack_way.end))
        return 0;
    if (page < landings->heap_way.start || page >= landings->heap_way.end)
        return UINT64_MAX - 1;
    uint64_t room = page - landings->heap_way.start;
    return landings->needs_heap_way || room < LEAST_HEAP_ROOM ? 0 : room;
}

static bool is_taken(const struct landings *landings, uint64_t address, size_t size)
{
    for (uint64_t at = address; at < address + size; at++)
        if (map_get(&landings->taken, at / 64) >> at % 64 & 1)
            return true;
    return false;
}

// Each page costs a mapping, and a miss in the TLB at every call. So once there are many, a page
// that other functions could use too is worth more than the better kind of gate.
static unsigned gate_rank(struct landings *landings, const struct gate *gate, bool prefers_taps)
{
    uint64_t page = page_of(gate->landing), offers = map_get(&landings->offers, page);
    map_put(&landings->offers, page, offers + 1);
    bool shared = offers || map_get(&landings->pages, page);
    return 2 * (shared && landings->pages.count >= MANY_PAGES) + (gate->taps == prefers_taps);
}

const struct gate *landings_choose(struct process *process, const struct gate *gates, size_t count,
                                   struct landing_wish wish, uint64_t pages[2])
{
    struct landings *landings = &process->levers.landings;
    if (count && !landings->mapped.count)
        read_map(process);
    const struct gate *best = NULL;
    uint64_t best_merit = 0, end = 0;
    unsigned best_rank = 0;
    for (const struct gate *gate = gates; gate < gates + count; gate++) {
        unsigned rank = gate_rank(landings, gate, wish.prefers_taps);
        if (rank < best_rank)
            continue;
        uint8_t code[LANDING_MAX_BYTES];
        size_t size = controls_write_landing(gate, gate->taps ? wish.tap : wish.cell, code);
        uint64_t first = page_merit(landings, page_of(gate->landing));
        uint64_t last = page_merit(landings, page_of(gate->landing + size - 1));
        uint64_t merit = first < last ? first : last;
        if (!merit || (rank == best_rank && merit <= best_merit) ||
            is_taken(landings, gate->landing, size))
            continue;
        best_rank = rank;
        best = gate;
        best_merit = merit;
        end = gate->landing + size;
    }
    pages[0] = pages[1] = 0;
    for (uint64_t at = best ? best->landing : 0; at < end; at++) {
        map_put(&landings->taken, at / 64,
                map_get(&landings->taken, at / 64) | UINT64_C(1) << at % 64);
        if (map_get(&landings->pages, page_of(at)))
            continue;
        map_put(&landings->pages, page_of(at), PAGE_ORDERED);
        pages[pages[0] != 0] = page_of(at);
    }
    return best;
}

void landings_release(struct landings *landings, const struct gate *gate, uint64_t cell)
{
    uint8_t code[LANDING_MAX_BYTES];
    uint64_t end = gate->landing + controls_write_landing(gate, cell, code);
    for (uint64_t at = gate->landing; at < end; at++) {
        uint64_t rest = map_get(&landings->taken, at / 64) & ~(UINT64_C(1) << at % 64);
        if (rest)
            map_put(&landings->taken, at / 64, rest);
        else
            map_remove(&landings->taken, at / 64);
    }
}

void landings_end_batch(struct landings *landings)
{
    landings->mapped.count = 0;
}

void landings_settle(struct landings *landings, uint64_t page, bool mapped)
{
    map_put(&landings->pages, page, mapped ? PAGE_MAPPED : PAGE_REFUSED);
}

enum page_state landings_state(const struct landings *landings, uint64_t address, size_t size)
{
    enum page_state first = map_get(&landings->pages, page_of(address));
    enum page_state last = map_get(&landings->pages, page_of(address + size - 1));
    if (first == PAGE_REFUSED || last == PAGE_REFUSED)
        return PAGE_REFUSED;
    return first == PAGE_MAPPED && last == PAGE_MAPPED ? PAGE_MAPPED : PAGE_ORDERED;
}

void landings_inherit(struct landings *child, const struct landings *parent)
{
    MAP_EACH (entry, &parent->pages)
        map_put(&child->pages, entry->key, entry->value);
    MAP_EACH (entry, &parent->taken)
        map_put(&child->taken, entry->key, entry->value);
}

void landings_fini(struct landings *landings)
{
    map_fini(&landings->pages);
    map_fini(&landings->taken);
    map_fini(&landings->offers);
    vector_fini(&landings->mapped);
}
