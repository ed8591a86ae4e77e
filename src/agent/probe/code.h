// Writing to the program's code.
#pragma once

#include "protocol/channel.h"

struct code_module {
    uintptr_t bias;
    const Elf64_Phdr *headers;
    size_t header_count;
};

// Pages that a 32-bit displacement reaches from all of [start, end), or NULL.
void *code_allocate_near(uintptr_t start, uintptr_t end, size_t bytes);

// Applies all of the sorted pokes or none. No thread may be running the module's code.
enum patch_outcome code_patch(struct code_module module, const struct poke *pokes, size_t count);

// Applies a poke that lies within an aligned 16-byte block, with one store, while threads run.
// One that is already in place counts as done.
bool code_poke_live(const struct poke *poke);
