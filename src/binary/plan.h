// Plans the patching of one module: which functions can take a probe, and the stubs and changes
// to the code that do it. protocol/x86_64/stub.h gives the layout of the result.
#pragma once

#include "binary/binary.h"
#include "protocol/poke.h"

enum stub_kind {
    STUB_PROBE,   // `id` is the function's raw id
    STUB_WATCHER, // `id` is the hook
    STUB_WRAPPER, // gets a slot of its own
};

struct stub_request {
    uint64_t address; // a function's entry
    enum stub_kind kind;
    uint32_t id;
    // Filled in by plan_new():
    const char *refusal; // why it cannot be patched, in a few plain words; NULL when it can
    bool untimed;        // a probe that only counts, because the function reads its return address
    uint32_t slot;       // a wrapper's
    uint32_t body;       // where in the image the original function can be called
};

struct plan;

// One request an address, in any order. When there is a probe among them, the plan also guards
// the module's other functions that read their return address. The analysis of a large module is
// cached by build id.
struct plan *plan_new(struct binary *binary, struct stub_request *requests, size_t count);
// Reads ahead the cached plan, if any, that plan_new() would use for these probes.
void plan_read_ahead(struct binary *binary, const struct stub_request *requests, size_t count);
void plan_free(struct plan *plan);

struct plan_shape {
    size_t image_bytes;
    size_t rows_offset, row_count; // the unwind rows
    size_t poke_count;
};
struct plan_shape plan_shape(const struct plan *plan);

struct plan_place {
    uint64_t bias;  // the module's
    uint64_t image; // within 2 GiB of all of the module
};

// Writes the image and the pokes, sorted by address, for one process. The pokes go in together,
// while no thread runs the module's code.
void plan_place(const struct plan *plan, struct plan_place place, uint8_t *image,
                struct poke *pokes);
