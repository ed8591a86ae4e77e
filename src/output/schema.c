#include "output/columns.h"

#include "analysis/memory/results.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

// clang-format off
#define PLACE                                                                             \
    AS(TEXT, "module", at.module), AS(ADDRESS, "address", at.address),                    \
    AS(TEXT, "file", at.file), AS(NONZERO, "line", at.line)
#define LOCATION AS(TEXT, "function", at.function), PLACE
#define STATES(states)                                                                    \
    AS(REAL, "running_s", states[STATE_RUNNING]), AS(REAL, "sync_s", states[STATE_SYNC]), \
    AS(REAL, "io_s", states[STATE_IO]), AS(REAL, "sleep_s", states[STATE_SLEEP]),         \
    AS(REAL, "idle_s", states[STATE_IDLE]), AS(REAL, "overhead_s", states[STATE_OVERHEAD]), \
    AS(REAL, "tool_s", states[STATE_TOOL])
#define TIME                                                                              \
    AS(REAL, "measured_s", time.measured_s), STATES(time.states_s),                       \
    AS(REAL, "outside_s", time.outside_s), AS(REAL, "off_s", time.off_s),                 \
    AS(REAL, "removed_s", time.removed_s), AS(REAL, "removed_error_s", time.removed_error_s), \
    AS(FLAG, "states_exact", time.states_exact)
#define VERDICT(prefix, member)                                                           \
    AS(ACCURACY, prefix "_accuracy", member.accuracy), AS(REAL, prefix "_error_s", member.error_s), \
    AS(REAL, prefix "_removed_s", member.removed_s)
#define VERDICTS VERDICT("self", self_verdict), VERDICT("total", total_verdict)
#define FIGURE(type, member) AS(type, #member, figures.member)
#define FIGURES                                                                           \
    FIGURE(COUNT, calls), FIGURE(FLAG, calls_exact), FIGURE(REAL, self_s),                \
    FIGURE(REAL, total_s), FIGURE(FLAG, times_exact), FIGURE(ACCURACY, calls_accuracy),   \
    FIGURE(REAL, calls_error), VERDICT("self", figures.self_verdict),                     \
    VERDICT("total", figures.total_verdict), FIGURE(NONZERO, samples),                    \
    FIGURE(REAL, sampled_s), FIGURE(REAL, sample_coverage),                               \
    FIGURE(REAL, user_s), FIGURE(REAL, user_error_s),                                     \
    FIGURE(REAL, coverage), FIGURE(REAL, time_coverage), FIGURE(NONZERO, untimed_calls),  \
    FIGURE(NONZERO, untraced_calls), FIGURE(NONZERO, threads), FIGURE(FLAG, spread_exact), \
    AS(REAL, "self_min_s", figures.self.min_s), AS(REAL, "self_mean_s", figures.self.mean_s), \
    AS(REAL, "self_max_s", figures.self.max_s), AS(REAL, "total_min_s", figures.total.min_s), \
    AS(REAL, "total_mean_s", figures.total.mean_s), AS(REAL, "total_max_s", figures.total.max_s), \
    FIGURE(REAL, self_shared_s), FIGURE(FLAG, total_exact), FIGURE(NONZERO, unseen_calls), \
    FIGURE(MARK, self_has_untraced), FIGURE(REAL, untraced_s), FIGURE(REAL, trace_cost), \
    FIGURE(NONZERO, summed_calls), FIGURE(REAL, switched_out_s),                          \
    FIGURE(TEXT, switched_out_accuracy)
#define RANK(member) AS(NUMBER, "job", member.job), AS(NUMBER, "rank", member.rank)
#define THREAD                                                                            \
    AS(NUMBER, "pid", id.pid), AS(NUMBER, "number", id.number), AS(TEXT, "name", id.name), \
    RANK(id.of)
#define OBJECT                                                                            \
    AS(TEXT, "name", id.name), AS(TEXT, "type", id.type), AS(NUMBER, "pid", id.pid),      \
    AS(ADDRESS, "address", id.address), RANK(id.of)

