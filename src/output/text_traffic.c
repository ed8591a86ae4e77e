// The sections on what went from rank to rank: messages, collectives and one-sided accesses.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    MAX_NUMBERED_RANKS = 8, // a larger job's matrix is a map
    MAP_BLOCKS = 32,
    BRIEF_MAP_BLOCKS = 16,
    MAP_LABEL_EVERY = 4,
    JOBS_WITH_MATRIX = 2,
    BAR_WIDTH = 24,
};

struct matrix {
    size_t side, block; // each row and column is of `block` ranks
    uint64_t ranks, largest;
    bool exact, any;
    uint64_t bytes[MAP_BLOCKS][MAP_BLOCKS];
    bool used[MAP_BLOCKS][MAP_BLOCKS];
    bool known[MAP_BLOCKS]; // the row has a rank that was recorded and selected
};

static void matrix_fill(struct matrix *matrix, const struct communication *all,
                        const pair_rows *pairs, const struct job_row *job, size_t most_blocks)
{
    *matrix = (struct matrix){.ranks = job->ranks, .exact = true};
    matrix->block = (job->ranks + most_blocks - 1) / most_blocks;
    matrix->side = (job->ranks + matrix->block - 1) / matrix->block;
    VECTOR_EACH (rank, &all->ranks)
        if ((rank->id.job < 0 || (uint64_t)rank->id.job == job->job) &&
            (uint64_t)rank->id.rank < job->ranks)
            matrix->known[(size_t)rank->id.rank / matrix->block] = true;
    VECTOR_EACH (pair, pairs) {
        if (pair->inner || !pair->volume.count ||
            (pair->job >= 0 && (uint64_t)pair->job != job->job) ||
            (uint64_t)pair->from >= job->ranks || (uint64_t)pair->to >= job->ranks)
            continue;
        size_t row = (size_t)pair->from / matrix->block, column = (size_t)pair->to / matrix->block;
        matrix->bytes[row][column] += pair->volume.bytes;
        if (matrix->bytes[row][column] > matrix->largest)
            matrix->largest = matrix->bytes[row][column];
        matrix->any = matrix->used[row][column] = true;
        matrix->exact &= pair->exact;
    }
}

static void print_numbers(struct page *page, const struct matrix *matrix, const char *corner)
{
    char titles[MAX_NUMBERED_RANKS][8];
    const char *headings[MAX_NUMBERED_RANKS + 2] = {corner};
    for (unsigned i = 0; i < matrix->side && i < MAX_NUMBERED_RANKS; i++) {
        snprintf(titles[i], sizeof titles[i], ">to %u", i);
        headings[i + 1] = titles[i];
    }
    struct grid grid = grid_over(page, headings);
    for (size_t row = 0; row < matrix->side; row++) {
        if (!matrix->known[row])
            continue; // dashes would say that it sent nothing
        grid_printf(&grid, "%zu", row);
        for (size_t column = 0; column < matrix->side; column++)
            if (matrix->used[row][column] || !matrix->exact)
                grid_word(&grid, mark_unless(matrix->exact),
                          word_bytes(matrix->bytes[row][column]));
            else
                grid_text(&grid, "-");
    }
    grid_print(&grid);
}

static void print_map(struct page *page, const struct matrix *matrix, const char *corner)
{
    int margin = snprintf(NULL, 0, "%" PRIu64, matrix->ranks - 1);
    margin = margin > (int)strlen(corner) ? margin : (int)strlen(corner);
    char line[2 * MAP_BLOCKS + 32] = "", *end = line;
    for (size_t column = 0; column < matrix->side; column += MAP_LABEL_EVERY)
        end += sprintf(end, column + MAP_LABEL_EVERY < matrix->side ? "%-8zu" : "%zu",
                       column * matrix->block);
    page_line(page, STYLE_DIM, "%*s  %s", margin, corner, line);
    for (size_t row = 0; row < matrix->side; row++) {
        end = line;
        memset(line, ' ', sizeof line);
        for (size_t column = 0; column < matrix->side; column++) {
            if (!matrix->used[row][column])
                continue;
            end = line + 2 + 2 * column;
            *end++ = shade_of((double)matrix->bytes[row][column], (double)matrix->largest);
        }
        *end = '\0';
        page_line(page, STYLE_PLAIN, "%*zu%s", margin, row * matrix->block, line);
    }
    char block[64] = "";
    if (matrix->block > 1)
        snprintf(block, sizeof block, "A cell is %zu by %zu ranks. ", matrix->block, matrix->block);
    page->marks_used[mark_unless(matrix->exact)] = true;
    page_paragraph(page, STYLE_DIM, "",
                   "%s# is %s%s, a digit is tenths of that, and a dot is less.", block,
                   mark_sign(mark_unless(matrix->exact)), word_bytes(matrix->largest).text);
}

