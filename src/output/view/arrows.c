#include "output/view/arrows.h"

static uint64_t weight_of(const struct view_link *link)
{
    bool ends_wait = link->kind == LINK_WAKE || link->kind == LINK_WAIT;
    return ends_wait ? link->amount : link_last(link) - link_first(link);
}

static int compare_weights(const void *left, const void *right)
{
    uint64_t a = weight_of(left), b = weight_of(right);
    return (a < b) - (a > b);
}

static int compare_times(const void *left, const void *right)
{
    const struct view_link *a = left, *b = right;
    return (a->from_time > b->from_time) - (a->from_time < b->from_time);
}

// The most that each stretch may keep.
static size_t find_quota(const struct arrows *arrows)
{
    size_t counts[ARROW_STRETCHES] = {0}, low = 1, high = arrows->most;
    VECTOR_EACH (arrow, &arrows->kept)
        counts[arrow->stretch]++;
    while (low < high) {
        size_t middle = high - (high - low) / 2, total = 0;
        for (size_t i = 0; i < ARROW_STRETCHES; i++)
            total += counts[i] < middle ? counts[i] : middle;
        if (total <= arrows->most)
            low = middle;
        else
            high = middle - 1;
    }
    return low;
}

static void prune(struct arrows *arrows)
{
    size_t quota = find_quota(arrows), counts[ARROW_STRETCHES] = {0}, kept = 0;
    vector_sort(&arrows->kept, compare_weights);
    VECTOR_EACH (arrow, &arrows->kept) {
        size_t place = counts[arrow->stretch]++;
        if (place < quota)
            arrows->kept.items[kept++] = *arrow;
        else if (place == quota)
            arrows->floors[arrow->stretch] = weight_of(&arrow->link) + 1;
    }
    arrows->kept.count = kept;
}

void arrows_add(struct arrows *arrows, const struct view_link *link)
{
    if (link_first(link) >= arrows->end || link_last(link) < arrows->begin)
        return;
    arrows->seen++;
    uint64_t time = link_last(link) < arrows->end ? link_last(link) : arrows->end;
    uint64_t stretch =
        (time - arrows->begin) / ((arrows->end - arrows->begin) / ARROW_STRETCHES + 1);
    if (weight_of(link) < arrows->floors[stretch])
        return;
    vector_push(&arrows->kept, (struct arrow){*link, (uint32_t)stretch});
    if (arrows->kept.count > 2 * (arrows->most + ARROW_STRETCHES))
        prune(arrows);
}

void arrows_finish(struct arrows *arrows)
{
    if (arrows->kept.count > arrows->most)
        prune(arrows);
    vector_sort(&arrows->kept, compare_times);
}

json_t *arrows_pack(const struct arrows *arrows, struct packet *packet)
{
    size_t offset = packet->body.count;
    uint64_t time = 0;
    VECTOR_EACH (arrow, &arrows->kept) {
        link_encode(&packet->body, &arrow->link, time);
        time = arrow->link.from_time;
    }
    return json_pack("{so so}", "seen", packet_number(arrows->seen), "bytes",
                     packet_since(packet, offset));
}

void arrows_fini(struct arrows *arrows)
{
    vector_fini(&arrows->kept);
}
