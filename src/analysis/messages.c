// Messages by pair of ranks, and the communicators that carried anything.
#include "analysis/lapses.h"

#include <inttypes.h>

static const char *const kind_words[COMMUNICATOR_KIND_LIMIT] = {"intra", "world", "self", "inter",
                                                                "group"};

const char *communicator_label(const struct analysis *analysis, uint64_t id)
{
    const struct def_communicator *def = &analysis->defs->communicators.items[id];
    if (!id)
        return "(others)";
    if (text_or_null(def->name))
        return def->name;
    if (def->kind == COMMUNICATOR_WORLD || def->kind == COMMUNICATOR_SELF)
        return kind_words[def->kind];
    const char *place = location_of_call(analysis->report, analysis->defs, def->site, false).label;
    return report_printf(analysis->report, "#%" PRIu64 "%s%s", id, place ? " from " : "",
                         place ? place : "");
}

static int compare_pairs(const void *left, const void *right)
{
    const struct pair_row *a = left, *b = right;
    int sign = compare_numbers(a->inner, b->inner);
    sign = sign ? sign : compare_numbers((uint64_t)a->job, (uint64_t)b->job);
    sign = sign ? sign : compare_texts(a->model, b->model);
    sign = sign ? sign : compare_texts(a->op, b->op);
    sign = sign ? sign : compare_numbers((uint64_t)a->from, (uint64_t)b->from);
    return sign ? sign : compare_numbers((uint64_t)a->to, (uint64_t)b->to);
}

void pairs_merge(pair_rows *rows)
{
    vector_sort(rows, compare_pairs);
    size_t count = 0;
    VECTOR_EACH (row, rows) {
        struct pair_row *last = count ? &rows->items[count - 1] : NULL;
        if (!last || compare_pairs(last, row)) {
            rows->items[count++] = *row;
            continue;
        }
        volume_add(&last->volume, row->volume.count, row->volume.bytes);
        volume_add(&last->received, row->received.count, row->received.bytes);
        last->exact &= row->exact;
        last->received_exact &= row->received_exact;
    }
    rows->count = count;
}

static void add_channel(struct analysis *analysis, const struct total_channels *channel)
{
    struct communication *out = &analysis->report->communication;
    struct shape shape = shape_of(channel->shape);
    struct rank_name own = roster_name(&analysis->roster, channel->process);
    struct volume volume = {channel->count, channel->bytes};
    struct pair_row pair = {.job = own.job,
                            .model = model_word(shape.model),
                            .inner = shape.inner,
                            .exact = flow_is_exact(analysis, channel->process, FLOW_MESSAGES)};
    pair.received_exact = pair.exact;
    if (shape.kind == TRAFFIC_SENT) {
        pair.from = own.rank;
        pair.to = peer_name(channel->peer);
        pair.volume = volume;
        volume_add(shape.inner ? &out->messages.inner : &out->messages.sent, volume.count,
                   volume.bytes);
    } else {
        pair.from = peer_name(channel->peer);
        pair.to = own.rank;
        pair.received = volume;
        // The sender's side is what the row is mainly about.
        const struct rank *sender = roster_peer(
            &analysis->roster, roster_rank(&analysis->roster, channel->process), channel->peer);
        pair.exact &= sender && analysis->processes[sender->process];
        if (!shape.inner)
            volume_add(&out->messages.received, volume.count, volume.bytes);
    }
    vector_push(&out->message_pairs, pair);
}

static void add_communicators(struct analysis *analysis)
{
    const struct defs *defs = analysis->defs;
    WEFT_SCOPED(memory_drop)
    struct communicator_row *rows = memory_zeroed(defs->communicators.count, sizeof *rows);
    TABLE_EACH (channel, analysis->totals, channels) {
        rows[channel->communicator].id = channel->communicator;
        if (shape_of(channel->shape).kind == TRAFFIC_SENT)
            volume_add(&rows[channel->communicator].messages, channel->count, channel->bytes);
    }
    TABLE_EACH (collective, analysis->totals, collectives) {
        rows[collective->communicator].id = collective->communicator;
        rows[collective->communicator].collectives += collective->count;
    }
    for (size_t id = 1; id < defs->communicators.count; id++) {
        const struct def_communicator *def = &defs->communicators.items[id];
        struct communicator_row row = rows[id];
        if (!row.id)
            continue;
        row.parent = def->parent;
        row.size = def->size;
        row.job = roster_job_name(&analysis->roster, def->job);
        row.name = text_or_null(def->name);
        row.label = communicator_label(analysis, id);
        row.model = def->size ? model_word(def->model) : NULL;
        row.kind = def->size && def->kind < COMMUNICATOR_KIND_LIMIT ? kind_words[def->kind] : NULL;
        row.members = text_or_null(def->members);
        row.at = location_of(defs, def->site);
        vector_push(&analysis->report->communication.communicators, row);
    }
}

// What such a row holds is exact, but it no longer says whose it is.
static bool is_folded(const struct tables *tables)
{
    TABLE_EACH (row, tables, channels)
        if (!row->peer)
            return true;
    TABLE_EACH (row, tables, accesses)
        if (!row->peer)
            return true;
    return false;
}

void pass_messages(struct analysis *analysis)
{
    struct communication *out = &analysis->report->communication;
    TABLE_EACH (channel, analysis->totals, channels)
        if (channel->count)
            add_channel(analysis, channel);
    pairs_merge(&out->message_pairs);
    TABLE_EACH (row, analysis->totals, requests)
        out->messages.cancelled += row->cancelled;
    out->messages.exact = flow_is_exact(analysis, 0, FLOW_MESSAGES);
    add_communicators(analysis);
    if (is_folded(analysis->totals))
        report_note(analysis->report, NOTE_MISSING,
                    "too many pairs of ranks communicated to keep them all apart; the later ones "
                    "are added up without their peer");
}
