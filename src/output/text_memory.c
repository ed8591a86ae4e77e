// The section on memory: which data is hot, who touches it, and where sharing hurts.
#include "analysis/memory/results.h"
#include "base/map.h"
#include "output/parts.h"

#include <inttypes.h>
#include <math.h>

enum {
    BRIEF_DETAILS = 3,
    BRIEF_ROWS = 4, // of each table of details
    STRIP_WIDTH = 32,
    NOTABLE_SAMPLES = 20,
};

#define NOTABLE_OBJECT_SHARE 0.05
#define NOTABLE_ADVICE_SHARE 0.02

struct objects {
    const struct data_row *items;
    size_t count;
};

static struct objects objects_of(const struct memory_tables *memory, bool sampled)
{
    size_t counted = 0;
    while (counted < memory->objects.count &&
           !figures_are_sampled(&memory->objects.items[counted].figures))
        counted++;
    if (!sampled || counted == memory->objects.count)
        return (struct objects){memory->objects.items, sampled ? 0 : counted};
    return (struct objects){memory->objects.items + counted, memory->objects.count - counted};
}

static const char *sign_of(struct page *page, const struct data_figures *figures)
{
    page->marks_used[mark_for(figures->accuracy)] = true;
    return mark_sign(mark_for(figures->accuracy));
}

static struct word verdict_word(const struct data_row *row)
{
    static const char *const titles[] = {"", "read-only", "true", "false"};
    struct word word = {""};
    if (row->verdict.migratory)
        snprintf(word.text, sizeof word.text, "migratory");
    else if (row->verdict.kind != SHARING_NONE)
        snprintf(word.text, sizeof word.text, "%s (%s)", titles[row->verdict.kind], row->evidence);
    return word;
}

static const struct data_row *costliest_sharing(const struct report *report)
{
    const struct data_row *worst = NULL;
    VECTOR_EACH (row, &report->memory->objects)
        if (sharing_costs_time(report, row) && (!worst || row->gain_s > worst->gain_s))
            worst = row;
    return worst;
}

size_t print_memory_lines(struct page *page, const struct report *report)
{
    const struct memory_tables *memory = report->memory;
    if (!memory)
        return 0;
    struct objects counted = objects_of(memory, false), sampled = objects_of(memory, true);
    const struct data_row *worst = costliest_sharing(report), *top = counted.items;
    const char *label = "Memory   ", *const indent = "         ";
    if (counted.count) {
        struct word remote = word_percent(1 - top->figures.local_share);
        page_paragraph(page, STYLE_DIM, label, "%s%s %saccess%s to %s%s%s%s%s",
                       sign_of(page, &top->figures), word_count(top->figures.accesses).text,
                       top->figures.rma ? "one-sided " : "", top->figures.accesses == 1 ? "" : "es",
                       top->name, *remote.text ? ", " : "", remote.text,
                       *remote.text ? " remote" : "", counted.count > 1 ? " (the busiest)" : "");
        label = indent;
    }
    if (sampled.count)
        page_paragraph(
            page, STYLE_DIM, label, "%s%s of the sampled loads and stores were in %s",
            sign_of(page, &sampled.items->figures),
            word_percent(sampled.items->figures.sampled_s / memory->summary.sampled_s).text,
            sampled.items->name);
    if (!memory->objects.count)
        page_paragraph(page, STYLE_DIM, label, "no access was %s",
                       memory->watches.count ? "counted" : "seen");
    if (worst)
        page_paragraph(page, STYLE_WARNING, "Sharing  ", "%s sharing of %s. %s", worst->sharing,
                       worst->name, worst->remedy);
    return 1 + (counted.count && sampled.count) + (worst ? 2 : 0);
}

static void print_watches(struct page *page, const struct memory_tables *memory)
{
    static const char *const headings[] = {">accesses", "<by",        ">starts",
                                           "*watch",    "?not exact", NULL};
    if (!memory->watches.count)
        return;
    print_title(page, "Watches", 0, 0);
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (row, &memory->watches) {
        grid_word(&grid, mark_for(row->figures.accuracy), word_count(row->figures.accesses));
        grid_text(&grid, row->figures.source);
        grid_word(&grid, MARK_NONE, count_unless_zero(row->starts));
        grid_text(&grid, row->watch);
        grid_text(&grid, row->doubt);
    }
    grid_print(&grid);
}

