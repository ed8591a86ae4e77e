#include "output/sections.h"

#include "format/defs.h"
#include "output/parts.h"

enum {
    WHOLE_REPORT_ROWS = 10,
    CHOSEN_SECTION_ROWS = 30,
};

const struct text_section text_sections[TEXT_SECTION_COUNT] = {
    {"summary", print_summary},
    {"findings", print_findings},
    {"whatif", print_predictions},
    {"efficiency", print_efficiency},
    {"waits", print_wait_states},
    {"critical", print_critical_path},
    {"stances", print_stances},
    {"search", print_search},
    {"ranks", print_ranks},
    {"calls", print_calls},
    {"messages", print_messages},
    {"collectives", print_collectives},
    {"rma", print_rma},
    {"windows", print_windows},
    {"memory", print_memory},
    {"tasks", print_tasks},
    {"functions", print_functions},
    {"samples", print_samples},
    {"paths", print_paths},
    {"threads", print_threads},
    {"regions", print_regions},
    {"locks", print_locks},
    {"io", print_io},
    {"counters", print_counters},
    {"heap", print_heap},
    {"processes", print_processes},
    {"cost", print_cost},
    {"probes", print_probes},
    {"notes", print_notes},
};

unsigned text_section_bit(const char *name)
{
    for (size_t i = 0; i < TEXT_SECTION_COUNT; i++)
        if (!strcmp(text_sections[i].name, name))
            return 1u << i;
    return 0;
}

static bool has_section(unsigned sections, const char *name)
{
    return sections & text_section_bit(name);
}

void text_print_report(const struct report *report, const struct text_options *options, FILE *out)
{
    struct page page = page_for(out);
    bool whole = options->sections == TEXT_ALL_SECTIONS;
    page.brief = whole && !options->rows;
    page.has_summary = has_section(options->sections, "summary");
    size_t rows = options->rows ? options->rows : whole ? WHOLE_REPORT_ROWS : CHOSEN_SECTION_ROWS;
    // No choice of sections hides that the figures are incomplete.
    if (!has_section(options->sections, "summary") && !has_section(options->sections, "notes")) {
        VECTOR_EACH (note, &report->notes)
            if (note->rank == NOTE_LOST)
                print_note(&page, note);
        if (report->run.live)
            page_line(&page, STYLE_WARNING, "Still running: these are the first %s.",
                      word_seconds(report->run.wall_s).text);
    }

    for (size_t i = 0; i < TEXT_SECTION_COUNT; i++) {
        const struct text_section *section = &text_sections[i];
        // What the summary has said is not said again.
        bool is_known = whole && section->print == print_processes &&
                        (report->processes.count < 2 ||
                         report->processes.count == report->communication.ranks.count);
        if (!(options->sections >> i & 1) || is_known)
            continue;
        if (section->print == print_notes && has_section(options->sections, "summary")) {
            print_notes_from(&page, report, summary_note_count(report));
        } else if (!section->print(&page, report, rows) && !whole) {
            page_gap(&page);
            page_line(&page, STYLE_DIM, "There is nothing to show under '%s'.", section->name);
        }
        page_legend(&page);
    }
    if (whole) {
        page_gap(&page);
        page_paragraph(&page, STYLE_DIM, "Next: ",
                       "--show SECTION --rows all for a whole table; --from, --to, %s%s--thread or "
                       "--region for a part of the run; --json or --csv for scripts.",
                       report->run.ranks ? "--rank, " : "",
                       report->tasks.kinds.count ? "--task, " : "");
    }
}
