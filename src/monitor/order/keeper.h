// What the files of this folder share.
#pragma once

#include "format/order_log.h"
#include "monitor/order/order.h"
#include "monitor/state.h"

// The monitor's own account of a lane. The program can write to the hub's.
struct kept_lane {
    uint64_t *ring;
    uint64_t at; // words emptied, or filled
    // In a replay.
    uint32_t part, stored_lane;
    size_t next_block;
    bool is_spent;
};

struct order_recorder {
    int fd; // -1 after a failure
    uint64_t size;
    struct buffer chunks; // yet to be written
    struct packer packer;
    struct map sites;
    VECTOR(uint64_t) unnamed;
    VECTOR(uint32_t) ordered; // the rows of the processes that have had a lane
    uint64_t programs, emptied_ns, stated_ns;
};

enum replay_stage {
    STAGE_FOLLOWS,
    STAGE_IS_OVER,  // the log has run out
    STAGE_IS_SHOWN, // the program has been stopped for a debugger, and ends when it goes on
    STAGE_IS_ENDED,
};

struct order_replayer {
    struct order_log log;
    bool *claimed;          // by program
    uint32_t *first_lanes;  // by part, plus one; 0 until one of its programs has come
    uint64_t stranger_rank; // plus one, of a rank that the log does not have
    enum replay_stage stage;
    uint64_t stage_ns;
    int signal; // to end the program with
    enum replay_verdict verdict;
};

struct order_keeper {
    struct order_hub *hub;
    uint32_t hub_unit;
    void *commons;
    VECTOR(struct kept_lane) lanes;
    struct map files; // a module's key -> its module_file
    struct order_words words;

    uint64_t progress; // changes with every event
    uint64_t looked_ns, quiet_ns, longest_quiet_ns;

    struct order_recorder recorder;
    struct order_replayer replayer;
};

// Takes a unit of the shared memory; NULL if there is none.
void *keeper_take_unit(struct monitor *monitor, uint32_t *unit);
// The process whose thread has or last had the lane, or NULL.
struct process *keeper_process_of(const struct monitor *monitor, const struct order_lane *lane);
// LANE_UNUSED also for one whose thread or process is gone.
enum lane_state keeper_state_of(const struct monitor *monitor, const struct order_lane *lane);
// What a site of this run stands for. False if its module is unknown.
bool keeper_find_place(const struct order_keeper *keeper, uint64_t site,
                       char function[BINARY_NAME_MAX], struct order_place *place);
struct order_program keeper_program_of(const struct monitor *monitor,
                                       const struct process *process);
void keeper_wake(struct order_lane *lane);
// The state letter of /proc/PID/stat; 0 if it is gone.
char keeper_task_state(int pid, int tid);

bool recorder_open(struct monitor *monitor, struct weft_error *err);
uint64_t recorder_add_program(struct monitor *monitor, const struct process *process);
void recorder_tend(struct monitor *monitor);
void recorder_close(struct monitor *monitor, int status);

bool replayer_open(struct monitor *monitor, struct weft_error *err);
// The identity of the recorded program that the process stands for, or 0.
uint64_t replayer_match(struct monitor *monitor, const struct process *process);
void replayer_find_thread(struct monitor *monitor, struct order_request *request);
void replayer_feed(struct order_keeper *keeper);
// Whether every recorded thread has started.
bool replayer_has_seen_all(const struct order_keeper *keeper);

// Gives the agents their plan, and keeps in touch with `weft explore`.
void commons_open(struct monitor *monitor);
void commons_tend(struct monitor *monitor);

void referee_watch(struct monitor *monitor);
void referee_close(struct monitor *monitor, int status);

// Messages on the user's stderr (tell.c).
void tell_line(struct monitor *monitor, const char *format, ...) WEFT_PRINTF(2);
void tell_difference(struct monitor *monitor);
void tell_threads(struct monitor *monitor);
void tell_leftovers(struct monitor *monitor);
void tell_limits(struct monitor *monitor);
void tell_stop(struct monitor *monitor, uint32_t lane);
void tell_debugger(struct monitor *monitor);
