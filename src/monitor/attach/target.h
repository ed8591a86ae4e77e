// A running process as the monitor sees it from outside: its memory, its modules and its agent.
// Nothing that is read from it is trusted.
#pragma once

#include "monitor/state.h"
#include "protocol/attach.h"

// How a step ended. With the last two, an error says why.
enum step {
    STEP_DONE,
    STEP_AGAIN, // it may work in a moment
    STEP_FAILED,
};

#define step_again(err, ...) (error_set(err, WEFT_ERR_SYSTEM, __VA_ARGS__), STEP_AGAIN)
#define step_failed(err, ...) (error_set(err, WEFT_ERR_UNSUPPORTED, __VA_ARGS__), STEP_FAILED)

struct mapping {
    uint64_t start, end, inode;
    bool executable;
    const char *path; // "" for anonymous memory
};

struct target_module {
    uint64_t bias, dynamic;
    struct module_file *file; // NULL for the vDSO, the agent, and a file that cannot be read
    struct binary *binary;    // NULL only for the last of those
    bool is_warm;             // its unwind rules have been read, which is too slow for a stop
};

struct target {
    struct monitor *monitor;
    int pid;
    int tid;             // a living thread, for /proc
    int memory_fd;       // once the process ends or executes another program, it reads as empty
    uint64_t rendezvous; // the loader's struct r_debug
    struct buffer maps;
    VECTOR(struct mapping) mappings;
    VECTOR(struct target_module) modules;        // in the loader's order
    struct target_module *libc, *loader, *agent; // the last may be NULL
    uint64_t door_at;
    struct door door;         // as it was last read
    struct agent_place place; // all zeroes until the agent has said hello
    uint32_t only_tid;        // if set, no other thread is borrowed
};

// The process's threads, but for those that have ended.
struct id_list target_list_threads(int pid);
// The letter that ps shows, or 0 if there is no such thread.
char target_thread_state(int pid, int tid);

// Opens its memory. On failure errno says why.
bool target_open(struct target *target, struct monitor *monitor, int pid);
void target_close(struct target *target);

// Reads the modules and the door afresh.
enum step target_survey(struct target *target, struct weft_error *err);
bool target_read_door(struct target *target);

bool target_is_gone(const struct target *target);
// Whether the loader lists this module now, and whether it lists just those of the last survey.
struct loader_view {
    VECTOR(struct target_module) listed;
    bool is_adding, is_removing, is_as_surveyed;
};
struct loader_view target_ask_loader(const struct target *target);
void loader_view_fini(struct loader_view *view);

bool target_read(const struct target *target, uint64_t address, void *out, size_t size);
uint64_t target_word(const struct target *target, uint64_t address); // 0 if it cannot be read
bool target_write(const struct target *target, uint64_t address, const void *in, size_t size);
// As much as can be read. Unlike target_read(), it stops at a guard page.
size_t target_read_some(const struct target *target, uint64_t address, void *out, size_t size);

const struct mapping *target_mapping_at(const struct target *target, uint64_t address);
struct target_module *target_module_at(const struct target *target, uint64_t address);
// The symbol's address in the process, or 0.
uint64_t target_symbol(const struct target_module *module, const char *symbol);
