// Definitions: what the ids in events stand for, and what is known about the run as a whole.
//
// Each table is indexed by id. Id 0 means "none" and is a blank row. Rows may change while a run
// goes on (a thread is renamed, a line is found); the writer stores a changed row again, and the
// last copy wins. Strings are never NULL once added, belong to the defs, and may hold any bytes
// but NUL. Times are in ticks since the run began.
#pragma once

#include "base/vector.h"
#include "format/vocabulary.h"

#include <stdbool.h>
#include <stdint.h>

enum run_ending {
    ENDING_UNKNOWN,  // still running, or not seen
    ENDING_EXITED,   // with `status`
    ENDING_SIGNALED, // by signal `status`; 0 when only the death itself was seen
    ENDING_REPLACED, // by exec
    ENDING_DETACHED, // Weft let go of it while it ran
};

struct def_run { // only row 1
    const char *command, *directory, *host, *boot_id, *cpu, *weft_version;
    uint64_t started_unix_ns;
    uint64_t budget_ppm; // 0 when the budget is off; the mean over the run if it was changed
    uint64_t end;        // how far the run had come when the row was written
    uint64_t ending, status;
    uint64_t finished;     // 1 once the monitor has written everything
    uint64_t events;       // seen, whether stored or not
    uint64_t events_until; // non-zero: events after this time were not stored; totals went on
    uint64_t cost_ticks;   // estimate of the time that Weft added, summed over threads
    uint64_t cost_ppm;     // estimate of the added time over the time without Weft
    uint64_t totals_only;  // 1 if the user wanted no events stored
    // What the governor had expected `cost_ppm` to be.
    uint64_t predicted_ppm;
    // A cost that is spread over the threads as their work is, over this, is the slowdown from it.
    uint64_t base_ticks;
    // The part of the budget that functions' probes may use, in parts per million of it.
    uint64_t probe_share_ppm;
    uint64_t start_cycles; // the time-stamp counter at tick 0, or 0
    uint64_t recording;    // the same in all parts of one; 0 while there is no other part
    uint64_t for_ranks;    // 1 if this part's monitor only served ranks that a launcher had started
    const char *tool;      // that wrote the trace which this was imported from, or ""
};

struct def_anchor { // one instant on both clocks, at least one a second
    uint64_t ticks, monotonic_ns;
};

struct def_process {      // one program image: exec starts a new row with the same pid
    uint64_t pid, parent; // `parent` is a process id of this table
    const char *name, *command;
    uint64_t begin, end, ending, status;
    uint64_t job;         // the same for all ranks of one start of a launcher; 0 if there was none
    uint64_t rank, ranks; // its place in the job's world, and that one's size; 0 if it is no rank
    const char *host;     // "" for the run's
    uint64_t aborted, abort_code; // 1 if it ended its job, as by MPI_Abort; the code as 32 bits
    uint64_t hidden;              // an enum hidden_accesses
    uint64_t joined;              // when its runtime had started up and named its rank, or 0
    uint64_t attached;            // 1 if it had been running before `begin`
};

struct def_thread {
    uint64_t process, tid;
    uint64_t number; // 0 for its process's first thread, then in order of appearance
    const char *name;
    uint64_t entry; // the site of its start routine
    // The calls that it was in when Weft attached, outermost first, joined by " > "; or "".
    const char *found_in;
};

struct def_module {
    const char *path, *name, *build_id; // the build id in hex
    uint64_t functions, selected, probed;
};

struct def_mapping {                            // the load map
    uint64_t process, module, bias, begin, end; // `end` is 0 if it was never unloaded
};

struct def_site {             // a place in the code
    uint64_t module, address; // as in the file, without the load bias
    const char *function, *file;
    uint64_t line;
};

struct def_region {
    const char *name; // a function's is demangled, with no argument list
    uint64_t site;    // a function's entry, or where a construct stands in its enclosing function
    uint64_t role, model, state;
    uint64_t symbol_hash;  // of a function's symbol as it is in the file, or 0
    uint64_t group;        // the enum hook_group that sees its calls
    uint64_t already_open; // its calls that were under way when Weft attached
};

struct def_object { // a lock or another thing that threads wait on
    uint64_t process, type;
    uint64_t address; // 0 stands for all objects of this type that could not be told apart
    const char *name; // of the variable, or ""
};

struct def_text {
    const char *text;
};

struct def_skipped { // a selected function that could not be probed
    uint64_t module, address;
    const char *name, *reason;
};

