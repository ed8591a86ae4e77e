// I/O. A handle's id serves as its descriptor.
#include "import/otf2/reader.h"

// The handle, if the members of a communicator have opened it together.
static const struct otf2_handle *shared_handle(struct lane *lane, uint64_t id)
{
    const struct otf2_handle *handle = CATALOG_FIND(&lane->reader->catalog.handles, id);
    return handle && handle->comm != OTF2_NONE && lane_region(lane)->model == MODEL_MPI ? handle
                                                                                        : NULL;
}

static uint64_t descriptor_of(struct lane *lane, uint64_t id)
{
    return (shared_handle(lane, id) ? FILE_FIRST_SHARED : 0) + (uint32_t)id;
}

void transfers_open(struct lane *lane, const uint64_t *fields)
{
    struct reader *reader = lane->reader;
    const struct otf2_handle *handle = shared_handle(lane, fields[0]);
    if (!handle)
        return;
    const struct otf2_named *file = CATALOG_FIND(&reader->catalog.files, handle->file);
    LANE_DEFER(lane, FILE_OPEN, descriptor_of(lane, fields[0]),
               builder_text(reader->builder, lane_string(lane, file ? file->name : handle->name)),
               communicator_find(lane, handle->comm), fields[1] != ACCESS_WRITE_ONLY,
               fields[1] == ACCESS_WRITE_ONLY || fields[1] == ACCESS_READ_WRITE, false);
}

void transfers_close(struct lane *lane, const uint64_t *fields)
{
    if (shared_handle(lane, fields[0]))
        LANE_DEFER(lane, FILE_CLOSE, descriptor_of(lane, fields[0]));
}

void transfers_begin(struct lane *lane, const uint64_t *fields)
{
    if (fields[1] <= TRANSFER_WRITE)
        map_put(&lane->reader->open, reader_key(KEY_TRANSFER, lane->process, fields[0], fields[4]),
                1 + (fields[1] == TRANSFER_WRITE ? IO_WRITE : IO_READ));
}

void transfers_complete(struct lane *lane, const uint64_t *fields)
{
    bool is_done = lane->event.record.type == OTF2_IoOperationComplete;
    uint64_t key = reader_key(KEY_TRANSFER, lane->process, fields[0], fields[is_done ? 2 : 1]);
    uint64_t operation = map_get(&lane->reader->open, key);
    if (!operation)
        return;
    map_remove(&lane->reader->open, key);
    if (is_done && fields[1] != OTF2_NONE)
        LANE_DEFER(lane, IO, operation - 1, descriptor_of(lane, fields[0]), fields[1]);
}
