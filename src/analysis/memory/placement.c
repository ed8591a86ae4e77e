// Local against remote accesses, and a better placement: another owner for a range of a window, or
// another NUMA node for pages. A `side` is a rank or a node, plus one.
//
// Single granules have too few accesses to tell who uses them, so each part is cut into slices.
// Neighbouring slices that the same other side uses most make a move, if chance cannot explain it.
#include "analysis/lapses.h"
#include "analysis/memory/study.h"

#include <inttypes.h>

#define SLICES 64
#define DOMINANT_SHARE 0.7
#define LEAST_DEVIATIONS 4
#define LEAST_GAIN 0.1 // in the object's local share
// An owner's own loads and stores are only sampled. With these, a small range may well be a halo.
#define OWNER_SAMPLES 8
#define HALO_SHARE 0.25
#define CROWDED_NODE_SHARE 0.9

struct tally { // of one side, or one thread, in a slice
    uint32_t who;
    double weight;
    struct extent bytes;
};

struct tallies {
    struct tally *items;
    size_t count, capacity;
};

struct slice {
    struct tallies sides, homes, users, touchers;
    double all, local;
};

struct survey {
    const struct study *study;
    struct data_row *row;
    bool of_pages;
    double all, local, gain; // in accesses
    struct slice whole;
    VECTOR(struct data_move) moves;
};

static void slice_fini(struct slice *slice)
{
    vector_fini(&slice->sides);
    vector_fini(&slice->homes);
    vector_fini(&slice->users);
    vector_fini(&slice->touchers);
    *slice = (struct slice){0};
}

// Bins come series by series, so the tally that is wanted is mostly the last.
static void tally_add(struct tallies *tallies, struct tally more)
{
    size_t at = tallies->count;
    while (at && tallies->items[at - 1].who != more.who)
        at--;
    if (!at) {
        vector_push(tallies, more);
        return;
    }
    struct tally *tally = &tallies->items[at - 1];
    tally->weight += more.weight;
    tally->bytes.low = more.bytes.low < tally->bytes.low ? more.bytes.low : tally->bytes.low;
    tally->bytes.high = more.bytes.high > tally->bytes.high ? more.bytes.high : tally->bytes.high;
}

static struct tally heaviest(const struct tallies *tallies)
{
    struct tally best = {0};
    VECTOR_EACH (tally, tallies)
        best = tally->weight > best.weight ? *tally : best;
    return best;
}

static void slice_join(struct slice *into, const struct slice *from)
{
    VECTOR_EACH (tally, &from->sides)
        tally_add(&into->sides, *tally);
    VECTOR_EACH (tally, &from->homes)
        tally_add(&into->homes, *tally);
    VECTOR_EACH (tally, &from->users)
        tally_add(&into->users, *tally);
    VECTOR_EACH (tally, &from->touchers)
        tally_add(&into->touchers, *tally);
    into->all += from->all;
    into->local += from->local;
}

static uint32_t rank_side(const struct study *study, uint32_t thread)
{
    return (uint32_t)(thread_name_of(study->analysis, thread).of.rank + 1);
}

static void slice_add(const struct survey *survey, struct slice *slice, const struct series *series,
                      struct extent bytes, double weight)
{
    const struct part *part = &survey->study->parts.items[series->part];
    struct page_home home = {part->owner, 0};
    uint32_t side = survey->of_pages ? series->node : rank_side(survey->study, series->thread);
    if (survey->of_pages) {
        home = study_page(survey->study, part->datum, bytes.low >> DATA_PAGE_SHIFT);
        bytes.low &= -(uint64_t)DATA_PAGE_BYTES;
        bytes.high = (bytes.high + DATA_PAGE_BYTES - 1) & -(uint64_t)DATA_PAGE_BYTES;
    }
    if (!side || !home.node)
        return;
    tally_add(&slice->sides, (struct tally){side, weight, bytes});
    tally_add(&slice->homes, (struct tally){home.node, weight, bytes});
    if (survey->of_pages)
        tally_add(&slice->users, (struct tally){series->thread, weight, bytes});
    if (home.toucher)
        tally_add(&slice->touchers, (struct tally){home.toucher, weight, bytes});
    slice->all += weight;
    slice->local += side == home.node ? weight : 0;
}

