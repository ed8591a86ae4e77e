// Which function a running program called from some place, through its PLT if need be.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef bool memory_reader(const void *state, uint64_t address, void *out, size_t size);

// A stack that ends in a tail call has no frame of the function that was called. 0 if the call was
// through a register.
uint64_t cpu_callee(memory_reader *read, const void *state, uint64_t return_address);
