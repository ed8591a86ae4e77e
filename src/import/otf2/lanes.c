// Locations and their groups, as threads, processes and ranks.
#include "format/row_text.h"
#include "import/otf2/reader.h"

#include <inttypes.h>

#define ALL_BLOCKS_BYTES ((size_t)32 << 20)
#define MIN_BLOCK_BYTES ((size_t)512)
#define MAX_BLOCK_BYTES ((size_t)128 << 10)

static const struct otf2_group *cast_of(const struct reader *reader, uint64_t paradigm)
{
    size_t place = map_get(&reader->catalog.casts, paradigm);
    return place ? &reader->catalog.groups.items[place - 1] : NULL;
}

// 0 if it has no events.
static uint32_t process_of_location(const struct reader *reader, uint64_t location)
{
    const struct otf2_place *place = CATALOG_FIND(&reader->catalog.locations, location);
    const struct otf2_process *group =
        place ? CATALOG_FIND(&reader->catalog.processes, place->process) : NULL;
    return group ? group->process : 0;
}

uint32_t reader_rank_of(const struct reader *reader, uint64_t paradigm, uint64_t member)
{
    const struct otf2_group *cast = cast_of(reader, paradigm);
    if (!cast || member >= cast->members.count || member >= RANK_LIMIT)
        return PEER_NONE;
    const struct def_process *row =
        &reader->defs->processes.items[process_of_location(reader, cast->members.items[member])];
    return (uint32_t)(row->rank < row->ranks && row->rank < RANK_LIMIT ? row->rank : member);
}

// EZTrace gives every program a world of MPI.
static bool calls_mpi(const struct catalog *catalog)
{
    VECTOR_EACH (region, &catalog->regions)
        if (!strncmp(catalog_string(catalog, region->name), "MPI_", strlen("MPI_")))
            return true;
    return false;
}

static void assign_ranks(struct reader *reader)
{
    static const enum otf2_paradigm paradigms[] = {PARADIGM_MPI, PARADIGM_SHMEM, PARADIGM_GASPI,
                                                   PARADIGM_UPC, PARADIGM_NONE};
    const struct otf2_group *cast = NULL;
    for (size_t i = 0; i < COUNT_OF(paradigms) && !cast; i++)
        cast = cast_of(reader, paradigms[i]);
    if (!cast || (reader->is_eztrace && cast->members.count == 1 && !calls_mpi(&reader->catalog)))
        return;
    for (size_t rank = 0; rank < cast->members.count; rank++) {
        uint32_t id = process_of_location(reader, cast->members.items[rank]);
        struct def_process *row = &reader->defs->processes.items[id];
        if (!id || row->ranks)
            continue;
        row->job = 1;
        row->rank = rank;
        row->ranks = cast->members.count;
    }
}

static uint32_t add_process(struct reader *reader, const struct otf2_process *group)
{
    const struct catalog *catalog = &reader->catalog;
    const struct otf2_named *node = CATALOG_FIND(&catalog->nodes, group->node);
    const struct otf2_process *creator = CATALOG_FIND(&catalog->processes, group->creator);
    // EZTrace names its one node after the program.
    const char *host = node ? catalog_string(catalog, node->name) : "";
    if (!*defs_run(reader->defs)->command && reader->is_eztrace)
        defs_run(reader->defs)->command = host;
    host = reader->is_eztrace ? "" : host;

    uint32_t parent = creator ? creator->process : 0, id = 0;
    if (group->row)
        id = row_text_add(reader->defs, &reader->known_rows, DEFS_PROCESS, group->row, parent);
    if (!id)
        return defs_add(reader->defs, DEFS_PROCESS,
                        &(struct def_process){group->pid, parent,
                                              catalog_string(catalog, group->name), group->command,
                                              .host = host});
    struct def_process *row = &reader->defs->processes.items[id];
    row->host = host;
    row->end = 0;
    row->joined = row->joined > catalog->first_time ? row->joined - catalog->first_time : 0;
    return id;
}