// A function, or a region of a group of hooks, that the budget has limited in one process.
struct def_probe {
    uint64_t process, region;
    uint64_t state;   // the latest enum probe_state
    uint64_t limited; // when it first left PROBE_TRACED
    uint64_t changes; // of state
    // Its time in each state but PROBE_TRACED, and the part of the turns that was in windows.
    uint64_t counted_ticks, turns_ticks, out_ticks, window_ticks;
    uint64_t windows;
    // The estimate of the calls between windows, which no event has. `scatter` is its standard
    // error from the choice of windows. `doubt` bounds the error from the price of a counted call,
    // and adds up plainly over processes.
    uint64_t unseen_calls, scatter_calls, doubt_calls;
};

struct def_switch { // a change of a probe's state, for as long as events are stored
    uint64_t probe, time, state;
};

struct def_price {       // at most one row. What one of each costs the thread, in picoseconds.
    uint64_t calibrated; // 0 if these are only guessed from the speed of the clock
    uint64_t inside_ps;  // a traced call: the part between its two events
    uint64_t outside_ps; // and the part before and after them
    uint64_t counted_ps; // a counted call
    uint64_t event_ps;   // any event of an adapter's
    uint64_t sample_ps;
    uint64_t monitor_ps; // the monitor's CPU time for an event
};

struct def_cost { // one row for each enum cost_source that cost anything
    uint64_t source;
    uint64_t ticks;       // summed over threads
    uint64_t delay_ticks; // what it added to the run's wall time
};

struct def_counter { // row N is count N of a COUNTERS record
    const char *name;
    const char *generic;    // perf's usual name for it, or "" for an event of one CPU's own
    uint64_t modes, source; // see format/counters.h
    uint64_t is_time;       // it counts nanoseconds
    uint64_t own_milli;     // what one reading adds to it, in thousandths
    uint64_t reading_ps;    // how long a reading takes; the same in every row
};

struct def_communicator { // one row for all its members
    uint64_t key;         // the same in every part of a recording
    uint64_t job, model, kind;
    uint64_t parent, site; // what it was made from, and where one member made it
    const char *name;      // that the program gave it, or ""
    uint64_t size;         // 0 if its definition never came
    uint64_t split;        // of an inter-communicator: how many of the members are its first group
    const char *members;   // see format/members.h; "" until all have come
};

struct def_window { // memory that a communicator's members open to each other
    uint64_t key, model, kind, communicator, site;
    const char *name;
};

struct def_frame {         // a call on the way to an allocation
    uint64_t parent, site; // site 0 stands for outer frames that were not kept
    const char *callee;    // in a path's innermost frame, the function that it called; else ""
};

struct def_datum {          // a data object: bytes that lie together
    uint64_t kind;          // an enum datum_kind
    uint64_t process;       // 0 if several share it
    uint64_t address;       // of its first byte, in the first process that had it; 0 for a window
    uint64_t bytes;         // 0 if that is not known
    const char *name;       // of the variable, file or segment, or ""
    uint64_t module;        // of a global
    uint64_t path;          // of a heap block: the innermost frame of its allocation, or 0
    uint64_t thread;        // of a stack
    uint64_t window;        // of a window
    uint64_t element_bytes; // of an array, if that is known
};

struct def_spot { // one instruction's access to some bytes of an object
    uint64_t datum, offset, bytes;
    uint64_t operation; // an enum touch_operation
    uint64_t site;
    const char *field; // as in "stats.hits" or "slots[3]", or ""
    uint64_t place;    // of its first byte in the cache line
};

struct def_watch {               // one for each --watch; under --memory alone, one with no text
    const char *text;            // as it was typed
    uint64_t shift, counters;    // the granularity, and the size of each thread's array
    uint64_t found;              // 1 once something had that name
    uint64_t rma, samples, hits; // the accesses that it counted, by source
    uint64_t starts;             // how often its triggers began the counting
    const char *doubt;           // why it may have missed accesses, or ""
};

// Where a thread or a task stood when the row was last written, or when its process ended. Rows
// are used again for others. format/stances.h has the enums of this table and the next two.
struct def_stance {
    uint64_t state, flags;
    uint64_t thread, task, entry; // the task's number or 0, and the text of its entry
    uint64_t since;               // it has not moved since then, if not longer
    const char *call;             // into a runtime or the C library, or ""
    uint64_t region;              // that call's, if a hook saw it
    uint64_t frame;               // the innermost of the program's calls on its stack
    uint64_t team;                // as in TEAM_BEGIN, or 0
};

struct def_tie { // something that a stance waits for, or holds
    uint64_t kind, flags, stance;
    uint64_t object, thread, task;
    uint64_t communicator, window, peer, tag;
};

struct def_control { // a monitor's answer to a line of the control file
    uint64_t serial; // which its sender chose
    uint64_t time, verb, budget_ppm;
    const char *pattern;
    uint64_t count;      // of the functions or processes that it concerned
    const char *refusal; // "" if it was carried out
};

struct def_watched {   // what had a probe or a hook, whether it was called or not; perhaps not all
    const char *names; // each followed by a line feed
};