#define ROW struct run_row
static const struct column run[] = {
    IS(TEXT, command), IS(REAL, wall_s), IS(COUNT, processes), IS(COUNT, threads),
    IS(COUNT, events), IS(FLAG, complete), IS(TEXT, ending), IS(NUMBER, exit_status),
    IS(NUMBER, signal), IS(REAL, events_until_s), IS(MARK, profile_only), IS(MARK, live),
    IS(TEXT, source), IS(COUNT, size_bytes),
    IS(TEXT, started), IS(TEXT, directory), IS(TEXT, host), IS(TEXT, cpu), IS(TEXT, weft_version),
    IS(TEXT, tool),
    IS(FLAG, totals_complete), IS(NONZERO, ranks), IS(NONZERO, hosts), IS(NONZERO, helper_threads),
    IS(MARK, attached), END};
#undef ROW

#define ROW struct source_row
static const struct column sources[] = {
    IS(TEXT, source), IS(REAL, slowdown), IS(REAL, delay_s), IS(REAL, time_s), END};
static const struct sheet cost_sources = {
    .name = "cost_sources", .columns = sources, .row_size = sizeof(ROW)};
#undef ROW

#define PRICE(name) AS(REAL, "price_" #name, prices.name)
#define ROW struct cost_row
static const struct column cost[] = {
    IS(REAL, budget), IS(REAL, predicted), IS(REAL, observed), IS(REAL, added_s),
    IS(REAL, last_budget),
    IS(FLAG, estimate), IS(REAL, fixed), IS(REAL, trace_all), IS(REAL, budget_to_count),
    IS(REAL, budget_to_trace), AS(FLAG, "calibrated", prices.calibrated), PRICE(inside_s),
    PRICE(outside_s), PRICE(counted_s), PRICE(event_s), PRICE(sample_s), PRICE(monitor_s),
    CHILDREN(sources, cost_sources), END};
#undef ROW

#define SOURCE(name, id) AS(REAL, name, sources_s[id])
#define ROW struct thread_cost_row
static const struct column thread_costs[] = {
    THREAD, IS(REAL, observed), IS(REAL, observed_s), IS(REAL, predicted_s),
    SOURCE("tracing_s", COST_TRACING), SOURCE("counting_s", COST_COUNTING),
    SOURCE("adapters_s", COST_ADAPTERS), SOURCE("samples_s", COST_SAMPLES),
    SOURCE("counters_s", COST_COUNTERS), SOURCE("patching_s", COST_PATCHING),
    SOURCE("start_up_s", COST_START_UP), SOURCE("monitor_s", COST_MONITOR),
    SOURCE("finish_s", COST_FINISH), END};
#undef ROW

#define ROW struct interval_row
static const struct column cost_over_time[] = {
    IS(REAL, begin_s), IS(REAL, end_s), IS(REAL, observed), IS(REAL, predicted),
    IS(REAL, observed_s), IS(REAL, predicted_s), IS(REAL, busy_s), END};
#undef ROW

#define ROW struct budget_row
static const struct column larger_budgets[] = {
    IS(REAL, budget), IS(COUNT, more_counted), IS(COUNT, more_traced), END};
#undef ROW

#define ROW struct selection_row
static const struct column selection[] = {
    IS(REAL, from_s), IS(REAL, to_s), IS(TEXT, thread), IS(TEXT, process), IS(TEXT, region),
    IS(TEXT, rank), IS(COUNT, threads), IS(FLAG, complete), IS(TEXT, task), END};
#undef ROW

#define ROW struct time_row
static const struct column thread_time[] = {
    IS(REAL, measured_s), STATES(states_s), IS(REAL, outside_s), IS(REAL, off_s),
    IS(REAL, removed_s), IS(REAL, removed_error_s), IS(FLAG, states_exact), END};
#undef ROW

#define ROW struct function_row
static const struct column functions[] = {
    IS(TEXT, name), PLACE, IS(TEXT, kind), IS(TEXT, model), IS(TEXT, state), IS(COUNT, variants),
    IS(TEXT, under), FIGURES, IS(NONZERO, already_open), END};
static const struct column regions[] = {IS(TEXT, name), FIGURES, END};
static const struct column constructs[] = {
    IS(TEXT, name), LOCATION, IS(TEXT, kind), IS(TEXT, model), IS(TEXT, state), FIGURES,
    IS(NONZERO, chunks), IS(NONZERO, iterations), IS(NONZERO, tasks), IS(FLAG, work_exact),
    IS(TEXT, under), END};
#undef ROW

