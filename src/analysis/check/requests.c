// Non-blocking operations that no wait or test ever ended.
#include "analysis/check/inspection.h"

struct requests {
    struct map open; // process and request -> struct scene
    uint64_t count;
};

struct requests *requests_new(void)
{
    return NEW(struct requests);
}

// Other models complete an access by a fence too, and then need no wait for its handle.
static uint64_t request_of_access(const struct inspection *inspection, const struct step *step)
{
    const struct record_RMA_ACCESS *access = STEP_FIELDS(step, RMA_ACCESS);
    return inspection->defs->windows.items[access->window].model == MODEL_MPI ? access->request : 0;
}

void requests_step(struct inspection *inspection, const struct step *step)
{
    struct requests *requests = inspection->requests;
    uint64_t begun = 0, ended = 0;
    switch (step->kind) {
    case EVENT_SEND:
        begun = STEP_FIELDS(step, SEND)->request;
        break;
    case EVENT_RECEIVE_POST:
        begun = STEP_FIELDS(step, RECEIVE_POST)->request;
        break;
    case EVENT_COLLECTIVE:
        begun = STEP_FIELDS(step, COLLECTIVE)->inner ? 0 : STEP_FIELDS(step, COLLECTIVE)->request;
        break;
    case EVENT_RMA_ACCESS:
        begun = request_of_access(inspection, step);
        break;
    case EVENT_RECEIVE:
        ended = STEP_FIELDS(step, RECEIVE)->request;
        break;
    case EVENT_REQUEST_END:
        ended = STEP_FIELDS(step, REQUEST_END)->request;
        break;
    case EVENT_RMA_COMPLETE:
        ended = STEP_FIELDS(step, RMA_COMPLETE)->request;
        break;
    default:
        return;
    }
    // With untraced waits, nearly all would stay open.
    if ((!begun && !ended) || inspection->lacks.groups & GROUP_BIT(MESSAGE))
        return;
    uint64_t key = KEY_OF(inspection_process(inspection, step->at.thread), begun | ended);
    free((void *)map_remove(&requests->open, key));
    if (begun)
        map_put(&requests->open, key,
                (uintptr_t)memcpy(NEW(struct scene), &step->at, sizeof step->at));
    requests->count += begun != 0;
}

static int compare_scenes(const void *left, const void *right)
{
    const struct scene *a = left, *b = right;
    return a->time == b->time ? compare_numbers(a->thread, b->thread)
                              : compare_numbers(a->time, b->time);
}

static void add_leak(struct inspection *inspection, const struct scene *at, const char *doubt)
{
    struct fault_row *fault = inspection_fault(inspection, CHECK_REQUESTS, "leaked_request",
                                               inspection_place(inspection, at), doubt);
    if (!fault)
        return;
    const char *call = inspection_call(inspection, at);
    fault->text = inspection_printf(inspection, "A request of %s is never completed.", call);
    fault->remedy = "Wait for it or test it. Cancel a receive that no message will match, and then "
                    "wait for it.";
    inspection_step(inspection, fault, at, inspection_printf(inspection, "%s starts it", call));
}

void requests_conclude(struct inspection *inspection)
{
    struct requests *requests = inspection->requests;
    VECTOR(struct scene) left = {0};
    MAP_EACH (entry, &requests->open) {
        vector_push(&left, *(struct scene *)entry->value);
        free((void *)entry->value);
    }
    vector_sort(&left, compare_scenes);
    const char *doubt = omissions_within(inspection, 0, NULL);
    doubt = doubt || !*defs_run(inspection->defs)->tool ? doubt : inspection->lacks.ending;
    inspection_doubt(inspection, CHECK_REQUESTS,
                     omissions_of(inspection, GROUPS_OF_EXCHANGES, "calls that communicate"));
    VECTOR_EACH (at, &left) {
        const char *cut = omissions_of_end(inspection, inspection_process(inspection, at->thread));
        if (cut)
            inspection_doubt(inspection, CHECK_REQUESTS,
                             inspection_printf(inspection, "some were open, but %s", cut));
        else
            add_leak(inspection, at, doubt);
    }
    inspection_count(inspection, CHECK_REQUESTS, requests->count, "request", "requests");
    vector_fini(&left);
    map_fini(&requests->open);
    free(requests);
}
