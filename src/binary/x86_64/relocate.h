// Copies instructions into a plan's image so that they act as they did in the module.
#pragma once

#include "binary/plan_data.h"
#include "binary/x86_64/instruction.h"

// Appends the instruction and its unwind rows. It must not be immovable. For a relative branch,
// returns the offset of the 32-bit displacement, which the caller aims; otherwise 0.
uint32_t relocate_instruction(struct plan *plan, const struct instruction *instruction);
// Appends a jump that stands for the instruction at `origin`, and returns the same.
uint32_t relocate_jump(struct plan *plan, uint64_t origin);

// Each aims a displacement that ends its instruction.
void relocate_aim_at_module(struct plan *plan, uint32_t displacement_at, uint64_t address);
void relocate_aim_at_image(struct plan *plan, uint32_t displacement_at, uint32_t offset);

// Starts an unwind row at the end of the code.
void relocate_add_row(struct plan *plan, enum stub_row_shape shape, uint64_t origin);