#define ROW struct path_row
static const struct column call_paths[] = {
    IS(COUNT, id), IS(NONZERO, parent), IS(COUNT, depth), IS(TEXT, name), IS(TEXT, module),
    IS(TEXT, kind), IS(TEXT, label), IS(COUNT, calls), IS(REAL, self_s), IS(REAL, total_s),
    IS(FLAG, exact), VERDICTS, IS(REAL, sampled_s), IS(MARK, recursive),
    IS(MARK, calls_back), IS(MARK, folded), IS(MARK, lacks_calls),
    IS(MARK, has_strays), IS(REAL, workers_s), IS(MARK, self_has_untraced), END};
#undef ROW

#define ROW struct share_row
static const struct column shares[] = {
    IS(TEXT, name), IS(TEXT, module), IS(TEXT, kind), IS(TEXT, label), IS(COUNT, calls),
    IS(FLAG, calls_exact), IS(REAL, self_s), IS(REAL, total_s), IS(FLAG, times_exact),
    IS(ACCURACY, calls_accuracy), IS(REAL, calls_error), VERDICTS, IS(REAL, sample_coverage), END};
static const struct sheet thread_functions = {
    .name = "thread_functions", .columns = shares, .row_size = sizeof(ROW)};
#undef ROW

#define ROW struct thread_row
static const struct column threads[] = {
    THREAD, IS(NUMBER, tid), IS(TEXT, process), IS(TEXT, entry), IS(COUNT, count),
    IS(REAL, begin_s), IS(REAL, end_s), TIME, IS(NONZERO, read_bytes), IS(NONZERO, written_bytes),
    IS(MARK, functions_folded), IS(MARK, helper), IS(TEXT, found_in),
    CHILDREN(functions, thread_functions), END};
#undef ROW

#define ROW struct member_row
static const struct column members[] = {
    IS(COUNT, team_size), IS(COUNT, index), IS(COUNT, count), STATES(states_s), END};
static const struct sheet team_members = {
    .name = "team_members", .columns = members, .row_size = sizeof(ROW)};
#undef ROW

#define ROW struct parallel_row
static const struct column parallel_regions[] = {
    LOCATION, IS(TEXT, name), IS(COUNT, count), IS(FLAG, count_exact), IS(REAL, total_s),
    IS(REAL, max_s), IS(FLAG, times_exact), IS(REAL, time_coverage), IS(REAL, load_balance),
    IS(NONZERO, team_min), IS(NONZERO, team_max), IS(NONZERO, nested_count), IS(TEXT, nested_in),
    STATES(states_s), IS(NONZERO, chunks), IS(NONZERO, iterations), IS(FLAG, work_exact),
    IS(REAL, count_error), IS(REAL, count_coverage), IS(REAL, total_error_s), IS(REAL, total_traced_s),
    IS(TEXT, under), CHILDREN(members, team_members), END};
#undef ROW

#define ROW struct task_site_row
static const struct column task_sites[] = {
    LOCATION, IS(COUNT, created), IS(COUNT, dependences), IS(FLAG, exact), END};
#undef ROW

#define ROW struct site_row
static const struct column holding_sites[] = {
    LOCATION, IS(COUNT, waits), IS(REAL, wait_s), IS(COUNT, holds), IS(REAL, hold_s), END};
static const struct column waiting_sites[] = {LOCATION, IS(COUNT, waits), IS(REAL, wait_s), END};
static const struct sheet lock_sites = {
    .name = "lock_sites", .columns = holding_sites, .row_size = sizeof(ROW)};
static const struct sheet sync_sites = {
    .name = "sync_sites", .columns = waiting_sites, .row_size = sizeof(ROW)};
#undef ROW

#define ROW struct holder_row
static const struct column holders[] = {THREAD, IS(COUNT, waits), IS(REAL, wait_s), END};
static const struct sheet lock_holders = {
    .name = "lock_holders", .columns = holders, .row_size = sizeof(ROW)};
#undef ROW

#define UNSEEN_WAITS(count_error_name)                                                    \
    AS(REAL, count_error_name, unseen.count_error), AS(REAL, "wait_error_s", unseen.error_s), \
    AS(REAL, "waits_coverage", unseen.coverage)
#define ROW struct lock_row
static const struct column locks[] = {
    OBJECT, IS(COUNT, acquisitions), IS(FLAG, acquisitions_exact), IS(COUNT, untraced),
    IS(COUNT, shared), IS(COUNT, contended), IS(COUNT, failed), IS(COUNT, unfinished),
    IS(REAL, wait_s), IS(REAL, wait_max_s), IS(REAL, hold_s), IS(FLAG, hold_exact),
    IS(REAL, hold_error_s), IS(REAL, hold_coverage), IS(REAL, hold_traced_s), IS(REAL, hold_max_s),
    IS(REAL, acquisitions_error), IS(REAL, acquisitions_coverage), UNSEEN_WAITS("contended_error"),
    IS(FLAG, waits_exact), CHILDREN(sites, lock_sites), CHILDREN(holders, lock_holders), END};