// `corner` is a heading of a grid.
static void print_matrices(struct page *page, const struct communication *all,
                           const pair_rows *pairs, size_t rows, const char *title,
                           const char *corner)
{
    WEFT_SCOPED(memory_drop) struct matrix *matrix = NEW(struct matrix);
    size_t shown = 0;
    bool is_narrow = page->width < 2 * MAP_BLOCKS + 16;
    for (size_t i = 0; i < at_most(all->jobs.count, rows); i++) {
        const struct job_row *job = &all->jobs.items[i];
        matrix_fill(matrix, all, pairs, job,
                    page->brief || is_narrow ? BRIEF_MAP_BLOCKS : MAP_BLOCKS);
        // With two ranks, the table of pairs says it all.
        if (!matrix->any || (page->brief && (job->ranks <= 2 || shown++ >= JOBS_WITH_MATRIX)))
            continue;
        page_gap(page);
        if (all->jobs.count > 1)
            page_line(page, STYLE_BOLD, "%s, in job %" PRIu64, title, job->job);
        else
            page_line(page, STYLE_BOLD, "%s", title);
        if (job->ranks <= MAX_NUMBERED_RANKS && (job->ranks + 1) * 11 <= page->width)
            print_numbers(page, matrix, corner);
        else
            print_map(page, matrix, corner + 1);
    }
}

static int compare_volumes(const void *left, const void *right)
{
    const struct pair_row *a = *(const struct pair_row *const *)left;
    const struct pair_row *b = *(const struct pair_row *const *)right;
    if (a->volume.bytes != b->volume.bytes)
        return a->volume.bytes > b->volume.bytes ? -1 : 1;
    return a < b ? -1 : 1;
}

static void add_peer(struct grid *grid, int64_t job, int64_t rank)
{
    grid_text(grid, rank < 0 ? "other" : word_rank((struct rank_name){job, rank}).text);
}

static void print_pairs(struct page *page, const pair_rows *pairs, bool inner, size_t rows,
                        const char *title)
{
    static const char *const of_messages[] = {">from", ">to",       "<",      ">messages", ">bytes",
                                              ">mean", ">received", "<model", NULL};
    static const char *const of_accesses[] = {">origin", ">target", "<access", ">count", ">bytes",
                                              ">mean",   ">",       "<model",  NULL};
    WEFT_SCOPED(memory_drop)
    const struct pair_row **order = memory_zeroed(pairs->count, sizeof *order);
    size_t count = 0;
    bool several_models = inner;
    VECTOR_EACH (pair, pairs) {
        if (pair->inner != inner)
            continue;
        order[count++] = pair;
        several_models |= strcmp(pair->model, order[0]->model) != 0;
    }
    if (!count)
        return;
    if (rows < count)
        qsort(order, count, sizeof *order, compare_volumes);
    WEFT_SCOPED(memory_drop)
    char *whole = memory_printf("%s%s", title, rows < count ? ", the most bytes first" : "");
    print_title(page, whole, at_most(count, rows), count);
    struct grid grid = grid_over(page, order[0]->op ? of_accesses : of_messages);
    for (size_t i = 0; i < at_most(count, rows); i++) {
        const struct pair_row *pair = order[i];
        enum mark mark = mark_unless(pair->exact);
        struct volume volume = pair->volume;
        add_peer(&grid, pair->job, pair->from);
        add_peer(&grid, pair->job, pair->to);
        grid_text(&grid, pair->op);
        grid_word(&grid, mark, count_unless_zero(volume.count));
        grid_word(&grid, mark, volume.count ? word_bytes(volume.bytes) : (struct word){""});
        grid_word(&grid, pair->exact ? MARK_NONE : MARK_ABOUT,
                  volume.count ? word_bytes(volume.bytes / volume.count) : (struct word){""});
        grid_word(
            &grid, mark_unless(pair->received_exact),
            count_unless_zero(pair->received.count != volume.count ? pair->received.count : 0));
        grid_text(&grid, several_models ? model_title(pair->model).text : NULL);
    }
    grid_print(&grid);
}

