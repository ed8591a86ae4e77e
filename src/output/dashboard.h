// One frame of `weft top`, as lines on a page. It knows nothing of terminals.
#pragma once

#include "analysis/glance.h"
#include "output/page.h"

enum pane {
    PANE_OVERVIEW,
    PANE_THREADS,
    PANE_FUNCTIONS,
    PANE_LOCKS,
    PANE_TRAFFIC,
    PANE_STANCES,
    PANE_SEARCH,
    PANE_COST,
    PANE_LIMIT
};

extern const char *const pane_names[PANE_LIMIT];

#define DASHBOARD_CURSOR '>' // starts the line of the chosen function, and no other

struct dashboard {
    const struct report *report;
    const struct glance *glance;
    enum pane pane;
    size_t rows;                  // of each table
    size_t height;                // that the overview is to fit into; 0 for any
    const struct hot_row *chosen; // or NULL
};

// The lines that stay on top, and those that may scroll.
void dashboard_print_head(struct page *page, const struct dashboard *dashboard);
void dashboard_print_pane(struct page *page, const struct dashboard *dashboard);
