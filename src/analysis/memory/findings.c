// Sharing that costs time, in plain words and with its remedy.
#include "analysis/memory/findings.h"

#include "analysis/memory/study.h"

#include <inttypes.h>

#define LINE_BYTES (UINT64_C(1) << LINE_SHIFT)
#define LEAST_SHARE 0.05 // of the run
#define LEAST_GAIN_S 2e-3
#define MOST_FINDINGS 3

static uint64_t whole_lines(uint64_t bytes)
{
    return (bytes + LINE_BYTES - 1) / LINE_BYTES * LINE_BYTES;
}

// The object goes without saying if it is the row's own.
static const char *side_name(struct report *report, const struct data_row *row,
                             const struct sharing_side *side)
{
    bool is_own = !side->object || side->object == row->name;
    return side->field ? side->field
                       : report_printf(report, "byte %" PRIu64 "%s%s", side->offset,
                                       is_own ? "" : " of ", is_own ? "" : side->object);
}

static void pad_objects(struct report *report, struct data_row *row, const struct def_datum *datum,
                        const struct sharing_pair *pair)
{
    uint64_t bytes = whole_lines(datum->bytes ? datum->bytes : 1);
    row->padding_bytes = bytes - datum->bytes;
    if (row->kind_id == DATUM_HEAP)
        row->remedy = report_printf(report,
                                    "Give each block whole cache lines: allocate it with "
                                    "aligned_alloc(64, %" PRIu64 ").",
                                    bytes);
    else
        row->remedy = report_printf(report,
                                    "Give %s and %s cache lines of their own: pad both to 64 bytes "
                                    "with alignas(64).",
                                    pair->one.object ? pair->one.object : row->name,
                                    pair->other.object ? pair->other.object : "its neighbour");
}

static bool is_same_code(const struct location *a, const struct location *b)
{
    return !compare_texts(a->function, b->function) &&
           (a->line ? a->line == b->line : a->address == b->address);
}

static void pad_within(struct report *report, struct data_row *row, const struct sharing_pair *pair)
{
    bool in_order = pair->one.offset <= pair->other.offset;
    const struct sharing_side *low = in_order ? &pair->one : &pair->other;
    const struct sharing_side *high = in_order ? &pair->other : &pair->one;
    uint64_t element = row->element_bytes, apart = high->offset - low->offset;
    bool of_elements = element && low->offset / element != high->offset / element;
    if (of_elements && element % LINE_BYTES == 0) {
        row->remedy = report_printf(
            report, "Its elements straddle cache lines: align %s with alignas(64).", row->name);
    } else if (of_elements) {
        row->padding_bytes = whole_lines(element) - element;
        row->remedy = report_printf(report,
                                    "Pad each element from %" PRIu64 " to %" PRIu64
                                    " bytes, as with alignas(64) on its type.",
                                    element, whole_lines(element));
    } else if (!low->field && apart && apart < LINE_BYTES && is_same_code(&low->at, &high->at)) {
        row->padding_bytes = LINE_BYTES - apart;
        row->remedy = report_printf(report,
                                    "The threads' data lie %" PRIu64
                                    " bytes apart: pad each thread's to 64 bytes, and align it.",
                                    apart);
    } else {
        uint64_t gap = apart > low->bytes ? apart - low->bytes : 0;
        row->padding_bytes = LINE_BYTES - gap % LINE_BYTES;
        row->remedy = report_printf(report,
                                    "Put %" PRIu64 " bytes of padding between %s and %s, or give "
                                    "each thread's data alignas(64).",
                                    row->padding_bytes, side_name(report, row, low),
                                    side_name(report, row, high));
    }
}

// Within one part, offsets differ as the places in the line do.
static bool lie_in_two_parts(const struct defs *defs, const struct sharing_pair *pair)
{
    return pair->one.offset - defs->spots.items[pair->one.spot].place !=
           pair->other.offset - defs->spots.items[pair->other.spot].place;
}

static void find_remedy(struct study *study, struct data_row *row)
{
    const struct defs *defs = study->analysis->defs;
    const struct sharing_pair *pair = row->verdict.pairs.items;
    uint64_t one = defs->spots.items[pair->one.spot].datum;
    uint64_t other = defs->spots.items[pair->other.spot].datum;
    if (row->verdict.kind == SHARING_TRUE)
        row->remedy = "Padding will not help. Let each thread work on a copy of its own, and "
                      "combine the copies at the end or now and then.";
    else if (one == other && row->kind_id == DATUM_WINDOW && lie_in_two_parts(defs, pair))
        row->remedy = "The ranks' parts lie end to end: round each one's size up to a multiple of "
                      "64 bytes, or with MPI set the info key alloc_shared_noncontig.";
    else if (one != other)
        pad_objects(study->analysis->report, row,
                    &defs->data.items[study_row(study, one) == row ? one : other], pair);
    else
        pad_within(study->analysis->report, row, pair);
}

static const char *describe_side(struct report *report, const struct data_row *row,
                                 const struct sharing_side *side, bool names_process)
{
    const char *verb = !strcmp(side->op, touch_word(TOUCH_READ))     ? "reads"
                       : !strcmp(side->op, touch_word(TOUCH_EITHER)) ? "uses"
                                                                     : "writes";
    const char *who = names_process ? report_printf(report, "process %" PRId64, side->id.pid)
                                    : report_printf(report, "%s", thread_word(&side->id).text);
    return report_printf(report, "%s %s %s%s%s", who, verb, side_name(report, row, side),
                         side->at.label ? " in " : "", side->at.label ? side->at.label : "");
}

