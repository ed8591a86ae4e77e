// One-sided communication, in any model: epochs, locks, notifications, and waits for a change or
// for the target's progress.
#include "trace/edges/weave.h"

#define MOST_CLAIMS 64

struct part { // one rank's, in one window
    struct book_entry head;
    // As a target.
    struct point completed, changed;
    uint64_t accessed_until[2]; // by the parity of the origin's epoch
    uint64_t watched;           // 1 + the offset that it last waited for
    // As an origin.
    uint64_t epoch, targets; // how many it has accessed in that one
};

enum signal_kind {
    SIGNAL_POST,
    SIGNAL_TOUCH, // its value is 1 + the origin's epoch
    SIGNAL_MEET,
    SIGNAL_NOTIFY,
    SIGNAL_RELEASE, // its value is twice the hold, and 1 more if the releasing call has returned
    SIGNAL_SHARED_RELEASE,
};

static void release_part(void *weave, void *entry)
{
    struct part *part = entry;
    weave_drop(weave, &part->completed);
    weave_drop(weave, &part->changed);
}

void remote_init(struct weave *weave)
{
    weave->targets = weave_book(weave, sizeof(struct part), release_part);
}

static struct part *part_of(struct weave *weave, uint64_t window, uint64_t rank)
{
    return book_open(&weave->targets, window << 32 | rank);
}

static uint64_t signal_key(enum signal_kind kind, uint64_t window, uint64_t rank, uint64_t detail)
{
    return key_with(window << 36 | rank << 4 | kind, detail);
}

static struct pin *send_signal(struct weave *weave, const struct runner *runner, uint64_t key)
{
    struct pin *pin = book_open(&weave->signals, key);
    weave_give(weave, runner, &pin->point, GIVE_ANEW);
    return pin;
}

// Returns whether it was there.
static bool take_signal(struct weave *weave, const struct runner *runner, uint64_t key,
                        enum wait_kind kind)
{
    struct pin *pin = book_find(&weave->signals, key);
    if (pin) {
        weave_need(weave, runner, &pin->point, kind, NEED_ALWAYS);
        book_close(&weave->signals, pin);
    }
    return pin;
}

// Some libraries move data only while the target is inside one of their calls.
static void watch(struct weave *weave, struct runner *runner, uint64_t number)
{
    struct peer *target =
        number < RANK_LIMIT ? weave_peer(weave, runner, number) : runner->last_target;
    runner->last_target = target;
    if (runner->watched || !target || target == runner->rank || target->in_calls ||
        target->is_thinned || runner->end - runner->clock < weave->brief_ticks)
        return;
    runner->watched = target;
    runner->progress = (struct point){0};
    vector_push(&target->watchers, runner->thread);
}

void remote_arrive(struct weave *weave, struct runner *runner)
{
    VECTOR_EACH (thread, &runner->rank->watchers)
        weave_give(weave, runner, &weave->runners[*thread].progress, GIVE_ANEW);
    runner->rank->watchers.count = 0;
}

void remote_conclude(struct weave *weave, struct runner *runner)
{
    struct peer *target = runner->watched;
    // The call that lets a lock go, or opens an epoch, is also the target's next.
    if (runner->progress.time > weave->verdict.source.time)
        weave_need(weave, runner, &runner->progress, WAIT_PROGRESS, NEED_IF_LIKELY);
    weave_drop(weave, &runner->progress);
    for (size_t i = target->watchers.count; i--;)
        if (target->watchers.items[i] == runner->thread)
            target->watchers.items[i] = target->watchers.items[--target->watchers.count];
    runner->watched = NULL;
}

static struct claim *claim_for(struct runner *runner, const struct mark *mark)
{
    VECTOR_EACH (claim, &runner->claims)
        if (claim->window == mark->scope &&
            (claim->target == mark->peer || claim->target == MARK_PEER_ALL ||
             mark->peer == MARK_PEER_ALL) &&
            (mark->kind != MARK_RMA_LOCK || claim->id == mark->key))
            return claim;
    return NULL;
}

