// The memory that one monitor shares with all the agents of its run.
//
// It is one sparse object: a header, then units that each hold a process's channel or a thread's
// ring. An agent maps the header once, at exec, and reaches every unit by duplicating that
// mapping. So a new thread or a forked child needs no descriptor, path or permission, and keeps
// working after chroot, setuid or closing every file.
#pragma once

#include "protocol/counters.h"
#include "protocol/ring.h"

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

// Its value is "/proc/PID/fd/N", or the number of a System V segment.
#define SESSION_VARIABLE "WEFT_AGENT"
#define SESSION_MAGIC UINT64_C(0x3130747466657700)

#define SESSION_UNIT_BYTES ((size_t)RING_BYTES)
#define SESSION_UNITS 32768 // threads and processes alive at one time; unit 0 is the header
#define SESSION_PAGE_BYTES 4096
#define SESSION_TEXT_BYTES (1u << 20)
#define SESSION_TEXT_BUCKETS 32768
#define SESSION_REAPED 1024
#define SESSION_LINEAGE_BITS 14

enum unit_kind {
    UNIT_FREE,
    UNIT_CHANNEL, // the rest of the word is the pid
    UNIT_RING,    // the rest of the word is the unit of its process's channel
    UNIT_SPOILED, // wiped, but a process may still write to it, so it is never used again
};
#define UNIT_KIND_BITS 2

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): the bell starts a cache line
// Why a process was not measured. It may have no channel or ring to say so in.
enum escape {
    ESCAPE_PID_NAMESPACE,
    ESCAPE_NO_ACCESS,
    ESCAPE_NO_MEMORY,
    ESCAPE_SECCOMP,
    ESCAPE_ORPHANED,
    ESCAPE_LIMIT,
};

enum session_switch {
    SWITCH_NONE,
    SWITCH_ON,
    SWITCH_OFF,
};

struct session {
    uint64_t magic;
    uint64_t pid_namespace; // an inode number; a pid means nothing to the monitor outside it
    uint32_t budget_ppm;
    bool probes_runtimes; // the user's choice of functions may reach into a runtime's libraries
    struct counters_plan counters;
    bool places_accesses; // for the memory monitor; see protocol/touches.h
    bool names_blocks;    // it also wants a few blocks from every allocation context
    bool greets_threads;  // and each new thread to wait until its perf events are open
    struct spells spells;
    bool began_paused;
    _Atomic uint32_t switch_asked; // an enum session_switch; the monitor clears it when it is done
    _Atomic uint32_t catalog_known;
    _Atomic uint32_t forks_pending; // children that exist, or are about to, and have not joined
    _Atomic uint32_t escapes;       // a bit for each enum escape

    // Of a monitor that is not its processes' ancestor, which Yama lets in only by name; else 0.
    _Atomic uint32_t tracer_pid;
    // A ring of the children that launchers found killed: a pid, above the 32 bits of its status.
    _Atomic uint32_t reaped_count;
    _Atomic uint64_t reaped[SESSION_REAPED];

    // The monitor holds one of these robust locks, so the kernel marks its death. There are two so
    // that it can hand the run over to a background copy of itself.
    _Atomic uint32_t life_in_use;
    pthread_mutex_t life[2];

    _Atomic uint32_t bell;   // a futex: agents bump it when there is work
    _Atomic uint32_t asleep; // the monitor waits on the bell

    _Atomic uint32_t unit_limit;           // no unit at or above this was ever taken
    _Atomic uint32_t units[SESSION_UNITS]; // agents take them; the monitor wipes and frees them

    // For ranks that were joined in mid-run; see agent/lineage.h.
    struct lineage {
        _Atomic uint64_t id, latest;
    } lineages[1 << SESSION_LINEAGE_BITS];

    // A text's id is its offset. Texts end with a NUL and never change.
    _Atomic uint32_t text_used;
    _Atomic uint32_t text_buckets[SESSION_TEXT_BUCKETS];
    char texts[SESSION_TEXT_BYTES];
};

_Static_assert(sizeof(struct session) <= SESSION_UNIT_BYTES, "the header fits unit 0");

// How each side makes the two calls: `duplicate` is mremap(from, 0, bytes, MREMAP_MAYMOVE), and
// returns NULL on failure.
struct mapper {
    char *(*duplicate)(char *from, size_t bytes);
    void (*unmap)(char *start, size_t bytes);
};

// Maps one unit. A duplicate starts where its source does, so it first spans everything up to the
// unit; under a limit on address space, it gets there in shorter strides.
static inline void *session_map_unit(struct session *session, uint32_t unit, struct mapper mapper)
{
    char *at = (char *)session;
    size_t left = unit * SESSION_UNIT_BYTES, stride = left;
    while (left && stride >= SESSION_UNIT_BYTES) {
        size_t step = stride < left ? stride : left;
        char *wide = mapper.duplicate(at, step + SESSION_UNIT_BYTES);
        if (!wide) {
            stride = step / SESSION_UNIT_BYTES / 2 * SESSION_UNIT_BYTES;
            continue;
        }
        mapper.unmap(wide, step);
        if (at != (char *)session)
            mapper.unmap(at, SESSION_UNIT_BYTES);
        at = wide + step;
        left -= step;
    }
    if (left && at != (char *)session)
        mapper.unmap(at, SESSION_UNIT_BYTES);
    return left ? NULL : at;
}
