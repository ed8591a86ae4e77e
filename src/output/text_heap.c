// Heap use.
#include "output/parts.h"

#include <math.h>

#define PATH_INDENT ((size_t)42) // the most that the figures before a path take
#define MOST_PATH_LINES 4
#define MOST_PERCENT 999
#define HEAP_HEADINGS ">allocations", ">+-", ">bytes", ">peak", ">+-", ">never freed", ">+-"

static struct word word_of_bytes(const struct heap_figure *figure)
{
    return figure->value < 0 ? (struct word){""} : word_bytes((uint64_t)figure->value);
}

static struct word word_of_count(const struct heap_figure *figure)
{
    return word_calls((uint64_t)figure->value,
                      figure->error > 0 ? ACCURACY_ESTIMATE : ACCURACY_EXACT);
}

static struct word word_of_error(const struct heap_figure *figure)
{
    return figure->error > 0 ? word_bytes((uint64_t)fmin(figure->error, 0x1p62))
                             : (struct word){""};
}

// Its error, as a share of it.
static struct word word_of_share(const struct heap_figure *figure)
{
    struct word word = {""};
    double percent = ceil(100 * figure->error / (double)figure->value);
    if (percent > MOST_PERCENT)
        snprintf(word.text, sizeof word.text, ">%d%%", MOST_PERCENT);
    else if (percent > 0)
        snprintf(word.text, sizeof word.text, "%.0f%%", percent);
    return word;
}

static void add_bytes(struct grid *grid, const struct heap_figure *figure)
{
    grid_word(grid, mark_for(figure->accuracy), word_of_bytes(figure));
}

static void add_level(struct grid *grid, const struct heap_figure *figure)
{
    add_bytes(grid, figure);
    grid_word(grid, MARK_NONE, word_of_error(figure));
}

static void add_count(struct grid *grid, const struct heap_figure *figure)
{
    grid_word(grid, mark_for(figure->accuracy), word_of_count(figure));
}

static void add_heap_figures(struct grid *grid, const struct heap_figures *figures)
{
    add_count(grid, &figures->allocations);
    grid_word(grid, MARK_NONE, word_of_share(&figures->allocations));
    add_bytes(grid, &figures->bytes);
    add_level(grid, &figures->peak);
    add_level(grid, &figures->never_freed);
}

static const char *sign_of(struct page *page, const struct heap_figure *figure)
{
    page->marks_used[mark_for(figure->accuracy)] = true;
    return mark_sign(mark_for(figure->accuracy));
}

static char *level_text(struct page *page, const struct heap_figure *figure)
{
    if (figure->value < 0)
        return memory_text("not known");
    return memory_printf("%s%s%s%s", sign_of(page, figure), word_of_bytes(figure).text,
                         figure->error > 0 ? " +-" : "", word_of_error(figure).text);
}

void print_heap_line(struct page *page, const struct report *report)
{
    const struct heap_figures *all = &report->heap.summary.figures;
    if (!report->heap.processes.count)
        return;
    WEFT_SCOPED(memory_drop) char *peak = level_text(page, &all->peak);
    WEFT_SCOPED(memory_drop) char *left = level_text(page, &all->never_freed);
    page_paragraph(page, STYLE_DIM, "Heap     ",
                   "%s%s%s%s allocation%s of %s%s; peak %s%s; never freed: %s",
                   sign_of(page, &all->allocations), word_of_count(&all->allocations).text,
                   all->allocations.error > 0 ? " +-" : "", word_of_share(&all->allocations).text,
                   plural((uint64_t)all->allocations.value), sign_of(page, &all->bytes),
                   word_of_bytes(&all->bytes).text, peak,
                   report->heap.processes.count > 1 ? " in one process" : "", left);
}

static void print_method(struct page *page, const struct heap_process_row *all)
{
    if (all->interval_bytes)
        page_paragraph(page, STYLE_DIM, "         ",
                       "The budget let %s be recorded: at worst one in every %s, and each larger "
                       "block.",
                       word_count(all->figures.recorded).text,
                       word_bytes(all->interval_bytes).text);
    if (all->stopped)
        page_paragraph(
            page, STYLE_WARNING, "         ",
            "The hooks cost too much and took turns, so blocks were not followed to their frees.");
    if (all->stray_frees)
        page_paragraph(page, STYLE_DIM, "         ",
                       "Left out: %s free%s of blocks from before a fork, or from while measuring "
                       "was off.",
                       word_count(all->stray_frees).text, plural(all->stray_frees));
}

static void print_by_process(struct page *page, const struct heap_tables *heap, size_t rows)
{
    static const char *const headings[] = {HEAP_HEADINGS, ">process", "*program", NULL};
    if (heap->processes.count < 2)
        return;
    rows = at_most(heap->processes.count, rows);
    print_title(page, "Heap by process", rows, heap->processes.count);
    struct grid grid = grid_over(page, headings);
    for (const struct heap_process_row *row = heap->processes.items; rows--; row++) {
        add_heap_figures(&grid, &row->figures);
        grid_word(&grid, MARK_NONE, word_process(row->pid, row->of));
        grid_text(&grid, row->name);
    }
    grid_print(&grid);
}

