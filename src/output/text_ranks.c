// Ranks and their calls: the lines of the first screen, and the sections on both.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_MODEL_COLUMNS = 6,
    RANK_COLUMNS_BEFORE = 3,
};

#define NOTABLE_SETUP_SHARE 0.1 // of the time in runtimes

static const char *sign_of(struct page *page, enum mark mark)
{
    page->marks_used[mark] = true;
    return mark_sign(mark);
}

// "mpi", or "ga, armci and mpi".
static char *models_text(const struct balance_row *balance)
{
    char *text = memory_text("");
    for (size_t i = balance->models.count; i--;) {
        char *longer = memory_printf("%s%s%s", text,
                                     !*text ? ""
                                     : i    ? ", "
                                            : " and ",
                                     model_title(balance->models.items[i].model).text);
        free(text);
        text = longer;
    }
    return text;
}

static void print_balance(struct page *page, const struct balance_row *balance)
{
    WEFT_SCOPED(memory_drop) char *models = models_text(balance);
    const char *sign = sign_of(page, mark_for(balance->verdict.accuracy));
    char setup[96] = "", spread[256] = "";
    if (balance->setup_s > NOTABLE_SETUP_SHARE * balance->communication_s)
        snprintf(setup, sizeof setup, " (%s start-up and local calls)",
                 word_percent(balance->share * balance->setup_s / balance->communication_s).text);
    if (balance->ranks > 1)
        snprintf(spread, sizeof spread, ", from %s%s on rank %s to %s%s on rank %s", sign,
                 word_percent(balance->share_min).text, word_rank(balance->least).text, sign,
                 word_percent(balance->share_max).text, word_rank(balance->most).text);
    page_paragraph(page, STYLE_DIM, "Ranks    ", "%s%s of the time in %s%s%s", sign,
                   word_percent(balance->share).text, models, setup, spread);
}

static char *add_volume(char *text, char *end, const char *sign, struct volume volume,
                        const char *one, const char *several)
{
    if (!volume.count)
        return end;
    end += sprintf(end, "%s%s%s %s", end > text ? ", " : "", sign, word_count(volume.count).text,
                   volume.count == 1 ? one : several);
    return end + (volume.bytes ? sprintf(end, " (%s)", word_bytes(volume.bytes).text) : 0);
}

static void print_traffic_line(struct page *page, const struct communication *all)
{
    struct volume collectives = {0}, accesses = {0};
    bool collectives_exact = true, accesses_exact = true;
    VECTOR_EACH (row, &all->sizes) {
        bool is_access = row->traffic_kind == TRAFFIC_ACCESS;
        if (row->inner || row->traffic_kind == TRAFFIC_SENT)
            continue;
        volume_add(is_access ? &accesses : &collectives, row->volume.count, row->volume.bytes);
        *(is_access ? &accesses_exact : &collectives_exact) &= row->exact;
    }
    char text[512] = "", *end = text;
    collectives.bytes = 0; // which mean little without the operation
    end = add_volume(text, end,
                     sign_of(page, mark_unless(all->messages.exact || !all->messages.sent.count)),
                     all->messages.sent, "message", "messages");
    end = add_volume(text, end, sign_of(page, mark_unless(accesses_exact)), accesses,
                     "one-sided access", "one-sided accesses");
    add_volume(text, end, sign_of(page, mark_unless(collectives_exact)), collectives,
               "collective call", "collective calls");
    if (*text)
        page_paragraph(page, STYLE_DIM, "Traffic  ", "%s", text);
}

void print_rank_lines(struct page *page, const struct report *report)
{
    const struct balance_row *balance = &report->communication.balance;
    if (balance->models.count && isfinite(balance->share))
        print_balance(page, balance);
    print_traffic_line(page, &report->communication);
}

static int compare_shares(const void *left, const void *right)
{
    const struct rank_row *a = *(const struct rank_row *const *)left;
    const struct rank_row *b = *(const struct rank_row *const *)right;
    double first = fmax(a->communication_share, 0), second = fmax(b->communication_share, 0);
    return first != second ? (first > second) - (first < second) : (a > b) - (a < b);
}

