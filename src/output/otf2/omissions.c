// Says what the archive lacks: to the user, and in its properties.
#include "base/text.h"
#include "format/row_text.h"
#include "output/otf2/archive.h"

#include <inttypes.h>

#define MAX_NOTES 32
#define MAX_NOTE_BYTES 1024 // the anchor file is small

static const struct {
    const char *property, *text;
} omissions[OMISSION_LIMIT] = {
    [OMITTED_SENDS] = {"SENDS", "sends with no traced receive"},
    [OMITTED_RECEIVES] = {"RECEIVES", "receives with no traced send or posting"},
    [OMITTED_COLLECTIVES] = {"COLLECTIVES", "calls of collectives that not every member traced"},
    [OMITTED_NEIGHBOURHOODS] =
        {"NEIGHBOURHOODS",
         "collectives among neighbours, for which OTF2 has no record; their regions remain"},
    [OMITTED_SEND_ENDS] = {"SEND_REQUESTS",
                           "requests with no traced end; their sends appear as blocking"},
    [OMITTED_OTHER_MESSAGES] =
        {"OTHER_MESSAGES",
         "sends and receives of models other than MPI, for which OTF2 has no record"},
    [OMITTED_ACCESSES] = {"ACCESSES", "one-sided accesses with no traced completion"},
    [OMITTED_UNPLACED] = {"UNPLACED", "records whose communicator, window or peer is not known"},
    [OMITTED_NEWER] = {"NEWER", "records that older readers refuse"},
    [OMITTED_HOLDS] = {"HOLDS", "holds of locks that were shared, or had no traced release"},
    [OMITTED_TEAMS] = {"TEAMS", "teams that not every member traced; their regions remain"},
    [OMITTED_BARRIERS] = {"BARRIERS",
                          "barriers that not every member traced; their regions remain"},
    [OMITTED_TASKS] = {"TASKS",
                       "tasks outside a traced team, or with no traced end; their regions remain"},
    [OMITTED_TASK_TRACKS] =
        {"TASK_TRACKS",
         "tracks for tasks past the limit of --task-tracks; their events are on their threads"},
    [OMITTED_HELPERS] = {"HELPER_THREADS",
                         "threads of a communication runtime that ran none of the program"},
    [OMITTED_CALLS] = {"CALLS",
                       "calls and failed polls that were only counted; metrics have their counts"},
    [OMITTED_GAPS] =
        {"GAPS", "spells in which a thread's hooks were out, and their calls not even counted"},
};

static void set_property(struct archive *archive, const char *prefix, const char *name,
                         const char *value)
{
    WEFT_SCOPED(memory_drop) char *full_name = memory_printf("WEFT::%s%s", prefix, name);
    WEFT_SCOPED(memory_drop) char *cut = memory_printf("%.*s", MAX_NOTE_BYTES, value);
    WEFT_SCOPED(memory_drop) char *printable = text_printable(cut);
    if (*printable) // an empty value removes a property
        OTF2_Archive_SetProperty(archive->otf2, full_name, printable, false);
}

static void report_count(struct archive *archive, const char *property, uint64_t count,
                         const char *text)
{
    if (!count)
        return;
    WEFT_SCOPED(memory_drop) char *value = memory_printf("%" PRIu64, count);
    set_property(archive, "LEFT_OUT_", property, value);
    vector_push(&archive->job->remarks, memory_printf("left out: %s (%s)", text, value));
}

static void report_losses(struct archive *archive)
{
    struct export_job *job = archive->job;
    size_t first = job->remarks.count;
    export_remark_on_losses(job);
    for (size_t i = 0; first + i < job->remarks.count && i < MAX_NOTES; i++) {
        WEFT_SCOPED(memory_drop) char *number = memory_printf("%zu", i + 1);
        set_property(archive, "NOTE_", number, job->remarks.items[first + i]);
    }
}

static void report_rows(struct archive *archive, const char *prefix, enum defs_table table)
{
    for (size_t id = 1; id < defs_count(archive->defs, table); id++) {
        WEFT_SCOPED(memory_drop) char *number = memory_printf("%zu", id);
        WEFT_SCOPED(memory_drop) char *text = row_text_of(archive->defs, table, id);
        set_property(archive, prefix, number, text);
    }
}

// The run lasts a little longer than its last event.
static void report_length(struct archive *archive)
{
    const struct track_choice *choice = &archive->tracks.choice;
    const struct def_run *run = defs_run(archive->defs);
    uint64_t end = run->events_until ? run->events_until : run->end;
    end = choice->end < end ? choice->end : end;
    WEFT_SCOPED(memory_drop)
    char *ticks = memory_printf("%" PRIu64, end > choice->begin ? end - choice->begin : 0);
    set_property(archive, "", "TICKS", ticks);
}

void omissions_report(struct archive *archive)
{
    export_remark_on_tracks(archive->job, &archive->tracks);
    for (size_t i = 0; i < OMISSION_LIMIT; i++)
        report_count(archive, omissions[i].property, archive->omitted[i], omissions[i].text);
    uint64_t unseen = 0, missing = 0;
    VECTOR_EACH (probe, &archive->defs->probes)
        unseen += probe->unseen_calls;
    report_count(archive, "UNSEEN_CALLS_ESTIMATE", unseen,
                 "calls between a probe's turns, by estimate");
    VECTOR_EACH (location, &archive->locations)
        missing += !location->thread;
    report_count(archive, "RANKS", missing, "ranks with no events; their locations are empty");
    report_losses(archive);

    // For readers these mean that each record has its partners, which is so whatever was left out.
    static const char *const promises[] = {
        "OTF2::MPI_COMMUNICATION_COMPLETE", "OTF2::THREAD_FORK_JOIN_EVENT_COMPLETE",
        "OTF2::THREAD_CREATE_WAIT_EVENT_COMPLETE", "OTF2::THREAD_LOCK_EVENT_COMPLETE"};
    for (size_t i = 0; i < COUNT_OF(promises); i++)
        OTF2_Archive_SetBoolProperty(archive->otf2, promises[i], true, false);
    OTF2_Archive_SetBoolProperty(archive->otf2, "OTF2::PTHREAD_LOCATION_REUSED", false, false);
    set_property(archive, "", "COMMAND", defs_run(archive->defs)->command);
    if (archive_has_details(archive)) {
        set_property(archive, "", "DETAILS", "1");
        report_length(archive);
        report_rows(archive, "PRICE_", DEFS_PRICE);
        report_rows(archive, "COUNTER_", DEFS_COUNTER);
    }
}
