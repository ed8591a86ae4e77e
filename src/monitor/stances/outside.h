// What can be seen of a thread from outside its process. Private to this folder.
#pragma once

#include "monitor/state.h"

#define TRAIL_FRAMES 48
#define TRAIL_NAME_BYTES 128

struct system_call {
    bool is_blocked; // in it; nothing else is known otherwise
    long number;
    uint64_t arguments[6];
    uint64_t sp, pc;
};

struct trail {                     // a call stack
    uint64_t sp;                   // where it ends; 0 if nothing was seen
    uint32_t frame;                // of the defs: the program's own calls, or 0 if there are none
    char call[TRAIL_NAME_BYTES];   // the function of a runtime's that the innermost of those called
    char inmost[TRAIL_NAME_BYTES]; // the one by which the innermost library was entered
    bool is_cut;                   // before the first of the program's own frames
    bool in_team;                  // an OpenMP runtime called the program
    bool in_openmp;                // and one was called by it, or is all that there is
};

// False once the process has ended, and where Weft may not read it.
bool outside_read(const struct process *process, uint64_t address, void *out, size_t size);
struct system_call outside_system_call(const struct stream *stream);
// How often the thread has been given a CPU; 0 if the kernel does not say.
uint64_t outside_switches(const struct stream *stream);
bool outside_is_dying(const struct stream *stream);
bool outside_is_stopped(const struct process *process);
// False if it sleeps until it is woken, and if that cannot be told.
bool outside_is_awake(const struct stream *stream);

struct trail_start {
    struct frame_registers registers; // a pc of 0 says that `sp` points at a return address
    const struct stack_copy *top;     // of a running thread's stack, as it was; or NULL
    const struct frames *open;        // its traced calls, which bridge what cannot be unwound
    uint32_t site;                    // of a call beyond all of those, or 0
    bool names_calls;                 // which may take opening a library's symbols
};

void trail_follow(struct monitor *monitor, struct process *process, struct trail_start start,
                  struct trail *out);
// The frame for the open functions alone, which have the lines of their entries.
uint32_t trail_of_regions(struct monitor *monitor, const struct frames *open, uint32_t site);

// glimpse.c: one sample of a running thread. It can be read some time after it was begun.
void glimpse_begin(struct stream *stream);
bool glimpse_read(const struct stream *stream, struct timer_sample *out);
void glimpse_end(struct thread_stance *stance);

// waits.c: fills in a still thread's row, and adds its ties. False if its stack could not be
// followed as far as the program's own code.
bool waits_examine(struct monitor *monitor, struct stream *stream, const struct system_call *call,
                   const struct timer_sample *sample);
bool name_has_any(const char *name, const char *const *parts); // the list ends with NULL
#define NAME_HAS(name, ...) name_has_any(name, (const char *const[]){__VA_ARGS__, NULL})

// tasks.c: adds the tasks that are switched out. With `is_still`, all the threads are.
void away_tasks_add(struct monitor *monitor, struct process *process, bool is_still,
                    struct stance_rows *rows);
// The task that the thread is in, or NULL for its own stack. `sp` may be 0.
const struct task *away_tasks_running(struct stream *stream, uint64_t sp);
