// The experiments of --search, as a tree for each phase and host.
#include "analysis/pass.h"

// Their parents come before them, unless the recording is damaged.
static size_t parent_of(const struct defs *defs, size_t id)
{
    size_t parent = defs->experiments.items[id].parent;
    return parent < id ? parent : 0;
}

static double measured(uint64_t value, double unit)
{
    return value ? (double)value * unit : NAN;
}

static struct search_row row_of(const struct analysis *analysis, const struct def_experiment *def)
{
    const struct def_run *run = defs_run(analysis->defs);
    bool was_cut_off = def->state == TRIAL_TESTING && run->finished;
    enum trial_state state = was_cut_off ? TRIAL_RUN_ENDED : (enum trial_state)def->state;
    bool is_measured = def->observed && def->error_ppm < 1000000;
    return (struct search_row){.phase = def->phase,
                               .is = (enum hypothesis)def->hypothesis,
                               .axis = (enum axis)def->axis,
                               .state = state,
                               .hypothesis = hypothesis_word(def->hypothesis),
                               .result = trial_result_word(state),
                               .reason = trial_reason(state),
                               .focus = def->focus,
                               .kind = text_or_null(def->kind),
                               .name = text_or_null(def->name),
                               .module = text_or_null(def->module),
                               .function = text_or_null(def->function),
                               .file = text_or_null(def->file),
                               .line = def->line,
                               .host = text_or_null(def->host),
                               .at_s = seconds(analysis, def->decided),
                               .from_s = seconds(analysis, def->proposed),
                               .phase_from_s = seconds(analysis, def->phase_begin),
                               .phase_to_s =
                                   seconds(analysis, def->phase_end ? def->phase_end : run->end),
                               .share = is_measured ? (double)def->share_ppm / 1e6 : NAN,
                               .share_error = is_measured ? (double)def->error_ppm / 1e6 : NAN,
                               .threshold = (double)def->threshold_ppm / 1e6,
                               .observed_s = seconds(analysis, def->observed),
                               .predicted_cost = (double)def->cost_ppb / 1e9,
                               .operations_per_s = measured(def->operations_per_s, 1),
                               .operation_s = measured(def->operation_ps, 1e-12),
                               .operation_bytes = measured(def->operation_bytes, 1),
                               .of_focus = def->of_focus};
}

struct sibling {
    const struct def_experiment *def;
    size_t id, parent;
};

// Roots stay as they were made. Under one, the steps along each axis stand together.
static int compare_siblings(const void *left, const void *right)
{
    const struct sibling *a = left, *b = right;
    if (a->parent != b->parent)
        return a->parent < b->parent ? -1 : 1;
    if (a->def->axis != b->def->axis && a->parent)
        return a->def->axis < b->def->axis ? -1 : 1;
    if (a->def->share_ppm != b->def->share_ppm && a->parent)
        return a->def->share_ppm > b->def->share_ppm ? -1 : 1;
    return (a->id > b->id) - (a->id < b->id);
}

struct visit {
    size_t at; // among the siblings
    uint64_t parent, depth;
};

void pass_search(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    VECTOR(struct sibling) sorted = {0};
    for (size_t id = 1; id < defs->experiments.count; id++)
        if (*defs->experiments.items[id].focus) // or else it stands for a lost row
            vector_push(&sorted,
                        (struct sibling){&defs->experiments.items[id], id, parent_of(defs, id)});
    vector_sort(&sorted, compare_siblings);
    WEFT_SCOPED(memory_drop) size_t *first = memory_zeroed(defs->experiments.count, sizeof *first);
    for (size_t i = sorted.count; i--;)
        first[sorted.items[i].parent] = i + 1;

    VECTOR(struct visit) due = {0};
    if (sorted.count && first[0])
        vector_push(&due, (struct visit){0});
    while (due.count) {
        struct visit visit = due.items[--due.count];
        const struct sibling *own = &sorted.items[visit.at];
        struct search_row row = row_of(analysis, own->def);
        row.id = analysis->report->search.count + 1;
        row.parent = visit.parent;
        row.depth = visit.depth;
        vector_push(&analysis->report->search, row);
        if (++visit.at < sorted.count && sorted.items[visit.at].parent == own->parent)
            vector_push(&due, visit);
        if (first[own->id])
            vector_push(&due, (struct visit){first[own->id] - 1, row.id, row.depth + 1});
    }
    vector_fini(&due);
    vector_fini(&sorted);
}
