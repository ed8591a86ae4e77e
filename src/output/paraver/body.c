// The records of the .prv, in the order of time.
#include "output/outflow.h"
#include "output/paraver/sheet.h"

#include <math.h>

#define MOST_DECIMALS 9
#define EXACT_BELOW 0x1p53 // Paraver computes with doubles

// Paraver's values are whole numbers, which a type's PRECISION shifts.
void sheet_scale_metrics(struct sheet *sheet)
{
    for (struct metric *metric = sheet->metrics; metric < sheet->metrics + sheet->defs->texts.count;
         metric++)
        for (metric->scale = 1; metric->has_fraction && metric->decimals < MOST_DECIMALS &&
                                metric->largest * metric->scale * 10 < EXACT_BELOW;
             metric->decimals++)
            metric->scale *= 10;
}

static inline char *put_place(char *at, const struct row *row)
{
    memcpy(at, row->place, sizeof row->place);
    return at + row->place_size;
}

static inline char *put_field(char *at, uint64_t number)
{
    *at = ':';
    return digits_put(at + 1, number);
}

static inline __attribute__((always_inline)) char *put_time(char *at, uint64_t time,
                                                            struct digits_head *head)
{
    *at = ':';
    return digits_put_near(at + 1, time, head);
}

static inline char *put_events(char *at, const struct sheet *sheet, const struct braid_item *item)
{
    uint32_t number;
    memcpy(&number, item->bytes, sizeof number);
    struct phrase phrase = sheet->phrases.items[number];
    if (number)
        at = text_copy(at, sheet->pool.items + phrase.offset, phrase.size);
    size_t size = item->size - sizeof number;
    return size ? text_copy(at, item->bytes + sizeof number, size) : at;
}

static char *put_message(char *at, const struct sheet *sheet, const struct message_item *message,
                         struct digits_head *head)
{
    at = put_time(at, message->sent, head);
    at = digits_put_near(put_place(at, &sheet->rows[message->receiver]), message->asked, head);
    at = put_time(at, message->received, head);
    return put_field(put_field(at, message->bytes), message->tag);
}

static inline char *put_line(char *at, const struct sheet *sheet, const struct braid_item *item,
                             struct digits_head *head)
{
    enum sheet_lane lane = item->lane % OUT_LANES;
    *at++ = lane == OUT_STATES ? '1' : lane == OUT_MESSAGES ? '3' : '2';
    at = digits_put_near(put_place(at, &sheet->rows[item->lane / OUT_LANES]), item->time, head);
    if (lane == OUT_EVENTS || lane == OUT_DETAILS) {
        at = put_events(at, sheet, item);
    } else if (lane == OUT_STATES) {
        const struct state_item *state = (const void *)item->bytes;
        at = put_field(put_time(at, state->end, head), state->state);
    } else if (lane == OUT_MESSAGES) {
        at = put_message(at, sheet, (const void *)item->bytes, head);
    } else {
        const struct metric_item *metric = (const void *)item->bytes;
        bool is_task = item->lane / OUT_LANES >= sheet->defs->threads.count;
        at = pair_put(at, (is_task ? PRV_OWN_TASK_METRIC : PRV_OWN_METRIC) + metric->name,
                      (uint64_t)llround(metric->value * sheet->metrics[metric->name].scale));
    }
    *at = '\n';
    return at + 1;
}

void sheet_write_body(struct sheet *sheet, int fd)
{
    struct outflow outflow;
    outflow_begin(&outflow, fd);
    struct digits_head head = {0};
    char *at = outflow.block;
    for (const struct braid_item *item; (item = braid_next(&sheet->braid));) {
        at = put_line(at, sheet, item, &head);
        sheet->lines++;
        if (at < outflow.block + OUTFLOW_BLOCK_BYTES)
            continue;
        bool goes_on = outflow_pass(&outflow, (size_t)(at - outflow.block));
        at = outflow.block;
        if (!goes_on || tracks_failed(&sheet->tracks))
            break;
    }
    outflow_pass(&outflow, (size_t)(at - outflow.block));
    if (!outflow_end(&outflow) && !sheet->err->code)
        error_set_errno(sheet->err, "cannot write the .prv file");
}