// Classes are powers of two, which decimal units would hide.
static struct word word_power(unsigned exponent)
{
    static const char *const units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    struct word word;
    snprintf(word.text, sizeof word.text, "%u %s", 1u << exponent % 10, units[exponent / 10]);
    return word;
}

static void print_sizes(struct page *page, const struct communication *all, enum traffic_kind kind,
                        const char *title)
{
    static const char *const of_messages[] = {">at least", ">under", ">messages", ">",
                                              ">",         ">bytes", "?",         NULL};
    static const char *const of_accesses[] = {">at least", ">under", ">puts", ">gets",
                                              ">atomics",  ">bytes", "?",     NULL};
    struct {
        uint64_t counts[ACCESS_LIMIT], all, bytes;
    } classes[SIZE_CLASS_LIMIT] = {0};
    uint64_t largest = 0;
    bool exact = true;
    VECTOR_EACH (row, &all->sizes) {
        if (row->traffic_kind != kind || row->inner)
            continue;
        classes[row->size_class].counts[row->access_class % ACCESS_LIMIT] += row->volume.count;
        classes[row->size_class].bytes += row->volume.bytes;
        uint64_t count = classes[row->size_class].all += row->volume.count;
        largest = count > largest ? count : largest;
        exact &= row->exact;
    }
    if (!largest)
        return;
    print_title(page, title, 0, 0);
    struct grid grid = grid_over(page, kind == TRAFFIC_SENT ? of_messages : of_accesses);
    for (unsigned i = 0; i < SIZE_CLASS_LIMIT; i++) {
        if (!classes[i].all)
            continue;
        char bar[BAR_WIDTH + 1] = "";
        memset(
            bar, '#',
            (size_t)fmin(round(BAR_WIDTH * (double)classes[i].all / (double)largest), BAR_WIDTH));
        grid_text(&grid, i ? word_power(i - 1).text : "0 B");
        grid_text(&grid, word_power(i).text);
        for (size_t op = 0; op < ACCESS_LIMIT; op++)
            grid_word(&grid, mark_unless(exact), count_unless_zero(classes[i].counts[op]));
        grid_word(&grid, mark_unless(exact), word_bytes(classes[i].bytes));
        grid_text(&grid, bar);
    }
    grid_print(&grid);
}

static void print_unmatched_sites(struct page *page, const struct communication *all, size_t rows)
{
    static const char *const headings[] = {">from",       ">to",   ">sends",   ">bytes", ">last at",
                                           ">rank ended", "*call", "*made in", NULL};
    rows = at_most(all->unmatched_sites.count, rows);
    if (!rows)
        return;
    print_title(page, "Those that were never received are among these sends", rows,
                all->unmatched_sites.count);
    struct grid grid = grid_over(page, headings);
    for (const struct unmatched_site_row *row = all->unmatched_sites.items; rows--; row++) {
        add_peer(&grid, row->job, row->sender);
        add_peer(&grid, row->job, row->receiver);
        grid_word(&grid, MARK_NONE, word_count(row->volume.count));
        grid_word(&grid, MARK_NONE, word_bytes(row->volume.bytes));
        grid_word(&grid, mark_unless(row->last_exact), word_seconds(row->last_s));
        grid_word(&grid, MARK_NONE, word_seconds(row->sender_end_s));
        grid_text(&grid, row->name);
        grid_text(&grid, row->at.label);
    }
    grid_print(&grid);
    const struct unmatched_site_row *latest = all->unmatched_sites.items;
    if (latest->volume.count == 1 && !latest->at.line)
        page_paragraph(page, STYLE_DIM, "",
                       "In a stripped program, a last, single send may be a static runtime's "
                       "farewell, which nobody is meant to receive. OpenCoarrays sends one to each "
                       "other image.");
}

