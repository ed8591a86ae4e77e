// Runs the chosen checks, and draws their verdicts.
#include "analysis/check/inspection.h"
#include "base/source.h"
#include "base/tape.h"

#define BRAID_MEMORY_BYTES ((size_t)32 << 20)

const char *const check_names[CHECK_FIRST_RULE] = {"deadlocks", "lock-order",  "messages",
                                                   "requests",  "collectives", "rma"};
static const char *const outcome_words[] = {"passed", "unknown", "failed"};

static bool is_chosen(const struct inspection *inspection, enum check_kind kind)
{
    return inspection_row(inspection, kind)->chosen;
}

static void set_up(struct inspection *inspection, const struct check_options *options)
{
    struct checks *checks = inspection->checks;
    for (unsigned kind = 0; kind < CHECK_FIRST_RULE; kind++)
        vector_push(&checks->rows, (struct check_row){.name = check_names[kind],
                                                      .chosen = !(options->left_out >> kind & 1)});
    if (options->rules && options->rules->all.count) {
        VECTOR_EACH (rule, &options->rules->all)
            vector_push(&checks->rows, (struct check_row){.name = rule->name,
                                                          .rule = rule->text,
                                                          .line = rule->line,
                                                          .chosen = true});
        inspection->judge = judge_new(options->rules);
    }
    vector_extend(&inspection->paths, 1);
    const struct defs *defs = inspection->defs;
    inspection->system_sites = memory_zeroed(defs->sites.count, sizeof(bool));
    for (size_t id = 1; id < defs->sites.count; id++)
        inspection->system_sites[id] = source_is_system(defs->sites.items[id].file);
    omissions_init(inspection);
    if (is_chosen(inspection, CHECK_LOCK_ORDER) || inspection->judge)
        inspection->locks = lock_order_new(inspection);
    inspection->pairs_messages = is_chosen(inspection, CHECK_MESSAGES);
    inspection->requests = is_chosen(inspection, CHECK_REQUESTS) ? requests_new() : NULL;
    inspection->collectives = is_chosen(inspection, CHECK_COLLECTIVES) ? agreement_new() : NULL;
    inspection->races = is_chosen(inspection, CHECK_RMA) ? races_new(inspection) : NULL;
}

static void take_steps(struct inspection *inspection)
{
    if (inspection->races)
        races_begin(inspection);
    if (inspection->judge)
        judge_begin(inspection);
    for (const struct braid_item *item; (item = braid_next(&inspection->braid));) {
        struct step step;
        memcpy(&step, item->bytes, item->size);
        if (step.kind == STEP_RULE) {
            judge_step(inspection, &step);
            continue;
        }
        if (inspection->locks)
            lock_order_step(inspection, &step);
        if (inspection->requests && step.phase == PHASE_END)
            requests_step(inspection, &step);
        if (inspection->races)
            races_step(inspection, &step);
    }
}

static void conclude(struct inspection *inspection)
{
    if (is_chosen(inspection, CHECK_DEADLOCKS))
        deadlocks_conclude(inspection);
    if (inspection->judge)
        judge_conclude(inspection);
    if (inspection->locks)
        lock_order_conclude(inspection);
    if (inspection->pairs_messages)
        messages_conclude(inspection);
    if (inspection->requests)
        requests_conclude(inspection);
    if (inspection->collectives)
        agreement_conclude(inspection);
    if (is_chosen(inspection, CHECK_RMA))
        races_conclude(inspection);
}

static int compare_faults(const void *left, const void *right)
{
    const struct fault_row *a = left, *b = right;
    int sign = compare_numbers(a->harmless, b->harmless);
    sign = sign ? sign : compare_numbers(b->certain, a->certain);
    sign = sign ? sign : compare_numbers(a->check_id, b->check_id);
    if (!sign && a->steps.count && b->steps.count)
        sign = compare_descending(b->steps.items->time_s, a->steps.items->time_s);
    return sign ? sign : compare_texts(a->text, b->text);
}

static void draw_verdicts(struct inspection *inspection)
{
    struct checks *checks = inspection->checks;
    vector_sort(&checks->faults, compare_faults);
    VECTOR_EACH (fault, &checks->faults) {
        struct check_row *row = inspection_row(inspection, fault->check_id);
        if (fault->harmless)
            continue;
        inspection_doubt(inspection, fault->check_id, fault->doubt);
        if (fault->certain) {
            row->outcome = OUTCOME_FAILED;
            row->text = NULL;
        }
    }
    size_t kept = 0;
    VECTOR_EACH (row, &checks->rows) {
        row->result = outcome_words[row->outcome];
        if (!row->chosen)
            continue;
        checks->outcome = row->outcome > checks->outcome ? row->outcome : checks->outcome;
        checks->rows.items[kept++] = *row;
    }
    checks->rows.count = kept;
    checks->result = outcome_words[checks->outcome];
}

bool checks_make(struct report *report, const struct check_options *options, struct checks *out,
                 struct weft_error *err)
{
    *out = (struct checks){.path = report->path};
    if (!trace_align(report->trace, err))
        return false;
    const struct defs *defs = trace_defs(report->trace);
    struct inspection inspection = {
        .analysis = {.defs = defs, .report = report, .tick_s = defs_seconds_per_tick(defs)},
        .report = report,
        .defs = defs,
        .checks = out};
    roster_init(&inspection.analysis.roster, defs, &report->basis->whole);
    struct weft_error spilled = {0};
    braid_init(&inspection.braid, defs->threads.count, BRAID_MEMORY_BYTES, shelf_folder(),
               &spilled);
    set_up(&inspection, options);
    bool done = walk_replay(&inspection, err);
    if (done)
        take_steps(&inspection);
    conclude(&inspection);
    draw_verdicts(&inspection);
    if (done && spilled.code)
        *err = spilled;
    braid_fini(&inspection.braid);
    omissions_fini(&inspection.lacks);
    map_fini(&inspection.path_ids);
    map_fini(&inspection.fault_ids);
    vector_fini(&inspection.paths);
    free(inspection.system_sites);
    roster_fini(&inspection.analysis.roster);
    return done && !spilled.code;
}

void checks_fini(struct checks *checks)
{
    VECTOR_EACH (fault, &checks->faults)
        vector_fini(&fault->steps);
    vector_fini(&checks->faults);
    vector_fini(&checks->rows);
}
