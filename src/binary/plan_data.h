// What a plan holds. It is laid out as if the module and the image both lay at address zero, so
// one plan serves every process and can be cached.
#pragma once

#include "base/bytes.h"
#include "binary/plan.h"
#include "binary/refusal.h"
#include "protocol/x86_64/stub.h"

struct planned_poke {
    uint64_t address;
    uint8_t size;
    uint8_t before[POKE_MAX_BYTES], after[POKE_MAX_BYTES];
    bool into_image; // the last four bytes are a displacement that leads there
};

struct outcome {               // of one request
    struct planned_poke entry; // the jump
    uint32_t stub, body, slot;
    uint32_t tag_at; // 0 for a wrapper
    uint16_t body_bytes;
    uint8_t moved_bytes;
    uint8_t refusal;
    bool untimed;
    bool stays; // the original instructions can no longer run
    bool loops; // one of them branches to another
    bool calls; // one of them is a call
};

struct plan {
    struct buffer code;             // the slots and the stubs
    VECTOR(uint32_t) displacements; // offsets of 32-bit ones that lead from there to the module
    VECTOR(uint32_t) addresses;     // offsets of 64-bit addresses in the module
    VECTOR(struct stub_row) rows;
    VECTOR(struct planned_poke) pokes;
    VECTOR(struct outcome) outcomes;
};

#define PLAN_VECTORS(DO) DO(code) DO(displacements) DO(addresses) DO(rows) DO(pokes) DO(outcomes)

struct poke plan_place_poke(const struct planned_poke *planned, struct plan_place place);