static uint32_t add_thread(struct reader *reader, const struct lane *lane)
{
    const struct otf2_place *place = lane->place;
    uint32_t id = place->row ? row_text_add(reader->defs, &reader->known_rows, DEFS_THREAD,
                                            place->row, lane->process)
                             : 0;
    if (id)
        return id;
    id = builder_add_thread(reader->builder, lane->process, lane_string(lane, place->name));
    reader->defs->threads.items[id].tid = place->tid;
    return id;
}

static bool open_lane(struct reader *reader, const struct otf2_place *place, size_t block_bytes)
{
    struct otf2_process *group = CATALOG_FIND(&reader->catalog.processes, place->process);
    if (!group)
        return weft_fail(reader->err, WEFT_ERR_CORRUPT,
                         "%s.def: the group of location %" PRIu64 " is not defined",
                         reader->anchor.stem, place->id);
    vector_push(&reader->lanes, (struct lane){reader, place, .group = group});
    struct lane *lane = vector_last(&reader->lanes);
    lane->has_event =
        stream_open(&lane->stream, &reader->anchor, place, block_bytes, reader->err) &&
        stream_next(&lane->stream, &lane->stream.file, &lane->event);
    if (!lane->has_event) {
        stream_close(&lane->stream);
        reader->lanes.count--;
        return !reader->err->code;
    }
    map_put(&reader->lanes_by_location, place->id, reader->lanes.count);
    vector_push(&lane->frames, (struct frame){0});
    group->locations++;
    if (!group->process)
        group->process = add_process(reader, group);
    lane->process = group->process;
    lane->is_thread =
        place->type != LOCATION_OF_METRICS && !(place->has_tasks && reader->is_detailed);
    lane->thread = lane->is_thread ? add_thread(reader, lane) : 0;
    return true;
}

bool lanes_open(struct reader *reader)
{
    const struct catalog *catalog = &reader->catalog;
    size_t block_bytes = ALL_BLOCKS_BYTES / (catalog->locations.count + 1);
    block_bytes = block_bytes < MIN_BLOCK_BYTES ? MIN_BLOCK_BYTES : block_bytes;
    block_bytes = block_bytes > MAX_BLOCK_BYTES ? MAX_BLOCK_BYTES : block_bytes;
    VECTOR_EACH (place, &catalog->locations)
        if (CATALOG_FIND(&catalog->locations, place->id) == place &&
            !open_lane(reader, place, block_bytes))
            return false;
    assign_ranks(reader);
    if (reader->is_eztrace)
        reader_align_clocks(reader);
    // Other writers' clocks may begin long before the program.
    reader->origin = reader->is_weft ? catalog->first_time : UINT64_MAX;
    VECTOR_EACH (lane, &reader->lanes) {
        uint64_t first = stream_correct(&lane->stream, lane->event.record.time);
        reader->origin = first < reader->origin ? first : reader->origin;
    }
    return true;
}

static void lane_fini(struct lane *lane)
{
    scout_free(lane->scout);
    free(lane->counting);
    lane->scout = NULL;
    lane->counting = NULL;
    vector_fini(&lane->deferred);
    vector_fini(&lane->tasks);
}

void lane_end(struct lane *lane, uint64_t time)
{
    if (lane->is_thread && !lane->has_ended) {
        lane->time = lane_back_to(lane, time);
        lane_pop_above(lane, 1);
        metrics_flush(lane);
        lane_put(lane, lane->time, EVENT_THREAD_END, NULL);
    }
    lane->has_ended = true;
    if (!lane->has_event)
        lane_fini(lane);
}

uint32_t lane_find_thread(const struct lane *lane)
{
    const struct reader *reader = lane->reader;
    for (uint32_t *at = &lane->group->live_lane; *at < reader->lanes.count; ++*at) {
        const struct lane *other = &reader->lanes.items[*at];
        if (other->group == lane->group && other->is_thread && !other->has_ended)
            return other->thread;
    }
    return 0;
}

void lanes_close(struct reader *reader)
{
    VECTOR_EACH (lane, &reader->lanes) {
        lane_fini(lane);
        stream_close(&lane->stream);
        vector_fini(&lane->frames);
        vector_fini(&lane->teams);
    }
    vector_fini(&reader->lanes);
    map_fini(&reader->lanes_by_location);
}
