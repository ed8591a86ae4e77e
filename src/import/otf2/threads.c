// The beginning and end of programs and threads.
#include "import/otf2/reader.h"

#define MAX_ARGUMENTS 256

// Weft keeps 0 for no creation.
static uint64_t creation_of(const uint64_t *fields)
{
    return fields[0] == OTF2_NONE ? 0 : fields[1] + 1;
}

void threads_create(struct lane *lane, const uint64_t *fields)
{
    if (!lane->reader->is_detailed)
        LANE_PUT(lane, THREAD_CREATE, creation_of(fields), region_caller_site(lane));
}

static void take_tid(struct lane *lane)
{
    if (!lane->is_thread || !lane_has(lane, EXTRA_TID))
        return;
    lane->reader->defs->threads.items[lane->thread].tid = lane->extras[EXTRA_TID];
    defs_touch(lane->reader->defs, DEFS_THREAD, lane->thread);
}

// Score-P gives a new thread the location of one that has ended.
void threads_begin(struct lane *lane, const uint64_t *fields)
{
    struct reader *reader = lane->reader;
    if (reader->is_detailed || !lane->is_thread)
        return;
    if (lane->thread_end) {
        uint64_t now = lane->time;
        lane_end(lane, lane->thread_end - 1);
        lane->thread = builder_add_thread(reader->builder, lane->process,
                                          lane_string(lane, lane->place->name));
        lane->time = now;
        lane->thread_end = 0;
        lane->has_ended = false;
    }
    take_tid(lane);
    LANE_PUT(lane, THREAD_BEGIN, creation_of(fields));
    if (creation_of(fields))
        map_put(&reader->open, reader_key(KEY_THREAD, lane->process, fields[0], fields[1]),
                lane->thread);
}

void threads_end(struct lane *lane, const uint64_t *fields)
{
    (void)fields;
    lane->thread_end = lane->time + 1;
}

void threads_wait(struct lane *lane, const uint64_t *fields)
{
    uint64_t key = reader_key(KEY_THREAD, lane->process, fields[0], fields[1]);
    uint64_t thread = map_get(&lane->reader->open, key);
    if (!thread)
        return;
    map_remove(&lane->reader->open, key);
    LANE_PUT(lane, THREAD_JOIN, thread, 0);
}

void threads_begin_program(struct lane *lane, const uint64_t *fields)
{
    struct defs *defs = lane->reader->defs;
    if (lane->reader->is_detailed)
        return;
    const char *path = lane_string(lane, fields[0]);
    WEFT_SCOPED(buffer_fini) struct buffer command = {0};
    buffer_append(&command, path, strlen(path));
    struct cursor *arguments = &lane->event.record.body;
    for (uint64_t i = 0; i < fields[1] && i < MAX_ARGUMENTS && cursor_left(arguments); i++) {
        const char *word =
            lane_string(lane, stream_map(&lane->stream, MAPPING_STRING, otf2_packed(arguments)));
        vector_push(&command, ' ');
        buffer_append(&command, word, strlen(word));
    }
    vector_push(&command, 0);

    struct def_process *process = &defs->processes.items[lane->process];
    process->name = *path ? basename(path) : process->name;
    if (!*process->command)
        process->command = defs_string(defs, (const char *)command.items);
    if (!*defs_run(defs)->command)
        defs_run(defs)->command = process->command;
    if (lane_has(lane, EXTRA_PID))
        process->pid = lane->extras[EXTRA_PID];
    take_tid(lane);
    LANE_PUT(lane, THREAD_BEGIN, 0);
}

void threads_end_program(struct lane *lane, const uint64_t *fields)
{
    struct def_process *process = &lane->reader->defs->processes.items[lane->process];
    if (fields[0] <= INT32_MAX) {
        process->ending = ENDING_EXITED;
        process->status = fields[0];
    }
}