static const char *describe_pair(struct report *report, const struct data_row *row,
                                 const struct sharing_pair *pair)
{
    bool apart = pair->one.id.pid != pair->other.id.pid && pair->one.id.of.rank < 0;
    return report_printf(report, "%s while %s", describe_side(report, row, &pair->one, apart),
                         describe_side(report, row, &pair->other, apart));
}

void findings_word_verdict(struct study *study, struct data_row *row)
{
    static const char *const strengths[] = {"weak", "moderate", "strong"};
    const struct sharing_verdict *verdict = &row->verdict;
    VECTOR_EACH (pair, &row->verdict.pairs)
        pair->text = describe_pair(study->analysis->report, row, pair);
    row->sharing = sharing_word(verdict->kind);
    if (verdict->kind == SHARING_NONE && !row->figures.samples && !row->figures.watched)
        return; // no load or store was seen
    row->evidence = strengths[verdict->strength];
    if (verdict->kind < SHARING_TRUE || !verdict->pairs.count || verdict->migratory)
        return;
    row->gain_s = verdict->gain_s > 0 ? verdict->gain_s : NAN;
    find_remedy(study, row);
}

static struct finding_row finding_about(struct report *report, const struct data_row *row,
                                        double run_s)
{
    const struct sharing_verdict *verdict = &row->verdict;
    const struct sharing_pair *pair = verdict->pairs.items;
    bool is_false = verdict->kind == SHARING_FALSE;
    double gain_s = fmin(row->gain_s, run_s);
    const char *atomic = touch_word(TOUCH_ATOMIC);
    bool is_plain = strcmp(pair->one.op, atomic) != 0 && strcmp(pair->other.op, atomic) != 0;
    return (struct finding_row){
        .kind = is_false ? "false_sharing" : "true_sharing",
        .function = pair->one.at.function,
        .text = report_printf(
            report,
            "%s sharing of %s: %s. %s would save at most %s (%.0f%%), which is all the time "
            "of these accesses%s.",
            is_false ? "False" : "True", row->name, pair->text,
            is_false ? "Padding" : "A copy for each", word_seconds(gain_s).text,
            100 * gain_s / run_s,
            is_plain ? ", and may save nothing: a CPU can hide the misses of plain loads and stores"
                     : ""),
        .evidence = report_printf(
            report,
            "%s threads spent about %s of CPU time on %s, and were seen to follow each other there "
            "%s time%s: %s evidence.",
            word_count(verdict->threads).text, word_seconds(verdict->contended_s).text,
            is_false ? "different bytes of the same cache lines" : "the same bytes",
            word_count(verdict->contacts).text, plural(verdict->contacts), row->evidence),
        .remedy = row->remedy,
        .at = pair->one.at,
        .seconds = gain_s,
        .share = gain_s / run_s,
        .id = {UNKNOWN, UNKNOWN, NULL, {UNKNOWN, UNKNOWN}},
        .begin_s = NAN,
        .end_s = NAN};
}

static double span_s(const struct report *report)
{
    const struct selection_row *selection = &report->selection;
    return selection->active ? selection->to_s - selection->from_s : report->run.wall_s;
}

bool sharing_costs_time(const struct report *report, const struct data_row *row)
{
    return row->gain_s >= LEAST_GAIN_S && row->gain_s >= LEAST_SHARE * span_s(report) &&
           row->verdict.strength > STRENGTH_WEAK;
}

static int by_gain(const void *left, const void *right)
{
    return compare_descending(((const struct finding_row *)left)->seconds,
                              ((const struct finding_row *)right)->seconds);
}

// Two objects in one line have the same pair, and are one problem.
static bool mirrors(const struct data_row *row, const struct data_row *earlier)
{
    const struct sharing_pair *a = row->verdict.pairs.items, *b = earlier->verdict.pairs.items;
    const char *const own[] = {a->one.object, a->other.object};
    const char *const theirs[] = {b->one.object, b->other.object};
    bool swapped = compare_texts(own[0], theirs[0]) != 0;
    return compare_texts(own[0], own[1]) && !compare_texts(own[0], theirs[swapped]) &&
           !compare_texts(own[1], theirs[!swapped]);
}

void memory_add_findings(struct report *report)
{
    if (!report->memory)
        return;
    VECTOR(struct data_row) costly = {0};
    VECTOR(struct finding_row) found = {0};
    VECTOR_EACH (row, &report->memory->objects) {
        if (!sharing_costs_time(report, row))
            continue;
        size_t i = 0;
        while (i < costly.count && !mirrors(row, &costly.items[i]))
            i++;
        if (i == costly.count)
            vector_push(&costly, *row);
        else
            costly.items[i].gain_s += row->gain_s;
    }
    VECTOR_EACH (row, &costly)
        vector_push(&found, finding_about(report, row, span_s(report)));
    vector_sort(&found, by_gain);
    for (size_t i = 0; i < found.count && i < MOST_FINDINGS; i++)
        vector_push(&report->diagnosis.findings, found.items[i]);
    if (found.count && !strcmp(report->diagnosis.summary.source, "events"))
        report->diagnosis.summary.verdict = NULL;
    vector_sort(&report->diagnosis.findings, by_gain);
    vector_fini(&found);
    vector_fini(&costly);
}
