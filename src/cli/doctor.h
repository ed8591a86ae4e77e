// The parts of weft doctor. Each gathers its findings as the JSON that docs/doctor.md describes,
// and the text is printed from that, so the two cannot disagree.
#pragma once

#include "binary/binary.h"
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

json_t *doctor_check_machine(const struct doctor_agent *agent);
// `name` is looked up as a shell would. NULL on failure.
json_t *doctor_check_program(const char *name, const struct doctor_agent *agent,
                             struct weft_error *err);

// A JSON string of any bytes.
json_t *doctor_string(const char *text);
