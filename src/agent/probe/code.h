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

// Pages that have been made writable, so that a run of changes pays for that once. All zeroes is
// none.
struct code_opening {
    uintptr_t start, end;
    bool was_writable;
};

// Makes sure that these bytes can be written, and closes what was open if that does not hold them.
bool code_open(struct code_opening *opening, uintptr_t address, size_t size);
void code_close(struct code_opening *opening);

// Applies a poke while threads run; one that is not atomic, only if there are no others. One that
// is already in place counts as done. Signals must be blocked.
bool code_poke_live(struct code_opening *opening, const struct poke *poke);

// Maps a page of code at this very address, if nothing is there.
bool code_claim_page(uintptr_t address);
// Whether the address is in such a page. Signal-safe.
bool code_is_claimed(uintptr_t address);

// An open hash table of those pages, which is never more than half full.
#define CLAIMED_BITS 13 // each page is a mapping, and a process may have only so many
extern _Atomic uintptr_t code_claimed[1 << CLAIMED_BITS];
