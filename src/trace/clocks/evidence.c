#include "trace/clocks/evidence.h"

#include "format/traffic.h"

#include <xxhash.h>

#define LEAST_STRETCHES 8

// The members of a collective that are on one host.
struct attendance {
    uint32_t clock;
    bool gives, takes;
    uint64_t last_given, first_taken; // the latest to begin, and the earliest to return
};

static void sampler_fini(struct sampler *sampler)
{
    vector_fini(&sampler->samples);
    map_fini(&sampler->numbers);
}

static void keep_tightest(struct sampler *sampler, const struct sample *sample)
{
    const struct precedence *it = &sample->precedence;
    const uint64_t words[] = {(uint64_t)it->from << 32 | it->to, it->before >> sampler->shift};
    uint64_t key = XXH3_64bits(words, sizeof words), number = map_get(&sampler->numbers, key);
    if (!number || !sampler->samples.items) {
        vector_push(&sampler->samples, *sample);
        map_put(&sampler->numbers, key, sampler->samples.count);
    } else if (sample->slack < sampler->samples.items[number - 1].slack) {
        sampler->samples.items[number - 1] = *sample;
    }
}

static void offer(const struct evidence *evidence, struct sampler *sampler,
                  const struct sample *sample)
{
    keep_tightest(sampler, sample);
    while (sampler->samples.count > evidence->limit &&
           evidence->span >> sampler->shift > LEAST_STRETCHES) {
        struct sampler coarser = {.shift = sampler->shift + 1};
        VECTOR_EACH (kept, &sampler->samples)
            keep_tightest(&coarser, kept);
        sampler_fini(sampler);
        *sampler = coarser;
    }
}

static void add(struct evidence *evidence, struct precedence it)
{
    if (it.from == it.to)
        return;
    struct sample sample = {it, (int64_t)warp_at(&evidence->warps[it.to], it.after) -
                                    (int64_t)warp_at(&evidence->warps[it.from], it.before)};
    offer(evidence, &evidence->all, &sample);
    if (sample.slack >= 0)
        return;
    offer(evidence, &evidence->broken, &sample);
    evidence->violations++;
    if ((uint64_t)-sample.slack > evidence->worst_ticks)
        evidence->worst_ticks = (uint64_t)-sample.slack;
}

static void take_message(void *state, const struct match_message *message)
{
    struct evidence *evidence = state;
    const struct match_call *send = &message->send.call, *receive = &message->receive.call;
    if (message->verdict == MATCH_PAIRED && !send->cut)
        add(evidence,
            (struct precedence){evidence->clocks[send->thread], evidence->clocks[receive->thread],
                                send->began, receive->time});
}

// Every member that takes must wait for every member that gives. Only a barrier or data forces
// that: a runtime may return at once from a call that moves nothing.
static void find_role(const struct match_collective *collective, const struct match_member *member,
                      bool *gives, bool *takes)
{
    bool is_root = member->rank == member->root;
    *gives = member->sent;
    *takes = member->received;
    switch (collective->operation) {
    case COLLECTIVE_BARRIER:
        *gives = *takes = !collective->window; // a fence need not wait for anyone
        break;
    case COLLECTIVE_BROADCAST:
    case COLLECTIVE_SCATTER:
    case COLLECTIVE_SCATTERV:
        *gives &= is_root;
        break;
    case COLLECTIVE_GATHER:
    case COLLECTIVE_GATHERV:
    case COLLECTIVE_REDUCE:
        *takes &= is_root;
        break;
    case COLLECTIVE_ALLGATHER:
    case COLLECTIVE_ALLGATHERV:
    case COLLECTIVE_ALLTOALL:
    case COLLECTIVE_ALLREDUCE:
    case COLLECTIVE_REDUCE_SCATTER:
    case COLLECTIVE_REDUCE_SCATTER_BLOCK:
        break;
    default:
        *gives = *takes = false;
    }
    *gives &= !member->call.cut;
    *takes &= !member->request;
}

static void attend(struct evidence *evidence, const struct match_collective *collective,
                   const struct match_member *member)
{
    bool gives, takes;
    find_role(collective, member, &gives, &takes);
    uint32_t clock = evidence->clocks[member->call.thread];
    vector_extend(&evidence->seats, (size_t)clock + 1);
    if (!evidence->seats.items[clock]) {
        vector_push(&evidence->attendances, (struct attendance){clock, .first_taken = UINT64_MAX});
        evidence->seats.items[clock] = (uint32_t)evidence->attendances.count;
    }
    struct attendance *host = &evidence->attendances.items[evidence->seats.items[clock] - 1];
    host->gives |= gives;
    host->takes |= takes;
    if (gives && member->call.began > host->last_given)
        host->last_given = member->call.began;
    if (takes && member->call.time < host->first_taken)
        host->first_taken = member->call.time;
}

static void add_meeting(struct evidence *evidence, const struct attendance *giver,
                        const struct attendance *taker)
{
    if (giver->gives && taker->takes)
        add(evidence,
            (struct precedence){giver->clock, taker->clock, giver->last_given, taker->first_taken});
}

// All pairs of hosts would be too many. The last to give shows whether the warps hold, and the
// first host ties the others together in both directions.
static void take_collective(void *state, const struct match_collective *collective)
{
    struct evidence *evidence = state;
    if (collective->count < 2 ||
        evidence->defs->communicators.items[collective->communicator].kind == COMMUNICATOR_INTER)
        return;
    evidence->attendances.count = 0;
    for (size_t i = 0; i < collective->count; i++)
        attend(evidence, collective, &collective->members[i]);
    const struct attendance *hub = evidence->attendances.items, *last = hub;
    uint64_t latest = 0;
    VECTOR_EACH (host, &evidence->attendances) {
        evidence->seats.items[host->clock] = 0;
        uint64_t time = warp_at(&evidence->warps[host->clock], host->last_given);
        if (host->gives && time >= latest) {
            latest = time;
            last = host;
        }
    }
    VECTOR_EACH (host, &evidence->attendances) {
        add_meeting(evidence, host, hub);
        add_meeting(evidence, hub, host);
        if (last != hub && host != hub)
            add_meeting(evidence, last, host);
    }
}

struct match_listener evidence_listener(struct evidence *evidence)
{
    return (struct match_listener){take_message, take_collective, evidence};
}

void evidence_take(const struct evidence *evidence, struct precedences *into)
{
    VECTOR_EACH (sample, &evidence->all.samples)
        vector_push(into, sample->precedence);
    VECTOR_EACH (sample, &evidence->broken.samples)
        vector_push(into, sample->precedence);
}

void evidence_fini(struct evidence *evidence)
{
    sampler_fini(&evidence->all);
    sampler_fini(&evidence->broken);
    vector_fini(&evidence->attendances);
    vector_fini(&evidence->seats);
}