static void print_counted(struct page *page, struct objects all, size_t rows)
{
    static const char *const headings[] = {">accesses", ">reads", ">writes",  ">atomics", ">bytes",
                                           ">local",    ">size",  "<sharing", "*object",  NULL};
    size_t shown = at_most(all.count, rows);
    if (!shown)
        return;
    print_title(page, "Memory: counted accesses", shown, all.count);
    struct grid grid = grid_over(page, headings);
    for (const struct data_row *row = all.items; row < all.items + shown; row++) {
        const struct data_figures *figures = &row->figures;
        enum mark mark = mark_for(figures->accuracy);
        grid_word(&grid, mark, word_count(figures->accesses));
        grid_word(&grid, mark, count_unless_zero(figures->reads));
        grid_word(&grid, mark, count_unless_zero(figures->writes));
        grid_word(&grid, mark, count_unless_zero(figures->atomics));
        grid_word(&grid, mark, bytes_unless_zero(figures->bytes));
        grid_word(&grid, figures->exact ? MARK_NONE : MARK_ABOUT,
                  word_percent(figures->local_share));
        grid_word(&grid, MARK_NONE, bytes_unless_zero(row->size_bytes));
        grid_text(&grid, verdict_word(row).text);
        grid_text(&grid, row->name);
    }
    grid_print(&grid);
}

static bool any_is_remote(const struct data_row *rows, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (rows[i].figures.local_share < 1)
            return true;
    return false;
}

static void print_sampled(struct page *page, const struct memory_tables *memory, size_t rows)
{
    static const char *const headings[] = {">time",  ">share", ">samples", ">writes", ">threads",
                                           ">local", ">size",  "<sharing", "*object", NULL};
    struct objects all = objects_of(memory, true);
    size_t shown = at_most(all.count, rows);
    if (!shown)
        return;
    bool has_remote = any_is_remote(all.items, shown);
    print_title(page, "Memory: sampled loads and stores", shown, all.count);
    struct grid grid = grid_over(page, headings);
    for (const struct data_row *row = all.items; row < all.items + shown; row++) {
        const struct data_figures *figures = &row->figures;
        grid_word(&grid, MARK_ABOUT, word_seconds(figures->sampled_s));
        grid_word(&grid, MARK_ABOUT, word_percent(figures->sampled_s / memory->summary.sampled_s));
        grid_word(&grid, MARK_NONE, word_count(figures->samples));
        grid_word(
            &grid, MARK_ABOUT,
            word_percent((double)(figures->writes + figures->atomics) / (double)figures->samples));
        grid_word(&grid, MARK_NONE, word_count(row->users.count));
        grid_word(&grid, MARK_ABOUT, word_percent(has_remote ? figures->local_share : NAN));
        grid_word(&grid, MARK_NONE, bytes_unless_zero(row->size_bytes));
        grid_text(&grid, verdict_word(row).text);
        grid_text(&grid, row->name);
    }
    grid_print(&grid);
    struct word coverage = word_percent(memory->summary.address_coverage);
    page_paragraph(page, STYLE_DIM, "",
                   "A sample stands for CPU time spent at a load or store, not for one access, so "
                   "slow accesses weigh more.%s%s%s",
                   *coverage.text ? " " : "", coverage.text,
                   *coverage.text ? " of the sampled time had an address." : "");
}

static void shade(const double *cells, char strip[STRIP_WIDTH + 1])
{
    double largest = 0;
    for (size_t i = 0; i < STRIP_WIDTH; i++)
        largest = fmax(largest, cells[i]);
    for (size_t i = 0; i < STRIP_WIDTH; i++)
        strip[i] = (char)(cells[i] > 0 ? shade_of(cells[i], largest) : ' ');
    strip[STRIP_WIDTH] = '\0';
}

static void print_over_time(struct page *page, const struct memory_summary *summary,
                            const struct data_row *row)
{
    double cells[STRIP_WIDTH] = {0}, span_s = summary->interval_s * (double)summary->intervals;
    char strip[STRIP_WIDTH + 1];
    if (!row->over_time.count)
        return;
    VECTOR_EACH (interval, &row->over_time) {
        double place = ((interval->begin_s + interval->end_s) / 2 - summary->begin_s) / span_s;
        cells[(size_t)fmax(fmin(place * STRIP_WIDTH, STRIP_WIDTH - 1), 0)] += interval->accesses;
    }
    shade(cells, strip);
    page_line(page, STYLE_PLAIN, "  When   |%s| over %s", strip, word_seconds(span_s).text);
}

// The owners' parts lie side by side, each over the range that was touched.
struct strip_axis {
    const struct data_row *row;
    struct map first_bands; // an owner's key -> its first band plus one
};

static uint64_t owner_key(struct data_owner owner)
{
    return (uint64_t)owner.rank << 32 ^ (uint64_t)owner.pid;
}

