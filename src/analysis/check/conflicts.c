// Whether two accesses conflict, and how that is told.
#include "analysis/check/races.h"

#include "base/words.h"

#define MOST_BLOCKS 100000 // that are compared one by one

enum overlap {
    OVERLAP_NONE,
    OVERLAP_MAYBE,
    OVERLAP_SURE,
};

struct search {
    struct races *races;
    const struct part *part;
    const struct access *access;
};

static bool writes(const struct access *access)
{
    return access->effect == EFFECT_WRITE || access->effect == EFFECT_ATOMIC_WRITE;
}

bool conflicts_is_before(const struct access *earlier, const struct access *later)
{
    uint64_t began = earlier->knows.now, known = knowledge_of(&later->knows, earlier->knows.rank);
    bool is_own = earlier->knows.rank == later->knows.rank;
    if (known < began)
        return false;
    // That another rank saw it land reaches its own origin only by that rank's answer.
    if (earlier->is_done || (earlier->is_seen && (!is_own || later->heard_at > began)))
        return true;
    for (size_t i = 0; i < COUNT_OF(earlier->marks); i++) {
        const struct ending_mark *mark = earlier->marks[i];
        if (mark && mark->at && known >= mark->at &&
            (mark->is_firm || !is_own || later->heard_at > mark->at))
            return true;
    }
    const struct channel *channel = earlier->channel;
    return is_own &&
           (earlier->is_in_line || (channel->finished_at > began && channel->finished_at < known) ||
            (channel->fenced_at > began && writes(later) &&
             later->channel->queue == channel->queue));
}

static uint64_t gaps_of(const struct access *access)
{
    uint64_t extent = access->span.end - access->span.begin;
    return extent > access->bytes ? extent - access->bytes : 0;
}

// Whether it has a byte in the range, given that its shape is known.
static bool touches(const struct access *access, uint64_t begin, uint64_t end, uint64_t *first)
{
    begin = begin > access->span.begin ? begin : access->span.begin;
    end = end < access->span.end ? end : access->span.end;
    uint64_t into = gaps_of(access) ? (begin - access->span.begin) % access->shape.stride : 0;
    *first = !gaps_of(access) || into < access->shape.block ? begin
                                                            : begin + (access->shape.stride - into);
    return *first < end;
}

static bool has_shape(const struct access *access)
{
    return !gaps_of(access) || access->shape.stride;
}

static enum overlap overlap_of_shapes(const struct access *a, const struct access *b,
                                      uint64_t begin, uint64_t end, uint64_t *first)
{
    if (!gaps_of(a) || !gaps_of(b))
        return touches(gaps_of(a) ? a : b, begin, end, first) ? OVERLAP_SURE : OVERLAP_NONE;
    // With equal strides, the pattern repeats.
    uint64_t most = a->shape.stride == b->shape.stride ? 2 : MOST_BLOCKS;
    for (uint64_t at = begin, blocks = 0; touches(a, at, end, &at); blocks++) {
        uint64_t block_end = at + a->shape.block - (at - a->span.begin) % a->shape.stride;
        if (touches(b, at, block_end < end ? block_end : end, first))
            return OVERLAP_SURE;
        if (blocks == most)
            return most == MOST_BLOCKS ? OVERLAP_MAYBE : OVERLAP_NONE;
        at = block_end;
    }
    return OVERLAP_NONE;
}

// Of an access with gaps, the first and the last byte are known to be touched, and how many are.
static enum overlap overlap_of(const struct access *a, const struct access *b, uint64_t *first)
{
    uint64_t begin = a->span.begin > b->span.begin ? a->span.begin : b->span.begin;
    uint64_t end = a->span.end < b->span.end ? a->span.end : b->span.end;
    *first = begin;
    if (a->is_rescaled || b->is_rescaled)
        return a->span.begin == b->span.begin ? OVERLAP_SURE : OVERLAP_MAYBE;
    if (has_shape(a) && has_shape(b))
        return overlap_of_shapes(a, b, begin, end, first);
    const uint64_t edges[] = {begin, end - 1};
    for (size_t i = 0; i < COUNT_OF(edges); i++) {
        bool in_both = true;
        for (const struct access *each = a; each; each = each == a ? b : NULL)
            in_both &= edges[i] == each->span.begin || edges[i] == each->span.end - 1 ||
                       (has_shape(each) && touches(each, edges[i], edges[i] + 1, first));
        *first = edges[i];
        if (in_both)
            return OVERLAP_SURE;
    }
    *first = begin;
    return gaps_of(a) + gaps_of(b) < end - begin ? OVERLAP_SURE : OVERLAP_MAYBE;
}

