// The section on windows: who reads, writes and updates which offsets.
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    DETAILED_WINDOWS = 3,
    STRIP_WIDTH = 32,
    LONG_OFFSET = 10000000, // two of these leave room for only half of it
};

struct range {
    uint64_t low, high;
};

// A dynamic window's offsets are addresses, which differ from one target to the next.
static struct range range_shown(const struct window_row *window, const struct access_row *of)
{
    struct range range = {UINT64_MAX, 0};
    VECTOR_EACH (row, &window->accesses) {
        if (window->has_addresses && row->target != of->target)
            continue;
        range.low = row->low < range.low ? row->low : range.low;
        range.high = row->high > range.high ? row->high : range.high;
    }
    return range;
}

// Each bin's bytes go to the cells that it overlaps.
static void add_strip(struct grid *grid, const struct window_row *window,
                      const struct access_row *row, size_t width)
{
    struct range range = range_shown(window, row);
    double cells[STRIP_WIDTH] = {0}, largest = 0;
    double scale = (double)width / fmax((double)(range.high - range.low), 1);
    for (size_t i = 0; i < row->bin_count; i++) {
        const struct bin_row *bin = &window->bins.items[row->first_bin + i];
        double from = (double)(bin->low - range.low) * scale,
               to = (double)(bin->high - range.low) * scale;
        for (size_t cell = 0; cell < width && to > from; cell++) {
            double overlap = fmin(to, (double)cell + 1) - fmax(from, (double)cell);
            cells[cell] += overlap > 1e-9 ? (double)bin->volume.bytes * overlap / (to - from) : 0;
            largest = fmax(largest, cells[cell]);
        }
    }
    char strip[STRIP_WIDTH + 1] = "";
    for (size_t cell = 0; cell < width; cell++)
        strip[cell] = (char)(cells[cell] > 0 ? shade_of(cells[cell], largest) : ' ');
    if (largest > 0)
        grid_printf(grid, "|%s|", strip);
    else
        grid_text(grid, NULL);
}

static int compare_bytes(const void *left, const void *right)
{
    const struct access_row *a = *(const struct access_row *const *)left;
    const struct access_row *b = *(const struct access_row *const *)right;
    if (a->volume.bytes != b->volume.bytes)
        return a->volume.bytes > b->volume.bytes ? -1 : 1;
    return a < b ? -1 : 1;
}

static struct word word_peer(int64_t rank)
{
    return rank < 0 ? (struct word){"other"} : word_rank((struct rank_name){UNKNOWN, rank});
}

static void print_accesses(struct page *page, const struct window_row *window, size_t rows)
{
    static const char *const headings[] = {">target",  ">origin", "<access", ">count", ">bytes",
                                           ">offsets", ">drawn",  "?where",  NULL};
    size_t count = window->accesses.count;
    WEFT_SCOPED(memory_drop) const struct access_row **order = memory_zeroed(count, sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = &window->accesses.items[i];
    bool is_tight = page->width < PAGE_MAX_WIDTH || window->has_addresses;
    VECTOR_EACH (row, &window->accesses)
        is_tight |= row->high > LONG_OFFSET;
    if (rows < count)
        qsort(order, count, sizeof *order, compare_bytes);
    WEFT_SCOPED(memory_drop) char *title = memory_printf("Window %s", window->label);
    print_title(page, title, at_most(count, rows), count);
    struct grid grid = grid_over(page, headings);
    for (size_t i = 0; i < at_most(count, rows); i++) {
        const struct access_row *row = order[i];
        struct word offsets;
        snprintf(offsets.text, sizeof offsets.text,
                 window->has_addresses ? "%#" PRIx64 "-%#" PRIx64 : "%" PRIu64 "-%" PRIu64,
                 row->low, row->high > row->low ? row->high - 1 : row->low);
        grid_word(&grid, MARK_NONE, word_peer(row->target));
        grid_word(&grid, MARK_NONE, word_peer(row->origin));
        grid_text(&grid, row->op);
        grid_word(&grid, mark_unless(row->exact), word_count(row->volume.count));
        grid_word(&grid, mark_unless(row->exact), word_bytes(row->volume.bytes));
        grid_word(&grid, row->range_exact ? MARK_NONE : MARK_ABOUT, offsets);
        grid_word(&grid, MARK_NONE, word_percent(row->coverage < 1 ? row->coverage : NAN));
        add_strip(&grid, window, row, is_tight ? STRIP_WIDTH / 2 : STRIP_WIDTH);
    }
    grid_print(&grid);
}

bool print_windows(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">accesses", ">bytes", ">size",   ">job",     ">ranks",
                                           "<model",    "<kind",  "*window", "?made in", NULL};
    const struct communication *all = &report->communication;
    size_t shown = at_most(all->windows.count, rows);
    while (page->brief && shown && !all->windows.items[shown - 1].volume.count)
        shown--;
    if (!shown)
        return false;
    print_title(page, "Windows", shown, all->windows.count);
    struct grid grid = grid_over(page, headings);
    for (const struct window_row *row = all->windows.items; row < all->windows.items + shown;
         row++) {
        grid_word(&grid, mark_unless(row->exact), word_count(row->volume.count));
        grid_word(&grid, mark_unless(row->exact), bytes_unless_zero(row->volume.bytes));
        grid_word(&grid, mark_unless(row->size_exact), bytes_unless_zero(row->size_bytes));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->job < 0 ? 0 : (uint64_t)row->job));
        grid_word(&grid, MARK_NONE, count_unless_zero(row->ranks));
        grid_printf(&grid, "%s%s", row->model ? model_title(row->model).text : "",
                    row->inner ? ", below" : "");
        grid_text(&grid, row->kind);
        grid_text(&grid, row->label);
        grid_text(&grid, row->name ? row->at.label : NULL);
    }
    grid_print(&grid);
    size_t detailed = page->brief ? at_most(shown, DETAILED_WINDOWS) : shown;
    for (size_t i = 0; i < detailed && all->windows.items[i].accesses.count; i++)
        print_accesses(page, &all->windows.items[i], rows);
    return true;
}