static void let_go(struct weave *weave, const struct runner *runner, const struct claim *claim,
                   bool has_returned)
{
    uint64_t value = 2 * (runner->clock - claim->since) + has_returned;
    enum signal_kind kind = claim->is_shared ? SIGNAL_SHARED_RELEASE : SIGNAL_RELEASE;
    send_signal(weave, runner, signal_key(kind, claim->window, claim->target, claim->id))->value =
        value;
    if (!claim->is_shared && claim->target < RANK_LIMIT) // for those who lock all targets
        send_signal(weave, runner, signal_key(kind, claim->window, MARK_PEER_ALL, claim->id))
            ->value = value;
}

static void give_lock(struct weave *weave, struct runner *runner, const struct mark *mark)
{
    struct claim *claim = claim_for(runner, mark);
    if (mark->op == RMA_LOCK_FAIL)
        return;
    if (!claim) {
        if (runner->claims.count == MOST_CLAIMS)
            runner->claims.count = 0;
        vector_push(&runner->claims, (struct claim){0});
        claim = vector_last(&runner->claims);
    }
    if (mark->op != RMA_LOCK_RELEASE || !claim->since)
        *claim =
            (struct claim){mark->key, runner->clock, mark->scope, mark->peer, mark->flag, false};
    if (mark->op == RMA_LOCK_RELEASE)
        let_go(weave, runner, claim, false);
}

void remote_release(struct weave *weave, struct runner *runner)
{
    VECTOR_EACH (mark, &runner->marks) {
        struct claim *claim = mark->kind == MARK_RMA_LOCK ? claim_for(runner, mark) : NULL;
        if (!claim || mark->op == RMA_LOCK_FAIL)
            continue;
        if (mark->op == RMA_LOCK_RELEASE) {
            let_go(weave, runner, claim, true);
            *claim = runner->claims.items[--runner->claims.count];
        } else {
            claim->since = runner->clock;
            claim->is_granted |= mark->op == RMA_LOCK_ACQUIRE;
        }
    }
}

// A lock that was only asked for may be granted in any later call of its epoch.
static void need_lock(struct weave *weave, struct runner *runner, const struct mark *mark)
{
    struct verdict *verdict = &weave->verdict;
    struct claim *claim = runner->claims.count ? claim_for(runner, mark) : NULL;
    if (!claim || claim->is_granted || (mark->kind == MARK_RMA_LOCK && mark->op == RMA_LOCK_FAIL))
        return;
    bool acquires = mark->kind == MARK_RMA_LOCK && mark->op == RMA_LOCK_ACQUIRE;
    bool releases = mark->kind == MARK_RMA_LOCK && mark->op == RMA_LOCK_RELEASE;
    const uint64_t keys[] = {
        signal_key(SIGNAL_RELEASE, claim->window, claim->target, claim->id),
        signal_key(SIGNAL_SHARED_RELEASE, claim->window, claim->target, claim->id),
        signal_key(SIGNAL_SHARED_RELEASE, claim->window, MARK_PEER_ALL, claim->id),
    };
    for (size_t i = 0; i < (claim->is_shared ? 1 : COUNT_OF(keys)); i++) {
        const struct pin *pin = book_find(&weave->signals, keys[i]);
        // An unlock that has only begun may itself be waiting for this one.
        if (!pin || (releases && !(pin->value & 1)) ||
            !weave_need(weave, runner, &pin->point, WAIT_LOCK,
                        acquires ? NEED_IF_WAITED : NEED_IF_LIKELY))
            continue;
        claim->is_granted = true;
        verdict->object = OBJECT_OF_WINDOW + claim->window;
        verdict->since = pin->value / 2;
        verdict->limit = LOCK_WAIT_GROWTH * (runner->end - runner->clock + verdict->since);
    }
    if (acquires && !claim->is_granted && runner->rank->is_thinned)
        weave_miss(weave, WAIT_LOCK, 0);
}

