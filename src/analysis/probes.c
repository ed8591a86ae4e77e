// What was probed, and what could not be or was limited by the budget.
#include "analysis/pass.h"

static int compare_modules(const void *left, const void *right)
{
    const struct module_row *a = left, *b = right;
    int sign = compare_descending((double)a->selected, (double)b->selected);
    return sign ? sign : compare_texts(a->path, b->path);
}

static int compare_probes(const void *left, const void *right)
{
    const struct probe_row *a = left, *b = right;
    int sign = compare_descending((double)a->untraced_calls + (double)a->unseen_calls,
                                  (double)b->untraced_calls + (double)b->unseen_calls);
    sign = sign ? sign : strcmp(a->label, b->label);
    return sign ? sign : (a->pid > b->pid) - (a->pid < b->pid);
}

static const char *group_word(uint64_t group)
{
    if (group == GROUP_TASK_SWITCH)
        return "task_switch";
    return group == GROUP_TASK_LIFE ? "task_life" : NULL;
}

static void add_limited(struct analysis *analysis, const struct def_probe *probe)
{
    static const char *const states[PROBE_STATE_LIMIT] = {"traced", "counted", "turns", "out"};
    const struct subject *subject = subject_of(analysis, probe->region);
    double limited =
        (double)probe->counted_ticks + (double)probe->turns_ticks + (double)probe->out_ticks;
    double whole = fmax(process_lifetime(analysis->defs, probe->process), limited);
    uint64_t untraced = map_get(&analysis->untraced, probe_key(probe->process, probe->region));
    struct probe_row row = {
        .name = subject->row.name,
        .module = subject->row.at.module,
        .kind = subject->row.kind,
        .label = subject->row.label,
        .state = probe->state < PROBE_STATE_LIMIT ? states[probe->state] : "unknown",
        .group = group_word(subject->region->group),
        .pid = (int64_t)analysis->defs->processes.items[probe->process].pid,
        .of = roster_name(&analysis->roster, probe->process),
        .changes = probe->changes,
        .windows = probe->windows,
        .untraced_calls = untraced,
        .unseen_calls = probe->unseen_calls,
        .limited_s = seconds(analysis, probe->limited),
        .traced_share = 1 - ratio(limited, whole),
        .counted_share = ratio((double)probe->counted_ticks, whole),
        .turns_share = ratio((double)probe->turns_ticks, whole),
        .window_share = ratio((double)probe->window_ticks, whole),
        .out_share = ratio((double)probe->out_ticks, whole),
        .trace_cost = trace_cost_of(analysis, subject->region,
                                    (double)untraced + (double)probe->unseen_calls),
    };
    vector_push(&analysis->report->probes, row);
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
    MAP_EACH (limit, &analysis->limits)
        add_limited(analysis, &defs->probes.items[limit->value]);
    vector_sort(&report->probes, compare_probes);
}
