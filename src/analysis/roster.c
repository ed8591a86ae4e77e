#include "analysis/roster.h"

#include "analysis/pass.h"

#include <xxhash.h>

const char *host_of_process(const struct defs *defs, uint64_t process)
{
    const char *own = text_or_null(defs->processes.items[process].host);
    return own ? own : text_or_null(defs_run(defs)->host);
}

static uint64_t place_key(uint64_t job, uint64_t rank)
{
    return job << 32 | rank;
}

static int compare_ranks(const void *left, const void *right)
{
    const struct rank *a = left, *b = right;
    uint64_t first = place_key(a->job, a->rank), second = place_key(b->job, b->rank);
    return first != second ? (first > second) - (first < second)
                           : (a->process > b->process) - (a->process < b->process);
}

// One entry for each process that is a rank.
static void list_processes(struct roster *roster, const struct defs *defs)
{
    WEFT_SCOPED(map_fini) struct map jobs = {0};
    for (uint32_t id = 1; id < defs->processes.count; id++) {
        const struct def_process *process = &defs->processes.items[id];
        if (process->rank >= process->ranks || process->ranks > RANK_LIMIT)
            continue;
        uint64_t key = XXH3_64bits_withSeed(&process->job, sizeof process->job, process->ranks);
        if (!map_get(&jobs, key)) {
            vector_push(&roster->jobs, (struct job){process->job, process->ranks, 0, 0});
            map_put(&jobs, key, roster->jobs.count);
        }
        vector_push(&roster->ranks, (struct rank){(uint32_t)map_get(&jobs, key),
                                                  (uint32_t)process->rank, id, FATE_EXITED});
    }
    vector_sort(&roster->ranks, compare_ranks);
}

static unsigned claim_of(const struct defs *defs, const bool *communicates, uint32_t id)
{
    const struct def_process *process = &defs->processes.items[id];
    return 4 * !!process->aborted + 2 * communicates[id] + (process->ending != ENDING_REPLACED);
}

static enum rank_fate fate_of(const struct def_process *process)
{
    if (process->aborted)
        return FATE_ABORTED;
    if (process->ending == ENDING_SIGNALED)
        return FATE_KILLED;
    return process->ending == ENDING_UNKNOWN ? FATE_UNSEEN : FATE_EXITED;
}

static void merge_processes(struct roster *roster, const struct defs *defs,
                            const bool *communicates)
{
    struct rank *ranks = roster->ranks.items;
    size_t count = 0, listed = roster->ranks.count;
    for (size_t i = 0; i < listed; i++) {
        const struct rank *entry = &ranks[i];
        struct rank *last = count ? &ranks[count - 1] : NULL;
        if (!last || last->job != entry->job || last->rank != entry->rank) {
            ranks[count++] = *entry;
            map_put(&roster->numbers, place_key(entry->job, entry->rank), count);
        } else if (claim_of(defs, communicates, entry->process) >
                   claim_of(defs, communicates, last->process)) {
            last->process = entry->process;
        }
        roster->rank_of_process[entry->process] = (uint32_t)count;
    }
    roster->ranks.count = count;
    size_t next = 0;
    VECTOR_EACH (job, &roster->jobs) {
        job->first = next;
        while (next < count && ranks[next].job == job - roster->jobs.items + 1)
            next++;
        job->count = next - job->first;
    }
}

void roster_init(struct roster *roster, const struct defs *defs, const struct tables *whole)
{
    *roster =
        (struct roster){.rank_of_process = memory_zeroed(defs->processes.count, sizeof(uint32_t)),
                        .is_sound = true};
    WEFT_SCOPED(memory_drop)
    bool *communicates = memory_zeroed(defs->processes.count, sizeof(bool));
    if (whole)
        TABLE_EACH (row, whole, profile)
            communicates[defs->threads.items[row->thread].process] |=
                model_communicates(defs->regions.items[row->region].model);
    list_processes(roster, defs);
    merge_processes(roster, defs, communicates);

    WEFT_SCOPED(map_fini) struct map hosts = {0};
    VECTOR_EACH (rank, &roster->ranks) {
        const char *host = host_of_process(defs, rank->process);
        map_put(&hosts, host ? XXH3_64bits(host, strlen(host)) : 0, 1);
        rank->fate = fate_of(&defs->processes.items[rank->process]);
        if (rank->fate == FATE_UNSEEN && text_or_null(defs_run(defs)->tool))
            rank->fate = FATE_EXITED; // other tools' traces seldom say how a rank ended
        roster->is_sound &= rank->fate < FATE_KILLED;
    }
    roster->hosts = hosts.count;
    VECTOR_EACH (job, &roster->jobs)
        roster->is_sound &= job->count == job->size;
}

void roster_fini(struct roster *roster)
{
    vector_fini(&roster->jobs);
    vector_fini(&roster->ranks);
    map_fini(&roster->numbers);
    free(roster->rank_of_process);
}

const struct rank *roster_rank(const struct roster *roster, uint64_t process)
{
    uint32_t number = roster->rank_of_process[process];
    return number ? &roster->ranks.items[number - 1] : NULL;
}

const struct rank *roster_peer(const struct roster *roster, const struct rank *of,
                               uint64_t peer_key)
{
    size_t number = of && peer_key_is_rank(peer_key)
                        ? map_get(&roster->numbers, place_key(of->job, peer_key - 1))
                        : 0;
    return number ? &roster->ranks.items[number - 1] : NULL;
}

struct rank_name roster_name(const struct roster *roster, uint64_t process)
{
    const struct rank *rank = roster_rank(roster, process);
    return (struct rank_name){rank && roster->jobs.count > 1 ? (int64_t)rank->job : UNKNOWN,
                              rank ? (int64_t)rank->rank : UNKNOWN};
}

int64_t roster_job_name(const struct roster *roster, uint64_t key)
{
    for (size_t i = 0; roster->jobs.count > 1 && i < roster->jobs.count; i++)
        if (roster->jobs.items[i].key == key)
            return (int64_t)i + 1;
    return UNKNOWN;
}
