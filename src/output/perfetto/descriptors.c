// The tracks of processes, threads, tasks and counters.
#include "output/perfetto/reel.h"

#include <inttypes.h>

#define SYSTEM_ID_LIMIT (1u << 22) // Linux has no pid from here on
#define RANK_OF_OTHERS (1u << 30)

// Perfetto takes all that have one pid or tid for the same. But hosts give out the same numbers,
// and an exec keeps them. So the later ones get numbers that no system has.
static uint32_t take_system_id(struct reel *reel, uint64_t wanted)
{
    if (!wanted || wanted >= SYSTEM_ID_LIMIT || map_get(&reel->system_ids, wanted))
        return SYSTEM_ID_LIMIT + reel->last_system_id++;
    map_put(&reel->system_ids, wanted, 1);
    return (uint32_t)wanted;
}

static uint8_t *open_descriptor(struct reel *reel, uint64_t uuid, uint64_t parent, size_t texts)
{
    uint8_t *at = proto_number(reel_open_definition(reel, texts, 0), DESCRIPTOR_UUID, uuid);
    return parent ? proto_number(at, DESCRIPTOR_PARENT_UUID, parent) : at;
}

static void close_descriptor(struct reel *reel, uint8_t *at, uint64_t rank)
{
    at = proto_number(at, DESCRIPTOR_SIBLING_ORDER_RANK, rank < INT32_MAX ? rank : INT32_MAX);
    reel_close_definition(reel, PACKET_TRACK_DESCRIPTOR, at);
}

void reel_define_root(struct reel *reel)
{
    uint8_t *at = open_descriptor(reel, 0, 0, 0);
    at = proto_number(at, DESCRIPTOR_PROCESS_ORDERING, ROOTS_BY_RANK);
    at = proto_number(at, DESCRIPTOR_THREAD_ORDERING, ROOTS_BY_RANK);
    reel_close_definition(reel, PACKET_TRACK_DESCRIPTOR, at);
}

static char *describe_process(const struct def_process *row)
{
    const char *name = row->name ? row->name : "";
    return row->ranks ? memory_printf("rank %" PRIu64 "%s%s", row->rank, *name ? " " : "", name)
                      : memory_text(name);
}

uint64_t reel_process_track(struct reel *reel, uint32_t process)
{
    uint64_t uuid = map_get(&reel->known, known_key(KNOWN_PROCESS, process));
    if (uuid)
        return uuid;
    const struct def_process *row = &reel->defs->processes.items[process];
    const char *host = row->host && *row->host ? row->host : defs_run(reel->defs)->host;
    uint32_t pid = take_system_id(reel, row->pid);
    uuid = ++reel->last_uuid;
    map_put(&reel->known, known_key(KNOWN_PROCESS, process), uuid);
    map_put(&reel->known, known_key(KNOWN_PID, process), pid);

    WEFT_SCOPED(memory_drop) char *name = describe_process(row);
    uint8_t *content = proto_open(open_descriptor(reel, uuid, 0, 3), DESCRIPTOR_PROCESS);
    uint8_t *at = proto_number(content, PROCESS_FIELD_PID, pid);
    at = reel_put_text(at, PROCESS_FIELD_NAME, name);
    if (row->command && *row->command)
        at = reel_put_text(at, PROCESS_FIELD_CMDLINE, row->command);
    if (host && *host)
        at = reel_put_text(at, PROCESS_FIELD_LABELS, host);
    close_descriptor(reel, proto_close(content, at),
                     row->ranks ? row->rank : RANK_OF_OTHERS + process);
    return uuid;
}

static void define_thread(struct reel *reel, uint32_t id)
{
    const struct def_thread *row = &reel->defs->threads.items[id];
    uint32_t process = reel_process(reel, id);
    reel_process_track(reel, process);
    uint64_t pid = map_get(&reel->known, known_key(KNOWN_PID, process));
    bool is_main = !row->number && !map_get(&reel->known, known_key(KNOWN_MAIN, process));
    if (is_main)
        map_put(&reel->known, known_key(KNOWN_MAIN, process), id);

    WEFT_SCOPED(memory_drop)
    char *name =
        memory_printf("thread %" PRIu64 "%s%s", row->number, *row->name ? " " : "", row->name);
    uint8_t *content = proto_open(open_descriptor(reel, id, 0, 1), DESCRIPTOR_THREAD);
    uint8_t *at = proto_number(content, THREAD_FIELD_PID, pid);
    at = proto_number(at, THREAD_FIELD_TID, is_main ? pid : take_system_id(reel, row->tid));
    at = reel_put_text(at, THREAD_FIELD_NAME, name);
    close_descriptor(reel, proto_close(content, at), row->number);
}

static void define_plain(struct reel *reel, uint64_t uuid, uint64_t parent, const char *name)
{
    uint8_t *at = reel_put_text(open_descriptor(reel, uuid, parent, 1), DESCRIPTOR_NAME, name);
    at = proto_number(at, DESCRIPTOR_CHILD_ORDERING, CHILDREN_BY_RANK);
    close_descriptor(reel, proto_number(at, DESCRIPTOR_SIBLING_MERGE_BEHAVIOR, MERGE_NEVER), uuid);
}

static uint64_t find_or_define(struct reel *reel, uint64_t key, uint64_t parent, const char *name)
{
    if (!map_get(&reel->known, key)) {
        map_put(&reel->known, key, ++reel->last_uuid);
        define_plain(reel, reel->last_uuid, parent, name);
    }
    return map_get(&reel->known, key);
}

uint64_t reel_track(struct reel *reel, uint32_t id)
{
    if (reel->strips[id].is_defined)
        return id;
    reel->strips[id].is_defined = true;
    if (id < reel->defs->threads.count) {
        define_thread(reel, id);
        return id;
    }
    uint32_t process = reel_process(reel, id);
    uint64_t group = find_or_define(reel, known_key(KNOWN_GROUP_OF_TASKS, process),
                                    reel_process_track(reel, process), "tasks");
    WEFT_SCOPED(memory_drop) char *name = tracks_describe(&reel->tracks, id);
    define_plain(reel, id, group, name);
    return id;
}

uint64_t reel_child_track(struct reel *reel, uint32_t id, enum known kind, const char *name)
{
    return find_or_define(reel, known_key(kind, id), reel_track(reel, id), name);
}

uint64_t reel_new_counter(struct reel *reel, uint64_t parent, const char *name,
                          enum counter_unit unit)
{
    uint64_t uuid = ++reel->last_uuid;
    uint8_t *at = reel_put_text(open_descriptor(reel, uuid, parent, 1), DESCRIPTOR_NAME, name);
    uint8_t *content = proto_open(at, DESCRIPTOR_COUNTER);
    at = unit ? proto_number(content, COUNTER_FIELD_UNIT, unit) : content;
    close_descriptor(reel, proto_close(content, at), uuid);
    return uuid;
}