#undef ROW

#define ROW struct wait_row
static const struct column sync_objects[] = {
    OBJECT, IS(COUNT, waits), IS(COUNT, failed), IS(COUNT, unfinished), IS(COUNT, notifies),
    IS(FLAG, notifies_exact), IS(REAL, wait_s), IS(REAL, wait_max_s),
    IS(REAL, notifies_error), UNSEEN_WAITS("waits_error"),
    IS(FLAG, waits_exact), CHILDREN(sites, sync_sites), END};
#undef ROW

#define ROW struct io_row
static const struct column io[] = {
    IS(TEXT, name), IS(COUNT, calls), IS(FLAG, calls_exact), IS(REAL, total_s), IS(COUNT, reads),
    IS(COUNT, read_bytes), IS(COUNT, writes), IS(COUNT, written_bytes), IS(FLAG, exact),
    IS(REAL, coverage), IS(FLAG, sums_exact), IS(REAL, total_error_s), IS(REAL, read_bytes_error),
    IS(REAL, written_bytes_error), END};
#undef ROW

#define ROW struct value_row
static const struct column values[] = {
    IS(TEXT, name), IS(COUNT, count), IS(NONZERO, not_finite), IS(REAL, sum), IS(REAL, min),
    IS(REAL, mean), IS(REAL, max), IS(REAL, last), IS(FLAG, exact), END};
#undef ROW

#define ROW struct sampling_row
static const struct column sampling[] = {
    IS(COUNT, samples), IS(REAL, sampled_s), IS(REAL, coverage), IS(COUNT, cut_stacks), END};
#undef ROW

