// Sends that no receive took, and receives of no send.
//
// The totals have no single messages, only counts for each communicator, sender and receiver, and
// for the traced ones by tag too. From those comes the least number that cannot be paired, so a
// fault may go unnoticed but none is made up. The two ends of a message may lie on both sides of a
// selection's edge, so the counts are always those of the whole run.
#include "analysis/lapses.h"

#include <inttypes.h>
#include <math.h>

struct end {
    const struct rank *sender, *receiver;
    const struct total_channels *row;
};

struct tally { // of one side
    uint64_t count, untraced, tags[TAG_BUCKETS];
};

struct rank_state {
    bool blind; // it may have sent or received unseen
    bool selected;
    uint64_t abandoned; // requests that may have taken a message unseen
};

struct check {
    struct analysis *analysis;
    struct rank_state *ranks;
    VECTOR(struct end) ends;
    VECTOR(struct end) unreceived; // one of each channel that has such sends, in the same order
    bool sees_all;
};

static struct rank_state *state_of(const struct check *check, const struct rank *rank)
{
    return &check->ranks[rank - check->analysis->roster.ranks.items];
}

static void weigh_ranks(struct check *check)
{
    const struct analysis *analysis = check->analysis;
    // A loss that no missing rank explains may be of any thread.
    bool all_blind = false, lacks_ranks = false;
    VECTOR_EACH (job, &analysis->roster.jobs)
        lacks_ranks |= job->count < job->size;
    VECTOR_EACH (note, &analysis->defs->notes)
        all_blind |= note->level >= NOTE_LOST && !lacks_ranks;
    TABLE_EACH (row, analysis->whole, channels)
        all_blind |= !row->peer || !row->process;
    check->sees_all = !lacks_ranks;
    for (size_t id = 1; id < analysis->defs->processes.count; id++) {
        const struct rank *rank = roster_rank(&analysis->roster, id);
        if (!rank)
            continue;
        const struct total_requests *requests = TABLE_FIND(analysis->whole, requests, id, 0);
        struct rank_state *state = state_of(check, rank);
        state->blind |= all_blind || rank->fate == FATE_UNSEEN ||
                        analysis->defs->processes.items[id].attached ||
                        analysis->defs->processes.items[id].ending == ENDING_DETACHED ||
                        analysis->lapses[id].in_run & FLOW_MESSAGES;
        check->sees_all &= !state->blind;
        state->selected |= analysis->processes[id];
        state->abandoned += requests ? requests->abandoned : 0;
    }
}

static void list_ends(struct check *check)
{
    const struct analysis *analysis = check->analysis;
    TABLE_EACH (row, analysis->whole, channels) {
        const struct rank *own = roster_rank(&analysis->roster, row->process);
        const struct rank *peer = roster_peer(&analysis->roster, own, row->peer);
        bool sends = shape_of(row->shape).kind == TRAFFIC_SENT;
        if (!analysis->processes[row->process] && !(peer && state_of(check, peer)->selected))
            continue;
        if (own && peer && !state_of(check, own)->blind && !state_of(check, peer)->blind)
            vector_push(&check->ends, (struct end){sends ? own : peer, sends ? peer : own, row});
        else if (sends || !peer)
            analysis->report->communication.messages.unchecked += row->count;
    }
}

static int compare_ends(const void *left, const void *right)
{
    const struct end *a = left, *b = right;
    if (a->sender != b->sender)
        return a->sender < b->sender ? -1 : 1;
    if (a->receiver != b->receiver)
        return a->receiver < b->receiver ? -1 : 1;
    return compare_numbers(a->row->communicator, b->row->communicator);
}

static uint64_t excess(uint64_t more, uint64_t fewer)
{
    return more > fewer ? more - fewer : 0;
}

// The other side's untraced messages may have had any tag.
static uint64_t left_over(const struct tally *side, const struct tally *other)
{
    uint64_t by_tag = 0;
    for (size_t i = 0; i < TAG_BUCKETS; i++)
        by_tag += excess(side->tags[i], other->tags[i]);
    by_tag = excess(by_tag, other->untraced);
    uint64_t by_count = excess(side->count, other->count);
    return by_tag > by_count ? by_tag : by_count;
}

static void check_channel(struct check *check, const struct end *first, const struct end *end)
{
    struct communication *out = &check->analysis->report->communication;
    struct tally sent = {0}, received = {0};
    bool inner = true;
    for (const struct end *at = first; at < end; at++) {
        struct tally *side = shape_of(at->row->shape).kind == TRAFFIC_SENT ? &sent : &received;
        inner &= shape_of(at->row->shape).inner;
        side->count += at->row->count;
        side->untraced += channel_untraced(at->row);
        for (size_t i = 0; i < TAG_BUCKETS; i++)
            side->tags[i] += channel_tags(at->row)[i];
    }
    uint64_t unreceived = left_over(&sent, &received), unsent = left_over(&received, &sent);
    uint64_t *abandoned = &state_of(check, first->receiver)->abandoned;
    uint64_t excused = unreceived < *abandoned ? unreceived : *abandoned;
    *abandoned -= excused;
    unreceived -= excused;
    // A send is recorded when its call returns, which a rank that was stopped may not have lived
    // to.
    if (first->sender->fate != FATE_EXITED) {
        excused += unsent;
        unsent = 0;
    }
    out->messages.unchecked += excused;
    // A runtime may leave its own messages unread on purpose, as OpenCoarrays does when it stops.
    inner &= !unsent;
    *(inner ? &out->messages.inner_unmatched : &out->messages.unmatched) += unreceived + unsent;
    if (unreceived)
        vector_push(&check->unreceived, *first);
    if (unreceived || unsent)
        vector_push(&out->unmatched,
                    (struct unmatched_row){
                        roster_name(&check->analysis->roster, first->sender->process).job,
                        first->sender->rank, first->receiver->rank, first->row->communicator,
                        communicator_label(check->analysis, first->row->communicator), sent.count,
                        received.count, unreceived, unsent, inner});
}

