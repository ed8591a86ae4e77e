// The parts of weft doctor. Each gathers its findings as the JSON that docs/doctor.md describes,
// and the text is printed from that, so the two cannot disagree.
#pragma once

#include "binary/binary.h"
#include "monitor/prices.h"
#include "output/page.h"
#include "protocol/catalog.h"

#include <jansson.h>

struct doctor_agent {
    struct binary *file;       // NULL when there is none that can be read
    struct weft_error problem; // why not
    const struct runtime *runtimes;
    const struct hook *hooks;
    size_t runtime_count, hook_count;
};

// Reads the agent's catalogue from its file, without loading it.
void doctor_agent_init(struct doctor_agent *agent);
void doctor_agent_fini(struct doctor_agent *agent);
// How many of a runtime's functions the agent patches.
size_t doctor_agent_hooks(const struct doctor_agent *agent, const struct runtime *runtime);

// Adds to the findings' list of communication models, if the runtime is of one that is not there.
void doctor_add_model(json_t *models, const struct runtime *runtime);

json_t *doctor_check_machine(const struct doctor_agent *agent);
// `name` is looked up as a shell would. NULL on failure.
json_t *doctor_check_program(const char *name, const struct doctor_agent *agent,
                             struct weft_error *err);

// Calibrates what the cache lacks, or with `afresh` everything.
struct prices doctor_calibrate(const struct doctor_agent *agent, bool afresh);
// Adds the prices, and the call rates that some budgets pay for.
void doctor_add_prices(json_t *findings, const struct prices *prices);
// Adds what tracing each of the program's functions would cost, if there is a recording of it.
// `recording` is NULL for the newest one here.
bool doctor_add_tracing(json_t *program, const char *recording, const struct prices *prices,
                        struct weft_error *err);
void doctor_print_prices(struct page *page, const json_t *machine);
void doctor_print_tracing(struct page *page, const json_t *program);

// A JSON string of any bytes.
json_t *doctor_string(const char *text);

#define EACH_IN(item, object, key)                                                                 \
    for (size_t item##_at = 0; ((item) = json_array_get(json_object_get(object, key), item##_at)); \
         item##_at++)

static inline const char *text_of(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

static inline bool flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

static inline uint64_t number_of(const json_t *object, const char *key)
{
    return (uint64_t)json_integer_value(json_object_get(object, key));
}

static inline size_t length_of(const json_t *object, const char *key)
{
    return json_array_size(json_object_get(object, key));
}

static inline double real_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}