// One test of --search: a hypothesis at a focus. format/search.h has the enums.
struct def_experiment {
    uint64_t parent; // an earlier row, which it refines
    uint64_t hypothesis, axis, state;
    const char *focus;       // in full
    const char *kind, *name; // what it adds to its parent's, as "lock" and "queue.mutex"
    const char *module, *function, *file; // of the focus, or ""
    uint64_t line;
    const char *host;
    uint64_t phase, phase_begin, phase_end; // from 1; the end is 0 while it lasts
    uint64_t proposed, decided;             // the second is when it came into its state
    uint64_t observed;                      // the ticks for which it has evidence
    uint64_t share_ppm, error_ppm, threshold_ppm;
    uint64_t of_focus; // 1 if the share is of the time of the focus's own process or thread
    uint64_t cost_ppb; // the slowdown that was predicted for it
    uint64_t operations_per_s, operation_ps, operation_bytes; // of small operations; else 0
};

enum note_level {
    NOTE_INFO,    // worth knowing
    NOTE_MISSING, // something was not measured
    NOTE_LOST,    // the recording is incomplete
};

struct def_note {
    uint64_t level;
    const char *text;
};

// TABLE(stored number, NAME, row type, member)
#define DEFS_TABLES(TABLE)                                   \
    TABLE(1, RUN, def_run, runs)                             \
    TABLE(2, ANCHOR, def_anchor, anchors)                    \
    TABLE(3, PROCESS, def_process, processes)                \
    TABLE(4, THREAD, def_thread, threads)                    \
    TABLE(5, MODULE, def_module, modules)                    \
    TABLE(6, MAPPING, def_mapping, mappings)                 \
    TABLE(7, SITE, def_site, sites)                          \
    TABLE(8, REGION, def_region, regions)                    \
    TABLE(9, OBJECT, def_object, objects)                    \
    TABLE(10, TEXT, def_text, texts)                         \
    TABLE(11, SKIPPED, def_skipped, skipped)                 \
    TABLE(12, PROBE, def_probe, probes)                      \
    TABLE(13, NOTE, def_note, notes)                         \
    TABLE(14, SWITCH, def_switch, switches)                  \
    TABLE(15, PRICE, def_price, prices)                      \
    TABLE(16, COST, def_cost, costs)                         \
    TABLE(17, COUNTER, def_counter, counters)                \
    TABLE(18, COMMUNICATOR, def_communicator, communicators) \
    TABLE(19, WINDOW, def_window, windows)                   \
    TABLE(20, FRAME, def_frame, frames)                      \
    TABLE(21, DATUM, def_datum, data)                        \
    TABLE(22, SPOT, def_spot, spots)                         \
    TABLE(23, WATCH, def_watch, watches)                     \
    TABLE(24, STANCE, def_stance, stances)                   \
    TABLE(25, TIE, def_tie, ties)                            \
    TABLE(26, CONTROL, def_control, controls)                \
    TABLE(27, WATCHED, def_watched, watched)                 \
    TABLE(28, EXPERIMENT, def_experiment, experiments)

enum defs_table {
#define TABLE(number, name, type, member) DEFS_##name = number,
    DEFS_TABLES(TABLE)
#undef TABLE
    DEFS_TABLE_LIMIT
};

struct defs {
#define TABLE(number, name, type, member) VECTOR(struct type) member;
    DEFS_TABLES(TABLE)
#undef TABLE
    struct defs_store *store; // strings, and which rows have changed
};

// Leaves the blank row in each table, and a blank run as row 1.
void defs_init(struct defs *defs);
void defs_fini(struct defs *defs);

// Appends a copy of the row and of its strings (NULL becomes ""), and returns its id.
uint32_t defs_add(struct defs *defs, enum defs_table table, const void *row);
// Marks a row that was changed in place. A new string for it comes from defs_string().
void defs_touch(struct defs *defs, enum defs_table table, uint32_t id);
const char *defs_string(struct defs *defs, const char *text);
// Adds a note, formatted as by printf.
void defs_note(struct defs *defs, enum note_level level, const char *format, ...) WEFT_PRINTF(3);

// For code that treats all tables alike. The count includes the blank row.
size_t defs_count(const struct defs *defs, enum defs_table table);
void *defs_row(const struct defs *defs, enum defs_table table, size_t id);

// For the writer: the ids of the rows that were added or touched since the last call, ascending.
struct id_list {
    uint32_t *items;
    size_t count, capacity;
};
void defs_take_changes(struct defs *defs, enum defs_table table, struct id_list *out);

static inline struct def_run *defs_run(const struct defs *defs)
{
    return &defs->runs.items[1];
}

// From the first and the last anchor.
double defs_seconds_per_tick(const struct defs *defs);
