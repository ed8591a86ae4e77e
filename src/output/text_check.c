// The checks for a terminal: each fault with its counterexample, and then a line for each verdict.
#include "output/check.h"
#include "output/page.h"

#include "base/text.h"

#include <math.h>

#define MOST_NAME_COLUMNS 24

static const enum style outcome_styles[] = {STYLE_PLAIN, STYLE_WARNING, STYLE_ALARM};

static void print_step(struct page *page, const struct step_row *step)
{
    WEFT_SCOPED(memory_drop)
    char *when =
        isfinite(step->time_s) ? memory_printf(" at %.6f s", step->time_s) : memory_text("");
    page_paragraph(page, STYLE_PLAIN, "  - ", "%s%s: %s", step->who, when, step->text);
    // A path may say no more than the place does.
    bool has_path = step->path && (!step->at.label || !step->at.function ||
                                   strcmp(step->path, step->at.function) != 0);
    if (step->at.label || has_path)
        page_paragraph(page, STYLE_DIM, "      ", "in %s%s%s", step->at.label ? step->at.label : "",
                       step->at.label && has_path ? ", by way of " : "",
                       has_path ? step->path : "");
}

static void print_fault(struct page *page, const struct fault_row *fault)
{
    bool is_rule = fault->check_id >= CHECK_FIRST_RULE;
    page_gap(page);
    page_line(page, fault->certain ? STYLE_ALARM : STYLE_WARNING, "%s: %s%s%s%s%s",
              fault->certain    ? "Fault"
              : fault->harmless ? "Remark"
                                : "Possible fault",
              is_rule ? "rule " : "", fault->check, fault->count > 1 ? " (" : "",
              fault->count > 1 ? word_count(fault->count).text : "",
              fault->count > 1 ? " times; the first is shown)" : "");
    page_paragraph(page, STYLE_PLAIN, "  ", "%s", fault->text);
    VECTOR_EACH (step, &fault->steps)
        print_step(page, step);
    if (fault->doubt)
        page_paragraph(page, STYLE_BOLD, "  But: ", "%s.", fault->doubt);
    if (fault->remedy)
        page_paragraph(page, STYLE_BOLD, "  Remedy: ", "%s", fault->remedy);
}

static void print_verdict(struct page *page, const struct check_row *row, size_t width)
{
    WEFT_SCOPED(memory_drop) char *name = text_printable(row->name);
    text_shorten(name, width);
    WEFT_SCOPED(memory_drop)
    char *label =
        memory_printf("%-7s  %s%*s  ", row->result, name, (int)(width - text_width(name)), "");
    if (row->text)
        page_paragraph(page, outcome_styles[row->outcome], label, "%s", row->text);
    else
        page_paragraph(page, outcome_styles[row->outcome], label, "%s%s fault%s%s%s",
                       row->unlisted ? "over " : "", word_count(row->faults).text,
                       plural(row->faults), row->rule ? " against: " : "",
                       row->rule ? row->rule : "");
}

void text_print_checks(const struct checks *checks, size_t most_faults, FILE *out)
{
    struct page page = page_for(out);
    size_t shown = 0, hidden = 0, width = 0;
    VECTOR_EACH (fault, &checks->faults) {
        shown =
            fault > checks->faults.items && fault[-1].check_id == fault->check_id ? shown + 1 : 1;
        if (shown <= most_faults)
            print_fault(&page, fault);
        hidden += shown > most_faults;
    }
    if (hidden) {
        page_gap(&page);
        page_line(&page, STYLE_DIM, "%s more; --rows all shows them", word_count(hidden).text);
    }
    VECTOR_EACH (row, &checks->rows) {
        WEFT_SCOPED(memory_drop) char *name = text_printable(row->name);
        width = text_width(name) > width ? text_width(name) : width;
    }
    page_gap(&page);
    VECTOR_EACH (row, &checks->rows)
        print_verdict(&page, row, width < MOST_NAME_COLUMNS ? width : MOST_NAME_COLUMNS);
}
