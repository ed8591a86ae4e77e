#include "analysis/diagnosis/history.h"

#define RECENT_STRETCHES 16
#define AGE_OVER_SPAN 4
#define MOST_KEYS_A_SPAN 24

static inline void add_part(struct sums *sums, const struct stretch *stretch, double ticks)
{
    uint32_t *index = &sums->index_of[stretch->key];
    if (!*index) {
        vector_push(&sums->list, (struct sum){stretch->key, stretch->origin, ticks, ticks});
        *index = (uint32_t)sums->list.count;
        return;
    }
    struct sum *sum = &sums->list.items[*index - 1];
    sum->ticks += ticks;
    if (ticks > sum->largest)
        *sum = (struct sum){sum->key, stretch->origin, sum->ticks, ticks};
}

static inline double ticks_within(const struct stretch *stretch, uint64_t begin, uint64_t end)
{
    uint64_t from = stretch->begin > begin ? stretch->begin : begin;
    uint64_t to = stretch->end < end ? stretch->end : end;
    return to > from ? (double)(int64_t)(to - from) * stretch->density : 0;
}

void sums_add(struct sums *sums, const struct history *history, uint64_t begin, uint64_t end)
{
    const struct stretch *all = history->stretches.items;
    for (size_t i = history->stretches.count; i-- && all[i].end > begin;)
        if (all[i].begin < end)
            add_part(sums, &all[i], ticks_within(&all[i], begin, end));
}

void sums_subtract(struct sums *sums, const struct history *history, uint64_t begin, uint64_t end)
{
    const struct stretch *all = history->stretches.items;
    for (size_t i = history->stretches.count; i-- && all[i].end > begin;)
        if (sums->index_of[all[i].key])
            sums->list.items[sums->index_of[all[i].key] - 1].ticks -=
                ticks_within(&all[i], begin, end);
}

size_t sums_take_largest(struct sums *sums, struct sum *out, size_t most)
{
    size_t count = 0;
    VECTOR_EACH (sum, &sums->list) {
        sums->index_of[sum->key] = 0;
        if (sum->ticks < 1e-3 || (count == most && sum->ticks <= out[count - 1].ticks))
            continue;
        size_t at = count < most ? count++ : count - 1;
        for (; at && out[at - 1].ticks < sum->ticks; at--)
            out[at] = out[at - 1];
        out[at] = *sum;
    }
    sums->list.count = 0;
    return count;
}

// How far a span that starts at `begin` may reach.
static uint64_t span_limit(uint64_t begin, uint64_t now, const uint64_t *cuts, size_t cut_count)
{
    uint64_t limit = begin + (now - begin) / (AGE_OVER_SPAN + 1);
    for (size_t i = 0; i < cut_count; i++)
        if (cuts[i] > begin && cuts[i] < limit)
            limit = cuts[i];
    return limit;
}

void history_fold(struct history *history, const uint64_t *cuts, size_t cut_count,
                  struct sums *scratch)
{
    struct stretch *all = history->stretches.items;
    size_t count = history->stretches.count, kept = 0, at = 0;
    uint64_t now = all[count - 1].end;
    while (at + RECENT_STRETCHES < count) {
        uint64_t begin = all[at].begin, end = all[at].end;
        uint64_t limit = span_limit(begin, now, cuts, cut_count);
        size_t next = at;
        for (limit = limit > end ? limit : end; next < count && all[next].end <= limit; next++)
            begin = all[next].begin < begin ? all[next].begin : begin;
        if (all[next - 1].end == end) { // it is one span already
            for (; at < next; at++)
                all[kept++] = all[at];
            continue;
        }
        for (; at < next; at++) {
            add_part(scratch, &all[at],
                     (double)(int64_t)(all[at].end - all[at].begin) * all[at].density);
            end = all[at].end > end ? all[at].end : end;
        }
        struct sum largest[MOST_KEYS_A_SPAN];
        size_t keys = sums_take_largest(scratch, largest, MOST_KEYS_A_SPAN);
        for (size_t i = 0; i < keys; i++)
            all[kept++] = (struct stretch){begin, end, largest[i].key, largest[i].origin,
                                           largest[i].ticks / (double)(end - begin)};
    }
    memmove(all + kept, all + at, (count - at) * sizeof *all);
    history->kept = history->stretches.count = kept + count - at;
}
