// What was probed, and what could not be or did not stay.
#include "analysis/pass.h"

static int compare_modules(const void *left, const void *right)
{
    const struct module_row *a = left, *b = right;
    int sign = compare_descending((double)a->selected, (double)b->selected);
    return sign ? sign : compare_texts(a->path, b->path);
}

void pass_probes(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    struct report *report = analysis->report;
    for (size_t id = 1; id < defs->modules.count; id++) {
        const struct def_module *module = &defs->modules.items[id];
        vector_push(&report->modules,
                    (struct module_row){module->name, module->path, text_or_null(module->build_id),
                                        module->functions, module->selected, module->probed});
    }
    vector_sort(&report->modules, compare_modules);
    for (size_t id = 1; id < defs->skipped.count; id++) {
        const struct def_skipped *skipped = &defs->skipped.items[id];
        const char *module = text_or_null(defs->modules.items[skipped->module].name);
        vector_push(&report->skipped,
                    (struct skipped_row){skipped->name, module, skipped->reason, skipped->address});
    }
    struct map listed = {0}; // overloads are dropped one by one, and listed once
    for (size_t id = 1; id < defs->dropped.count; id++) {
        const struct def_dropped *drop = &defs->dropped.items[id];
        const struct function_row *function = &subject_of(analysis, drop->region)->row;
        struct dropped_row row = {function->name, function->at.module,
                                  (int64_t)defs->processes.items[drop->process].pid,
                                  seconds(analysis, drop->time)};
        uint64_t key = drop->process << 32 | analysis->subject_ids[drop->region];
        if (drop->region && scope_has_drop(analysis, drop) && !map_get(&listed, key)) {
            map_put(&listed, key, 1);
            vector_push(&report->dropped, row);
        }
    }
    map_fini(&listed);
}
