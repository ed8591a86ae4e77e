// The facts and phrases that findings are made of. Texts belong to the report.
#pragma once

#include "analysis/diagnosis/inquiry.h"
#include "base/words.h"

static inline struct word word_ticks(const struct inquiry *inquiry, double ticks)
{
    return word_seconds(ticks * inquiry->tick_s);
}

const char *evidence_thread(struct inquiry *inquiry, uint32_t thread); // "rank 1", "thread 2"
// With the named function above it, if it has no symbol.
const char *evidence_function(struct inquiry *inquiry, uint32_t owner);
// "in MPI_Recv at solve (a.c:12)".
const char *evidence_spot(struct inquiry *inquiry, const struct spot *spot);

// Of the activities that pass the test, the topic with the most time on the critical path.
typedef bool activity_test(const struct inquiry *inquiry, uint32_t activity, uint32_t argument);
uint32_t evidence_top_topic(const struct inquiry *inquiry, activity_test *test, uint32_t argument,
                            double *ticks);

struct harm { // that an owner did. Somebody always has to join its thread, so that is none.
    double ticks, direct;
    const struct spot *spot; // where most of it was waited for, or NULL
    uint32_t victim;         // the thread that waited longest, or 0
    double spot_ticks, victim_ticks;
    struct instance worst;
};

// `spared` is a thread that is not to be the victim.
struct harm evidence_harm(const struct inquiry *inquiry, uint32_t owner, uint32_t spared);
// The sentences on that harm, the owner's callers and its hottest line.
const char *evidence_for_owner(struct inquiry *inquiry, uint32_t owner, const struct harm *harm,
                               const struct sharing *sharing);
// The topic that caused the most of the waits there, or TOPIC_UNKNOWN.
uint32_t evidence_cause(const struct inquiry *inquiry, const struct spot *spot);
