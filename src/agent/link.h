// This process's link to the monitor.
#pragma once

#include "agent/system.h"
#include "protocol/channel.h"

// What a forked child must not inherit. It lives in memory that a fork wipes.
struct link_private {
    struct channel *channel; // NULL until this process has said hello
    uint32_t unit, pid;
    struct latch request_lock, code_lock;
};

struct link {
    struct session *session;
    struct link_private *own;
    uint32_t serial;
    uint32_t module_steps, orders_done;
    uint32_t attachment; // see agent/late.h
    uintptr_t visitor;   // the thread that may use the link while it is closed, or 0
    bool measured;
    _Atomic bool closed;
};

extern struct link link_state;

// Joins the run that `address`, the value of SESSION_VARIABLE, names.
// `cycles` is when this program began.
bool link_open(const char *address, uint64_t cycles);

// While the link is closed the agent makes no system calls. Only a monitor that attaches opens it.
static inline bool link_is_closed(void)
{
    return atomic_load_explicit(&link_state.closed, memory_order_relaxed);
}

// Whether the calling thread can make no more requests.
static inline bool link_is_gone(void)
{
    return link_is_closed() && link_state.visitor != cpu_thread_handle();
}

// Ends measuring in this process and its later children. Signals must be blocked.
void link_close(void);

// NULL in a forked child that has not joined yet.
static inline struct channel *link_channel(void)
{
    return link_state.own ? link_state.own->channel : NULL;
}

// Makes sure that this process, which may be a new child, has joined. Signals must be blocked.
bool link_join(uint64_t fork_token);

// A request: begin, fill in the channel, ask (any number of times), end. Signals must be blocked.
// link_begin() gives NULL, and link_ask() false, when there is no monitor.
struct channel *link_begin(void);
bool link_ask(struct channel *channel, enum request_kind kind);
void link_end(void);

// Has the recording say that a process went unmeasured.
void link_note_escape(enum escape reason);
// False, with a note, if this process's pid would mean another process to the monitor.
bool link_check_pid_namespace(void);

void link_ring_bell(void);
// Whether the monitor still serves this process.
bool link_monitor_lives(void);
bool link_session_lives(void);
// Takes and maps a unit; NULL if there is none to be had. It replaces `earlier`, unless that is
// NULL, at the same address: a call that began in an earlier recording may still point there.
void *link_take_unit(enum unit_kind kind, uint32_t owner, void *earlier, uint32_t *unit);
// Maps a unit that is in use; NULL if there is no room.
void *link_map_unit(uint32_t unit);
