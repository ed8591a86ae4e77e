#include "output/parts.h"

#include "format/defs.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <signal.h>

#define NOTABLE_OUTSIDE_SHARE 0.05

const char *const state_labels[STATE_LIMIT] = {"running", "waiting",  "I/O", "asleep",
                                               "idle",    "overhead", "Weft"};

enum mark mark_for(enum accuracy accuracy)
{
    static const enum mark marks[] = {MARK_NONE, MARK_AT_LEAST, MARK_AT_MOST, MARK_ABOUT,
                                      MARK_UNBOUNDED};
    return marks[accuracy];
}

enum mark self_mark(const struct figures *figures)
{
    return mark_for(figures->self_verdict.accuracy);
}

enum mark total_mark(const struct figures *figures)
{
    return mark_for(figures->total_verdict.accuracy);
}

enum mark calls_mark(const struct figures *figures)
{
    return mark_for(figures->calls_accuracy);
}

static uint64_t three_digits(uint64_t count)
{
    uint64_t unit = 1;
    while (count / unit >= 1000)
        unit *= 10;
    uint64_t rest = count % unit;
    return count - rest + (rest > unit / 2 && count < UINT64_MAX - unit ? unit : 0);
}

struct word word_calls(uint64_t calls, enum accuracy accuracy)
{
    return word_count(accuracy == ACCURACY_ESTIMATE ? three_digits(calls) : calls);
}

// An error that would print as zero is left out.
void add_figures(struct grid *grid, const struct report *report, const struct figures *figures)
{
    double points = 100 * figures->self_verdict.error_s / report->time.measured_s;
    bool estimated = figures->calls_accuracy == ACCURACY_ESTIMATE;
    grid_word(grid, self_mark(figures), word_seconds(figures->self_s));
    grid_word(grid, self_mark(figures), word_percent(figures->self_s / report->time.measured_s));
    if (self_mark(figures) == MARK_ABOUT && points >= 0.05 && isfinite(figures->self_s))
        grid_printf(grid, "%.1f", points);
    else
        grid_text(grid, NULL);
    grid_word(grid, total_mark(figures), word_seconds(figures->total_s));
    struct word calls = word_calls(figures->calls, figures->calls_accuracy);
    grid_word(grid, calls_mark(figures),
              figures->calls || figures->calls_exact ? calls : (struct word){""});
    if (estimated && figures->calls)
        grid_printf(grid, "%.0f%%", ceil(100 * figures->calls_error / (double)figures->calls));
    else
        grid_text(grid, NULL);
}

struct word count_unless_zero(uint64_t count)
{
    return count ? word_count(count) : (struct word){""};
}

struct word seconds_unless_zero(double seconds)
{
    return seconds != 0 ? word_seconds(seconds) : (struct word){""};
}

struct word bytes_unless_zero(uint64_t bytes)
{
    return bytes ? word_bytes(bytes) : (struct word){""};
}

struct word word_rank(struct rank_name name)
{
    struct word word = {""};
    if (name.job >= 0)
        snprintf(word.text, sizeof word.text, "%" PRId64 ":%" PRId64, name.job, name.rank);
    else if (name.rank >= 0)
        snprintf(word.text, sizeof word.text, "%" PRId64, name.rank);
    return word;
}

struct word word_process(int64_t pid, struct rank_name name)
{
    struct word word;
    if (name.rank >= 0)
        snprintf(word.text, sizeof word.text, "rank %.40s", word_rank(name).text);
    else
        snprintf(word.text, sizeof word.text, "%" PRId64, pid);
    return word;
}

struct word model_title(const char *model)
{
    struct word word = {""};
    for (size_t i = 0; model[i] && i + 1 < sizeof word.text; i++)
        word.text[i] = (char)toupper((unsigned char)model[i]);
    return word;
}

char shade_of(double amount, double largest)
{
    double tenths = largest > 0 ? 10 * amount / largest : 0;
    return ".123456789#"[tenths >= 9.5 ? 10 : tenths >= 0.5 ? (size_t)(tenths + 0.5) : 0];
}

struct word ending_word(const char *ending, int64_t exit_status, int64_t signal)
{
    struct word word = {"end not seen"};
    const char *name = signal > 0 && signal < NSIG ? sigabbrev_np((int)signal) : NULL;
    if (exit_status >= 0)
        snprintf(word.text, sizeof word.text, "exit status %" PRId64, exit_status);
    else if (name)
        snprintf(word.text, sizeof word.text, "killed by SIG%s", name);
    else if (signal > 0)
        snprintf(word.text, sizeof word.text, "killed by signal %" PRId64, signal);
    else if (!strcmp(ending, "signaled"))
        word = (struct word){"killed"};
    else if (!strcmp(ending, "running"))
        word = (struct word){"still running"};
    else if (!strcmp(ending, "replaced"))
        word = (struct word){"exec"};
    else if (!strcmp(ending, "detached"))
        word = (struct word){"left running"};
    return word;
}

void add_under(struct grid *grid, const char *label, const char *under)
{
    grid_printf(grid, "%s%s%s", label, under ? " under " : "", under ? under : "");
}

// Time in a call that does no work says so, or it would pass for a hot spot.
void add_function_name(struct grid *grid, const struct function_row *function)
{
    const char *open = function->already_open ? " [already open]" : "";
    if (function->state_id == STATE_RUNNING)
        grid_printf(grid, "%s%s", function->label, open);
    else
        grid_printf(grid, "%s [%s]%s", function->label, state_labels[function->state_id], open);
}

void add_thread_name(struct grid *grid, const struct report *report, const struct thread_name *id)
{
    const char *name = id->name ? id->name : "";
    if (id->number < 0)
        grid_text(grid, "(others)");
    else if (report->run.processes > 1)
        grid_printf(grid, "%s/%" PRId64 "%s%s", word_process(id->pid, id->of).text, id->number,
                    *name ? " " : "", name);
    else
        grid_printf(grid, "%" PRId64 "%s%s", id->number, *name ? " " : "", name);
}

void print_title(struct page *page, const char *title, size_t shown, size_t count)
{
    page_gap(page);
    if (shown < count)
        page_line(page, STYLE_BOLD, "%s (%s of %s)", title, word_count(shown).text,
                  word_count(count).text);
    else
        page_line(page, STYLE_BOLD, "%s", title);
}

void print_time_outside(struct page *page, const struct time_row *time)
{
    double share = time->outside_s / time->measured_s;
    if (share >= NOTABLE_OUTSIDE_SHARE)
        page_line(page, STYLE_DIM, "%s (%s) ran outside every probed function and region.",
                  word_seconds(time->outside_s).text, word_percent(share).text);
}

void print_note(struct page *page, const struct note_row *note)
{
    if (note->rank == NOTE_LOST)
        page_paragraph(page, STYLE_ALARM, "Incomplete: ", "%s", note->text);
    else
        page_paragraph(page, note->rank == NOTE_MISSING ? STYLE_WARNING : STYLE_DIM, "Note: ", "%s",
                       note->text);
}
