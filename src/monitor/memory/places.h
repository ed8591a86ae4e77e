// Turns an address into a data object of the definitions, and an offset in it.
#pragma once

#include "base/key.h"
#include "binary/binary.h"
#include "monitor/heap_blocks.h"
#include "monitor/memory/mappings.h"

struct module_file;
struct monitor;
struct process;
struct stream;

// Which byte it is, whatever its address in each process.
struct identity {
    uint64_t space; // a shared file, or a process
    uint64_t offset;
    bool is_shared;
};

// For the line or the page that holds it. Never 0.
static inline uint64_t identity_key(struct identity identity, unsigned shift)
{
    return KEY_OF(identity.space, identity.offset >> shift, shift) | 1;
}

struct place {
    uint32_t datum; // 0 for memory of Weft's own
    uint32_t owner; // as in struct touch
    uint64_t offset;
    struct identity identity;
};

struct origin { // of a global
    struct module_file *file;
    uint64_t address;
};

struct window_part { // a process's own
    uint32_t window;
    uint64_t address, bytes;
    struct identity identity; // all zeroes until it is needed
};

#define STACK_CALL_SHIFT 32

struct process_places {
    struct mappings mappings;
    // Few blocks are ever touched, so until then a block's `path` is only its place in `stacks`.
    // Each of those is the enum heap_call << STACK_CALL_SHIFT | a count, and then the return
    // addresses.
    struct heap_blocks blocks;
    VECTOR(uint64_t) stacks;
    struct map stack_places;
    uint64_t numbered;
    uint64_t thread_local_bytes;
    uint32_t module_steps; // when those were added up
    VECTOR(struct window_part) windows;
};

struct place places_find(struct monitor *monitor, struct stream *stream, uint64_t address);
struct identity places_identify(struct process *process, uint64_t address);
// The address in `process` of the byte that `home` has at `address`, or 0.
uint64_t places_address_in(struct process *process, struct process *home, uint64_t address);
// The name of the field or element at this offset; "" if the object's type is not known.
void places_name_field(struct monitor *monitor, uint32_t datum, uint64_t offset,
                       char name[BINARY_NAME_MAX]);
void places_fini(struct process_places *places);
