// Unwinds the stack of a stopped thread.
#pragma once

#include "monitor/attach/halt.h"

struct walk_frame {
    uint64_t pc, sp;
    uint64_t address;             // of the instruction that it is at: a caller's is in its call
    struct target_module *module; // NULL for code that has no file
    uint64_t slot;                // where its return address lies; 0 if that is not known
    uint64_t return_address;      // the true one
    bool returns_to_thunk;
    bool was_interrupted; // by the stop, or by a signal whose handler the frames before it are
    uint64_t rax;         // of such a frame
};

struct walk {
    VECTOR(struct walk_frame) frames; // innermost first
    bool is_whole;
    struct target_module *cold; // at which it ended, since that has not been warmed
};

struct walk walk_thread(const struct target *target, const struct halted *thread);
void walk_fini(struct walk *walk);
// Reads the module's unwind rules. No thread should be stopped meanwhile.
void walk_warm(struct target_module *module);

// The name of the function that the frame is in, or "".
void walk_name(const struct walk_frame *frame, char name[BINARY_NAME_MAX]);
// The function that the frame's caller called, if that was through a PLT or a GOT; else 0. It may
// since have jumped to the frame's.
uint64_t walk_callee(const struct target *target, const struct walk_frame *frame);

// Where signal frames on the thread's stack keep the address at which they will go on. It needs no
// unwind rules, and may also find frames that are dead.
struct address_list {
    uint64_t *items;
    size_t count, capacity;
};
struct address_list walk_find_saved_pcs(const struct target *target, const struct halted *thread);
