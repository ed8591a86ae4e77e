// A loop of polls that found nothing is the start of the one that does. Only its end tells that
// there was a loop, so the thread's time in it is taken back.
#include "trace/edges/lane.h"

#define STALLED_GRAINS 10 // a failed poll has events only if the scheduler held it up for longer

void polls_take_sum(struct lane *lane, uint64_t time, const struct record_CALLS *sum)
{
    struct polls *polls = &lane->polls;
    if (sum->inner)
        return;
    lane->facts->summed_ticks += sum->ticks;
    polls->ticks += sum->ticks; // a long loop has several records
    polls->calls += sum->calls;
    if (!sum->span || lane->call_depth || sum->ago > time || sum->span > time - sum->ago)
        return;
    lane_advance(lane, time);
    if (polls->time != time)
        polls->count = 0;
    polls->time = time;
    polls->end = time - sum->ago;
    polls->begin = polls->end - sum->span;
    if (polls->count < POLLED_REGIONS)
        polls->regions[polls->count++] = lane->worker->regions[sum->region].same_as;
}

static bool is_polled(const struct lane *lane, uint32_t region)
{
    const struct polls *polls = &lane->polls;
    bool is_among = false;
    for (size_t i = 0; i < polls->count; i++)
        is_among |= polls->regions[i] == region;
    return is_among && lane->now - polls->time <= lane->worker->grain_ticks;
}

static bool slept_between(const struct lane *lane)
{
    const struct polls *polls = &lane->polls;
    uint64_t unwritten = 0;
    VECTOR_EACH (share, &lane->shares)
        unwritten += share->effort == EFFORT_SLEEP ? share->ticks : 0;
    return (polls->slept_until > polls->begin || (unwritten && lane->written >= polls->begin)) &&
           polls->slept_ticks + unwritten + polls->ticks > (lane->now - polls->begin) / 4 * 3;
}

// Only the tape's last block can be cut.
static void rewind_work(struct lane *lane, uint64_t from)
{
    struct tape *tape = lane->tape;
    while (lane->written > from && tape->used && tape_length(tape) > lane->polls.work_position) {
        struct act step = act_of_word(tape->words[tape->used - 1]);
        if (step.kind != STEP_WORK)
            break;
        uint64_t taken = step.ticks < lane->written - from ? step.ticks : lane->written - from;
        if (lane->unnamed_at == tape_length(tape)) {
            lane->unnamed_ticks -= taken;
            lane->unnamed_at = lane->unnamed_ticks ? lane->unnamed_at : 0;
        }
        tape->used--;
        lane->written -= taken;
        if (taken < step.ticks)
            act_put(tape, STEP_WORK, step.id, step.ticks - taken);
    }
    if (lane->facts->last_work > lane->written)
        lane->facts->last_work = lane->written;
}

// Returns whether the loop was a wait. One that overlaps communication with work is none.
static bool take_loop(struct lane *lane)
{
    const struct polls *polls = &lane->polls;
    uint64_t span = lane->now - polls->begin, ticks = polls->ticks < span ? polls->ticks : span;
    bool sleeps = slept_between(lane);
    bool is_tight =
        ticks >= span / 2 || (span - ticks) / (lane->worker->brief_ticks + 1) < polls->calls;
    // A pause after the last poll, in which it called nothing, is the scheduler's.
    bool is_fresh = lane->now - polls->end <= lane->worker->grain_ticks ||
                    (is_tight && lane->shares.count == 1 && lane->written <= polls->end);
    if (!span || (!sleeps && !(is_fresh && (is_tight || ticks >= span / 8))))
        return false;
    lane_take_back(lane, polls->begin);
    if (sleeps || is_tight)
        rewind_work(lane, polls->begin);
    uint64_t seen = (uint64_t)((double)ticks * (double)(lane->now - lane->written) / (double)span);
    lane->facts->summed_ticks -=
        seen < lane->facts->summed_ticks ? seen : lane->facts->summed_ticks;
    return true;
}

void polls_begin_call(struct lane *lane, uint32_t region)
{
    struct polls *polls = &lane->polls;
    const struct stalled_poll *stalled = &polls->stalled;
    if (!polls->count || !is_polled(lane, region) || !take_loop(lane))
        lane_write_work(lane);
    // The scheduler may have held it up between two polls too.
    bool goes_on = stalled->region == region && stalled->position >= lane->tape->stored &&
                   lane->written - stalled->end <= stalled->end - stalled->begin;
    if (goes_on) {
        lane->tape->used = stalled->position - lane->tape->stored;
        lane->written = stalled->begin;
        lane->question = MARK_NOTHING;
        lane->unnamed_at = 0;
    }
    polls->count = polls->ticks = polls->calls = polls->stalled.region = 0;
}

void polls_note_empty_call(struct lane *lane, uint32_t region, uint64_t end)
{
    if (end - lane->now >= STALLED_GRAINS * lane->worker->grain_ticks)
        lane->polls.stalled =
            (struct stalled_poll){region, lane->written, end, tape_length(lane->tape)};
}
