// Turns the threads' streams into tracks, for exporters: one for each kernel thread, and others for
// the user-level threads ("tasks"). A track's events are in order of time and its regions nest.
//
// A task's track has its regions, which stay open while it is switched out, and the records that it
// made on any thread. A thread's track keeps the rest: its own regions, which stay open while it
// runs a task, and the records that add up a stretch of the thread's time. A thread that never met
// a task is replayed as it was recorded.
//
//   split.c   cuts each thread's stream into pieces, which a sorter brings together by their owner
//   lives.c   joins one owner's pieces into its life, and cuts that to the window
//   tracks.c  gives each life a track, and replays the tracks
//
// Memory does not grow with the number of tasks or events: those wait in nameless files.
#pragma once

#include "base/map.h"
#include "format/tasks.h"
#include "trace/trace.h"

#include <signal.h>

// Events that only tracks have. EVENT_FIELDS() gives their fields. The first three open a region,
// which a LEAVE or SUSPEND closes, and have `resumed` set if it really began earlier.
enum track_event_kind {
    TRACK_LIFE = EVENT_KIND_LIMIT, // encloses all events of one task
    TRACK_RUN,                     // a thread runs a task
    TRACK_AWAY,                    // a task is switched out
    TRACK_PLACE,                   // how a task runs from now on
    TRACK_ORIGIN,                  // comes before each record that the matcher numbers
    TRACK_KIND_LIMIT
};

struct __attribute__((may_alias)) record_TRACK_LIFE { // as in TASK_NAME, or 0 if that was lost
    uint64_t resumed, task, entry, name, parent, site, origin, function, parent_entry, thread;
};

struct __attribute__((may_alias)) record_TRACK_RUN {
    uint64_t resumed, task, entry;
    uint64_t unsure; // the switch was not seen, or others may have come unseen
    uint64_t flags;  // of its TASK_IN
    uint64_t base;   // the thread's regions that the recording keeps open under the task's
};

struct __attribute__((may_alias)) record_TRACK_AWAY {
    uint64_t resumed;
    uint64_t state; // TASK_READY, TASK_BLOCKED or TRACK_STATE_UNKNOWN
    uint64_t object, unsure;
    uint64_t is_woken, waker, waker_entry;
};
#define TRACK_STATE_UNKNOWN (TASK_ENDED + 1)

struct __attribute__((may_alias)) record_TRACK_PLACE {
    uint64_t thread, unsure;
};

struct __attribute__((may_alias)) record_TRACK_ORIGIN { // see match_is_numbered()
    uint64_t thread, number;
};

struct track_choice {
    uint64_t begin, end; // ticks; the end is exclusive
    // So many tasks get a new track. Later ones take over that of a task that has ended, if any.
    uint32_t share_after;
    // The most tracks for tasks. A task that finds none has its events on its threads' tracks,
    // inside TRACK_RUN.
    uint32_t most;
    const bool *threads; // by id, NULL for all; the others' events are left out, in tasks too
};
#define TRACK_CHOICE_DEFAULT ((struct track_choice){0, UINT64_MAX, 500, 16384, NULL})

struct track {
    uint32_t process;
    uint32_t groups_out; // of a thread: a bit for each enum hook_group that is out as it begins

    uint64_t tasks, inferred; // how many it has; none for a thread
    uint64_t first_task;
    uint32_t entry, name; // texts, of the first
    bool entries_differ;

    bool is_spooled;
    uint64_t offset, bytes; // in the spool
};

struct spool {
    struct buffer fresh; // not yet written
    uint64_t bytes;      // with those
    int fd;
    bool has_file;
};

// Set the first six members, and the rest to zero.
struct tracks {
    struct trace *trace;
    struct track_choice choice;
    const char *folder;                  // for the nameless files
    const volatile sig_atomic_t *cancel; // once it is set, all work fails; may be NULL
    struct weft_error *err;              // keeps its first error
    bool wants_only_tasks; // the threads' own tracks are not made, and must not be replayed

    VECTOR(struct track) all; // by id. The threads come first, with their own ids.
    bool has_tasks;
    uint64_t trackless; // tasks that found no track, unless `choice.most` is 0
    struct map sole_tasks;
    struct spool spool;
};

// Reads the whole recording, since only a task's return says what it waited for.
bool tracks_make(struct tracks *tracks);
// Hands over the events of the wanted tracks, or of all if that is NULL. A batch's `thread` is the
// id of its track. Each track's events are in order, but there is no order among tracks.
bool tracks_replay(struct tracks *tracks, const bool *wanted, trace_consumer *consume, void *state);
// The track that this task has to itself, or 0.
uint32_t tracks_find(const struct tracks *tracks, uint32_t process, uint64_t task);
// Such as "worker #3 [its name]" or "worker, 20 tasks from #5". The caller frees it.
char *tracks_describe(const struct tracks *tracks, uint32_t id);
const char *tracks_entry_name(const struct tracks *tracks, uint64_t entry);
void tracks_fini(struct tracks *tracks);