static void print_by_task(struct page *page, const struct heap_tables *heap, size_t rows)
{
    static const char *const headings[] = {HEAP_HEADINGS, "*task", NULL};
    rows = at_most(heap->tasks.count, rows);
    if (rows)
        print_title(page, "Heap by task", rows, heap->tasks.count);
    struct grid grid = grid_over(page, headings);
    for (const struct heap_task_row *row = heap->tasks.items; rows--; row++) {
        add_heap_figures(&grid, &row->figures);
        grid_text(&grid, row->entry);
    }
    grid_print(&grid);
}

static void print_by_thread(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {HEAP_HEADINGS, "*thread", NULL};
    const struct heap_tables *heap = &report->heap;
    // With one thread in each process, it would repeat what is above.
    if (!heap->threads.count ||
        (!heap->tasks.count && heap->threads.count <= heap->processes.count))
        return;
    rows = at_most(heap->threads.count, rows);
    print_title(page, heap->tasks.count ? "Heap by thread, outside tasks" : "Heap by thread", rows,
                heap->threads.count);
    struct grid grid = grid_over(page, headings);
    for (const struct heap_thread_row *row = heap->threads.items; rows--; row++) {
        add_heap_figures(&grid, &row->figures);
        add_thread_name(&grid, report, &row->id);
    }
    grid_print(&grid);
}

static void print_by_line(struct page *page, const struct heap_tables *heap, size_t rows)
{
    static const char *const headings[] = {HEAP_HEADINGS, "*allocated in", "?by", NULL};
    rows = at_most(heap->lines.count, rows);
    if (rows)
        print_title(page, "Heap by source line", rows, heap->lines.count);
    struct grid grid = grid_over(page, headings);
    for (const struct heap_place_row *row = heap->lines.items; rows--; row++) {
        add_heap_figures(&grid, &row->figures);
        grid_text(&grid, row->at.label);
        grid_text(&grid, row->allocator);
    }
    grid_print(&grid);
}

// A long path goes on in further rows, unless the page is brief.
static void add_path(struct grid *grid, const struct heap_place_row *row)
{
    static const char joint[] = " < ";
    bool is_plain = !row->allocator || !strcmp(row->allocator, "malloc");
    WEFT_SCOPED(memory_drop)
    char *whole = is_plain ? NULL : memory_printf("%s%s%s", row->allocator, joint, row->path);
    const char *path = whole ? whole : row->path;
    size_t width =
        grid->page->width > 2 * PATH_INDENT ? grid->page->width - PATH_INDENT : PATH_INDENT;
    for (size_t line = 1; !grid->page->brief && line < MOST_PATH_LINES && strlen(path) > width;
         line++) {
        const char *end = strstr(path, joint);
        for (const char *next; end && (next = strstr(end + 1, joint)) && next <= path + width;)
            end = next;
        if (!end)
            break;
        grid_printf(grid, "%.*s", (int)(end - path), path);
        for (size_t column = 1; column < grid->column_count; column++)
            grid_text(grid, NULL);
        path = end + 1;
    }
    grid_text(grid, path);
}

static void print_by_path(struct page *page, const struct heap_tables *heap, size_t rows)
{
    static const char *const headings[] = {">allocations",        ">peak", ">+-", ">at peak",
                                           "?call < its callers", NULL};
    rows = at_most(heap->paths.count, rows);
    if (rows)
        print_title(page, "Heap by call path", rows, heap->paths.count);
    struct grid grid = grid_over(page, headings);
    for (const struct heap_place_row *row = heap->paths.items; rows--; row++) {
        add_count(&grid, &row->figures.allocations);
        add_level(&grid, &row->figures.peak);
        add_bytes(&grid, &row->figures.at_peak);
        add_path(&grid, row);
    }
    grid_print(&grid);
}

static int by_never_freed(const void *left, const void *right)
{
    const struct heap_place_row *a = *(const struct heap_place_row *const *)left;
    const struct heap_place_row *b = *(const struct heap_place_row *const *)right;
    int64_t ours = a->figures.never_freed.value, theirs = b->figures.never_freed.value;
    return ours != theirs ? (ours < theirs) - (ours > theirs) : (a > b) - (a < b);
}

static void print_never_freed(struct page *page, const struct heap_tables *heap, size_t rows)
{
    static const char *const headings[] = {">blocks", ">bytes", ">+-", "?call < its callers", NULL};
    VECTOR(const struct heap_place_row *) left = {0};
    VECTOR_EACH (row, &heap->paths)
        if (row->figures.never_freed_blocks.value > 0)
            vector_push(&left, row);
    vector_sort(&left, by_never_freed);
    rows = at_most(left.count, rows);
    if (rows)
        print_title(page, "Never freed", rows, left.count);
    struct grid grid = grid_over(page, headings);
    for (size_t i = 0; i < rows; i++) {
        add_count(&grid, &left.items[i]->figures.never_freed_blocks);
        add_level(&grid, &left.items[i]->figures.never_freed);
        add_path(&grid, left.items[i]);
    }
    grid_print(&grid);
    vector_fini(&left);
}

bool print_heap(struct page *page, const struct report *report, size_t rows)
{
    const struct heap_tables *heap = &report->heap;
    if (!heap->processes.count)
        return false;
    page_gap(page);
    print_heap_line(page, report);
    print_method(page, &heap->summary);
    print_by_process(page, heap, rows);
    print_by_task(page, heap, rows);
    print_by_thread(page, report, rows);
    print_by_line(page, heap, rows);
    print_by_path(page, heap, rows);
    print_never_freed(page, heap, rows);
    return true;
}