static void add_bin(const struct strip_axis *axis, const struct data_bin *bin, double *cells)
{
    const struct data_heat *heat = &axis->row->heat;
    size_t band = map_get(&axis->first_bands, owner_key(bin->owner));
    for (; band && band <= heat->bands.count; band++) {
        const struct data_range *range = &heat->bands.items[band - 1].range;
        if (owner_key(range->owner) != owner_key(bin->owner))
            break;
        double overlap = fmin((double)bin->end, (double)range->end) -
                         fmax((double)bin->begin, (double)range->begin);
        size_t first = (band - 1) * STRIP_WIDTH / heat->bands.count;
        size_t end = band * STRIP_WIDTH / heat->bands.count;
        for (size_t cell = first; overlap > 0 && (cell == first || cell < end); cell++)
            cells[cell] += overlap * (double)bin->count;
    }
}

static void add_user_strip(struct grid *grid, const struct strip_axis *axis,
                           const struct data_user *user)
{
    double cells[STRIP_WIDTH] = {0};
    char strip[STRIP_WIDTH + 1];
    VECTOR_EACH (bin, &axis->row->histogram)
        if (bin->id.pid == user->id.pid && bin->id.number == user->id.number &&
            !strcmp(bin->source, user->figures.source))
            add_bin(axis, bin, cells);
    shade(cells, strip);
    grid_printf(grid, "|%s|", strip);
}

static bool axis_init(struct strip_axis *axis, const struct data_row *row)
{
    *axis = (struct strip_axis){.row = row};
    bool is_plain = row->heat.bands.count > 1;
    for (size_t band = row->heat.bands.count; band; band--) {
        const struct heat_band *each = &row->heat.bands.items[band - 1];
        is_plain &= owner_key(each->range.owner) == owner_key(each->last_owner);
        map_put(&axis->first_bands, owner_key(each->range.owner), band);
    }
    return is_plain;
}

static void print_users(struct page *page, const struct report *report, const struct data_row *row,
                        size_t rows)
{
    bool is_sampled = figures_are_sampled(&row->figures);
    struct strip_axis axis;
    bool has_strips = axis_init(&axis, row);
    char where[160] = "?where";
    if (has_strips) {
        struct data_range all = row->heat.bands.items->range;
        all.end = vector_last(&row->heat.bands)->range.end;
        if (axis.first_bands.count > 1)
            snprintf(where, sizeof where, "?where, in %zu owners' parts side by side",
                     axis.first_bands.count);
        else
            snprintf(where, sizeof where, "?where, in %s", data_range_word(row, &all).text);
    }
    const char *const headings[] = {is_sampled ? ">samples" : ">accesses",
                                    ">share",
                                    ">writes",
                                    ">atomics",
                                    ">local",
                                    "*thread",
                                    where,
                                    NULL};
    struct grid grid = grid_over(page, headings);
    size_t shown = 0, count = 0;
    VECTOR_EACH (user, &row->users) {
        const struct data_figures *figures = &user->figures;
        if (figures_are_sampled(figures) != is_sampled || count++ >= rows)
            continue;
        enum mark mark = figures->exact ? MARK_NONE : MARK_ABOUT;
        double accesses = (double)figures->accesses;
        grid_word(&grid, is_sampled ? MARK_NONE : mark_for(figures->accuracy),
                  word_count(figures->accesses));
        grid_word(&grid, mark, word_percent(accesses / (double)row->figures.accesses));
        grid_word(&grid, mark,
                  word_percent(figures->writes ? (double)figures->writes / accesses : NAN));
        grid_word(&grid, mark,
                  word_percent(figures->atomics ? (double)figures->atomics / accesses : NAN));
        grid_word(&grid, mark, word_percent(figures->local_share));
        add_thread_name(&grid, report, &user->id);
        if (has_strips)
            add_user_strip(&grid, &axis, user);
        else
            grid_text(&grid, NULL);
        shown++;
    }
    grid_print(&grid);
    if (shown < count)
        page_line(page, STYLE_DIM, "  and %s more", word_count(count - shown).text);
    map_fini(&axis.first_bands);
}

static void print_sharing(struct page *page, const struct data_row *row, size_t rows)
{
    const struct sharing_verdict *verdict = &row->verdict;
    if (verdict->kind == SHARING_NONE && !verdict->migratory)
        return;
    page_paragraph(page, STYLE_DIM, "  Shared ", "%s, from %s contact%s", verdict_word(row).text,
                   word_count(verdict->contacts).text, plural(verdict->contacts));
    for (size_t i = 0; i < at_most(verdict->pairs.count, rows); i++)
        page_paragraph(page, STYLE_DIM, "         ", "%s", verdict->pairs.items[i].text);
    if (row->remedy)
        page_paragraph(page, STYLE_DIM, "  Try    ", "%s", row->remedy);
}

