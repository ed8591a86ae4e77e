// The monitor's state, shared by its parts. One thread does all of its work.
#pragma once

#include "base/bytes.h"
#include "base/map.h"
#include "format/defs.h"
#include "monitor/attach/attach.h"
#include "monitor/charges.h"
#include "monitor/clock.h"
#include "monitor/control.h"
#include "monitor/counts.h"
#include "monitor/endings.h"
#include "monitor/exchanges.h"
#include "monitor/gaps.h"
#include "monitor/governor.h"
#include "monitor/guests.h"
#include "monitor/heap.h"
#include "monitor/hosts.h"
#include "monitor/jobs.h"
#include "monitor/ledger.h"
#include "monitor/levers.h"
#include "monitor/monitor.h"
#include "monitor/probes.h"
#include "monitor/ranks.h"
#include "monitor/sampler.h"
#include "monitor/shared.h"
#include "monitor/stack.h"
#include "monitor/stances/stances.h"
#include "monitor/tasks.h"
#include "monitor/turns.h"
#include "monitor/window.h"
#include "protocol/catalog.h"
#include "protocol/channel.h"

#define KEPT_ENDED_PROCESSES 256

// A program or library on disk. Every process that loads it shares this.
struct module_file {
    struct binary *binary;
    uint64_t device, inode, changed_ns;
    uint32_t def;
    uint32_t first_function; // the raw id of function 0; 0 until a function is chosen
    Elf64_Phdr headers[MODULE_MAX_HEADERS];
    uint32_t header_count;
    uint64_t runtimes;             // a bit for each runtime of the catalogue that it is
    bool break_known, moves_break; // whether it calls sbrk
    bool lines_known, has_lines;
    bool late_known;
    uint64_t late_runtimes; // the same as `runtimes`, for a process that Weft has attached to
    struct map sites, region_at;
    VECTOR(struct module_plan *) plans;
};

// A module in one process.
struct module {
    struct module_file *file;    // NULL for one that has none, such as the vDSO
    struct module_plan *plan;    // NULL when it is not patched
    struct module_plan *offered; // becomes `plan` when the agent has found it a place
    uint64_t bias, image;
    uint64_t runtimes; // those that are bound to it
    uint32_t slot, loaded_at_step, unloaded_at_step;
    uint32_t mapping;
    uint32_t cells_bytes; // taken so far, downwards from the image
};

struct plugin_seen {
    struct module module;
    uint64_t code_end; // as the channel had it
};

// Raw events that a thread has yet to be charged for.
struct stream_work {
    uint32_t function_events, adapter_events, readings;
    uint32_t turn_events;  // the adapters' events of groups that take turns
    enum hook_group group; // of the latest call into a runtime
    struct {
        uint32_t region, events, calls; // a call's event is charged by its tally
    } tasks[2];                         // of GROUP_TASK_SWITCH and GROUP_TASK_LIFE
    uint32_t task_frames;               // that switches resumed
};

// A thread's ring, and the events that are made of it.
struct stream {
    struct process *process;
    struct ring *ring;
    uint32_t unit;        // 0, with a blank ring, until a thread that was found running takes one
    uint32_t block, slot; // where reading goes on
    uint64_t next_time;   // of the event that waits for its turn among the threads

    uint32_t tid; // 0 while no thread has begun
    bool ending;
    struct stack stack;
    struct thread_tasks tasks;
    struct thread_heap heap;
    struct thread_memory *memory; // see monitor/memory/
    struct thread_loads *loads;   // likewise
    struct counts_seen counts;
    struct brief_sum *briefs_seen;
    struct exchanges_seen exchanges;
    struct deferred read_ahead; // events that were applied before the thread wrote them
    struct stream_work work;
    struct ledger_thread ledger;
    struct sampler sampler;
    struct thread_stance stance;
    struct watched_thread *searched; // NULL until the search has seen it
};

struct fork_point {
    uint64_t token;
    struct frames frames;
};