// All in order, or else those with the least and the most communication.
static const struct rank_row **choose_ranks(const struct communication *all, size_t rows)
{
    size_t count = all->ranks.count;
    const struct rank_row **order = memory_zeroed(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = &all->ranks.items[i];
    if (rows < count) {
        qsort(order, count, sizeof *order, compare_shares);
        memmove(order + (rows + 1) / 2, order + count - rows / 2, rows / 2 * sizeof *order);
    }
    return order;
}

static double model_time(const struct rank_row *rank, const char *model)
{
    VECTOR_EACH (row, &rank->models)
        if (!strcmp(row->model, model))
            return row->self_s;
    return NAN;
}

static void add_mean_rank(struct grid *grid, const struct report *report, size_t models)
{
    const struct balance_row *balance = &report->communication.balance;
    enum mark mark = mark_for(balance->verdict.accuracy);
    double ranks = (double)balance->ranks;
    grid_text(grid, "mean");
    grid_text(grid, NULL);
    grid_word(grid, report->time.estimated_states >> STATE_RUNNING & 1 ? MARK_ABOUT : MARK_NONE,
              word_seconds(balance->computing_s / ranks));
    for (size_t i = models; i--;)
        grid_word(grid, mark, word_seconds(balance->models.items[i].self_s / ranks));
    grid_word(grid, mark, word_percent(models ? balance->share : NAN));
    grid_text(grid, NULL);
    grid_text(grid, NULL);
}

static void print_rank_times(struct page *page, const struct report *report,
                             const struct rank_row *const *ranks, size_t rows)
{
    const struct balance_row *balance = &report->communication.balance;
    size_t models = at_most(balance->models.count, MAX_MODEL_COLUMNS), count = RANK_COLUMNS_BEFORE;
    const char *headings[GRID_MAX_COLUMNS + 1] = {">rank", ">lasted", ">computing"};
    char titles[MAX_MODEL_COLUMNS][sizeof(struct word) + 8];
    for (size_t i = models; i--;) {
        snprintf(titles[i], sizeof titles[i], ">in %s",
                 model_title(balance->models.items[i].model).text);
        headings[count++] = titles[i];
    }
    headings[count++] = ">share";
    headings[count++] = "<ending";
    headings[count] = "?host";
    struct grid grid = grid_over(page, headings);
    for (size_t i = 0; i < rows; i++) {
        const struct rank_row *rank = ranks[i];
        enum mark mark = mark_for(rank->verdict.accuracy);
        grid_word(&grid, MARK_NONE, word_rank(rank->id));
        grid_word(&grid, MARK_NONE, word_seconds(rank->end_s - rank->begin_s));
        grid_word(&grid, rank->time.estimated_states >> STATE_RUNNING & 1 ? MARK_ABOUT : MARK_NONE,
                  word_seconds(rank->computing_s));
        for (size_t model = models; model--;)
            grid_word(&grid, mark,
                      word_seconds(model_time(rank, balance->models.items[model].model)));
        grid_word(&grid, mark, word_percent(models ? rank->communication_share : NAN));
        if (rank->aborted)
            grid_printf(&grid, "aborted with code %" PRId64, rank->abort_code);
        else
            grid_text(&grid, ending_word(rank->ending, rank->exit_status, rank->signal).text);
        grid_text(&grid, rank->host);
    }
    if (balance->ranks > 2)
        add_mean_rank(&grid, report, models);
    grid_print(&grid);
}

static void add_volume_cells(struct grid *grid, enum mark mark, struct volume volume)
{
    grid_word(grid, mark, count_unless_zero(volume.count));
    grid_word(grid, mark, volume.count ? word_bytes(volume.bytes) : (struct word){""});
}

static void print_rank_traffic(struct page *page, const struct report *report,
                               const struct rank_row *const *ranks, size_t rows)
{
    static const char *const two_sided[] = {">rank",      ">sent",     ">bytes",
                                            ">received",  ">bytes",    ">collectives",
                                            ">bytes out", ">bytes in", NULL};
    static const char *const one_sided[] = {">rank",    ">puts",  ">bytes",     ">gets",  ">bytes",
                                            ">atomics", ">bytes", ">as target", ">bytes", NULL};
    const struct communication *all = &report->communication;
    if (all->message_pairs.count || all->collectives.count) {
        page_gap(page);
        struct grid grid = grid_over(page, two_sided);
        for (size_t i = 0; i < rows; i++) {
            enum mark mark = mark_unless(ranks[i]->traffic_exact);
            grid_word(&grid, MARK_NONE, word_rank(ranks[i]->id));
            add_volume_cells(&grid, mark, ranks[i]->sent);
            add_volume_cells(&grid, mark, ranks[i]->received);
            grid_word(&grid, mark, count_unless_zero(ranks[i]->collectives));
            grid_word(&grid, mark, bytes_unless_zero(ranks[i]->collective_sent_bytes));
            grid_word(&grid, mark, bytes_unless_zero(ranks[i]->collective_received_bytes));
        }
        grid_print(&grid);
    }
    if (!all->rma.count)
        return;
    bool all_exact = !report->selection.active;
    VECTOR_EACH (row, &all->rma)
        all_exact &= row->exact;
    page_gap(page);
    struct grid grid = grid_over(page, one_sided);
    for (size_t i = 0; i < rows; i++) {
        grid_word(&grid, MARK_NONE, word_rank(ranks[i]->id));
        for (size_t op = 0; op < ACCESS_LIMIT; op++)
            add_volume_cells(&grid, mark_unless(ranks[i]->traffic_exact), ranks[i]->accesses[op]);
        add_volume_cells(&grid, mark_unless(all_exact), ranks[i]->targeted);
    }
    grid_print(&grid);
}

static void print_jobs(struct page *page, const struct communication *all, size_t rows)
{
    static const char *const headings[] = {">job",     ">ranks",   "*missing", "*killed",
                                           "*aborted", "*program", NULL};
    rows = at_most(all->jobs.count, rows);
    print_title(page, "Jobs", rows, all->jobs.count);
    struct grid grid = grid_over(page, headings);
    for (const struct job_row *job = all->jobs.items; rows--; job++) {
        grid_word(&grid, MARK_NONE, word_count(job->job));
        grid_word(&grid, MARK_NONE, word_count(job->ranks));
        grid_text(&grid, job->missing);
        grid_text(&grid, job->crashed);
        grid_text(&grid, job->aborted);
        grid_text(&grid, job->name);
    }
    grid_print(&grid);
}

bool print_ranks(struct page *page, const struct report *report, size_t rows)
{
    const struct communication *all = &report->communication;
    if (!all->ranks.count)
        return false;
    if (all->jobs.count > 1)
        print_jobs(page, all, rows);
    rows = at_most(all->ranks.count, rows);
    print_title(
        page, rows < all->ranks.count ? "Ranks with the least and the most communication" : "Ranks",
        rows, all->ranks.count);
    WEFT_SCOPED(memory_drop) const struct rank_row **ranks = choose_ranks(all, rows);
    print_rank_times(page, report, ranks, rows);
    print_rank_traffic(page, report, ranks, rows);
    return true;
}

size_t count_call_sites(const struct report *report, bool inner)
{
    size_t count = 0;
    VECTOR_EACH (site, &report->communication.call_sites)
        count += site->inner == inner;
    return count;
}

void print_call_grid(struct page *page, const struct report *report, size_t rows, bool inner)
{
    static const char *const headings[] = {">time",  ">share", ">min",  ">max",  ">on",
                                           ">calls", ">bytes", "*call", "*from", NULL};
    const struct balance_row *balance = &report->communication.balance;
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (site, &report->communication.call_sites) {
        if (site->inner != inner)
            continue;
        if (!rows--)
            break;
        enum mark mark = mark_for(site->verdict.accuracy);
        bool spread = balance->ranks > 1 && site->ranks;
        grid_word(&grid, mark, word_seconds(site->total_s));
        grid_word(&grid, mark, word_percent(site->total_s / report->time.measured_s));
        grid_word(&grid, mark,
                  word_seconds(spread && site->ranks > 1 ? site->over_ranks.min_s : NAN));
        grid_word(&grid, mark,
                  word_seconds(spread && site->ranks > 1 ? site->over_ranks.max_s : NAN));
        grid_word(&grid, MARK_NONE, spread ? word_rank(site->most) : (struct word){""});
        grid_word(&grid, mark_for(site->calls_accuracy),
                  word_calls(site->calls, site->calls_accuracy));
        grid_word(&grid, mark_unless(site->traffic_exact),
                  bytes_unless_zero(site->bytes > site->received_bytes ? site->bytes
                                                                       : site->received_bytes));
        grid_text(&grid, site->name);
        grid_text(&grid, site->at.label);
    }
    grid_print(&grid);
}

static void print_polling(struct page *page, const struct communication *all, size_t rows)
{
    static const char *const headings[] = {">looping", ">longest", ">loops", ">in polls",
                                           ">polls",   "*call",    "*from",  NULL};
    rows = at_most(all->polling.count, rows);
    print_title(page, "Polling loops", rows, all->polling.count);
    struct grid grid = grid_over(page, headings);
    for (const struct polling_row *row = all->polling.items; rows--; row++) {
        grid_word(&grid, mark_unless(row->exact), word_seconds(row->loops_s));
        grid_word(&grid, mark_unless(row->exact), word_seconds(row->longest_s));
        grid_word(&grid, mark_unless(row->exact), word_count(row->loops));
        grid_word(&grid, mark_unless(row->polls_exact), word_seconds(row->polls_s));
        grid_word(&grid, mark_unless(row->polls_exact), word_count(row->polls));
        grid_text(&grid, row->name);
        grid_text(&grid, row->at.label);
    }
    grid_print(&grid);
}

bool print_calls(struct page *page, const struct report *report, size_t rows)
{
    for (int inner = 0; inner <= 1; inner++) {
        size_t count = count_call_sites(report, inner);
        if (!count)
            continue;
        print_title(page,
                    inner ? "Calls that those made to the layers below"
                          : "Communication calls by site",
                    at_most(count, rows), count);
        print_call_grid(page, report, rows, inner);
    }
    if (report->communication.polling.count)
        print_polling(page, &report->communication, rows);
    return report->communication.call_sites.count;
}
