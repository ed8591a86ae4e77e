// The fields of the checks. See docs/check.md.
#include "output/check.h"
#include "output/columns.h"
#include "output/json.h"

// clang-format off
#define LOCATION                                                                          \
    AS(TEXT, "function", at.function), AS(TEXT, "module", at.module),                     \
    AS(ADDRESS, "address", at.address), AS(TEXT, "file", at.file), AS(NONZERO, "line", at.line)

#define ROW struct checks
static const struct column summary[] = {IS(TEXT, path), IS(TEXT, result), END};
#undef ROW

#define ROW struct check_row
static const struct column rows[] = {
    IS(TEXT, name), IS(TEXT, result), IS(TEXT, text), IS(TEXT, rule), IS(NONZERO, line),
    IS(COUNT, examined), IS(COUNT, faults), IS(NONZERO, unlisted), END};
#undef ROW

#define ROW struct step_row
static const struct column step_columns[] = {
    IS(TEXT, who), IS(TEXT, text), IS(REAL, time_s), AS(NUMBER, "pid", id.pid),
    AS(NUMBER, "thread", id.number), AS(NUMBER, "job", id.of.job), AS(NUMBER, "rank", id.of.rank),
    LOCATION, IS(TEXT, path), END};
static const struct sheet steps = {.columns = step_columns, .row_size = sizeof(ROW)};
#undef ROW

#define ROW struct fault_row
static const struct column faults[] = {
    IS(TEXT, check), IS(TEXT, kind), IS(FLAG, certain), IS(TEXT, doubt), IS(MARK, harmless),
    IS(COUNT, count), IS(TEXT, text), LOCATION, IS(TEXT, remedy), CHILDREN(steps, steps), END};
#undef ROW
// clang-format on

void json_print_checks(const struct checks *checks, FILE *out)
{
    json_print_sheet(&(struct sheet){.name = "summary", .columns = summary, .single = true},
                     (struct rows){(const char *)checks, 1}, true, out);
    json_print_sheet(&(struct sheet){"checks", rows, .row_size = sizeof(struct check_row)},
                     (struct rows){(const char *)checks->rows.items, checks->rows.count}, false,
                     out);
    json_print_sheet(&(struct sheet){"faults", faults, .row_size = sizeof(struct fault_row)},
                     (struct rows){(const char *)checks->faults.items, checks->faults.count}, false,
                     out);
    fputs("\n}\n", out);
}
