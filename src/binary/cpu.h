// What the portable parts of this layer need from the CPU's folder.
#pragma once

#if defined(__x86_64__)
#include "binary/x86_64/cpu.h"
#else
#error "Weft cannot read code for this CPU"
#endif

#include "base/bytes.h"

// Whether `code` starts with the instruction that a compiler leaves on an impossible path.
bool cpu_traps(struct cursor code);
// Whether `code`, which lies at `address`, seems to hold a conditional branch into [start, end).
bool cpu_branches_into(struct cursor code, uint64_t address, uint64_t start, uint64_t end);
// Whether it seems to call `target`, jump to it or take its address.
bool cpu_refers_to(struct cursor code, uint64_t address, uint64_t target);

struct binary;
struct layout;
struct plan;
struct stub_request;

// The return address of the first direct call of `target` in [start, end), or 0. An instruction
// starts at `start`.
uint64_t cpu_next_call(const struct layout *layout, uint64_t start, uint64_t end, uint64_t target);

// Whether code in [start, end) moves the stack pointer down by a page or more, or by a variable.
bool cpu_grows_stack(const struct layout *layout, uint64_t start, uint64_t end);

// A hand-written function that an adapter needs, and that stripping leaves with neither a symbol
// nor an FDE. False if the module has none.
struct function;
bool cpu_find_nameless(struct binary *binary, const struct layout *layout, struct function *found);

// Fills an empty plan. The ids in its tags are left at zero.
void cpu_plan(struct plan *plan, struct binary *binary, const struct layout *layout,
              const struct stub_request *requests, size_t count);
