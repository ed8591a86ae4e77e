// The report as text, section by section.
#pragma once

#include "analysis/report.h"
#include "output/page.h"

struct text_options {
    unsigned sections; // a bit for each of text_sections
    size_t rows;       // of each table; SIZE_MAX for all, and 0 to leave the choice
};

struct text_section {
    const char *name;
    // Returns false, having printed nothing, when there is nothing to show.
    bool (*print)(struct page *page, const struct report *report, size_t rows);
};

#define TEXT_SECTION_COUNT 29
#define TEXT_ALL_SECTIONS ((1u << TEXT_SECTION_COUNT) - 1)
#define TEXT_DIAGNOSED_SECTIONS 0x3fu // the first ones show the diagnosis
extern const struct text_section text_sections[TEXT_SECTION_COUNT];

unsigned text_section_bit(const char *name); // 0 if there is none

// The caller checks the stream for errors.
void text_print_report(const struct report *report, const struct text_options *options, FILE *out);
