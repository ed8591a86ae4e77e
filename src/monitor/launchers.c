#include "monitor/launchers.h"

#include "format/traffic.h"
#include "monitor/procfs.h"

#include <ctype.h>
#include <fnmatch.h>
#include <unistd.h>
#include <xxhash.h>

#define MAX_ANCESTORS 32

// One launcher may start its daemons through another, whose variables the ranks then inherit. The
// inner one comes first.
static const struct launcher launchers[] = {
    {.programs = {"orterun", "prterun", "oshrun", "cafrun*"},
     .daemons = {"orted", "prted", "prte"},
     .remote = REMOTE_ORTE,
     .rank = {"OMPI_COMM_WORLD_RANK"},
     .ranks = "OMPI_COMM_WORLD_SIZE",
     // The namespace has only 16 bits that vary; the second is random.
     .job = {"PMIX_NAMESPACE", "OMPI_MCA_orte_precondition_transports"},
     .ranks_on_host = "OMPI_COMM_WORLD_LOCAL_SIZE"},
    {.programs = {"mpiexec.hydra"},
     .daemons = {"hydra_*"},
     .remote = REMOTE_HYDRA,
     .rank = {"PMI_RANK", "PMI_ID"},
     .ranks = "PMI_SIZE",
     .proxy_job = {"--control-port", "--pgid"},
     .ranks_on_host = "MPI_LOCALNRANKS",
     .lifeline = "PMI_FD"},
    {.programs = {"srun"},
     .daemons = {"slurmstepd*"},
     .remote = REMOTE_SRUN,
     .rank = {"SLURM_PROCID"},
     .ranks = "SLURM_STEP_NUM_TASKS",
     .job = {"SLURM_JOB_ID", "SLURM_STEP_ID", "SLURM_RESTART_COUNT"},
     .hosts = "SLURM_STEP_NUM_NODES"},
    {.programs = {"gaspi_run*"}, .rank = {"GASPI_RANK"}, .ranks = "GASPI_NRANKS"},
    {.programs = {"amudprun", "gasnetrun_*", "upcrun"}},
};

const struct launcher *launcher_at(uint64_t index)
{
    return index < COUNT_OF(launchers) ? &launchers[index] : NULL;
}

uint32_t launcher_index(const struct launcher *launcher)
{
    return (uint32_t)(launcher - launchers);
}

static bool matches_any(const char *const *globs, size_t count, const char *name)
{
    for (size_t i = 0; i < count && globs[i]; i++)
        if (!fnmatch(globs[i], name, 0))
            return true;
    return false;
}

const struct launcher *launcher_named(const char *name, bool *is_daemon)
{
    for (const struct launcher *each = launchers; each < launchers + COUNT_OF(launchers); each++) {
        bool daemon = matches_any(each->daemons, COUNT_OF(each->daemons), name);
        if (is_daemon)
            *is_daemon = daemon;
        if (daemon || matches_any(each->programs, COUNT_OF(each->programs), name))
            return each;
    }
    return NULL;
}

// -1 unless the variable is a number up to RANK_LIMIT.
static long count_of(char **environment, const char *name)
{
    const char *text = words_value(environment, name);
    char *end;
    long count = text && isdigit((unsigned char)*text) ? strtol(text, &end, 10) : -1;
    return count >= 0 && count <= RANK_LIMIT && !*end ? count : -1;
}

static uint64_t mix(uint64_t hash, const char *text)
{
    return text ? XXH3_64bits_withSeed(text, strlen(text), hash) | 1 : hash;
}

// Wrapper scripts may stand between a rank and its proxy.
static uint64_t job_of_proxy(const struct launcher *launcher, int pid)
{
    uint64_t job = 0;
    for (int step = 0; !job && step < MAX_ANCESTORS; step++) {
        if ((pid = (int)procfs_stat_field(pid, PROCFS_PARENT)) <= 0)
            break;
        WEFT_SCOPED(buffer_fini) struct buffer line = procfs_read(pid, "cmdline");
        WEFT_SCOPED(words_fini) struct words words = words_split((char *)line.items, line.count);
        if (!words.count || launcher_named(basename(words.items[0]), NULL) != launcher)
            continue;
        for (size_t i = 1; i < words.count; i++)
            if (matches_any(launcher->proxy_job, COUNT_OF(launcher->proxy_job), words.items[i]))
                job = mix(job, words.items[i + 1]);
    }
    return job;
}

bool launcher_place(const struct launcher *launcher, int pid, char **environment,
                    struct rank_place *place)
{
    long rank = count_of(environment, launcher->rank[0]);
    rank = rank < 0 ? count_of(environment, launcher->rank[1]) : rank;
    long ranks = count_of(environment, launcher->ranks);
    if (rank < 0 || (ranks >= 0 && rank >= ranks))
        return false;
    *place = (struct rank_place){.rank = rank, .ranks = ranks > 0 ? ranks : 0, .host_share = 1};
    for (size_t i = 0; i < COUNT_OF(launcher->job); i++)
        place->job = mix(place->job, words_value(environment, launcher->job[i]));
    if (launcher->proxy_job[0])
        place->job = job_of_proxy(launcher, pid);

    long here = count_of(environment, launcher->ranks_on_host);
    long hosts = count_of(environment, launcher->hosts);
    if (here > 0 && here <= ranks)
        place->host_share = (double)here / (double)ranks;
    else if (hosts > 0)
        place->host_share = 1 / (double)hosts;
    return true;
}

int launcher_lifeline(const struct launcher *launcher)
{
    return (int)count_of(environ, launcher->lifeline);
}

// Slurm also sets its variables for a batch script and for an interactive shell, whose commands
// have no other ranks to meet.
static bool runs_alone(const struct launcher *launcher, const struct rank_place *place)
{
    return launcher->remote == REMOTE_SRUN && (place->ranks <= 1 || getenv("SLURM_PTY_PORT"));
}

const struct launcher *launcher_of_self(struct rank_place *place)
{
    for (const struct launcher *each = launchers; each < launchers + COUNT_OF(launchers); each++)
        if (launcher_place(each, getpid(), environ, place) && place->job)
            return runs_alone(each, place) ? NULL : each;
    return NULL;
}
