// Pairs each SEND with its RECEIVE, and gathers the members of each collective, from the batches
// of trace_replay(). Every such record is reported exactly once, in no particular order.
//
// Memory grows with what is open at one time. Under a budget many records have no traced partner,
// and docs/clocks.md says when the matcher stops waiting for one. A partner that comes after that
// is reported alone too, so the two ends always get the same verdict.
#pragma once

#include "trace/trace.h"

// A thread's records of these kinds are numbered together, from 0, in the order of the replay.
static inline bool match_is_numbered(uint32_t kind)
{
    return kind == EVENT_SEND || kind == EVENT_RECEIVE || kind == EVENT_RECEIVE_POST ||
           kind == EVENT_COLLECTIVE;
}

// A record, and the call that it lies in.
struct match_call {
    uint32_t thread, region; // the region is 0 if none was open
    uint64_t began;          // the region's ENTER or RESUME
    uint64_t time;           // the record's own: when the call returned
    uint64_t number;         // see match_is_numbered()
    bool cut;                // it may have begun earlier: there was no ENTER
};

struct match_end {
    struct match_call call; // all zeroes if this end was not found
    uint64_t bytes, request;
};

enum match_verdict {
    MATCH_PAIRED,
    MATCH_UNTRACED,   // the other rank has calls with no events, or lost some; it may be among them
    MATCH_UNNUMBERED, // its sequence, communicator or own rank is not known
    MATCH_NO_PEER,    // the other rank is not in the recording
    MATCH_UNMATCHED,  // nothing of the other rank's is missing, but for what the window cut off
};

struct match_message {
    enum match_verdict verdict;
    uint32_t communicator, sender, receiver, tag; // the two are world ranks
    uint64_t sequence;
    bool inner;
    struct match_end send, receive; // it left at send.call.began and came by receive.call.time
    struct match_call post;         // the receive's RECEIVE_POST; all zeroes if none was seen
};

struct match_member {
    struct match_call call;
    uint32_t rank, root; // in the world
    uint64_t sent, received;
    uint64_t request; // not 0: the call only started it
    uint64_t operation;
};

struct match_collective {
    uint32_t communicator, window;
    uint64_t sequence, operation, level; // as its first member in the replay has them
    bool inner;
    bool whole;  // every member of the communicator is here
    size_t size; // of the communicator; 0 if that is not known
    size_t count;
    const struct match_member *members; // by rank; they last for the call
};

struct match_listener { // either function may be NULL
    void (*message)(void *state, const struct match_message *message);
    void (*collective)(void *state, const struct match_collective *collective);
    void *state;
};

struct matcher;

// The defs outlive the matcher, and their threads, processes and communicators do not change.
struct matcher *matcher_new(const struct defs *defs, const struct match_listener *listener);
// A trace_consumer, whose state is the matcher.
void matcher_add_events(void *state, const struct event_batch *batch);
// Reports all that is still open.
void matcher_finish(struct matcher *matcher);
void matcher_free(struct matcher *matcher);
// How many records, requests and channels it holds now.
size_t matcher_held(const struct matcher *matcher);

// All of the above, over one replay.
bool match_replay(struct trace *trace, const struct trace_window *window,
                  const struct match_listener *listener, struct weft_error *err);

// For a second replay of the same window: one bit for each numbered record, which is set for both
// ends of a pair, for the RECEIVE_POST of a pair, and for the members of a whole collective.
struct match_marks {
    VECTOR(struct buffer) threads;
    uint64_t pairs, lone_sends, lone_receives, whole_collectives, partial_collectives;
};

// On failure there is nothing to free.
bool match_survey(struct trace *trace, const struct trace_window *window, struct match_marks *out,
                  struct weft_error *err);
bool match_is_marked(const struct match_marks *marks, uint32_t thread, uint64_t number);
void match_marks_fini(struct match_marks *marks);
