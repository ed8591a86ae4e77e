// Stands in for the agent: loads a library, patches it, and runs it one instruction at a time.
// What the unpatched code did is the ground truth for the patched code.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "binary/controls.h"

// Starts the assembly of a library. "fn NAME" ... "end NAME" encloses a function with an FDE.
#define RIG_PRELUDE                                                  \
    ".macro fn name\n.text\n.globl \\name\n.type \\name,@function\n" \
    "\\name: .cfi_startproc\n.endm\n"                                \
    ".macro end name\n.cfi_endproc\n.size \\name,.-\\name\n.endm\n"  \
    ".section .note.GNU-stack,\"\",@progbits\n.text\n"

struct rig {
    struct binary *binary;
    void *library;
    const struct function *functions;
    size_t function_count;
    VECTOR(struct stub_request) requests;
    struct plan *plan;
    struct plan_place place;
    uint64_t cells; // the lowest
    struct map landing_pages, landing_bytes;
    struct map visited; // the pcs and stack depths of the unpatched runs
};

struct run {
    uint64_t result;
    struct map calls;  // by function index; seen at the entries, or else reported by the stubs
    size_t guard_hits; // passes through guard stubs
};

void rig_init(struct rig *rig, const char *assembly);
void rig_fini(struct rig *rig);

size_t rig_function(struct rig *rig, const char *name);
void rig_request(struct rig *rig, size_t function, enum stub_kind kind);
void rig_plan(struct rig *rig);
// Applies the plan. A wrapper's slot leads straight to its body.
void rig_patch(struct rig *rig);
// Leads the request to a cell of its own, whose counter is the function's index.
struct controls rig_count(struct rig *rig, size_t request);
void rig_poke(const struct poke *poke);
// Gives a restored function the first gate, or for an odd `choice` tap, from that one on, whose
// landing is free. False if none is.
bool rig_fit_gate(struct rig *rig, size_t request, const struct controls *controls, size_t choice,
                  struct poke *opening);

// Calls a function with `fuel` in rdi and rcx, zero in rax and `helper` in rdx. Once the library
// is patched, every step in a stub must map, by the unwind rows, to a step of an unpatched run.
struct run rig_run(struct rig *rig, size_t function, uint64_t fuel, size_t helper);
