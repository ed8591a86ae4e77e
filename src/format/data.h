// The numbers in the records of the memory monitor. They are stored for ever.
// This header needs no library, so that the agent can use it.
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WORD_SHIFT 3
#define LINE_SHIFT 6
#define DATA_PAGE_SHIFT 12
#define DATA_PAGE_BYTES (1u << DATA_PAGE_SHIFT)
#define DATA_OFFSET_LIMIT (UINT64_C(1) << 48)

enum datum_kind {
    DATUM_OTHER, // a mapping of which nothing more is known
    DATUM_GLOBAL,
    DATUM_HEAP,
    DATUM_STACK,
    DATUM_FILE,
    DATUM_SEGMENT, // memory that processes share
    DATUM_WINDOW,  // of a one-sided model; each owner has a part of it
    DATUM_KIND_LIMIT
};

enum touch_operation {
    TOUCH_READ,  // a load or a get
    TOUCH_WRITE, // a store, a put, or an instruction that reads and writes
    TOUCH_ATOMIC,
    TOUCH_EITHER, // a watchpoint's hit whose instruction is not known
    TOUCH_OPERATION_LIMIT
};

enum touch_source {
    SOURCE_RMA,
    SOURCE_RMA_VAGUE,  // an operation that lay somewhere in the range, and is counted at its start
    SOURCE_SAMPLE,     // a timer sample, which stands for time and not for one access
    SOURCE_WATCHPOINT, // of --watch, which sees every access while it is set
    TOUCH_SOURCE_LIMIT
};

// How one thread's access to a cache line followed another's.
enum contact_kind {
    CONTACT_WATCHED,   // watchpoints saw the line go to and fro between CPUs within microseconds
    CONTACT_CROWDED,   // their samples there add up to more time than has passed
    CONTACT_PREEMPTED, // the other came while this one had lost its CPU in the midst of using it
    CONTACT_HANDED,    // this one had blocked, or turned to other data, in between
    CONTACT_VAGUE,     // they were close in time, which does not show that they interleaved
    CONTACT_KIND_LIMIT
};

static inline bool source_is_rma(uint64_t source)
{
    return source <= SOURCE_RMA_VAGUE;
}

// Granules follow the addresses, so they are counted from the start of the object's first page.
static inline uint64_t datum_phase(uint64_t address)
{
    return address % DATA_PAGE_BYTES;
}
