// The agent's catalogue: the runtimes that it knows, the functions that it hooks in them, and the
// regions that its adapters report. Adapters declare the rows (agent/adapter.h), the linker
// gathers them, and the first agent of a run shows them to the monitor. A row's index is its id.
#pragma once

#include <stdbool.h>
#include <stdint.h>

// Some runtimes need other hooks in a process that was joined in mid-run.
enum runtime_timing {
    RUNTIME_ALWAYS,
    RUNTIME_FROM_START,
    RUNTIME_IF_LATE,
    RUNTIME_UNVETOED_IF_LATE,
};

// A module is this runtime if it defines `marker` and not `veto`. The first such module is hooked.
struct runtime {
    _Alignas(128) char name[16];
    char marker[40], veto[40];
    uintptr_t start, end; // the module's code, once it is bound; else zero
    // Its own locking and I/O belong to the calls that the program made into it.
    uint8_t opaque;
    uint8_t soname_major; // if not 0, a module named NAME.so.N is this runtime only if N is this
    // A row that `is_unknown` stands for whatever has the interface of its enum region_model, but
    // is none of that model's other runtimes. It has no hooks, and the recording gets a note.
    uint8_t model, is_unknown;
    uint8_t for_heap; // looked for only under --heap
    uint8_t timing;   // an enum runtime_timing
    // For a runtime whose signatures vary. It is asked once the imports are set, before any of the
    // module's code has run. Unless it says yes, calls skip the wrappers.
    bool (*is_known)(void);
};

enum hook_kind {
    HOOK_WRAPPER, // `handler` runs instead, and calls the original through *real
    HOOK_WATCHER, // `handler` sees the registers; then the function runs as if nothing had happened
    HOOK_IMPORT,  // *real is set to the symbol's address, and nothing is patched
    HOOK_ORDER,   // only while an order is kept, beside any other; see agent/order/hook.h
};

// For a function that is hooked as the slow path of another: that one's code, and how far its
// return address lies above the hooked function's.
struct hook_caller {
    uint64_t start, end, frame_bytes;
};

struct hook {
    _Alignas(128) char symbol[64]; // with a `*`, a glob for the first function that it matches
    char runtime[16];
    void *handler;
    void **real;
    uint8_t kind;
    uint8_t in_launchers;   // also needed in shells and launchers, which are followed, not measured
    uint8_t only_launchers; // and in those alone, so its function may have another hook elsewhere
    uint8_t group;          // a wrapper's enum hook_group
    uint8_t for_counters;   // needed only under --counters
    uint8_t passed_over;    // so many matches of a glob, for static functions that share a name
    struct hook_caller caller;
};

enum api_naming {
    API_PLAIN, // one region
    API_SITED, // one region for each place in the program
    API_NAMED, // one region for each text
};

struct api {
    _Alignas(64) char name[56];
    uint8_t role, model, state, naming;
    uint8_t group; // the enum hook_group whose wrappers alone report it
};
