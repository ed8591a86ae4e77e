// What measuring costs on this machine, and what tracing a program's functions in full would.
#include "cli/doctor.h"

#include "analysis/report.h"
#include "trace/trace.h"

#include <math.h>

#define FUNCTIONS_SHOWN 10

static const double budgets[] = {0.02, 0.05, 0.2};

static const char *const group_names[GROUP_LIMIT] = {
    [GROUP_MUTEX] = "mutex",
    [GROUP_RWLOCK] = "rwlock",
    [GROUP_SPINLOCK] = "spinlock",
    [GROUP_CONDITION] = "condition",
    [GROUP_SEMAPHORE] = "semaphore",
    [GROUP_READ] = "io",
    [GROUP_OMP_PARALLEL] = "omp_parallel",
    [GROUP_HEAP] = "heap",
};

static double traced_ns(const struct prices *prices)
{
    return prices->inside_ns + prices->outside_ns;
}

struct prices doctor_calibrate(const struct doctor_agent *agent, bool afresh)
{
    const char *path = agent->file ? binary_info(agent->file)->path : "/dev/null";
    struct pricing *pricing = afresh ? pricing_start_afresh(path) : pricing_start(path);
    struct prices prices = *pricing_finish(pricing, true);
    pricing_free(pricing);
    return prices;
}

void doctor_add_prices(json_t *findings, const struct prices *prices)
{
    json_t *hooked = json_object(), *rates = json_array();
    for (size_t group = 0; group < GROUP_LIMIT; group++)
        if (group_names[group])
            json_object_set_new(hooked, group_names[group], json_real(prices->hooked_ns[group]));
    json_object_set_new(
        findings, "prices",
        json_pack("{sb sb sf sf sf sf sf so sf sf sf sf sf}", "calibrated", prices->calibrated,
                  "samples_calibrated", prices->samples_calibrated, "traced_ns", traced_ns(prices),
                  "inside_ns", prices->inside_ns, "counted_ns", prices->counted_ns, "bypassed_ns",
                  prices->bypassed_ns, "scattered_ns", prices->scattered_ns, "hooked_ns", hooked,
                  "timed_ns", prices->timed_ns, "event_ns", prices->event_ns, "sample_ns",
                  prices->sample_ns, "switch_ns", prices->switch_ns, "monitor_ns",
                  prices->monitor_ns));
    for (size_t i = 0; i < COUNT_OF(budgets); i++)
        json_array_append_new(rates,
                              json_pack("{sf sf sf}", "budget", budgets[i], "traced_per_s",
                                        budgets[i] * 1e9 / traced_ns(prices), "counted_per_s",
                                        budgets[i] * 1e9 / prices->counted_ns));
    json_object_set_new(findings, "budgets", rates);
}

// `state` is the program's module. One without a build id is known by its path.
static bool has_module(const void *state, const struct defs *defs)
{
    const char *build_id = text_of(state, "build_id");
    for (size_t id = 1; id < defs->modules.count; id++) {
        const struct def_module *module = &defs->modules.items[id];
        json_auto_t *path = doctor_string(module->path);
        if (!strcmp(module->build_id, build_id) &&
            (*build_id || json_equal(path, json_object_get(state, "path"))))
            return true;
    }
    return false;
}

static bool records_module(const void *state, const char *path)
{
    WEFT_SCOPED(trace_drop) struct trace *trace = NULL;
    struct weft_error ignored;
    return trace_open(path, &trace, &ignored) && has_module(state, trace_defs(trace));
}

// The same figure as the report's. A recording that lacks it gets this machine's price.
static double slowdown_of(const struct function_row *row, const struct report *report,
                          const struct prices *prices)
{
    if (isfinite(row->figures.trace_cost))
        return row->figures.trace_cost;
    double observed = isfinite(report->cost.observed) ? report->cost.observed : 0;
    double alone_s = report->run.wall_s / (1 + observed);
    return (double)row->figures.calls * traced_ns(prices) * 1e-9 / alone_s;
}

static json_t *describe_tracing(struct report *report, const struct prices *prices)
{
    json_t *functions = json_array();
    double sum = 0;
    report_sort(&report->functions, ORDER_CALLS);
    VECTOR_EACH (row, &report->functions) {
        if (strcmp(row->kind, "function") != 0 || !(report->run.wall_s > 0))
            continue;
        double slowdown = slowdown_of(row, report, prices);
        sum += slowdown;
        json_array_append_new(functions,
                              json_pack("{so sI sb sf sf}", "name", doctor_string(row->label),
                                        "calls", (json_int_t)row->figures.calls, "calls_exact",
                                        row->figures.calls_exact, "calls_per_s",
                                        (double)row->figures.calls / report->run.wall_s, "slowdown",
                                        slowdown));
    }
    return json_pack("{so so sf so}", "recording", doctor_string(report->path), "command",
                     doctor_string(report->run.command), "slowdown", sum, "functions", functions);
}