#define SAMPLED(part)                                                                     \
    AS(COUNT, #part "_samples", part.samples), AS(REAL, #part "_s", part.time_s),         \
    AS(REAL, #part "_share", part.share), AS(REAL, #part "_share_error", part.share_error)
#define ROW struct sample_row
static const struct column sampled_functions[] = {
    IS(TEXT, name), PLACE, IS(MARK, limited), SAMPLED(self), SAMPLED(total), END};
static const struct column sampled_lines[] = {
    AS(TEXT, "function", name), AS(TEXT, "module", at.module), AS(TEXT, "file", at.file),
    AS(COUNT, "line", at.line), SAMPLED(self), END};
#undef ROW

#define ROW struct counter_row
static const struct column counters[] = {
    IS(TEXT, name), IS(TEXT, unit), IS(TEXT, modes), IS(TEXT, source), IS(REAL, reading_s), END};
#undef ROW

#define MEASURE(part)                                                                     \
    AS(REAL, #part, part.value), AS(TEXT, #part "_accuracy", part.accuracy),              \
    AS(REAL, #part "_error", part.error)
#define ROW struct metric_row
static const struct column metrics[] = {
    AS(TEXT, "metric", name), IS(TEXT, unit), IS(FLAG, derived), MEASURE(self), MEASURE(total), END};
static const struct sheet count_metrics = {
    .name = "count_metrics", .columns = metrics, .row_size = sizeof(ROW)};
#undef ROW

#define ROW struct counts_row
static const struct column counts[] = {
    IS(TEXT, kind), IS(TEXT, name), LOCATION, AS(NUMBER, "pid", thread.pid),
    AS(NUMBER, "number", thread.number), IS(REAL, coverage), IS(REAL, running),
    IS(MARK, lacks_calls), IS(MARK, self_has_untraced), RANK(thread.of),
    CHILDREN(metrics, count_metrics), END};
#undef ROW

#define ROW struct process_row
static const struct column processes[] = {
    IS(NUMBER, pid), IS(NUMBER, parent_pid), IS(TEXT, name), IS(TEXT, command), IS(TEXT, ending),
    IS(NUMBER, exit_status), IS(NUMBER, signal), IS(COUNT, threads), IS(REAL, begin_s),
    IS(REAL, end_s), TIME, RANK(of), IS(TEXT, host), END};
#undef ROW

#define ROW struct module_row
static const struct column modules[] = {
    IS(TEXT, name), IS(TEXT, path), IS(TEXT, build_id), IS(COUNT, functions), IS(COUNT, selected),
    IS(COUNT, probed), END};
#undef ROW

#define ROW struct skipped_row
static const struct column skipped[] = {
    IS(TEXT, name), IS(TEXT, module), IS(ADDRESS, address), IS(TEXT, reason), END};
#undef ROW

#define ROW struct probe_row
static const struct column probes[] = {
    IS(TEXT, name), IS(TEXT, module), IS(TEXT, kind), IS(NUMBER, pid), IS(TEXT, state),
    IS(REAL, limited_s), IS(COUNT, changes), IS(REAL, traced_share), IS(REAL, counted_share),
    IS(REAL, turns_share), IS(REAL, out_share), IS(REAL, window_share), IS(COUNT, windows),
    IS(COUNT, untraced_calls), IS(COUNT, unseen_calls), IS(REAL, trace_cost), RANK(of),
    IS(TEXT, group), END};
#undef ROW

#include "output/schema_communication.def"
#include "output/schema_diagnosis.def"
#include "output/schema_tasks.def"
#include "output/schema_heap.def"
#include "output/schema_memory.def"
#include "output/schema_search.def"
#include "output/schema_live.def"

#define ROW struct note_row
static const struct column notes[] = {IS(TEXT, level), IS(TEXT, text), END};
#undef ROW

#define MEMBER(member) ((struct report *)NULL)->member
#define SINGLE(name, member) \
    {#name, name, sizeof MEMBER(member), offsetof(struct report, member), true, NULL, 0, false}
#define PARENT(name, member, prefix, keys) \
    {#name, name, sizeof *MEMBER(member).items, offsetof(struct report, member), false, prefix, keys, \
     false}
#define SHEET(name, member) PARENT(name, member, NULL, 0)

const struct sheet report_sheets[] = {
    SINGLE(run, run),
    SINGLE(cost, cost),
    SINGLE(selection, selection),
    SINGLE(thread_time, time),
    SHEET(notes, notes),
    SINGLE(standstill, standstill),
    SHEET(cycles, standstill.cycles),
    PARENT(stances, standstill.stances, "", 1),
    SHEET(controls, controls),
    SINGLE(diagnosis, diagnosis.summary),
    SHEET(findings, diagnosis.findings),
    SHEET(predictions, diagnosis.predictions),
    SINGLE(efficiency, diagnosis.efficiency),
    SHEET(waits, diagnosis.waits),
    SHEET(wait_causes, diagnosis.causes),
    SHEET(wait_paths, diagnosis.wait_paths),
    SHEET(wait_threads, diagnosis.wait_threads),
    SHEET(critical_path, diagnosis.critical_path),
    SHEET(search, search),
    SHEET(functions, functions),
    SINGLE(sampling, sampling),
    SHEET(sampled_functions, sampled_functions),
    SHEET(sampled_lines, sampled_lines),
    PARENT(parallel_regions, parallel_regions, "", 5),
    SHEET(constructs, constructs),
    SHEET(task_sites, task_sites),
    SINGLE(task_summary, tasks.summary),
    SHEET(tasks, tasks.kinds),
    SHEET(task_origins, tasks.origins),
    SHEET(task_stretches, tasks.stretches),
    SHEET(task_waits, tasks.waits),
    SHEET(task_threads, tasks.threads),
    SHEET(task_list, tasks.singles),
    SHEET(task_values, tasks.values),
    SHEET(task_states, tasks.states),
    SINGLE(heap, heap.summary),
    SHEET(heap_processes, heap.processes),
    SHEET(heap_tasks, heap.tasks),
    SHEET(heap_threads, heap.threads),
    SHEET(heap_lines, heap.lines),
    SHEET(heap_paths, heap.paths),
    MEMORY_SHEETS,
    SHEET(regions, regions),
    SHEET(values, values),
    PARENT(locks, locks, "lock_", 6),
    PARENT(sync_objects, waits, "object_", 6),
    SHEET(io, io),
    SHEET(files, communication.files),
    SHEET(jobs, communication.jobs),
    SHEET(clocks, communication.clocks),
    SINGLE(communication, communication.balance),
    PARENT(ranks, communication.ranks, "", 2),
    SHEET(call_sites, communication.call_sites),
    SHEET(polling_loops, communication.polling),
    SINGLE(messages, communication.messages),
    SHEET(message_pairs, communication.message_pairs),
    SHEET(unmatched_messages, communication.unmatched),
    SHEET(unmatched_sites, communication.unmatched_sites),
    SHEET(sizes, communication.sizes),
    SHEET(communicators, communication.communicators),
    SHEET(collectives, communication.collectives),
    SHEET(rma, communication.rma),
    {"inner_rma", rma, sizeof(struct pair_row), offsetof(struct report, communication.inner_rma),
     false, NULL, 0, false},
    PARENT(windows, communication.windows, "window_", 2),
    SHEET(counters, counters),
    PARENT(counts, counts, "", 9),
    PARENT(threads, threads, "thread_", 5),
    SHEET(processes, processes),
    SHEET(call_paths, paths),
    SHEET(modules, modules),
    SHEET(skipped, skipped),
    SHEET(probes, probes),
    SHEET(thread_costs, thread_costs),
    SHEET(cost_over_time, cost_over_time),
    SHEET(larger_budgets, larger_budgets),
    {0},
};
// clang-format on

static struct rows vector_rows(const void *vector)
{
    VECTOR(const char) view;
    memcpy(&view, vector, sizeof view);
    return (struct rows){view.items, view.count};
}

struct rows sheet_rows(const struct sheet *sheet, const struct report *report)
{
    const void *tables = sheet->of_memory ? (const void *)report->memory : report;
    if (!tables)
        return (struct rows){NULL, 0};
    const char *member = (const char *)tables + sheet->offset;
    if (!sheet->single)
        return vector_rows(member);
    if (sheet->columns == messages)
        return (struct rows){member, report->communication.present};
    if (sheet->columns == communication)
        return (struct rows){member, report->communication.ranks.count > 0};
    if (sheet->columns == task_summary)
        return (struct rows){member, report->tasks.kinds.count > 0};
    if (sheet->columns == heap)
        return (struct rows){member, report->heap.processes.count > 0};
    if (sheet->columns == standstill)
        return (struct rows){member, report->standstill.stances.count > 0};
    if (sheet->columns == diagnosis)
        return (struct rows){member, report->diagnosis.present};
    if (sheet->columns == efficiency)
        return (struct rows){member, report->diagnosis.efficiency.present};
    if (sheet->columns == sampling)
        return (struct rows){member, report->sampled_functions.count > 0};
    return (struct rows){member, sheet->columns != selection || report->selection.active};
}

struct rows column_children(const struct column *column, const void *row)
{
    return vector_rows((const char *)row + column->offset);
}

void column_read(const struct column *column, const void *row, struct cell *out)
{
    const void *field = (const char *)row + column->offset;
    *out = (struct cell){.type = CELL_ABSENT};
    switch (column->type) {
    case COLUMN_TEXT:
        out->text = *(const char *const *)field;
        out->type = out->text ? CELL_TEXT : CELL_ABSENT;
        break;
    case COLUMN_COUNT:
    case COLUMN_NONZERO: {
        uint64_t count = *(const uint64_t *)field;
        out->integer = count > INT64_MAX ? INT64_MAX : (int64_t)count;
        out->type = count || column->type == COLUMN_COUNT ? CELL_INTEGER : CELL_ABSENT;
        break;
    }
    case COLUMN_ADDRESS:
        snprintf(out->room, sizeof out->room, "0x%" PRIx64, *(const uint64_t *)field);
        out->text = out->room;
        out->type = *(const uint64_t *)field ? CELL_TEXT : CELL_ABSENT;
        break;
    case COLUMN_NUMBER:
        out->integer = *(const int64_t *)field;
        out->type = out->integer >= 0 ? CELL_INTEGER : CELL_ABSENT;
        break;
    case COLUMN_CODE:
        out->integer = *(const int64_t *)field;
        out->type = out->integer != NO_CODE ? CELL_INTEGER : CELL_ABSENT;
        break;
    case COLUMN_REAL:
        out->real = *(const double *)field;
        out->type = isfinite(out->real) ? CELL_REAL : CELL_ABSENT;
        break;
    case COLUMN_FLAG:
    case COLUMN_MARK:
        out->integer = *(const bool *)field;
        out->type = out->integer || column->type == COLUMN_FLAG ? CELL_FLAG : CELL_ABSENT;
        break;
    case COLUMN_ACCURACY:
        out->text = accuracy_word(*(const enum accuracy *)field);
        out->type = CELL_TEXT;
        break;
    case COLUMN_CHILDREN:
        break;
    }
}
