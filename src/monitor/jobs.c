#include "monitor/jobs.h"

#include "monitor/hosts.h"
#include "monitor/procfs.h"
#include "monitor/state.h"

#include <xxhash.h>

#define NAMED_BY_RUNTIME (UINT64_C(1) << 32) // in a holder

static uint64_t pair_key(uint64_t first, uint64_t second)
{
    return XXH3_64bits((uint64_t[]){first, second}, 2 * sizeof(uint64_t)) | 1;
}

// A script's program is its interpreter, but the kernel names the process after the script.
static const struct launcher *launcher_of(int pid, const char *program, bool *is_daemon)
{
    const struct launcher *launcher = launcher_named(basename(program), is_daemon);
    if (launcher || !(choice_is_launcher(basename(program)) || strstr(program, "/perl")))
        return launcher;
    WEFT_SCOPED(memory_drop) char *name = procfs_name(pid);
    return launcher_named(name, is_daemon);
}

static void read_place(struct monitor *monitor, struct process *process)
{
    struct job_context *job = &process->job;
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(process->pid, "environ");
    WEFT_SCOPED(words_fini) struct words variables = words_split((char *)text.items, text.count);
    job->in_rank = launcher_place(job->launcher, process->pid, variables.items, &job->place);
    if (!job->in_rank)
        return;
    // Hydra's port comes round again, at once if the user has fixed it.
    if (!job->launcher->job[0])
        job->place.job = pair_key(job->place.job, job->origin.id);
    hosts_share_cap(monitor, job);
}

static bool is_system_tool(const char *program)
{
    return !strncmp(program, "/usr/bin/", 9) || !strncmp(program, "/bin/", 5);
}

bool jobs_place(struct monitor *monitor, struct process *process, const struct job_context *above,
                const char *program)
{
    struct job_context *job = &process->job;
    *job = above ? *above : (struct job_context){0};
    bool is_daemon;
    const struct launcher *launcher = launcher_of(process->pid, program, &is_daemon);
    job->in_launcher = launcher;
    if (launcher) {
        bool goes_on = is_daemon && job->launcher == launcher;
        *job = (struct job_context){launcher,
                                    goes_on ? job->origin : hosts_begin_launch(monitor, launcher),
                                    .in_launcher = true};
        return false;
    }
    if (!job->launcher) {
        hosts_reclaim_cap(monitor);
        return true;
    }
    if (!job->in_rank && job->launcher->rank[0])
        read_place(monitor, process);
    return job->in_rank || !job->launcher->rank[0] || !is_system_tool(program);
}

static void set_rank(struct monitor *monitor, uint32_t def, uint32_t rank, uint32_t ranks)
{
    monitor->defs.processes.items[def].rank = rank;
    monitor->defs.processes.items[def].ranks = ranks;
    defs_touch(&monitor->defs, DEFS_PROCESS, def);
}

static void take_rank(struct monitor *monitor, const struct process *process, uint32_t rank)
{
    uint64_t key = pair_key(monitor->defs.processes.items[process->def].job, rank);
    uint64_t holder = map_get(&monitor->jobs.holders, key);
    if (holder && holder != process->def && !(holder & NAMED_BY_RUNTIME))
        set_rank(monitor, (uint32_t)holder, 0, 0);
    map_put(&monitor->jobs.holders, key,
            process->def | (process->has_own_rank ? NAMED_BY_RUNTIME : 0));
    if (!process->has_own_rank)
        set_rank(monitor, process->def, rank, process->job.place.ranks);
}

static uint64_t holder_of(const struct monitor *monitor, const struct rank_place *place)
{
    return map_get(&monitor->jobs.holders, pair_key(place->job, place->rank));
}

void jobs_begin(struct monitor *monitor, struct process *process, bool forked)
{
    const struct job_context *job = &process->job;
    if (!job->launcher || job->in_launcher)
        return;
    struct def_process *row = &monitor->defs.processes.items[process->def];
    row->job = job->in_rank ? job->place.job : job->origin.id;
    row->host = defs_run(&monitor->defs)->host;
    process->may_be_rank = !forked && job->in_rank && job->place.ranks;
    if (!process->may_be_rank)
        return;
    uint64_t holder = holder_of(monitor, &job->place);
    const struct def_process *held = &monitor->defs.processes.items[(uint32_t)holder];
    bool is_replaced = held->pid == row->pid && held->ending == ENDING_REPLACED;
    if (!holder || (is_replaced && !(holder & NAMED_BY_RUNTIME)))
        take_rank(monitor, process, job->place.rank);
}

void jobs_settle_rank(struct monitor *monitor, struct process *process)
{
    const struct def_process *row = &monitor->defs.processes.items[process->def];
    const struct rank_place *place = &process->job.place;
    if (!row->job)
        return;
    uint64_t holder = holder_of(monitor, place);
    if (process->has_own_rank) {
        if (holder == process->def) // the runtime may count otherwise than the launcher
            map_remove(&monitor->jobs.holders, pair_key(place->job, place->rank));
        take_rank(monitor, process, (uint32_t)row->rank);
        return;
    }
    const struct def_process *held = &monitor->defs.processes.items[(uint32_t)holder];
    if (process->may_be_rank && !(holder & NAMED_BY_RUNTIME) && held->ending &&
        row->ending != ENDING_REPLACED && row->end - row->begin > held->end - held->begin)
        take_rank(monitor, process, place->rank);
}

bool jobs_launcher_lives(const struct monitor *monitor)
{
    VECTOR_EACH (process, &monitor->living)
        if ((*process)->job.in_launcher && !(*process)->unfollowed)
            return true;
    return false;
}
