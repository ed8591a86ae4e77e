// The fields of a comparison. See docs/compare.md.
#include "output/columns.h"
#include "output/compare.h"
#include "output/json.h"

// clang-format off
#define CHANGE(prefix, member)                                                            \
    AS(REAL, prefix "change_s", member.change_s), AS(REAL, prefix "change", member.change), \
    AS(TEXT, prefix "verdict", member.verdict)
#define AMOUNT(name, prefix, member)                                                      \
    AS(REAL, name, member.seconds), AS(ACCURACY, prefix "accuracy", member.accuracy),     \
    AS(REAL, prefix "low_s", member.low_s), AS(REAL, prefix "high_s", member.high_s),     \
    CHANGE(prefix, member)
#define EFFICIENCY(member) AS(REAL, #member, efficiency.member)
#define EFFICIENCIES                                                                      \
    EFFICIENCY(parallel), EFFICIENCY(load_balance), EFFICIENCY(communication),            \
    EFFICIENCY(serialization), EFFICIENCY(transfer), EFFICIENCY(process), EFFICIENCY(thread), \
    EFFICIENCY(parallel_region), EFFICIENCY(serial_region), EFFICIENCY(runtime_s),        \
    EFFICIENCY(useful_s), EFFICIENCY(instructions), EFFICIENCY(cycles), EFFICIENCY(ipc),  \
    EFFICIENCY(frequency_hz), AS(FLAG, "efficiency_exact", efficiency.exact)
#define SIZE IS(TEXT, path), IS(NONZERO, ranks), IS(COUNT, threads), IS(COUNT, workers)

#define ROW struct comparison
static const struct column summary[] = {IS(COUNT, focus), IS(TEXT, scaling), IS(FLAG, passed), END};
#undef ROW

#define ROW struct compared_run
static const struct column runs[] = {
    SIZE, IS(TEXT, command), IS(TEXT, tool), IS(NUMBER, exit_status), IS(FLAG, complete),
    IS(TEXT, problem), IS(TEXT, caveat), AMOUNT("wall_s", "", time), IS(REAL, cost),
    IS(REAL, cost_s), AMOUNT("net_s", "net_", net), AMOUNT("waiting_s", "waiting_", waiting),
    EFFICIENCIES, END};
static const struct column scaling[] = {
    SIZE, AS(REAL, "wall_s", time.seconds), IS(REAL, speedup), IS(REAL, ideal_speedup),
    IS(REAL, global_efficiency), IS(REAL, computation_scalability), IS(REAL, ipc_scalability),
    IS(REAL, instruction_scalability), IS(REAL, frequency_scalability), EFFICIENCIES, END};
#undef ROW

#define ROW struct compared_cell
static const struct column function_cells[] = {
    IS(FLAG, present), IS(NUMBER, calls), IS(ACCURACY, calls_accuracy), AMOUNT("self_s", "", time),
    AMOUNT("total_s", "total_", total), IS(REAL, scalability), IS(REAL, lost_s), END};
static const struct column wait_cells[] = {
    IS(FLAG, present), AMOUNT("seconds", "", time), IS(REAL, scalability), IS(REAL, lost_s), END};
static const struct sheet function_runs = {.columns = function_cells, .row_size = sizeof(ROW)};
static const struct sheet wait_runs = {.columns = wait_cells, .row_size = sizeof(ROW)};
#undef ROW

#define ROW struct compared_row
#define FOCUS                                                                             \
    IS(TEXT, kind), IS(TEXT, status), CHANGE("", focus.time),                             \
    AS(REAL, "scalability", focus.scalability), AS(REAL, "lost_s", focus.lost_s)
static const struct column functions[] = {
    IS(TEXT, name), FOCUS, CHANGE("total_", focus.total), CHILDREN(runs, function_runs), END};
static const struct column waits[] = {
    AS(TEXT, "function", name), FOCUS, CHILDREN(runs, wait_runs), END};
#undef ROW

#define ROW struct ruling
static const struct column rulings[] = {
    IS(TEXT, subject), IS(TEXT, name), IS(COUNT, run), IS(REAL, limit), IS(TEXT, result),
    AS(REAL, "before_s", amount.before_s), AS(REAL, "after_s", amount.seconds),
    AS(REAL, "change_s", amount.change_s), AS(REAL, "change", amount.change), IS(TEXT, text), END};
#undef ROW
// clang-format on

#define PRINT(key, fields, vector, length)                                                       \
    json_print_sheet(                                                                            \
        &(struct sheet){.name = (key), .columns = (fields), .row_size = sizeof *(vector).items}, \
        (struct rows){(const char *)(vector).items, length}, false, out)

void json_print_comparison(const struct comparison *comparison, FILE *out)
{
    static const char *const keys[COMPARED_LIMIT] = {"functions", "waits", "wait_kinds",
                                                     "wait_functions", "wait_causes"};
    json_print_sheet(&(struct sheet){.name = "comparison", .columns = summary, .single = true},
                     (struct rows){(const char *)comparison, 1}, true, out);
    PRINT("runs", runs, comparison->runs, comparison->runs.count);
    PRINT("scaling", scaling, comparison->runs, comparison->scaling ? comparison->runs.count : 0);
    PRINT("thresholds", rulings, comparison->rulings, comparison->rulings.count);
    for (size_t id = 0; id < COMPARED_LIMIT; id++)
        PRINT(keys[id], id == COMPARED_FUNCTIONS ? functions : waits, comparison->tables[id].rows,
              comparison->tables[id].rows.count);
    fputs("\n}\n", out);
}
