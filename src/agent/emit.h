// Writing raw events from C. All of it is signal-safe, and does nothing once measuring has ended.
//
//     struct emit e;
//     emit_begin(&e);                       reads the clock once for all that follows
//     emit_enter(&e, &api_read, frame);
//     EMIT_RECORD(&e, IO, IO_READ, fd, n);
//     emit_commit(&e);                      all or nothing
#pragma once

#include "agent/counters.h"
#include "agent/probe/cpu.h"
#include "agent/thread.h"
#include "protocol/catalog.h"
#include "protocol/raw.h"

#define EMIT_MAX_SLOTS 12 // an event takes one, plus one for every two words that follow it

struct emit {
    uint64_t cycles;
    unsigned count;
    unsigned boundary; // 1 + the slot of the last event that --counters may want a reading for
    union raw_slot slots[EMIT_MAX_SLOTS];
};

extern struct api __start_weft_apis[] __attribute__((visibility("hidden")));

static inline uint32_t api_id(const struct api *api)
{
    return (uint32_t)(api - __start_weft_apis);
}

// An earlier time than the thread's last event is read as that event's time.
static inline void emit_begin_at(struct emit *e, uint64_t cycles)
{
    e->cycles = cycles;
    e->count = e->boundary = 0;
}

static inline void emit_begin(struct emit *e)
{
    emit_begin_at(e, cpu_cycles());
}

static inline void emit_raw(struct emit *e, unsigned kind, uint32_t id, uint64_t word)
{
    e->slots[e->count++] = raw_event(e->cycles, kind, id, word);
    if (kind == RAW_OPEN || kind == RAW_CLOSE || kind == RAW_THREAD_ENDING || kind == RAW_EXIT)
        e->boundary = e->count;
}

static inline void emit_words(struct emit *e, uint64_t first, uint64_t second)
{
    e->slots[e->count++] = (union raw_slot){.words = {first, second}};
}

// A region that lasts as long as a call. If the call is unwound, the monitor closes the region.
// Regions that one function nests inside each other use frame, frame - 8, and so on, staying
// inside that function's own stack frame.
static inline void emit_enter(struct emit *e, const struct api *api, uintptr_t frame)
{
    emit_raw(e, RAW_API_ENTER, api_id(api), frame);
}

static inline void emit_leave(struct emit *e, uintptr_t frame)
{
    emit_raw(e, RAW_LEAVE, 0, frame);
}

// A region that stays open, whatever returns, until it is closed. An API_NAMED region has its text
// id as the site. For an API_SITED one, `site` is a return address in the program and `body` the
// entry of an outlined function. Either may be 0; with a body, the region is identified by it.
static inline void emit_open(struct emit *e, const struct api *api, uintptr_t site, uintptr_t body)
{
    emit_raw(e, RAW_OPEN, api_id(api), 0);
    emit_words(e, site, body);
}

// Closes the innermost open region of this API (and text, unless 0), if there is one.
static inline void emit_close(struct emit *e, const struct api *api, uint32_t text)
{
    emit_raw(e, RAW_CLOSE, api_id(api), text);
}

static inline void emit_record(struct emit *e, enum event_kind kind, const uint64_t *fields,
                               unsigned count)
{
    emit_raw(e, RAW_RECORD, kind, count);
    for (unsigned i = 0; i < count; i += 2)
        emit_words(e, fields[i], i + 1 < count ? fields[i + 1] : 0);
}

// The fields are those of format/records.def, in the agent's form (see enum field_type).
#define EMIT_RECORD(e, name, ...)                                 \
    emit_record(e, EVENT_##name, (const uint64_t[]){__VA_ARGS__}, \
                sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static inline void emit_commit(struct emit *e)
{
    if (e->boundary && counters_on)
        counters_put(e->slots, e->count, &e->slots[e->boundary - 1]);
    else
        cpu_ring_put(e->slots, e->count);
}
