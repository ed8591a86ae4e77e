// A change that the monitor has the agent make while the program runs.
#pragma once

#include "protocol/poke.h"
#include "protocol/x86_64/cell.h"

enum order_kind {
    ORDER_CELL, // fills in a cell that nothing leads to yet
    ORDER_PAGE, // maps a page for landings, if its address is free
    ORDER_POKE,
};

// It applies only while that module is still in that slot. One that is already in place counts as
// done, since a forked child is given again all that its parent may have been in the middle of.
struct order {
    uint32_t slot, loaded_at_step;
    uint8_t kind;
    uint8_t failed; // the agent's answer
    union {
        struct poke poke;
        struct {
            uint64_t address;
            uint8_t cell[CELL_BYTES];
        };
    };
};