static void cut_bin(const struct survey *survey, struct slice *slices, uint64_t low, uint64_t width,
                    const struct bin *bin)
{
    const struct series *series = &survey->study->series.items[bin->series];
    double per_byte = (double)bin->count / (double)survey->row->bin_bytes *
                      ratio((double)series->accesses, series->touches);
    uint64_t from = bin->bytes.low > low ? bin->bytes.low : low;
    while (from < bin->bytes.high && (from - low) / width < SLICES) {
        uint64_t slice = (from - low) / width, to = low + (slice + 1) * width;
        if (survey->of_pages && bin->bytes.high - from <= (uint64_t)SLICES * DATA_PAGE_BYTES)
            to = (from | (DATA_PAGE_BYTES - 1)) + 1;
        to = to < bin->bytes.high ? to : bin->bytes.high;
        slice_add(survey, &slices[slice], series, (struct extent){from, to},
                  per_byte * (double)(to - from));
        from = to;
    }
}

// The side that a slice should go to, or 0.
static uint32_t better_side(const struct slice *slice)
{
    struct tally best = heaviest(&slice->sides);
    return best.weight >= DOMINANT_SHARE * slice->all && slice->local < slice->all / 2 ? best.who
                                                                                       : 0;
}

static const char *describe_move(const struct survey *survey, const struct data_move *move)
{
    struct report *report = survey->study->analysis->report;
    struct word range = data_range_word(survey->row, &move->range);
    if (!survey->of_pages)
        return report_printf(report, "rank %" PRId64 " uses %s", move->to_rank, range.text);
    bool knows_toucher = move->toucher.number >= 0;
    return report_printf(report,
                         "%s on node %" PRId64 " uses %s, which are on node %" PRId64 "%s%s",
                         thread_word(&move->user).text, move->to_node, range.text, move->node,
                         knows_toucher ? ", first touched by " : "",
                         knows_toucher ? thread_word(&move->toucher).text : "");
}

static void propose(struct survey *survey, const struct part *part, const struct slice *run,
                    double least_bytes)
{
    const struct analysis *analysis = survey->study->analysis;
    struct tally best = heaviest(&run->sides);
    double gain = best.weight - run->local;
    if (!best.who || 2 * best.weight - run->all < LEAST_DEVIATIONS * sqrt(run->all) ||
        (double)(best.bytes.high - best.bytes.low) < least_bytes)
        return;
    int64_t side = (int64_t)best.who - 1;
    struct data_move move = {study_range(survey->study, part, best.bytes),
                             .to_rank = survey->of_pages ? UNKNOWN : side,
                             .node = survey->of_pages ? (int64_t)heaviest(&run->homes).who - 1
                                                      : UNKNOWN,
                             .to_node = survey->of_pages ? side : UNKNOWN,
                             .toucher = thread_name_of(analysis, heaviest(&run->touchers).who),
                             .user = thread_name_of(analysis, heaviest(&run->users).who),
                             .share = gain};
    vector_push(&survey->moves, move);
    survey->gain += gain;
}

