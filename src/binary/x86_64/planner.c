// Plans one module: gives each request a site and a kind of stub, and adds the guards.
#include "binary/cpu.h"
#include "binary/x86_64/return_slot.h"
#include "binary/x86_64/stubs.h"
#include "protocol/raw.h"

// The image must lie within 2 GiB of all of the module.
#define MAX_MODULE_BYTES (UINT64_C(1) << 30)

// A flag for each function. The caller frees them.
static bool *find_return_slot_users(const struct layout *layout, const struct screening *screening)
{
    bool *users = memory_zeroed(layout->functions.count, sizeof *users);
    VECTOR_EACH (region, &layout->regions)
        if (region->function != NO_INDEX && (region->fde != NO_INDEX || !screening->hosts_runtime))
            users[region->function] |= return_slot_is_used(layout, region);
    return users;
}

static struct stub tagged_stub(uint32_t kind, struct outcome *outcome)
{
    uint32_t slot = kind == RAW_ENTER ? STUB_SLOT_TRACED : STUB_SLOT_SLOW;
    return (struct stub){HEAD_TAGGED, kind << RAW_KIND_SHIFT, slot, outcome};
}

struct planner {
    const struct layout *layout;
    struct sites sites;
    struct stub *stubs;
    bool *uses_return_slot; // NULL without probes
    uint32_t slot_count;
};

static enum refusal add_request(struct planner *planner, const struct stub_request *request,
                                struct outcome *outcome)
{
    const struct region *region = layout_region_at(planner->layout, request->address);
    if (!region || region->address != request->address)
        return REFUSAL_NOT_A_FUNCTION;
    struct stub *stub = &planner->stubs[region - planner->layout->regions.items];
    enum refusal refusal = stub->head ? REFUSAL_DUPLICATE : sites_add(&planner->sites, region);
    if (refusal)
        return refusal;
    if (request->kind == STUB_WRAPPER) {
        outcome->slot = planner->slot_count++;
        *stub = (struct stub){HEAD_WRAPPER, 0, outcome->slot, outcome};
    } else if (request->kind == STUB_WATCHER) {
        *stub = tagged_stub(STUB_TAG_WATCH, outcome);
    } else {
        outcome->untimed = planner->uses_return_slot[region->function];
        *stub = tagged_stub(outcome->untimed ? RAW_UNTIMED : RAW_ENTER, outcome);
    }
    return REFUSAL_NONE;
}

static void add_guards(struct planner *planner)
{
    for (size_t i = 0; i < planner->layout->regions.count; i++) {
        const struct region *region = &planner->layout->regions.items[i];
        if (!region->is_part && planner->uses_return_slot[region->function] &&
            !planner->stubs[i].head && !sites_add(&planner->sites, region))
            planner->stubs[i] = tagged_stub(STUB_TAG_GUARD, NULL);
    }
}

void cpu_plan(struct plan *plan, struct binary *binary, const struct layout *layout,
              const struct stub_request *requests, size_t count)
{
    vector_extend(&plan->outcomes, count);
    bool too_large = layout->end - layout->start > MAX_MODULE_BYTES;
    struct survey survey = {.layout = layout};
    if (count && !too_large)
        survey_init(&survey, binary, layout);
    struct screening screening;
    screening_init(&screening, binary, layout);
    struct planner planner = {.layout = layout, .slot_count = STUB_FIRST_WRAPPER_SLOT};
    sites_init(&planner.sites, &survey, &screening);
    planner.stubs = memory_zeroed(layout->regions.count, sizeof *planner.stubs);

    // Hooks come first, so that probes do not use up the room that they need.
    for (int probes = 0; probes <= 1; probes++) {
        for (size_t i = 0; i < count; i++) {
            if ((requests[i].kind == STUB_PROBE) != probes)
                continue;
            if (probes && !too_large && !planner.uses_return_slot)
                planner.uses_return_slot = find_return_slot_users(layout, &screening);
            struct outcome *outcome = &plan->outcomes.items[i];
            outcome->refusal =
                too_large ? REFUSAL_TOO_LARGE : add_request(&planner, &requests[i], outcome);
        }
    }
    if (planner.uses_return_slot)
        add_guards(&planner);
    stubs_write(plan, &planner.sites, planner.stubs, planner.slot_count);

    free(planner.uses_return_slot);
    free(planner.stubs);
    sites_fini(&planner.sites);
    survey_fini(&survey);
}