static void give_access(struct weave *weave, struct runner *runner, const struct mark *mark)
{
    uint32_t own = runner->rank->number;
    struct part *origin = part_of(weave, mark->scope, own);
    struct part *target = part_of(weave, mark->scope, mark->peer);
    uint64_t *until = &target->accessed_until[origin->epoch & 1];
    *until = runner->end > *until ? runner->end : *until;
    if (target->watched && target->watched - 1 - mark->key < mark->value && mark->peer != own)
        weave_give(weave, runner, &target->changed, GIVE_ANEW);
    struct pin *touch =
        book_open(&weave->signals, signal_key(SIGNAL_TOUCH, mark->scope, own, mark->peer));
    origin->targets += touch->value != origin->epoch + 1 && mark->peer != own;
    touch->value = origin->epoch + 1;
}

static void close_epoch(struct weave *weave, const struct runner *runner, struct part *origin,
                        uint64_t peers)
{
    if (!runner->rank->is_thinned) {
        weave->course->pairwise_syncs += peers;
        weave->course->unneeded_syncs += peers > origin->targets ? peers - origin->targets : 0;
    }
    origin->epoch++;
    origin->targets = 0;
}

static uint64_t within_wait(const struct weave *weave, const struct runner *runner, uint64_t time)
{
    uint64_t until = weave->verdict.source.time;
    return time < runner->clock ? runner->clock : time < until ? time : until;
}

void remote_fence(struct weave *weave, struct runner *runner, const struct mark *mark, bool waited,
                  uint64_t *epoch)
{
    if (!runner->rank)
        return;
    struct part *own = part_of(weave, mark->value, runner->rank->number);
    uint64_t size = weave->defs->communicators.items[mark->scope].size;
    if (waited) {
        weave->verdict.detail = DETAIL_EARLY_FENCE;
        weave->verdict.has_part = true;
        weave->verdict.part =
            within_wait(weave, runner, own->accessed_until[own->epoch & 1]) - runner->clock;
    }
    close_epoch(weave, runner, own, own->epoch && size ? size - 1 : 0); // the first only opens one
    // After a late start, members have seen different numbers of fences.
    own->epoch = *epoch = *epoch && runner->rank->is_late ? *epoch : own->epoch;
}

static void give_group(struct weave *weave, struct runner *runner, const struct mark *mark)
{
    uint32_t own = runner->rank->number;
    uint64_t peers = 0;
    if (mark->op == RMA_GROUP_START || mark->op == RMA_GROUP_WAIT)
        return;
    VECTOR_EACH (member, meetings_members(weave, mark->key)) {
        if (*member >= RANK_LIMIT || *member == own)
            continue;
        peers++;
        if (mark->op == RMA_GROUP_COMPLETE)
            weave_give(weave, runner, &part_of(weave, mark->scope, *member)->completed,
                       GIVE_LATEST);
        else
            send_signal(weave, runner,
                        signal_key(mark->op == RMA_GROUP_POST ? SIGNAL_POST : SIGNAL_MEET,
                                   mark->scope, *member, own));
    }
    if (mark->op != RMA_GROUP_COMPLETE)
        return;
    close_epoch(weave, runner, part_of(weave, mark->scope, own), peers);
    watch(weave, runner, MARK_PEER_ALL);
}

void remote_give(struct weave *weave, struct runner *runner, struct mark *mark)
{
    if (!runner->rank)
        return;
    if (mark->kind == MARK_ACCESS && mark->peer < RANK_LIMIT)
        give_access(weave, runner, mark);
    else if (mark->kind == MARK_GROUP_SYNC)
        give_group(weave, runner, mark);
    else if (mark->kind == MARK_RMA_LOCK)
        give_lock(weave, runner, mark);
    else if (mark->kind == MARK_SIGNAL && !mark->flag)
        send_signal(weave, runner, signal_key(SIGNAL_NOTIFY, mark->scope, mark->peer, mark->key));
    else if (mark->kind == MARK_WATCH)
        part_of(weave, mark->scope, runner->rank->number)->watched = mark->key + 1;
    // A fence completes accesses too, but waits as a collective.
    if ((mark->kind == MARK_ACCESS || mark->kind == MARK_RMA_LOCK || mark->kind == MARK_COMPLETE) &&
        vector_last(&runner->marks)->kind != MARK_MEETING && mark->peer != MARK_PEER_NONE)
        watch(weave, runner, mark->peer);
}