static void survey_part(struct survey *survey, const struct bin *bins, size_t count)
{
    const struct study *study = survey->study;
    const struct part *part = &study->parts.items[study->series.items[bins->series].part];
    uint64_t unit = survey->row->bin_bytes;
    unit = survey->of_pages && unit < DATA_PAGE_BYTES ? DATA_PAGE_BYTES : unit;
    uint64_t low = part->touched.low / unit * unit;
    uint64_t width = ((part->touched.high - low + unit - 1) / unit + SLICES - 1) / SLICES * unit;
    struct slice slices[SLICES] = {0}, run = {0};
    double owner_samples = 0;
    for (const struct bin *bin = bins; width && bin < bins + count; bin++) {
        const struct series *series = &study->series.items[bin->series];
        if (source_is_rma(series->source) != survey->of_pages)
            cut_bin(survey, slices, low, width, bin);
        else if (!survey->of_pages && rank_side(study, series->thread) == part->owner)
            owner_samples += (double)bin->count;
    }
    double least_bytes = owner_samples >= OWNER_SAMPLES
                             ? HALO_SHARE * (double)(part->touched.high - part->touched.low)
                             : 0;
    uint32_t heading = 0;
    for (struct slice *slice = slices; slice < slices + SLICES; slice++) {
        if (slice->all > 0 && better_side(slice) != heading) {
            propose(survey, part, &run, least_bytes);
            slice_fini(&run);
            heading = better_side(slice);
        }
        if (heading)
            slice_join(&run, slice);
        if (survey->of_pages)
            slice_join(&survey->whole, slice);
        survey->all += slice->all;
        survey->local += slice->local;
        slice_fini(slice);
    }
    propose(survey, part, &run, least_bytes);
    slice_fini(&run);
}

static int compare_moves(const void *left, const void *right)
{
    const struct data_move *a = left, *b = right;
    int sign = compare_descending(a->share, b->share);
    sign =
        sign ? sign : compare_numbers((uint64_t)a->range.owner.rank, (uint64_t)b->range.owner.rank);
    return sign ? sign : compare_numbers(a->range.begin, b->range.begin);
}

static void advise_moves(struct survey *survey)
{
    struct data_row *row = survey->row;
    vector_sort(&survey->moves, compare_moves);
    VECTOR_EACH (move, &survey->moves) {
        move->share /= survey->all;
        move->text = describe_move(survey, move);
        vector_push(&row->placement, *move);
    }
    row->placed_local_share = fmin((survey->local + survey->gain) / survey->all, 1);
    row->advice = survey->of_pages
                      ? "Let the thread that uses each range write it first, as in a parallel "
                        "initialisation with the same schedule, and pin the threads."
                      : "Give each range to the rank that uses it, or give its work to its owner, "
                        "unless the owner reads it in place.";
}

// No range has one user, but one node serves them all.
static bool crowds_a_node(const struct survey *survey)
{
    const struct slice *whole = &survey->whole;
    double remote = whole->all - whole->local;
    return heaviest(&whole->homes).weight >= CROWDED_NODE_SHARE * whole->all &&
           remote >= (1 - DOMINANT_SHARE) * whole->all &&
           remote >= LEAST_DEVIATIONS * LEAST_DEVIATIONS &&
           survey->row->size_bytes >= (uint64_t)SLICES * DATA_PAGE_BYTES;
}

void placement_advise(const struct study *study, struct data_row *row, const struct bins *bins)
{
    struct survey survey = {study, row,
                            .of_pages = !row->figures.rma || figures_are_sampled(&row->figures)};
    for (size_t first = 0, end = 0; first < bins->count; first = end) {
        uint32_t part = study->series.items[bins->items[first].series].part;
        while (end < bins->count && study->series.items[bins->items[end].series].part == part)
            end++;
        survey_part(&survey, bins->items + first, end - first);
    }
    if (survey.of_pages && survey.all > 0)
        row->figures.local_share = fmin(survey.local / survey.all, 1);
    if (survey.all > 0 && survey.gain >= LEAST_GAIN * survey.all)
        advise_moves(&survey);
    else if (survey.of_pages && crowds_a_node(&survey))
        row->advice =
            report_printf(study->analysis->report,
                          "Its pages are on node %u, and threads of several nodes use them "
                          "all. Interleave them, as with numactl --interleave=all.",
                          heaviest(&survey.whole.homes).who - 1);
    slice_fini(&survey.whole);
    vector_fini(&survey.moves);
}
