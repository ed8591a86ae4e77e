// What the files that write events share.
#pragma once

#include "format/counters.h"
#include "output/otf2/archive.h"

enum frame_stage {
    FRAME_SHOWN,
    FRAME_HIDDEN,
    FRAME_FORKING, // its team has yet to begin
    FRAME_IN_TEAM,
    FRAME_JOINING, // its team has ended
};

struct task {
    uint32_t creator, generation; // 0 for a member's implicit task
};

struct frame { // an open region
    uint32_t row;
    OTF2_RegionRef region;
    enum frame_stage stage;
    uint32_t team;        // the innermost, or NO_REF
    uint64_t team_number; // as recorded, of the one that this region is for
    struct task task;
    bool is_untimed, forks, hides_inner, switches_task, ends_task;
    bool in_collective;
    uint8_t collective; // the operation of the one of MPI's that it has begun, plus 1
};

struct lane { // one location
    struct archive *archive;
    OTF2_EvtWriter *writer;
    uint32_t thread;
    uint64_t spot;
    uint64_t time;               // of the record to be written; never decreases
    VECTOR(struct frame) frames; // never empty: the first stands for the thread

    VECTOR(struct planned) plan; // if it is not still in the sorter
    size_t plan_used;
    bool reads_sorter;
    struct planned ending; // a collective's end, which waits for the call's; its spot is 0 if none

    struct map sums; // by metric: where its running totals are in `totals`, plus 1
    VECTOR(uint64_t) totals;
    struct counters_reading counted;
    bool has_reading;
    uint32_t groups_out;
    struct id_list callers; // of the next sample
};

// The first arguments of every function that writes an event.
#define AT(lane) (lane)->writer, (lane)->archive->attributes, (lane)->time

// records.c
void record_write_planned(struct lane *lane, const struct planned *record);
// For the records that need no plan.
void record_write(struct lane *lane, const struct event_batch *batch, const struct event *event);
void record_end_collective(struct lane *lane);

// metrics.c
void metric_write(struct lane *lane, const struct event_batch *batch, const struct event *event);
// Just before a region is entered or left.
void metric_write_reading(struct lane *lane);
void metric_write_hooks(struct lane *lane, uint32_t groups_out);

// details.c
// Writes an event for the attributes that no other has taken.
void detail_write_rest(struct lane *lane, const char *name);

// tasks.c
// Gives the region that an event of tracks opens, and adds the attributes for its Enter.
OTF2_RegionRef task_region_prepare(struct lane *lane, const struct event_batch *batch,
                                   const struct event *event);
