// A ring that the program has overwritten: the monitor must get through it, and make events that
// the totals accept.
#include "format/writer.h"
#include "monitor/stream.h"
#include "totals/totals.h"

#include <unistd.h>

static char folder[] = "/tmp/weft-fuzz-ring-XXXXXX";

static void remove_folder(void)
{
    rmdir(folder);
}

static void read_ring(struct monitor *monitor, struct ring *ring)
{
    struct process process = {
        .def = defs_add(&monitor->defs, DEFS_PROCESS, &(struct def_process){.pid = 1})};
    struct stream *stream = stream_new(&process, ring, 1);
    stream_read(monitor, stream, (struct stream_bounds){clock_cycles(), UINT64_MAX});
    stream_end_thread(monitor, stream, 0);
    free(stream);
    map_fini(&process.threads_by_tid);
    map_fini(&process.threads_by_handle);
    map_fini(&process.objects);
    map_fini(&process.sited_regions);
    map_fini(&process.summed_calls);
    probes_fini(&process.probes);
    parking_fini(&process.parking);
    tasks_fini(&process.tasks);
    VECTOR_EACH (point, &process.fork_points)
        vector_fini(&point->frames);
    vector_fini(&process.fork_points);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct ring ring;
    static struct session session = {.texts = "\0first\0second"};
    static struct api apis[] = {
        {"plain", ROLE_CALL, MODEL_POSIX, STATE_IO, API_PLAIN, GROUP_NONE},
        {"sited", ROLE_PARALLEL, MODEL_OPENMP, STATE_RUNNING, API_SITED, GROUP_NONE},
        {"named", ROLE_ANNOTATION, MODEL_PROGRAM, STATE_RUNNING, API_NAMED, GROUP_NONE},
        {"send", ROLE_CALL, MODEL_MPI, STATE_SYNC, API_SITED, GROUP_MESSAGE},
        {"switch", ROLE_CALL, MODEL_TASKS, STATE_OVERHEAD, API_PLAIN, GROUP_TASK_SWITCH}};
    if (strstr(folder, "XXXXXX") && (!mkdtemp(folder) || atexit(remove_folder)))
        abort();

    enum {
        OPENING_SLOTS = 4
    };
    size_t slots = OPENING_SLOTS + size / RAW_SLOT_BYTES;
    if (!size || slots > RING_BLOCK_SLOTS)
        return 0;
    ring.blocks[0][0] = raw_event(0, RAW_THREAD_BEGIN, 0, 1);
    ring.blocks[0][1] = (union raw_slot){.words = {0x1000, 0x100000}};
    memcpy(&ring.blocks[0][OPENING_SLOTS], data, (slots - OPENING_SLOTS) * RAW_SLOT_BYTES);
    ring.cursors[0].offset = (int64_t)(slots * RAW_SLOT_BYTES) - RING_BLOCK_BYTES;
    ring.cursors[0].busy = 1;

    struct monitor_options options = {0};
    struct monitor monitor = {.options = &options,
                              .shared.session = &session,
                              .apis = {apis, COUNT_OF(apis), COUNT_OF(apis)}};
    struct weft_error err;
    defs_init(&monitor.defs);
    monitor.totals = totals_new(&monitor.defs);
    if (!writer_open(folder, UINT64_MAX, &monitor.defs, &monitor.writer, &err))
        abort();
    read_ring(&monitor, &ring);

    struct buffer totals = {0};
    totals_encode(monitor.totals, 0, &totals);
    if (!writer_close(monitor.writer, &totals, &err) || !recording_remove(folder, &err))
        abort();
    buffer_fini(&totals);
    totals_free(monitor.totals);
    defs_fini(&monitor.defs);
    vector_fini(&monitor.region_origins);
    map_fini(&monitor.api_regions);
    map_fini(&monitor.texts);
    map_fini(&monitor.task_entries);
    map_fini(&monitor.notes);
    ranks_fini(&monitor.ranks);
    return 0;
}