static bool has_unreceived(const struct check *check, const struct rank *sender,
                           const struct rank *receiver, uint64_t communicator)
{
    struct total_channels row = {.communicator = communicator};
    struct end wanted = {sender, receiver, &row};
    return bsearch(&wanted, check->unreceived.items, check->unreceived.count, sizeof wanted,
                   compare_ends);
}

// The latest first, since what is sent as a rank ends is the likeliest to stay unread.
static int compare_sites(const void *left, const void *right)
{
    const struct unmatched_site_row *a = left, *b = right;
    int sign = compare_descending(fmax(a->last_s, 0), fmax(b->last_s, 0));
    sign = sign ? sign : compare_numbers((uint64_t)a->sender, (uint64_t)b->sender);
    sign = sign ? sign : compare_numbers((uint64_t)a->receiver, (uint64_t)b->receiver);
    return sign ? sign : compare_texts(a->at.label, b->at.label);
}

// Each process's profile of the communication calls, under the process's id in place of a thread's.
static void merge_threads(const struct analysis *analysis, struct tables *by_process)
{
    TABLE_EACH (row, analysis->whole, profile) {
        struct total_profile merged = *row;
        merged.thread = analysis->defs->threads.items[row->thread].process;
        if (model_communicates(analysis->defs->regions.items[row->region].model))
            tables_add(by_process, TABLE_profile, &merged);
    }
}

static void list_sites(const struct check *check)
{
    struct analysis *analysis = check->analysis;
    const struct defs *defs = analysis->defs;
    struct communication *out = &analysis->report->communication;
    if (!check->unreceived.count)
        return;
    WEFT_SCOPED(tables_fini) struct tables by_process = {0};
    merge_threads(analysis, &by_process);
    TABLE_EACH (row, analysis->whole, sends) {
        const struct rank *sender = roster_rank(&analysis->roster, row->process);
        const struct rank *receiver = roster_peer(&analysis->roster, sender, row->peer);
        if (!row->count || !sender || !receiver ||
            (!has_unreceived(check, sender, receiver, row->communicator) &&
             !has_unreceived(check, sender, receiver, 0)))
            continue;
        const struct def_region *region = &defs->regions.items[row->region];
        const struct total_profile *calls =
            TABLE_FIND(&by_process, profile, row->process, row->region);
        bool timed = calls && calls->calls;
        uint64_t end = defs->processes.items[row->process].end;
        vector_push(&out->unmatched_sites,
                    (struct unmatched_site_row){
                        .job = roster_name(&analysis->roster, row->process).job,
                        .sender = sender->rank,
                        .receiver = receiver->rank,
                        .communicator = row->communicator,
                        .name = text_or_null(region->name),
                        .at = location_of_call(analysis->report, defs, region->site, true),
                        .volume = {row->count, row->bytes},
                        .last_s = timed ? seconds(analysis, calls->last_open) : NAN,
                        .sender_end_s = end ? seconds(analysis, end) : NAN,
                        .last_exact = timed && !calls->untimed && !calls->untraced &&
                                      !calls->summed_calls &&
                                      !TABLE_FIND(&by_process, profile, 0, row->region)});
    }
    vector_sort(&out->unmatched_sites, compare_sites);
}

static void note_unmatched(struct report *report)
{
    const struct communication *out = &report->communication;
    const struct unmatched_row *row = NULL;
    VECTOR_EACH (other, &out->unmatched)
        row = row || other->inner ? row : other;
    if (!row)
        return;
    bool only_sends = true;
    VECTOR_EACH (other, &out->unmatched)
        only_sends &= !other->unsent;
    bool one = out->messages.unmatched == 1;
    const char *what = one ? "send or receive had no partner" : "sends or receives had no partner";
    if (only_sends)
        what = one ? "message was never received" : "messages were never received";
    report_note(report, NOTE_MISSING,
                report_printf(report,
                              "%" PRIu64 " %s, %sfrom rank %" PRId64 " to rank %" PRId64
                              " on %s%s; see --show messages",
                              out->messages.unmatched, what,
                              out->unmatched.count > 1 ? "for instance " : "", row->sender,
                              row->receiver, row->label[0] == '#' ? "communicator " : "",
                              row->label));
}

void pass_unmatched(struct analysis *analysis)
{
    struct check check = {.analysis = analysis,
                          .ranks =
                              memory_zeroed(analysis->roster.ranks.count, sizeof *check.ranks)};
    weigh_ranks(&check);
    list_ends(&check);
    vector_sort(&check.ends, compare_ends);
    for (size_t first = 0, end = 0; first < check.ends.count; first = end) {
        const struct end *ends = check.ends.items, *head = &ends[first];
        // Messages on communicators that were not told apart may belong to any of the pair's.
        while (end < check.ends.count && ends[end].sender == head->sender &&
               ends[end].receiver == head->receiver &&
               (!head->row->communicator || ends[end].row->communicator == head->row->communicator))
            end++;
        check_channel(&check, head, ends + end);
    }
    struct messages_row *messages = &analysis->report->communication.messages;
    messages->unmatched_exact = !messages->unchecked && check.sees_all;
    list_sites(&check);
    note_unmatched(analysis->report);
    vector_fini(&check.unreceived);
    vector_fini(&check.ends);
    free(check.ranks);
}
