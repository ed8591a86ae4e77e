// Laying out text for a terminal: lines, paragraphs and grids that stay inside its width.
// Everything that is printed through a page is made printable first.
#pragma once

#include "base/vector.h"
#include "output/words.h"

#include <stdio.h>

#define PAGE_MAX_WIDTH 100
#define GRID_MAX_COLUMNS 13

enum style {
    STYLE_PLAIN,
    STYLE_BOLD,
    STYLE_DIM,
    STYLE_WARNING,
    STYLE_ALARM,
};

enum mark { // how a figure stands to the truth
    MARK_NONE,
    MARK_AT_LEAST,
    MARK_AT_MOST,
    MARK_ABOUT,
    MARK_UNBOUNDED, // it lacks one part and may have another that is not its own
    MARK_LIMIT
};

const char *mark_sign(enum mark mark);

struct page {
    FILE *out;
    size_t width;
    bool colour;
    bool written;
    bool brief;       // leave out rows that say little
    bool has_summary; // so what that says is not said again
    bool marks_used[MARK_LIMIT];
};

// Colour needs a terminal, and an empty or unset NO_COLOR.
struct page page_for(FILE *out);

// An empty line, unless nothing has been printed yet.
void page_gap(struct page *page);
// One line, cut if need be.
void page_line(struct page *page, enum style style, const char *format, ...) WEFT_PRINTF(3);
// A paragraph that hangs from a label.
void page_paragraph(struct page *page, enum style label_style, const char *label,
                    const char *format, ...) WEFT_PRINTF(4);
// Explains the marks used since the last call, and returns whether there were any.
bool page_legend(struct page *page);

struct grid {
    struct page *page;
    const char *const *headings;
    size_t column_count;
    VECTOR(char *) cells;
};

// The headings end with NULL. Each starts with '>' for a column of figures, '<' for one of words,
// '*' for one of names, which are shortened to fit, or '?' for one that is cut to what is left. A
// column of empty cells is left out.
struct grid grid_over(struct page *page, const char *const *headings);

// Cells are added row by row.
void grid_text(struct grid *grid, const char *text); // NULL is empty
void grid_printf(struct grid *grid, const char *format, ...) WEFT_PRINTF(2);
void grid_word(struct grid *grid, enum mark mark, struct word word);

// Prints and frees the grid. One without rows prints nothing.
void grid_print(struct grid *grid);