static void print_unmatched(struct page *page, const struct communication *all, size_t rows,
                            bool is_late)
{
    static const char *const headings[] = {
        ">from",       ">to",      ">sends",        ">receives", ">never received",
        ">never sent", "<sent by", "*communicator", NULL};
    size_t shown = at_most(all->unmatched.count, rows);
    if (shown)
        print_title(page, "Unmatched messages", shown, all->unmatched.count);
    else
        page_gap(page);
    struct grid grid = grid_over(page, headings);
    for (const struct unmatched_row *row = all->unmatched.items; shown--; row++) {
        add_peer(&grid, row->job, row->sender);
        add_peer(&grid, row->job, row->receiver);
        grid_word(&grid, MARK_NONE, word_count(row->sends));
        grid_word(&grid, MARK_NONE, word_count(row->receives));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->unreceived));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->unsent));
        grid_text(&grid, row->inner ? "a runtime" : NULL);
        grid_text(&grid, row->label);
    }
    grid_print(&grid);
    print_unmatched_sites(page, all, rows);
    if (all->messages.unchecked && is_late)
        page_paragraph(
            page, STYLE_DIM, "",
            "Each rank was recorded for a slightly different time, so sends and receives "
            "need not add up.");
    else if (all->messages.unchecked)
        page_paragraph(page, STYLE_DIM, "",
                       "%s message%s could not be checked against the other end.",
                       word_count(all->messages.unchecked).text, plural(all->messages.unchecked));
    else if (!all->unmatched.count)
        page_line(page, STYLE_DIM, "No send or receive is unmatched.");
}

bool print_messages(struct page *page, const struct report *report, size_t rows)
{
    const struct communication *all = &report->communication;
    if (!all->message_pairs.count && !all->unmatched.count)
        return false;
    print_matrices(page, all, &all->message_pairs, rows, "Bytes of messages", ">from");
    print_pairs(page, &all->message_pairs, false, rows, "Messages");
    print_sizes(page, all, TRAFFIC_SENT, "Sizes of messages");
    print_pairs(page, &all->message_pairs, true, rows, "Messages of the layers below");
    print_unmatched(page, all, rows, report->run.attached);
    return true;
}

bool print_rma(struct page *page, const struct report *report, size_t rows)
{
    const struct communication *all = &report->communication;
    print_matrices(page, all, &all->rma, rows, "Bytes of one-sided accesses", ">origin");
    print_pairs(page, &all->rma, false, rows, "One-sided accesses");
    print_sizes(page, all, TRAFFIC_ACCESS, "Sizes of one-sided accesses");
    print_pairs(page, &all->inner_rma, true, rows, "Accesses of the layers below");
    return all->rma.count || all->inner_rma.count;
}

static void print_collective_grid(struct page *page, const struct collective_row *row, size_t rows,
                                  bool with_models)
{
    static const char *const headings[] = {">time",         ">calls", ">bytes out", ">bytes in",
                                           "*operation",    "<model", ">job",       ">ranks",
                                           "*communicator", NULL};
    struct grid grid = grid_over(page, headings);
    for (; rows--; row++) {
        enum mark mark = mark_unless(row->exact);
        grid_word(&grid, mark_for(row->accuracy), word_seconds(row->total_s));
        grid_word(&grid, mark, word_count(row->calls));
        grid_word(&grid, mark, bytes_unless_zero(row->sent_bytes));
        grid_word(&grid, mark, bytes_unless_zero(row->received_bytes));
        if (row->names[1])
            grid_printf(&grid, "%s, %s%s", row->names[0], row->names[1],
                        row->names[2] ? " and more" : "");
        else
            grid_text(&grid, row->call ? row->call : row->operation);
        grid_text(&grid, with_models ? model_title(row->model).text : NULL);
        grid_word(&grid, MARK_NONE, count_unless_zero(row->job < 0 ? 0 : (uint64_t)row->job));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->size));
        grid_text(&grid, row->label);
    }
    grid_print(&grid);
}

bool print_collectives(struct page *page, const struct report *report, size_t rows)
{
    const struct communication *all = &report->communication;
    bool with_models = all->balance.models.count > 1;
    size_t outer = 0;
    while (outer < all->collectives.count && !all->collectives.items[outer].inner)
        outer++;
    size_t inner = all->collectives.count - outer;
    if (outer) {
        print_title(page, "Collectives, summed over ranks", at_most(outer, rows), outer);
        print_collective_grid(page, all->collectives.items, at_most(outer, rows), with_models);
    }
    if (inner) {
        print_title(page, "Collectives of the layers below", at_most(inner, rows), inner);
        print_collective_grid(page, all->collectives.items + outer, at_most(inner, rows), true);
    }
    return all->collectives.count;
}
