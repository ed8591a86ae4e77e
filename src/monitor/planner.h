// Decides what to patch in one file: the chosen functions, and the hooks of the runtimes that it
// is.
#pragma once

#include "binary/plan.h"
#include "monitor/state.h"

// What a plan depends on, besides the file. Processes that agree on it share the plan.
struct plan_key {
    uint64_t runtimes;
    bool measured, by_default;
};

struct module_plan {
    struct plan_key key;
    struct plan *plan; // NULL if nothing is patched
    uint32_t cells_bytes;
    uint64_t hash; // 0 until it is asked for
    VECTOR(struct stub_request) requests;
    struct map request_by_address; // the index plus one
    struct map displaced;          // an address -> the hook that the order's took it from, plus one
    VECTOR(struct binding) bindings;
    struct hook_caller caller; // of the slow path that it hooks, if any
    // a wrapper's address is in the image, an import's in the file
};

struct module_plan *planner_plan(struct monitor *monitor, struct module_file *file,
                                 struct plan_key key);

// Fills in the sizes and offsets of the parcel.
void planner_describe(const struct module_plan *plan, struct load_reply *reply);
// Writes every byte of the parcel.
void planner_pack(const struct monitor *monitor, const struct module_plan *plan,
                  struct plan_place place, uint8_t *parcel);

// Of the stubs and the pokes, wherever they are placed.
uint64_t planner_hash(const struct monitor *monitor, struct module_plan *plan);
