// Naming things, and keeping the faults and the verdicts.
#include "analysis/check/inspection.h"

#include "base/words.h"

#define MOST_FAULTS 1000 // that one check describes
#define MOST_PATH_CALLS 8

const struct rank *inspection_rank(const struct inspection *inspection, uint32_t thread)
{
    return roster_rank(&inspection->analysis.roster, inspection_process(inspection, thread));
}

const char *inspection_who(struct inspection *inspection, uint32_t thread)
{
    return thread_in_words(inspection->report, thread_name_of(&inspection->analysis, thread),
                           false);
}

const char *inspection_call(const struct inspection *inspection, const struct scene *at)
{
    const struct def_region *region = &inspection->defs->regions.items[at->region];
    return at->region && *region->name ? region->name : "a call";
}

const char *inspection_object(struct inspection *inspection, uint64_t object)
{
    struct object_name name =
        object_name_of(&inspection->analysis, object, inspection->defs->objects.items[object].type);
    return inspection_printf(inspection, "%s %s", name.type, name.label);
}

const char *inspection_window(struct inspection *inspection, uint64_t window)
{
    return inspection_printf(inspection, "window %s", window_label(&inspection->analysis, window));
}

static uint64_t site_of(const struct inspection *inspection, const struct scene *at)
{
    return at->site ? at->site : inspection->defs->regions.items[at->region].site;
}

// The innermost part of a path that ends in a function which the program's authors wrote; or 0.
static uint32_t own_part(const struct inspection *inspection, uint32_t path)
{
    for (; path; path = inspection->paths.items[path].parent) {
        const struct def_region *region =
            &inspection->defs->regions.items[inspection->paths.items[path].region];
        if (region->model == MODEL_PROGRAM && !inspection->system_sites[region->site])
            break;
    }
    return path;
}

uint64_t inspection_place(const struct inspection *inspection, const struct scene *at)
{
    uint64_t site = site_of(inspection, at);
    // Without inlining, every std::mutex is locked from one line.
    if (inspection->system_sites[site])
        return KEY_OF(site, inspection->paths.items[own_part(inspection, at->path)].region, 0);
    return site ? site : KEY_OF(at->region, at->path);
}

struct scene inspection_scene(const struct match_call *call)
{
    return (struct scene){.time = call->began, .thread = call->thread, .region = call->region};
}

struct fault_row *inspection_fault(struct inspection *inspection, size_t check, const char *kind,
                                   uint64_t key, const char *doubt)
{
    struct checks *checks = inspection->checks;
    struct check_row *row = inspection_row(inspection, check);
    key = KEY_OF(check, XXH3_64bits(kind, strlen(kind)), key, !doubt);
    uint64_t known = map_get(&inspection->fault_ids, key);
    if (known) {
        checks->faults.items[known - 1].count++;
        return NULL;
    }
    if (row->faults >= (doubt ? MOST_FAULTS / 2 : MOST_FAULTS)) {
        row->unlisted++;
        return NULL;
    }
    row->faults++;
    vector_push(&checks->faults, (struct fault_row){.check_id = check,
                                                    .check = row->name,
                                                    .kind = kind,
                                                    .doubt = doubt,
                                                    .certain = !doubt,
                                                    .count = 1});
    map_put(&inspection->fault_ids, key, checks->faults.count);
    return vector_last(&checks->faults);
}

// The program's own functions, with the innermost ones kept.
static const char *path_in_words(struct inspection *inspection, uint32_t path)
{
    const char *text = NULL;
    for (size_t count = 0; (path = own_part(inspection, path));
         path = inspection->paths.items[path].parent) {
        const struct def_region *region =
            &inspection->defs->regions.items[inspection->paths.items[path].region];
        if (count++ == MOST_PATH_CALLS)
            return inspection_printf(inspection, "... > %s", text);
        text = text ? inspection_printf(inspection, "%s > %s", region->name, text) : region->name;
    }
    return text;
}

struct step_row *inspection_step(struct inspection *inspection, struct fault_row *fault,
                                 const struct scene *at, const char *text)
{
    struct step_row step = {.who = inspection_who(inspection, at->thread),
                            .text = text,
                            .id = thread_name_of(&inspection->analysis, at->thread),
                            .time_s = seconds(&inspection->analysis, at->time),
                            .at = location_of_call(inspection->report, inspection->defs,
                                                   site_of(inspection, at), false),
                            .path = path_in_words(inspection, at->path)};
    fault->at = fault->steps.count ? fault->at : step.at;
    vector_push(&fault->steps, step);
    return vector_last(&fault->steps);
}

void inspection_stance(struct fault_row *fault, const struct stance_row *stance, const char *text)
{
    fault->at = fault->steps.count ? fault->at : stance->at;
    vector_push(&fault->steps,
                (struct step_row){stance->label, text, stance->id, NAN, stance->at, stance->path});
}

void inspection_doubt(struct inspection *inspection, size_t check, const char *why)
{
    struct check_row *row = inspection_row(inspection, check);
    if (why && row->outcome == OUTCOME_PASSED) {
        row->outcome = OUTCOME_UNKNOWN;
        row->text = why;
    }
}

void inspection_count(struct inspection *inspection, size_t check, uint64_t count, const char *one,
                      const char *many)
{
    struct check_row *row = inspection_row(inspection, check);
    row->examined = count;
    if (row->outcome == OUTCOME_PASSED)
        row->text = inspection_printf(inspection, "%s %s", count ? word_count(count).text : "no",
                                      count == 1 ? one : many);
}