bool doctor_add_tracing(json_t *program, const char *recording, const struct prices *prices,
                        struct weft_error *err)
{
    const json_t *module = json_array_get(json_object_get(program, "modules"), 0);
    WEFT_SCOPED(memory_drop) char *newest = NULL;
    if (!recording &&
        (!module || !trace_find_newest_with(".", records_module, module, &newest, err)))
        return true;
    WEFT_SCOPED(report_fini) struct report report = {0};
    if (!report_open(recording ? recording : newest, NULL, &report, err))
        return false;
    if (!module || !has_module(module, trace_defs(report.trace)))
        return weft_fail(err, WEFT_ERR_USAGE,
                         "%s is a recording of another program, or of another build of %s",
                         report.path, text_of(program, "path"));
    json_object_set_new(program, "tracing", describe_tracing(&report, prices));
    return true;
}

static void add_price(struct grid *grid, const char *what, double ns, bool measured)
{
    grid_text(grid, what);
    if (ns < 100)
        grid_printf(grid, "%.1f", ns);
    else
        grid_word(grid, MARK_NONE, word_count((uint64_t)ns));
    grid_text(grid, measured ? NULL : "estimated");
}

void doctor_print_prices(struct page *page, const json_t *machine)
{
    const json_t *prices = json_object_get(machine, "prices");
    const json_t *hooked = json_object_get(prices, "hooked_ns");
    bool probes = flag_of(prices, "calibrated"), samples = flag_of(prices, "samples_calibrated");
    page_gap(page);
    struct grid grid = grid_over(page, (const char *[]){"<price of", ">ns", "<", NULL});
    add_price(&grid, "a traced call", real_of(prices, "traced_ns"), probes);
    add_price(&grid, "a counted call", real_of(prices, "counted_ns"), probes);
    add_price(&grid, "a counted call, among 1,000 functions",
              real_of(prices, "counted_ns") + real_of(prices, "scattered_ns"), probes);
    add_price(&grid, "a counted mutex call", real_of(hooked, "mutex"), probes);
    add_price(&grid, "a counted and timed read or write",
              real_of(hooked, "io") + real_of(prices, "timed_ns"), probes);
    add_price(&grid, "a counted OpenMP region, or a member", real_of(hooked, "omp_parallel"),
              false);
    add_price(&grid, "an event of a traced runtime call", real_of(prices, "event_ns"), probes);
    add_price(&grid, "an event, to the monitor", real_of(prices, "monitor_ns"), false);
    add_price(&grid, "a timer sample", real_of(prices, "sample_ns"), samples);
    add_price(&grid, "a sampled thread's context switch", real_of(prices, "switch_ns"), samples);
    grid_print(&grid);
}

// To two digits, which is all that a price is good for.
static struct word word_rate(double per_s)
{
    double unit = per_s < 100 ? 1 : pow(10, floor(log10(per_s)) - 1);
    return word_count((uint64_t)fmin(round(per_s / unit) * unit, 1e18));
}

static void print_budgets(struct page *page, const json_t *program)
{
    bool calibrated = flag_of(json_object_get(program, "prices"), "calibrated");
    page_paragraph(page, STYLE_BOLD, "Cost     ",
                   "Calls a second on each thread, if a whole budget went to them%s:",
                   calibrated ? "" : ", at guessed prices");
    page_gap(page);
    struct grid grid = grid_over(page, (const char *[]){">budget", ">traced", ">counted", NULL});
    const json_t *rates;
    EACH_IN (rates, program, "budgets") {
        grid_printf(&grid, "%g%%", 100 * real_of(rates, "budget"));
        grid_word(&grid, MARK_NONE, word_rate(real_of(rates, "traced_per_s")));
        grid_word(&grid, MARK_NONE, word_rate(real_of(rates, "counted_per_s")));
    }
    grid_print(&grid);
}

static void print_dearest(struct page *page, const json_t *tracing)
{
    static const char *const headings[] = {">slowdown", ">calls", ">a second", "*function", NULL};
    struct grid grid = grid_over(page, headings);
    for (size_t i = 0; i < length_of(tracing, "functions") && i < FUNCTIONS_SHOWN; i++) {
        const json_t *function = json_array_get(json_object_get(tracing, "functions"), i);
        grid_word(&grid, MARK_NONE, word_percent(real_of(function, "slowdown")));
        grid_word(&grid, flag_of(function, "calls_exact") ? MARK_NONE : MARK_ABOUT,
                  word_count(number_of(function, "calls")));
        grid_word(&grid, MARK_NONE, word_rate(real_of(function, "calls_per_s")));
        grid_text(&grid, text_of(function, "name"));
    }
    grid_print(&grid);
    page_legend(page);
}

void doctor_print_tracing(struct page *page, const json_t *program)
{
    if (!flag_of(program, "measurable") || flag_of(program, "launcher"))
        return;
    page_gap(page);
    print_budgets(page, program);
    page_gap(page);
    const json_t *tracing = json_object_get(program, "tracing");
    if (!tracing) {
        page_paragraph(page, STYLE_BOLD, "Tracing  ",
                       "Each function's cost follows from its call rate, and there is no recording "
                       "of this build here. Make one with 'weft run', then ask again.");
        return;
    }
    size_t count = length_of(tracing, "functions");
    page_paragraph(page, STYLE_BOLD, "Tracing  ",
                   "Every call of the %s function%s that ran in %s would slow it by about %s.",
                   word_count(count).text, plural(count), text_of(tracing, "recording"),
                   word_percent(real_of(tracing, "slowdown")).text);
    if (count) {
        page_gap(page);
        print_dearest(page, tracing);
    }
}
