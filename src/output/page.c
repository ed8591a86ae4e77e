#include "output/page.h"

#include "base/text.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    PAGE_MIN_WIDTH = 60,
    COLUMN_GAP = 2,
    NAME_MIN_WIDTH = 10,
    OPTIONAL_MIN_WIDTH = 14,
};

static const char *const mark_signs[MARK_LIMIT] = {"", ">=", "<=", "~", "?"};

const char *mark_sign(enum mark mark)
{
    return mark_signs[mark];
}

struct page page_for(FILE *out)
{
    struct page page = {.out = out, .width = PAGE_MAX_WIDTH};
    int fd = fileno(out);
    if (fd < 0 || !isatty(fd))
        return page;
    const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
    page.colour = !(no_colour && *no_colour) && !(terminal && !strcmp(terminal, "dumb"));
    struct winsize size;
    if (!ioctl(fd, TIOCGWINSZ, &size) && size.ws_col && size.ws_col < PAGE_MAX_WIDTH)
        page.width = size.ws_col > PAGE_MIN_WIDTH ? size.ws_col : PAGE_MIN_WIDTH;
    return page;
}

static void put(struct page *page, enum style style, const char *text)
{
    static const char *const codes[] = {"", "1", "2", "33", "1;31"};
    if (page->colour && style != STYLE_PLAIN)
        fprintf(page->out, "\033[%sm%s\033[0m", codes[style], text);
    else
        fputs(text, page->out);
    page->written = true;
}

static char *format_printable(const char *format, va_list args)
{
    char *text;
    if (vasprintf(&text, format, args) < 0)
        return memory_text("(out of memory)");
    char *printable = text_printable(text);
    free(text);
    return printable;
}

void page_gap(struct page *page)
{
    if (page->written)
        fputc('\n', page->out);
}

void page_line(struct page *page, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    WEFT_SCOPED(memory_drop) char *text = format_printable(format, args);
    va_end(args);
    text_cut(text, page->width);
    put(page, style, text);
    fputc('\n', page->out);
}

void page_paragraph(struct page *page, enum style label_style, const char *label,
                    const char *format, ...)
{
    va_list args;
    va_start(args, format);
    WEFT_SCOPED(memory_drop) char *text = format_printable(format, args);
    va_end(args);
    put(page, label_style, label);
    size_t indent = strlen(label), used = indent;
    for (char *rest = text, *word; (word = strsep(&rest, " "));) {
        text_shorten(word, page->width - indent);
        size_t width = text_width(word);
        if (used > indent && used + 1 + width > page->width) {
            fprintf(page->out, "\n%*s", (int)indent, "");
            used = indent;
        }
        fprintf(page->out, "%s%s", used > indent ? " " : "", word);
        used += width + (used > indent);
    }
    fputc('\n', page->out);
}

bool page_legend(struct page *page)
{
    static const char *const meanings[MARK_LIMIT] = {
        "", "some calls were not measured", "may include unmeasured calls", "estimate", "no bound"};
    char text[128] = "", *end = text;
    for (size_t mark = MARK_NONE + 1; mark < MARK_LIMIT; mark++) {
        if (page->marks_used[mark])
            end +=
                sprintf(end, "%s%s %s", end > text ? "   " : "", mark_signs[mark], meanings[mark]);
        page->marks_used[mark] = false;
    }
    if (*text)
        page_line(page, STYLE_DIM, "%s", text);
    return *text;
}

struct grid grid_over(struct page *page, const char *const *headings)
{
    struct grid grid = {.page = page, .headings = headings};
    for (; headings[grid.column_count] && grid.column_count < GRID_MAX_COLUMNS; grid.column_count++)
        grid_text(&grid, headings[grid.column_count] + 1);
    return grid;
}

void grid_text(struct grid *grid, const char *text)
{
    vector_push(&grid->cells, text_printable(text ? text : ""));
}

void grid_printf(struct grid *grid, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vector_push(&grid->cells, format_printable(format, args));
    va_end(args);
}

void grid_word(struct grid *grid, enum mark mark, struct word word)
{
    mark = *word.text ? mark : MARK_NONE;
    grid->page->marks_used[mark] = true;
    grid_printf(grid, "%s%s", mark_signs[mark], word.text);
}

static void measure(const struct grid *grid, size_t *widths)
{
    size_t total = 0;
    for (size_t column = 0; column < grid->column_count; column++) {
        for (size_t i = column + grid->column_count; i < grid->cells.count;
             i += grid->column_count) {
            size_t width = text_width(grid->cells.items[i]);
            widths[column] = width > widths[column] ? width : widths[column];
        }
        if (!widths[column])
            continue;
        size_t heading = strlen(grid->cells.items[column]);
        widths[column] = heading > widths[column] ? heading : widths[column];
        widths[column] = widths[column] > PAGE_MAX_WIDTH ? PAGE_MAX_WIDTH : widths[column];
        total += widths[column] + (total ? COLUMN_GAP : 0);
    }
    for (size_t column = grid->column_count; column-- && total > grid->page->width;) {
        if (*grid->headings[column] != '?' || !widths[column])
            continue;
        size_t excess = total - grid->page->width;
        bool stays = widths[column] >= excess + OPTIONAL_MIN_WIDTH;
        total -= stays ? excess : widths[column] + COLUMN_GAP;
        widths[column] = stays ? widths[column] - excess : 0;
    }
    for (; total > grid->page->width; total--) {
        size_t *widest = NULL;
        for (size_t column = 0; column < grid->column_count; column++)
            if (*grid->headings[column] == '*' && (!widest || widths[column] >= *widest))
                widest = &widths[column];
        if (!widest || *widest <= NAME_MIN_WIDTH)
            break;
        --*widest;
    }
}

static void print_row(const struct grid *grid, const size_t *widths, char **cells, bool is_heading)
{
    size_t spaces = 0; // owed, so that no line ends in them
    for (size_t column = 0; column < grid->column_count; column++) {
        if (!widths[column])
            continue;
        size_t indent = strspn(cells[column], " ");
        if (*grid->headings[column] == '?')
            text_cut(cells[column], widths[column]);
        else if (indent < widths[column])
            text_shorten(cells[column] + indent, widths[column] - indent);
        size_t width = text_width(cells[column]);
        size_t padding = widths[column] > width ? widths[column] - width : 0;
        bool to_the_right = *grid->headings[column] == '>';
        spaces += to_the_right ? padding : 0;
        if (*cells[column]) {
            fprintf(grid->page->out, "%*s", (int)spaces, "");
            put(grid->page, is_heading ? STYLE_DIM : STYLE_PLAIN, cells[column]);
            spaces = 0;
        }
        spaces += COLUMN_GAP + (to_the_right ? 0 : padding);
    }
    fputc('\n', grid->page->out);
}

void grid_print(struct grid *grid)
{
    size_t widths[GRID_MAX_COLUMNS] = {0}, columns = grid->column_count;
    measure(grid, widths);
    for (size_t i = 0; grid->cells.count > columns && i + columns <= grid->cells.count;
         i += columns)
        print_row(grid, widths, grid->cells.items + i, i == 0);
    VECTOR_EACH (cell, &grid->cells)
        free(*cell);
    vector_fini(&grid->cells);
}