static void add_access(struct inspection *inspection, struct fault_row *fault,
                       const struct access *access)
{
    static const char *const verbs[EFFECT_LIMIT] = {"reads", "writes", "atomically reads",
                                                    "atomically changes"};
    inspection_step(inspection, fault, &access->at,
                    inspection_printf(
                        inspection, "%s %s %s %s offset %s%" PRIu64 "%s",
                        inspection_call(inspection, &access->at), verbs[access->effect],
                        word_bytes(access->bytes).text, gaps_of(access) ? "with gaps, from" : "at",
                        access->is_rescaled ? "~" : "", access->span.begin,
                        access->cover == COVER_SHARED ? ", under a shared lock" : ""));
}

static const char *remedy_for(const struct access *earlier, const struct access *later)
{
    if (earlier->knows.rank == later->knows.rank)
        return "Complete the first before the second begins, by a flush, a quiet or a new epoch.";
    if (knowledge_of(&later->knows, earlier->knows.rank) >= earlier->knows.now)
        return "The ranks synchronise in between, but the first access may not have reached its "
               "target by then. Complete it first, by a flush, a quiet or an unlock.";
    return "Order them by a fence, a barrier, a message or an exclusive lock, or make both atomic.";
}

static void tell(const struct search *search, const struct access *earlier, enum overlap overlap,
                 uint64_t first)
{
    struct inspection *inspection = search->races->inspection;
    const struct access *later = search->access;
    const char *doubt =
        overlap == OVERLAP_SURE ? search->races->doubt
        : earlier->is_rescaled || later->is_rescaled
            ? "the ranks have different units of displacement, so offsets are estimates"
            : "their ranges overlap, but the recording lacks where the gaps lie";
    struct fault_row *fault = inspection_fault(inspection, CHECK_RMA, "rma_conflict",
                                               KEY_OF(inspection_place(inspection, &earlier->at)) +
                                                   KEY_OF(inspection_place(inspection, &later->at)),
                                               doubt);
    if (!fault)
        return;
    fault->text = inspection_printf(
        inspection,
        "Nothing orders two accesses to offset %" PRIu64 " of rank %" PRIu32 "'s part of %s.",
        first, inspection->analysis.roster.ranks.items[search->part->rank].rank,
        inspection_window(inspection, search->part->window));
    fault->remedy = remedy_for(earlier, later);
    add_access(inspection, fault, earlier);
    add_access(inspection, fault, later);
    fault->at = vector_last(&fault->steps)->at;
}

static void compare(void *state, struct span *span)
{
    const struct search *search = state;
    const struct access *earlier = (const struct access *)span, *later = search->access;
    bool are_locked = earlier->knows.rank != later->knows.rank && earlier->cover && later->cover &&
                      (earlier->cover == COVER_EXCLUSIVE || later->cover == COVER_EXCLUSIVE);
    // One call's pieces may overlap, and an access that waited for a post comes out of turn.
    if (are_locked ||
        (earlier->at.thread == later->at.thread && earlier->at.time == later->at.time) ||
        conflicts_is_before(earlier, later) || conflicts_is_before(later, earlier))
        return;
    uint64_t first;
    enum overlap overlap = overlap_of(earlier, later, &first);
    if (overlap)
        tell(search, earlier, overlap, first);
}

void conflicts_find(struct races *races, struct part *part, const struct access *access)
{
    static const unsigned rivals[EFFECT_LIMIT] = {
        [EFFECT_READ] = 1 << EFFECT_WRITE | 1 << EFFECT_ATOMIC_WRITE,
        [EFFECT_WRITE] = (1 << EFFECT_LIMIT) - 1,
        [EFFECT_ATOMIC_READ] = 1 << EFFECT_WRITE,
        [EFFECT_ATOMIC_WRITE] = 1 << EFFECT_WRITE | 1 << EFFECT_READ};
    struct search search = {races, part, access};
    for (enum effect effect = 0; effect < EFFECT_LIMIT; effect++)
        if (rivals[access->effect] >> effect & 1)
            spans_visit(part->accesses[effect], access->span.begin, access->span.end, compare,
                        &search);
}
