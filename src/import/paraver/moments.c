#include "import/paraver/source.h"

static void take_item(struct moment *moment, const struct source *source,
                      const struct braid_item *item)
{
    if (item->lane % LANES_IN_ROW == LANE_STATES) {
        moment->has_state = true;
        memcpy(&moment->state, item->bytes, sizeof moment->state);
    } else if (item->lane % LANES_IN_ROW == LANE_EVENTS) {
        for (struct cursor in = cursor_over(item->bytes, item->size); cursor_left(&in);) {
            uint32_t index = (uint32_t)cursor_varint(&in);
            vector_push(&moment->pairs, (struct pair){source->types.items[index].number,
                                                      cursor_varint(&in), index});
        }
    } else {
        struct hint hint;
        memcpy(&hint, item->bytes, sizeof hint);
        vector_push(&moment->hints, hint);
    }
}

bool moment_next(struct moment *moment, struct source *source)
{
    const struct braid_item *item = moment->next ? moment->next : braid_next(&source->braid);
    if (!item)
        return false;
    moment->time = item->time;
    moment->row = item->lane / LANES_IN_ROW;
    moment->has_state = false;
    moment->pairs.count = moment->hints.count = 0;
    for (; item && item->time == moment->time && item->lane / LANES_IN_ROW == moment->row;
         item = braid_next(&source->braid))
        take_item(moment, source, item);
    moment->next = item;
    return true;
}

bool moment_take_hint(struct moment *moment, enum hint_kind kind, struct hint *out)
{
    VECTOR_EACH (hint, &moment->hints)
        if (hint->kind == kind) {
            *out = *hint;
            memmove(hint, hint + 1, (size_t)(vector_last(&moment->hints) - hint) * sizeof *hint);
            moment->hints.count--;
            return true;
        }
    return false;
}

void moment_fini(struct moment *moment)
{
    vector_fini(&moment->pairs);
    vector_fini(&moment->hints);
}
