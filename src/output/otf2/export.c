// Opens and closes the archive, and leads the steps in between.
#include "output/otf2/archive.h"
#include "output/staging.h"

#define ARCHIVE_NAME "traces"
#define MEMBER_BYTES 10 // at most, in the definition of a group

static void make_tracks(struct archive *archive)
{
    if (tracks_make(&archive->tracks) && archive->tracks.all.count >= SPOT_THREAD_LIMIT)
        error_set(archive->err, WEFT_ERR_UNSUPPORTED, "an archive holds at most %u threads",
                  MAX_LOCATIONS);
    archive->threads = memory_zeroed(archive->tracks.all.count, sizeof(struct thread));
    archive->omitted[OMITTED_TASK_TRACKS] = archive->tracks.trackless;
}

// Every failure of the library's comes by here, also those that it does not return, as when a file
// is closed. So no other result is checked.
static OTF2_ErrorCode keep_error(void *state, const char *file, uint64_t line, const char *function,
                                 OTF2_ErrorCode code, const char *format, va_list arguments)
{
    (void)file;
    (void)line;
    (void)function;
    (void)format;
    (void)arguments;
    struct weft_error *err = state;
    if (code != OTF2_WARNING && code != OTF2_DEPRECATED && !err->code)
        error_set(err, WEFT_ERR_SYSTEM, "cannot write the archive: %s",
                  OTF2_Error_GetDescription(code));
    return code;
}

// After a failed write the library has freed a buffer that it would use for the next one.
static OTF2_FlushType before_flush(void *state, OTF2_FileType type, OTF2_LocationRef location,
                                   void *writer, bool final)
{
    (void)type;
    (void)location;
    (void)writer;
    (void) final;
    const struct archive *archive = state;
    return archive->err->code == WEFT_ERR_SYSTEM ? OTF2_NO_FLUSH : OTF2_FLUSH;
}

// A writer gets one chunk, and flushes it when it is full. By itself it would take 128 MiB.
static void *give_chunk(void *state, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
                        uint64_t bytes)
{
    (void)state;
    (void)type;
    (void)location;
    return *chunk ? NULL : (*chunk = memory_resize(NULL, bytes, 1));
}

static void free_chunk(void *state, OTF2_FileType type, OTF2_LocationRef location, void **chunk,
                       bool final)
{
    (void)state;
    (void)type;
    (void)location;
    (void) final;
    free(*chunk);
    *chunk = NULL;
}

static void open_archive(struct archive *archive)
{
    static const OTF2_FlushCallbacks flushing = {before_flush, NULL};
    static const OTF2_MemoryCallbacks memory = {give_chunk, free_chunk};
    uint64_t definition_bytes = OTF2_CHUNK_SIZE_MIN;
    while (definition_bytes / MEMBER_BYTES < archive->locations.count)
        definition_bytes *= 2;
    archive->group_limit = definition_bytes / MEMBER_BYTES;
    archive->attributes = OTF2_AttributeList_New();
    archive->otf2 = OTF2_Archive_Open(archive->plan.folder, ARCHIVE_NAME, OTF2_FILEMODE_WRITE,
                                      OTF2_CHUNK_SIZE_MIN, definition_bytes, OTF2_SUBSTRATE_POSIX,
                                      OTF2_COMPRESSION_NONE);
    if (!archive->otf2) {
        error_set(archive->err, WEFT_ERR_SYSTEM, "libotf2 cannot make an archive");
        return;
    }
    OTF2_Archive_SetFlushCallbacks(archive->otf2, &flushing, archive);
    OTF2_Archive_SetMemoryCallbacks(archive->otf2, &memory, NULL);
    OTF2_Archive_SetSerialCollectiveCallbacks(archive->otf2);
    OTF2_Archive_SetCreator(archive->otf2, "Weft " WEFT_VERSION);
    OTF2_Archive_OpenEvtFiles(archive->otf2);
    archive->definitions = OTF2_Archive_GetGlobalDefWriter(archive->otf2);
}

// All definitions are global, but readers expect each location to have a file for its own.
static void write_local_definitions(struct archive *archive)
{
    OTF2_Archive_CloseEvtFiles(archive->otf2);
    OTF2_Archive_OpenDefFiles(archive->otf2);
    VECTOR_EACH (location, &archive->locations)
        if (!archive_failed(archive))
            OTF2_Archive_CloseDefWriter(archive->otf2,
                                        OTF2_Archive_GetDefWriter(archive->otf2, location->id));
    OTF2_Archive_CloseDefFiles(archive->otf2);
}

