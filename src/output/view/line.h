// A line of the timeline: spans of time that do not overlap, in bounded space.
//
// All lines share one budget. A line that outgrows its share gets a coarser grain: spans shorter
// than the grain that begin in the same cell of it become one summary, which keeps their number and
// the time of each label. So long calls stay exact, and a sparse line loses nothing to a dense one.
#pragma once

#include "base/bytes.h"

#define SPAN_MAX_PARTS 12

struct span_part {
    uint64_t label, ticks;
};

struct span {
    uint64_t begin, end;
    uint64_t count;  // above 1 for a summary
    uint64_t detail; // of a single span: a task's number, or 0
    bool is_cut;     // of a single span: it began earlier, or went on
    unsigned part_count;
    uint64_t rest; // the ticks of labels that found no room among the parts
    struct span_part parts[SPAN_MAX_PARTS];
};

struct line {
    struct lines *lines;
    unsigned weight;     // its share of the budget, against other lines
    unsigned most_parts; // that a summary keeps
    uint64_t grain;      // a power of two, or 0
    uint64_t end, spans; // of what is in `bytes`
    struct buffer bytes; // see docs/view.md
    struct span pending;
};

struct lines { // set `budget_bytes`, and the rest to zero
    size_t budget_bytes, bytes;
    size_t share_bytes; // for each unit of weight; 0 until the budget has been reached
    VECTOR(struct line *) all;
};

struct line *line_new(struct lines *lines, unsigned weight, unsigned most_parts);
// Spans come in order of time. What overlaps the one before is cut off.
void line_add(struct line *line, uint64_t begin, uint64_t end, uint64_t label, uint64_t detail,
              bool is_cut);
// `span` holds the one before, or zeroes.
void span_decode(struct cursor *in, struct span *span);

// Puts every span into its line's bytes.
void lines_finish(struct lines *lines);
void lines_fini(struct lines *lines);
