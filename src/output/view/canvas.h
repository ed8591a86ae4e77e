// What the files that make a scene share: the lines and figures that events are drawn into.
#pragma once

#include "output/view/arrows.h"
#include "output/view/durations.h"
#include "output/view/line.h"
#include "output/view/series.h"
#include "output/view/view.h"

// The labels of a line of states. viewer/data/states.js has the same order.
enum {
    SHOWN_READY = STATE_LIMIT,
    SHOWN_BLOCKED,
    SHOWN_UNKNOWN,     // a task that was away, for no known reason
    SHOWN_OFF,         // not measured, or lost
    SHOWN_UNSURE = 16, // a flag
};

// Any other line's label is an id, and in its low bits what that is the id of.
enum label_kind {
    LABEL_REGION,  // 0 for the time outside any
    LABEL_ENTRY,   // the text of a task's entry
    LABEL_BLOCKED, // the object that a task is blocked on, or 0
    LABEL_AWAY,    // SHOWN_READY or SHOWN_UNKNOWN
    LABEL_KIND_LIMIT
};

static inline uint64_t label_of(enum label_kind kind, uint64_t id)
{
    return id * LABEL_KIND_LIMIT + kind;
}

struct frame {
    uint64_t begin, label, detail;
    uint8_t state;
    bool is_resumed;
};

struct lasting { // a label that has held since some time
    uint64_t since, label;
};

struct period { // that records which add things up stand for: from the time of the last such
    uint64_t begin, end;
};

struct lane { // one track
    uint32_t track, thread;
    struct line *states, *innermost, *samples;
    VECTOR(struct line *) calls; // by depth
    size_t depth;                // the greatest, shown or not

    VECTOR(struct frame) stack;
    struct lasting state, self;
    bool is_alive, is_off, is_unsure;
    uint32_t groups_out;
    uint64_t unhooked_since;
    struct period costs, sums, counts;
};

struct canvas {
    const struct view *view;
    const struct defs *defs;
    uint64_t begin, end;
    size_t most_depth;
    const bool *wanted;  // by track
    struct lane **lanes; // likewise; NULL for one with no events
    struct lines lines;
    struct series_set series;
    struct arrows arrows;
    struct durations *durations; // may be NULL
};

// A trace_consumer for tracks_replay(), whose state is the canvas.
void canvas_draw(void *state, const struct event_batch *batch);
// Marks the times at which functions' calls went unseen.
void canvas_draw_probes(struct canvas *canvas);
// Adds the part of a span that is inside the scene.
void canvas_add(const struct canvas *canvas, struct line *line, const struct frame *span,
                uint64_t end);
void lane_free(struct lane *lane);