static void close_archive(struct archive *archive)
{
    // Some locations only stand for a rank that has no events, and others are those of tasks.
    VECTOR_EACH (location, &archive->locations)
        archive->job->threads +=
            location->thread && location->thread < archive->defs->threads.count;
    OTF2_Archive_Close(archive->otf2);
    archive->otf2 = NULL;
}

static void archive_fini(struct archive *archive)
{
    if (archive->otf2 && archive->err->code != WEFT_ERR_SYSTEM) // see before_flush()
        OTF2_Archive_Close(archive->otf2);
    if (archive->attributes)
        OTF2_AttributeList_Delete(archive->attributes);
    for (size_t id = 0; id < archive->tracks.all.count; id++)
        buffer_fini(&archive->threads[id].marks);
    free(archive->threads);
    free(archive->processes);
    free(archive->regions);
    free(archive->recent_starts);
    VECTOR_EACH (group, &archive->groups)
        free(group->members);
    for (size_t model = 0; model < MODEL_LIMIT; model++)
        vector_fini(&archive->regions_of_model[model]);
    void *blocks[] = {archive->jobs.items,          archive->location_groups.items,
                      archive->locations.items,     archive->groups.items,
                      archive->communicators.items, archive->windows.items,
                      archive->handles.items,       archive->recorders.items};
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        free(blocks[i]);
    struct map *maps[] = {&archive->window_units,
                          &archive->creations,
                          &archive->jobs_by_id,
                          &archive->groups_by_hash,
                          &archive->groups_by_row,
                          &archive->places_in_groups,
                          &archive->communicators_by_row,
                          &archive->teams,
                          &archive->worlds,
                          &archive->windows_by_row,
                          &archive->handles_by_descriptor,
                          &archive->handles_by_file,
                          &archive->openings,
                          &archive->strings,
                          &archive->programs,
                          &archive->sources,
                          &archive->contexts,
                          &archive->metrics,
                          &archive->task_regions,
                          &archive->details};
    for (size_t i = 0; i < COUNT_OF(maps); i++)
        map_fini(maps[i]);
    sorter_fini(&archive->requests);
    sorter_fini(&archive->subjects);
    sorter_fini(&archive->plan);
    tracks_fini(&archive->tracks);
}

static bool write_archive(struct export_job *job, const char *folder, struct weft_error *err)
{
    static void (*const steps[])(struct archive *) = {
        make_tracks,           regions_merge,
        census_take,           locations_lay_out,
        communicators_resolve, plan_make,
        open_archive,          names_define_basics,
        events_write,          write_local_definitions,
        locations_define,      communicators_define,
        handles_define,        metrics_define_recorders,
        omissions_report,      close_archive,
    };
    const struct defs *defs = trace_defs(job->trace);
    struct sorter facts = {sizeof(struct fact), 4, SORTER_MEMORY_BYTES, folder, .err = err};
    struct archive archive = {
        .job = job,
        .defs = defs,
        .err = err,
        .tracks = {job->trace, job->choice ? *job->choice : TRACK_CHOICE_DEFAULT, folder,
                   job->cancel, .err = err},
        .processes = memory_zeroed(defs->processes.count, sizeof(struct process)),
        .regions = memory_zeroed(defs->regions.count, sizeof(struct region)),
        .requests = facts,
        .subjects = facts,
        .plan = {sizeof(struct planned), 2, SORTER_MEMORY_BYTES, folder, .err = err},
    };
    *err = (struct weft_error){0};
    OTF2_ErrorCallback before = OTF2_Error_RegisterCallback(keep_error, err);
    for (size_t i = 0; i < COUNT_OF(steps) && !archive_failed(&archive); i++)
        steps[i](&archive);
    bool written = !archive_failed(&archive);
    archive_fini(&archive);
    OTF2_Error_RegisterCallback(before, NULL);
    return written;
}

bool export_otf2(struct export_job *job, struct weft_error *err)
{
    static const char *const entries[] = {ARCHIVE_NAME ".otf2", ARCHIVE_NAME ".def",
                                          ARCHIVE_NAME ".marker", ARCHIVE_NAME, NULL};
    WEFT_SCOPED(staging_fini) struct staging staging = {0};
    return staging_begin_folder(&staging, job->path, entries, job->overwrite, err) &&
           write_archive(job, staging.folder, err) && staging_publish(&staging, err);
}
