#include "output/sections.h"

#include "format/defs.h"
#include "output/parts.h"

const struct text_section text_sections[TEXT_SECTION_COUNT] = {
    {"summary", print_summary}, {"functions", print_functions}, {"paths", print_paths},
    {"threads", print_threads}, {"regions", print_regions},     {"locks", print_locks},
    {"io", print_io},           {"processes", print_processes}, {"probes", print_probes},
    {"notes", print_notes},
};

// What the whole report can do without, because the summary has said it.
static bool adds_nothing(const struct text_section *section, const struct report *report)
{
    if (section->print == print_processes)
        return report->processes.count < 2;
    return section->print == print_notes && summary_note_count(report) == report->notes.count;
}

static bool has_section(unsigned sections, const char *name)
{
    for (size_t i = 0; i < TEXT_SECTION_COUNT; i++)
        if (!strcmp(text_sections[i].name, name))
            return sections >> i & 1;
    return false;
}

void text_print_report(const struct report *report, const struct text_options *options, FILE *out)
{
    struct page page = page_for(out);
    bool whole = options->sections == TEXT_ALL_SECTIONS;
    // No choice of sections hides that the figures are incomplete.
    if (!has_section(options->sections, "summary") && !has_section(options->sections, "notes"))
        VECTOR_EACH (note, &report->notes)
            if (note->rank == NOTE_LOST)
                print_note(&page, note);

    for (size_t i = 0; i < TEXT_SECTION_COUNT; i++) {
        const struct text_section *section = &text_sections[i];
        if (!(options->sections >> i & 1) || (whole && adds_nothing(section, report)))
            continue;
        if (!section->print(&page, report, options->rows) && !whole) {
            page_gap(&page);
            page_line(&page, STYLE_DIM, "There is nothing to show under '%s'.", section->name);
        }
        page_legend(&page);
    }
    if (whole) {
        page_gap(&page);
        page_paragraph(&page, STYLE_DIM, "Next: ",
                       "--show SECTION --rows all for a whole table; --from, --to, --thread or "
                       "--region for a part of the run; --json or --csv for scripts.");
    }
}
