// Makes or loads a plan, and places it in a process. The CPU's folder does the planning.
#include "binary/plan_data.h"

#include "binary/cpu.h"
#include "binary/internal.h"
#include "binary/layout.h"
#include "binary/plan_cache.h"

static const char *const refusal_texts[REFUSAL_COUNT] = {
#define REFUSAL_TEXT(name, text) [REFUSAL_##name] = text,
    REFUSALS(REFUSAL_TEXT)
#undef REFUSAL_TEXT
};

static void add_32(uint8_t *bytes, uint64_t amount)
{
    uint32_t value;
    memcpy(&value, bytes, sizeof value);
    value += (uint32_t)amount;
    memcpy(bytes, &value, sizeof value);
}

void plan_read_ahead(struct binary *binary, const struct stub_request *requests, size_t count)
{
    struct plan plan = {0};
    if (!binary->read_ahead &&
        plan_cache_key(binary, true, requests, count, &binary->read_ahead_key) &&
        plan_cache_load(binary->read_ahead_key, &plan))
        *(binary->read_ahead = NEW(struct plan)) = plan;
}

static bool recall(struct binary *binary, struct cache_key key, struct plan *plan)
{
    if (!binary->read_ahead || memcmp(&key, &binary->read_ahead_key, sizeof key) != 0)
        return plan_cache_load(key, plan);
    *plan = *binary->read_ahead;
    free(binary->read_ahead);
    binary->read_ahead = NULL;
    return true;
}

struct plan *plan_new(struct binary *binary, struct stub_request *requests, size_t count)
{
    bool has_probes = false;
    for (size_t i = 0; i < count; i++)
        has_probes |= requests[i].kind == STUB_PROBE;

    struct plan *plan = NEW(struct plan);
    struct cache_key key;
    bool cached = count && plan_cache_key(binary, has_probes, requests, count, &key);
    if (!cached || !recall(binary, key, plan)) {
        cpu_plan(plan, binary, layout_get(binary, has_probes), requests, count);
        if (cached)
            plan_cache_store(key, plan);
    }

    for (size_t i = 0; i < count; i++) {
        const struct outcome *outcome = &plan->outcomes.items[i];
        requests[i].refusal = refusal_texts[outcome->refusal];
        requests[i].untimed = outcome->untimed;
        requests[i].slot = outcome->slot;
        requests[i].body = outcome->body;
        if (outcome->tag_at)
            add_32(plan->code.items + outcome->tag_at, requests[i].id);
    }
    return plan;
}

void plan_free(struct plan *plan)
{
    if (!plan)
        return;
#define RELEASE(name) vector_fini(&plan->name);
    PLAN_VECTORS(RELEASE)
#undef RELEASE
    free(plan);
}

struct plan_shape plan_shape(const struct plan *plan)
{
    return (struct plan_shape){.image_bytes =
                                   plan->code.count + plan->rows.count * sizeof(struct stub_row),
                               .rows_offset = plan->code.count,
                               .row_count = plan->rows.count,
                               .poke_count = plan->pokes.count};
}

struct poke plan_place_poke(const struct planned_poke *planned, struct plan_place place)
{
    struct poke poke;
    memset(&poke, 0, sizeof poke); // the padding too: it is sent to another process
    poke.address = planned->address + place.bias;
    poke.size = planned->size;
    memcpy(poke.before, planned->before, sizeof poke.before);
    memcpy(poke.after, planned->after, sizeof poke.after);
    if (planned->into_image)
        add_32(poke.after + poke.size - sizeof(uint32_t), place.image - place.bias);
    return poke;
}

void plan_place(const struct plan *plan, struct plan_place place, uint8_t *image,
                struct poke *pokes)
{
    uint64_t to_module = place.bias - place.image;
    memcpy(image, plan->code.items, plan->code.count);
    VECTOR_EACH (offset, &plan->displacements)
        add_32(image + *offset, to_module);
    VECTOR_EACH (offset, &plan->addresses) {
        uint64_t address;
        memcpy(&address, image + *offset, sizeof address);
        address += place.bias;
        memcpy(image + *offset, &address, sizeof address);
    }
    for (size_t i = 0; i < plan->rows.count; i++) {
        struct stub_row row = plan->rows.items[i];
        row.origin = (int32_t)((uint32_t)row.origin + (uint32_t)to_module);
        memcpy(image + plan->code.count + i * sizeof row, &row, sizeof row);
    }
    for (size_t i = 0; i < plan->pokes.count; i++)
        pokes[i] = plan_place_poke(&plan->pokes.items[i], place);
}