static void need_completion(struct weave *weave, const struct runner *runner,
                            const struct mark *mark)
{
    struct part *own = part_of(weave, mark->scope, runner->rank->number);
    if (!own->completed.thread)
        weave_miss(weave, WAIT_EARLY_WAIT, 0);
    if (weave_need(weave, runner, &own->completed, WAIT_EARLY_WAIT, NEED_ALWAYS)) {
        const uint64_t *ends = own->accessed_until;
        weave->verdict.detail = DETAIL_LATE_COMPLETE;
        weave->verdict.has_part = true;
        weave->verdict.part =
            own->completed.time - within_wait(weave, runner, ends[0] > ends[1] ? ends[0] : ends[1]);
    }
    weave_drop(weave, &own->completed);
    own->completed.thread = 0;
}

static void need_group(struct weave *weave, const struct runner *runner, const struct mark *mark)
{
    uint32_t own = runner->rank->number;
    if (mark->op == RMA_GROUP_WAIT)
        need_completion(weave, runner, mark);
    if (mark->op == RMA_GROUP_WAIT || mark->op == RMA_GROUP_POST)
        return;
    VECTOR_EACH (member, meetings_members(weave, mark->key)) {
        if (*member == own)
            continue;
        const struct peer *peer = weave_peer(weave, runner, *member);
        if (mark->op != RMA_GROUP_MEET)
            take_signal(weave, runner, signal_key(SIGNAL_POST, mark->scope, own, *member),
                        WAIT_LATE_POST);
        else if (!take_signal(weave, runner, signal_key(SIGNAL_MEET, mark->scope, own, *member),
                              WAIT_PAIRWISE))
            weave_miss(weave, WAIT_PAIRWISE, peer && peer->is_thinned ? peer->caller : 0);
    }
}

static void need_post(struct weave *weave, const struct runner *runner, const struct mark *mark)
{
    const struct pin *pin = book_find(
        &weave->signals, signal_key(SIGNAL_POST, mark->scope, runner->rank->number, mark->peer));
    if (pin && weave_need(weave, runner, &pin->point, WAIT_LATE_POST, NEED_IF_LIKELY))
        weave->verdict.detail = DETAIL_EARLY_TRANSFER;
}

// A point from before the call is no surprise: the call then had nothing to wait for.
static void need_update(struct weave *weave, const struct runner *runner, const struct point *point,
                        enum wait_kind kind)
{
    if (!point || !weave_need(weave, runner, point, kind, NEED_IF_WAITED))
        if (runner->end - runner->clock >= weave->long_ticks)
            weave_miss(weave, kind, 0);
}

void remote_need(struct weave *weave, struct runner *runner, struct mark *mark)
{
    if (!runner->rank)
        return;
    uint32_t own = runner->rank->number;
    weave->verdict.has_needs = true;
    if (mark->kind == MARK_GROUP_SYNC) {
        need_group(weave, runner, mark);
    } else if (mark->kind == MARK_WATCH) {
        need_update(weave, runner, &part_of(weave, mark->scope, own)->changed, WAIT_CHANGE);
    } else if (mark->kind == MARK_SIGNAL && mark->flag) {
        const struct pin *pin =
            book_find(&weave->signals, signal_key(SIGNAL_NOTIFY, mark->scope, own, mark->key));
        need_update(weave, runner, pin ? &pin->point : NULL, WAIT_NOTIFICATION);
    } else if (mark->kind != MARK_SIGNAL && runner->end - runner->clock >= weave->brief_ticks) {
        need_lock(weave, runner, mark);
        if (mark->kind == MARK_ACCESS)
            need_post(weave, runner, mark);
    }
}