// One program image. A process that has ended stays, since a child may still ask about it.
struct process {
    uint32_t serial, def; // `def` is 0 for one that is not measured
    int pid, pidfd;
    struct channel *channel; // NULL for a pid that is only expected to join
    uint32_t unit;
    bool ended, unfollowed, silent, exited;
    bool has_own_rank; // its runtime has said which it is, whatever its launcher did
    bool may_be_rank;
    bool is_waiting; // under --paused, with no probes
    bool is_late;    // it, or the process that it is a fork of, ran before Weft came
    struct job_context job;
    uint64_t exec_time, exit_time;
    uint64_t last_thread_end;
    int exit_status;

    VECTOR(struct module) modules; // the first is the program
    uint32_t module_steps;
    struct plugin_seen *plugins; // beside the channel's; NULL until a sample meets one
    struct agent_place agent;
    struct map thunk_returns;
    struct buffer parcel; // of the module that is being fetched

    VECTOR(struct stream *) streams;
    uint32_t threads_seen;
    struct map threads_by_tid, threads_by_handle, sites, objects;
    struct map sited_regions; // by call_key_of()
    struct map summed_calls;  // a call site -> the region of the untraced calls from it
    struct parking parking;
    struct tasks tasks;
    struct process_heap heap;
    struct process_loads *loads; // see monitor/memory/loads.h
    VECTOR(struct fork_point) fork_points;
    struct frames inherited; // for its first thread
    struct governor_process governor;
    struct ledger_process ledger;
    struct probes probes;
    struct levers levers;
    struct turns turns;
    struct open_window window;
    struct gaps gaps;
    size_t pins_known; // so many of its probes have been held against the user's rules
    bool is_gone, is_stopped, has_strangers, seemed_stuck; // for monitor/stances
};

// What the monitor knows about a region beyond its definition.
struct region_origin {
    struct module_file *file; // NULL unless it is a function
    uint32_t function;
    bool is_library; // see task_names_is_library()
    bool frame_is_known, has_large_frame;
};

struct pending_line {
    struct module_file *file;
    uint32_t site;
    ptrdiff_t function; // whose declaration is wanted; -1 for the line at `address`
    uint64_t address;
};

// What a unit of the shared memory is in use for.
struct unit_use {
    void *memory; // NULL until the monitor has mapped it
    struct process *process;
};

struct monitor {
    struct monitor_options *options;
    char *agent_path;
    int agent_fd;
    struct binary *agent_binary; // opened for the first sample that needs it
    struct shared shared;
    struct clock clock;
    uint64_t command_end;
    struct defs defs;
    struct writer *writer;
    struct totals *totals;
    struct governor governor;
    struct ledger ledger;
    struct ranks ranks;
    struct jobs jobs;
    struct hosts hosts;
    struct guests guests;
    struct attach attach;
    struct endings endings;
    struct control control;
    struct stances stances;
    struct run_heap heap;
    struct order_keeper *order; // NULL unless one is recorded or replayed
    struct search *search;      // NULL without --search
    struct run_memory *memory;  // see monitor/memory/
    struct run_loads *loads;    // likewise

    struct map task_entries; // see monitor/task_names.c

    VECTOR(struct runtime) runtimes;
    VECTOR(struct hook) hooks;
    VECTOR(struct api) apis;

    VECTOR(struct module_file *) files;
    VECTOR(struct binary *) foreseen;   // opened before any process asked for them
    VECTOR(struct process *) processes; // by serial, less one
    VECTOR(struct process *) living;
    size_t measured_count; // of those
    struct process *lately_ended[KEPT_ENDED_PROCESSES];
    size_t ended_count;
    VECTOR(struct unit_use) units;

    VECTOR(uint32_t) function_regions; // by raw id; 0 until the first call
    VECTOR(struct region_origin) region_origins;
    struct map regions_by_entry, api_regions, texts, notes;
    uint32_t pause_region;
    VECTOR(struct pending_line) pending_lines;
};

// Adds a note to the recording, unless it has the same one already.
void monitor_note(struct monitor *monitor, enum note_level level, const char *format, ...)
    WEFT_PRINTF(3);
