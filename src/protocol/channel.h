// One process's line to the monitor: the agent asks and waits, and the monitor answers in place.
// The monitor copies a request before it looks at it, since the program can write here.
#pragma once

#include "protocol/catalog.h"
#include "protocol/order.h"
#include "protocol/session.h"

#include <elf.h>
#include <limits.h>

#define CHANNEL_ORDERS 4096
#define CHANNEL_DATA_BYTES (1u << 20)
#define CHANNEL_LOADS 16
#define MODULE_MAX_HEADERS 64
#define PROCESS_MAX_MODULES 4096

enum request_kind {
    REQUEST_CATALOG, // the rows are in `data`: runtimes, hooks, then APIs
    REQUEST_HELLO,
    REQUEST_LOAD,
    REQUEST_FETCH, // the answer is in `data`
    REQUEST_PATCH_FAILED,
    REQUEST_UNMAPPING, // the loader is about to remove modules, so their code must be left alone
    REQUEST_UNLOAD,
    REQUEST_EXEC,
    REQUEST_ARGUMENTS,   // of that exec, in `data`; the answer may replace them
    REQUEST_EXEC_FAILED, // only the pid is filled in
    REQUEST_SWITCH,
    REQUEST_VARIABLE,
    REQUEST_ORDER,  // see protocol/lanes.h
    REQUEST_THREAD, // one has begun; see `greets_threads` in protocol/session.h
};

struct catalog_request {
    uint32_t runtimes, hooks, apis;
};

// Where the agent is in a process, for unwinding samples. Thunk i stands for the return address at
// the start of slot i, and both take `stride` bytes.
struct agent_place {
    uint64_t bias, thunks, slots;
    uint32_t thunk_count, stride;
    int32_t self_offset; // for cells
};

struct hello_request {
    uint32_t pid, parent_pid;
    uint32_t forked_from;  // the parent's serial; 0 after exec
    uint32_t module_steps; // how many loads and unloads the parent had made at the fork
    uint32_t orders_done;  // and how many orders it had carried out
    uint64_t fork_token;   // see RAW_FORK; 0 if none
    uint64_t cycles;
    struct agent_place agent;
    bool is_late; // the monitor has attached to it, or to the process that it is a fork of
};

struct hello_reply {
    uint32_t serial;
    bool measured; // false for a launcher, which only passes the agent on
};

struct load_request {
    uint32_t slot; // the module's index in the agent's table
    bool first;    // of the modules that appeared together: the program, or what dlopen named
    uint32_t tid;  // /proc shows no files or memory under the id of a main thread that has ended
    uint64_t bias, dynamic;
    uint32_t name_at; // in the batch's names
};

// Most modules need no patch, and asking about each would cost more than the answer.
struct load_batch {
    uint32_t count;
    struct load_request modules[CHANNEL_LOADS];
    char names[PATH_MAX]; // as the loader has them
};

struct load_reply {
    uint32_t header_count; // 0 for a module that has no file
    Elf64_Phdr headers[MODULE_MAX_HEADERS];
    bool lacks_unwind_tables; // see binary_lacks_unwind_tables()
    // The parcel to fetch: the stub image, then from the next page on the pokes and the bindings.
    uint64_t image_bytes, rows_offset, row_count;
    uint64_t pokes_offset, poke_count;
    uint64_t bindings_offset, binding_count;
    uint64_t parcel_bytes;
    uint32_t order_key, order_caller; // see protocol/lanes.h
    uint64_t cells_bytes;             // the room to leave below the image; whole pages
    uint64_t plan_hash; // the same for the same parcel in any recording; 0 if not worked out
};

// MPI libraries load and drop dozens of components as they start, and none is ever patched. The
// agent only lists those, without waiting, and the monitor opens the few that its samples meet.
#define CHANNEL_PLUGINS 256

struct plugin {
    _Atomic uint64_t code_end; // stored last; 0 while the place is free
    uint64_t code_start, bias;
    char path[232];
};

struct binding {
    bool is_runtime; // then `row` is a runtime; else a hook
    uint32_t row;
    uint32_t slot;    // a wrapper's, in the image
    uint32_t other;   // for a hook of the order, the row of the function's ordinary one, plus one
    uint64_t address; // for the hook's `real`
    struct hook_caller caller;
};

struct fetch_request {
    uint32_t slot;
    uint64_t image; // where the parcel is mapped
    uint64_t offset;
    bool is_there; // from an earlier recording, so nothing need be sent
};

enum patch_outcome {
    PATCH_DONE,
    PATCH_NO_ROOM,   // no free address range near the module
    PATCH_FORBIDDEN, // the system does not let code be written
    PATCH_MISMATCH,  // the code in memory is not the file's
};

struct failure_request {
    uint32_t slot, outcome;
};

struct exec_request {
    uint32_t pid; // a vfork child uses its parent's channel
    uint32_t tid; // as in a load_request
    int directory;
    char path[PATH_MAX];
    uint32_t argument_bytes; // for REQUEST_ARGUMENTS; each word ends with a NUL
};

struct exec_reply {
    bool follow;
    bool wants_arguments;       // it may be a launcher's way to another host
    uint32_t argument_bytes;    // of the words that are to replace them; 0 if they stay
    char variable[64];          // SESSION_VARIABLE=...
    char preload[2 * PATH_MAX]; // to add after the program's own LD_PRELOAD
};

// The variable at an address, or else the stretch around it that holds none.
struct variable_reply {
    uint64_t start, end;
    uint64_t origin; // the variable's start; or its module's bias; or 0, outside all modules
    uint64_t id;     // of that origin; the same in every process of the program
    bool has_name;
};

union request {
    struct catalog_request catalog;
    struct hello_request hello;
    struct load_batch load;
    struct fetch_request fetch;
    struct failure_request failure;
    uint32_t unloaded_slot;
    struct exec_request exec;
    uint32_t switch_on;
    uint64_t variable_address;
};

union reply {
    struct hello_reply hello;
    struct load_reply loads[CHANNEL_LOADS];
    struct exec_reply exec;
    struct variable_reply variable;
};

struct channel {
    _Atomic uint32_t asked, answered; // counts; `answered` is a futex
    uint32_t kind;
    _Atomic uint32_t orders_given, orders_taken;
    _Atomic uint64_t orders_cycles; // when some were last taken
    _Atomic uint32_t code_busy;     // whoever changes running code sets it; nobody waits for it
    _Atomic uint32_t unmapping; // from before REQUEST_UNMAPPING until the modules' REQUEST_UNLOAD
    _Atomic uint32_t threads_lost;  // that got no ring
    _Atomic uint32_t lacks_restart; // the kernel will not restart an interrupted write
    _Atomic uint32_t out_of_thunks;
    // The governor's word to the adapters: a thread may trace one hot call in this many cycles.
    _Atomic uint64_t allowance_cycles;
    // Bumped before a group of hooks comes back, so that its adapter can forget what it knew.
    _Atomic uint32_t comebacks[GROUP_LIMIT];
    // A bit for each group, set from before its HOOKS_OUT until all its wrappers are back.
    _Atomic uint32_t groups_out;
    _Atomic uint32_t heap_shift; // see format/heap.h
    union request request;
    union reply reply;
    struct order orders[CHANNEL_ORDERS];
    _Atomic uint32_t plugin_limit; // no place from here on was ever used
    struct plugin plugins[CHANNEL_PLUGINS];
    _Alignas(SESSION_PAGE_BYTES) uint8_t data[CHANNEL_DATA_BYTES];
};

_Static_assert(sizeof(struct channel) <= SESSION_UNIT_BYTES, "a channel fits its unit");
