// Reads a location's events ahead of its lane, to find how each request ends.
#include "import/otf2/reader.h"

// A request that so many later ones overtake is taken to have no end.
#define ALL_POSTS (1u << 19)
#define MIN_POSTS 256

struct post {
    uint64_t request;
    bool is_settled;
    uint8_t type; // of the event that ends it, or 0
    uint64_t fields[OTF2_MAX_FIELDS];
};

struct scout {
    struct otf2_file file;
    struct weft_error ignored; // the lane will come upon it too
    VECTOR(struct post) posts;
    size_t taken;     // of those
    uint64_t dropped; // from the vector's start
    struct map open;  // by request: how many posts came before its own, plus 1
    struct otf2_event found;
};

static void settle(struct scout *scout, uint64_t request, const struct otf2_event *end)
{
    uint64_t place = map_get(&scout->open, request);
    if (!place)
        return;
    map_remove(&scout->open, request);
    struct post *post = &scout->posts.items[place - 1 - scout->dropped];
    post->is_settled = true;
    post->type = end ? end->record.type : 0;
    if (end)
        memcpy(post->fields, end->fields, sizeof post->fields);
}

static void take(struct scout *scout, const struct otf2_event *event)
{
    switch (event->record.type) {
    case OTF2_MpiIrecvRequest:
    case OTF2_NonBlockingCollectiveRequest:
        settle(scout, event->fields[0], NULL);
        vector_push(&scout->posts, (struct post){.request = event->fields[0]});
        map_put(&scout->open, event->fields[0], scout->dropped + scout->posts.count);
        break;
    case OTF2_MpiIrecv:
        settle(scout, event->fields[4], event);
        break;
    case OTF2_NonBlockingCollectiveComplete:
        settle(scout, event->fields[5], event);
        break;
    case OTF2_MpiRequestCancelled:
        settle(scout, event->fields[0], event);
        break;
    default:
        break;
    }
}

static void drop_taken(struct scout *scout)
{
    if (2 * scout->taken < scout->posts.count)
        return;
    scout->posts.count -= scout->taken;
    memmove(scout->posts.items, scout->posts.items + scout->taken,
            scout->posts.count * sizeof(struct post));
    scout->dropped += scout->taken;
    scout->taken = 0;
}

const struct otf2_event *scout_find_end(struct lane *lane)
{
    struct scout *scout = lane->scout;
    if (!scout) {
        scout = lane->scout = NEW(struct scout);
        scout->file = otf2_file_copy(&lane->stream.file, &scout->ignored);
        take(scout, &lane->event);
    }
    drop_taken(scout);
    size_t most = MIN_POSTS + ALL_POSTS / lane->reader->lanes.count;
    while ((scout->taken == scout->posts.count || !scout->posts.items[scout->taken].is_settled) &&
           scout->posts.count - scout->taken < most &&
           stream_next(&lane->stream, &scout->file, &scout->found))
        take(scout, &scout->found);
    if (scout->taken == scout->posts.count)
        return NULL;
    const struct post *post = &scout->posts.items[scout->taken++];
    if (!post->is_settled)
        settle(scout, post->request, NULL);
    scout->found.record.type = post->type;
    memcpy(scout->found.fields, post->fields, sizeof post->fields);
    return post->type ? &scout->found : NULL;
}

void scout_free(struct scout *scout)
{
    if (!scout)
        return;
    otf2_file_fini(&scout->file);
    vector_fini(&scout->posts);
    map_fini(&scout->open);
    free(scout);
}
