// How a probe or a wrapper is switched while threads run through it.
//
// Sending calls to a cell, and putting the original bytes back, each change one instruction, which
// the agent does with one store. Putting a jump back over several instructions is never safe. So a
// restored function gets a gate: one byte that turns an instruction into a jump, whose displacement
// is whatever bytes follow. The place that those dictate holds a landing, which leads to the cell.
// Failing that, a later instruction leads to a tap, which can only count.
#pragma once

#include "binary/plan.h"
#include "protocol/x86_64/cell.h"

#define GATE_MAX_CHOICES 24

struct probe_place { // of one request that was not refused
    struct binary *binary;
    const struct plan *plan;
    struct plan_place place;
    size_t request;
};

struct cell_setup {
    uint64_t address;
    uint32_t counter;
    int32_t self_offset; // see cell_write_head()
    uint64_t thunks;
};

#define CONTROLS_MAX_CELLS 3

// What a wrapper's fork leads to. Each is the value of the fork's second byte.
enum fork_way {
    FORK_WRAP = CELL_FORK_WAY_BYTES - 2,
    FORK_COUNT = FORK_WRAP + CELL_FORK_WAY_BYTES,
    FORK_COUNT_AND_WRAP = FORK_COUNT + CELL_FORK_WAY_BYTES,
};

struct controls {
    uint8_t cells[CONTROLS_MAX_CELLS][CELL_BYTES]; // the first at its address, and the others below
    unsigned cell_count;
    bool is_dear; // its body makes a call, whose return is always mispredicted
    struct poke to_cell;
    // The next three apply after that. One with a size of 0 is not to be had.
    struct poke retrace; // the cell passes its calls on to the stub
    struct poke restore; // the function is as it was
    struct poke shunt;   // the jump stays, and skips the cell's head; one byte changes
};

// False if no cell at that address will do. The one below or above it then will.
bool controls_make(struct probe_place probe, struct cell_setup setup, struct controls *out);

struct gate {
    struct poke opening; // one byte changes; the others are what the jump relies on
    uint64_t landing;
    uint8_t depth; // by which the instructions before the gate have lowered the stack
    bool taps;
};

// The gates that the restored function could have. Their landings may be anywhere.
size_t controls_find_gates(struct probe_place probe, struct gate out[GATE_MAX_CHOICES]);
size_t controls_find_taps(struct probe_place probe, struct gate out[GATE_MAX_CHOICES]);
void controls_make_tap(struct probe_place probe, const struct gate *gate, struct cell_setup setup,
                       uint8_t out[CELL_BYTES]);
// Returns its size.
size_t controls_write_landing(const struct gate *gate, uint64_t cell,
                              uint8_t out[LANDING_MAX_BYTES]);

static inline struct poke poke_reversed(struct poke poke)
{
    struct poke reversed = poke;
    memcpy(reversed.before, poke.after, sizeof poke.after);
    memcpy(reversed.after, poke.before, sizeof poke.before);
    return reversed;
}
