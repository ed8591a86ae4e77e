// Messages that nobody received. The matcher names those that were traced, and the totals count
// those that the budget added up.
#include "analysis/check/inspection.h"

#include "base/words.h"

#define REMEDY "Check the peer, tag and communicator at both ends, and how often each end calls."

// Why a rank might yet have received; or NULL.
static const char *doubt_about(struct inspection *inspection, const struct rank *receiver)
{
    const char *cut = receiver ? omissions_of_end(inspection, receiver->process) : NULL;
    if (!cut)
        return NULL;
    VECTOR_EACH (stance, &inspection->report->standstill.stances)
        if (stance->stuck && inspection_rank(inspection, stance->thread) == receiver)
            return NULL;
    return inspection_printf(inspection, "its receiver might yet have taken it, but %s", cut);
}

static bool has_abandoned(const struct inspection *inspection, const struct rank *rank)
{
    const struct total_requests *row =
        rank ? TABLE_FIND(&inspection->report->basis->whole, requests, rank->process, 0) : NULL;
    return row && row->abandoned;
}

static bool was_cancelled(const struct inspection *inspection, const struct match_message *message)
{
    return message->send.request && inspection->report->communication.messages.cancelled;
}

void messages_take(void *state, const struct match_message *message)
{
    struct inspection *inspection = state;
    if (message->inner || message->verdict != MATCH_UNMATCHED || !message->send.call.thread)
        return;
    const struct rank *receiver = roster_peer(
        &inspection->analysis.roster, inspection_rank(inspection, message->send.call.thread),
        message->receiver + 1ul);
    // The totals know how many were cancelled, or taken by a receive that was freed.
    if (was_cancelled(inspection, message) || has_abandoned(inspection, receiver))
        return;
    if (receiver && omissions_of_end(inspection, receiver->process) &&
        inspection->report->standstill.deadlock_id != DEADLOCK_CERTAIN) {
        inspection->unpaired++;
        return;
    }
    struct scene at = inspection_scene(&message->send.call);
    inspection->unreceived_listed++;
    struct fault_row *fault =
        inspection_fault(inspection, CHECK_MESSAGES, "unmatched_message",
                         inspection_place(inspection, &at), doubt_about(inspection, receiver));
    if (!fault)
        return;
    fault->text = inspection_printf(
        inspection, "Rank %" PRIu32 " never receives a message from rank %" PRIu32 ".",
        message->receiver, message->sender);
    fault->remedy = REMEDY;
    inspection_step(
        inspection, fault, &at,
        inspection_printf(inspection, "%s of %s to rank %" PRIu32 ", with tag %" PRIu32 " on %s",
                          inspection_call(inspection, &at), word_bytes(message->send.bytes).text,
                          message->receiver, message->tag,
                          communicator_label(&inspection->analysis, message->communicator)));
}

static void add_channel(struct inspection *inspection, const struct unmatched_row *row)
{
    const struct communication *communication = &inspection->report->communication;
    uint64_t key = KEY_OF(row->communicator);
    VECTOR_EACH (site, &communication->unmatched_sites)
        if (site->job == row->job && site->sender == row->sender && site->receiver == row->receiver)
            key += site->at.address;
    struct fault_row *fault = inspection_fault(
        inspection, CHECK_MESSAGES, "unmatched_message", key,
        inspection->analysis.roster.is_sound ? NULL : "the job did not run to its end");
    if (!fault)
        return;
    fault->text = inspection_printf(
        inspection, "Rank %" PRId64 " sends %s to rank %" PRId64 " on %s, which receives %s.",
        row->sender, word_count(row->sends).text, row->receiver, row->label,
        word_count(row->receives).text);
    fault->remedy = REMEDY;
    VECTOR_EACH (site, &communication->unmatched_sites) {
        if (site->job != row->job || site->sender != row->sender ||
            site->receiver != row->receiver ||
            (site->communicator && site->communicator != row->communicator))
            continue;
        fault->at = fault->steps.count ? fault->at : site->at;
        vector_push(
            &fault->steps,
            (struct step_row){.who = inspection_printf(inspection, "rank %" PRId64, row->sender),
                              .text = inspection_printf(inspection, "sends %s of them by %s",
                                                        word_count(site->volume.count).text,
                                                        site->name ? site->name : "a call"),
                              .id = {UNKNOWN, UNKNOWN, NULL, {row->job, row->sender}},
                              .time_s = NAN,
                              .at = site->at});
    }
}

void messages_conclude(struct inspection *inspection)
{
    const struct communication *communication = &inspection->report->communication;
    const struct messages_row *messages = &communication->messages;
    if (!inspection->unpaired && messages->unmatched > inspection->unreceived_listed)
        VECTOR_EACH (row, &communication->unmatched)
            if (!row->inner)
                add_channel(inspection, row);
    // The totals are whole where the events are not.
    const struct def_run *run = defs_run(inspection->defs);
    const char *why = run->totals_only || run->events_until ? NULL : inspection->lacks.holes;
    why = why || (run->events_until && run->finished) ? why : inspection->lacks.ending;
    if (inspection->unpaired)
        why = inspection_printf(inspection, "%s under way when the job was stopped",
                                inspection->unpaired == 1 ? "a message was" : "messages were");
    if (!why && communication->present && !messages->unmatched_exact)
        why = inspection->lacks.groups_out & GROUP_BIT(MESSAGE)
                  ? omissions_of(inspection, GROUP_BIT(MESSAGE), "messages")
                  : "some messages cannot be paired; see weft report --show messages";
    inspection_doubt(inspection, CHECK_MESSAGES, why);
    inspection_count(inspection, CHECK_MESSAGES, messages->sent.count, "message", "messages");
}