static void print_placement(struct page *page, const struct data_row *row, size_t rows)
{
    if (row->placement.count)
        page_paragraph(page, STYLE_WARNING, "  Place  ",
                       "%s%s of its accesses are local, and ~%s could be:",
                       row->figures.exact ? "" : "~", word_percent(row->figures.local_share).text,
                       word_percent(row->placed_local_share).text);
    for (size_t i = 0; i < at_most(row->placement.count, rows); i++)
        page_paragraph(page, STYLE_DIM, "         ", "%s", row->placement.items[i].text);
    if (rows < row->placement.count)
        page_line(page, STYLE_DIM, "         and %s more",
                  word_count(row->placement.count - rows).text);
    if (row->advice)
        page_paragraph(page, STYLE_DIM, "  Try    ", "%s", row->advice);
}

static void print_details(struct page *page, const struct report *report,
                          const struct data_row *row, size_t rows)
{
    page_gap(page);
    page_paragraph(page, STYLE_BOLD, "Object ", "%s (%s%s%s)", row->name, row->kind,
                   row->size_bytes ? ", " : "", bytes_unless_zero(row->size_bytes).text);
    print_users(page, report, row, rows);
    print_over_time(page, &report->memory->summary, row);
    if (row->hot.end)
        page_paragraph(page, STYLE_DIM, "  Hot    ", "%s have %s%s of the touches",
                       data_range_word(row, &row->hot).text, row->histogram_exact ? "" : "~",
                       word_percent(row->hot_share).text);
    print_sharing(page, row, at_most(rows, page->brief ? 2 : rows));
    print_placement(page, row, rows);
}

static double share_of_its_kind(const struct memory_summary *summary, const struct data_row *row)
{
    return (double)row->figures.accesses / (double)(figures_are_sampled(&row->figures)
                                                        ? summary->samples
                                                        : summary->rma + summary->watched);
}

static bool has_advice(const struct report *report, const struct data_row *row)
{
    return sharing_costs_time(report, row) ||
           (row->advice &&
            share_of_its_kind(&report->memory->summary, row) >= NOTABLE_ADVICE_SHARE);
}

static bool is_notable(const struct memory_summary *summary, const struct data_row *row)
{
    return (!figures_are_sampled(&row->figures) || row->figures.samples >= NOTABLE_SAMPLES) &&
           (row->verdict.kind >= SHARING_TRUE ||
            share_of_its_kind(summary, row) >= NOTABLE_OBJECT_SHARE);
}

// Objects with something to put right come first.
static void print_all_details(struct page *page, const struct report *report, size_t rows)
{
    size_t left = page->brief ? BRIEF_DETAILS : rows;
    for (int advised = 1; advised >= 0; advised--) {
        VECTOR_EACH (row, &report->memory->objects) {
            if (!left || has_advice(report, row) != advised ||
                !(advised || rows == SIZE_MAX || is_notable(&report->memory->summary, row)))
                continue;
            print_details(page, report, row, page->brief ? BRIEF_ROWS : rows);
            left--;
        }
    }
}

static void add_party(struct grid *grid, const struct report *report, const struct thread_name *id)
{
    if (id->number < 0 && id->of.rank >= 0)
        grid_text(grid, word_process(id->pid, id->of).text);
    else
        add_thread_name(grid, report, id);
}

static void print_flows(struct page *page, const struct report *report, size_t rows)
{
    static const char *const headings[] = {">count", ">bytes", "<through", "*from", "*to", NULL};
    const struct memory_tables *memory = report->memory;
    size_t shown[2] = {0}, all = 0;
    struct grid grid = grid_over(page, headings);
    VECTOR_EACH (row, &memory->flows) {
        bool is_rma = !strcmp(row->via, "rma");
        if ((is_rma && page->brief) || (all++, shown[is_rma] == rows)) // `rma` has just shown those
            continue;
        enum mark mark = is_rma ? mark_unless(row->exact) : MARK_ABOUT;
        grid_word(&grid, mark, word_count(row->count));
        grid_word(&grid, mark, bytes_unless_zero(row->bytes));
        grid_text(&grid, is_rma ? "windows" : "shared lines");
        add_party(&grid, report, &row->from);
        add_party(&grid, report, &row->to);
        shown[is_rma]++;
    }
    if (all)
        print_title(page, "Who communicates with whom", shown[0] + shown[1], all);
    grid_print(&grid);
}

bool print_memory(struct page *page, const struct report *report, size_t rows)
{
    const struct memory_tables *memory = report->memory;
    if (!memory || (!memory->objects.count && !memory->watches.count))
        return false;
    print_watches(page, memory);
    print_counted(page, objects_of(memory, false), rows);
    print_sampled(page, memory, rows);
    print_all_details(page, report, rows);
    print_flows(page, report, page->brief ? BRIEF_ROWS : rows);
    return true;
}
