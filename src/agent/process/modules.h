// The modules of this process, as the loader adds and removes them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Shows the monitor what is loaded and patches it. Signals must be blocked.
void modules_start(void);
// For a visit (agent/process/door.c): empties the table, and fills it with all but the pokes.
void modules_forget(void);
void modules_stage(void);

// Carries out the monitor's orders; false if there were none. Signals must be blocked.
bool modules_take_orders(void);

// Lets every probe run past the agent. Signals must be blocked.
void modules_disconnect(void);

// Whether a call from this return address was compiled ahead of time, with unwind rules. Other
// code belongs to a runtime that may read or change its return addresses. Signal-safe.
bool modules_hold_ordinary_code(uintptr_t return_address);

// Whether the address is in the executable's code, and no communication runtime is.
bool modules_hold_only_program(uintptr_t address);

// The .eh_frame_hdr of the module whose code holds the address, or NULL.
const void *modules_unwind_header(uintptr_t address);

// What the order log knows a module by. It is all zero for a plug-in.
struct module_origin {
    uintptr_t bias;
    uint32_t key, caller;
};

// Of the module whose code holds the address, or NULL.
const struct module_origin *modules_find_origin(uintptr_t address);

struct stub_image {
    uintptr_t start, end; // with the room for cells
    uintptr_t first_cell, image;
    const void *rows;
    size_t row_count;
};

// The stub image that holds the address, or NULL. Signal-safe.
const struct stub_image *modules_find_stubs(uintptr_t address);

bool address_in_agent(uintptr_t address);
