#include "monitor/hosts.h"

#include "format/folder.h"
#include "format/writer.h"
#include "monitor/launch.h"
#include "monitor/procfs.h"
#include "monitor/remote.h"
#include "monitor/roll.h"
#include "monitor/state.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define GATHER_NS (5000 * MILLISECONDS)
#define GATHER_PAUSE_US 5000

bool hosts_open_part(struct monitor *monitor, struct weft_error *err)
{
    const struct monitor_options *options = monitor->options;
    uint32_t part = 0;
    struct id_list parts = {0};
    if (options->roll && folder_list_parts(options->folder, &parts) && parts.count)
        part = *vector_last(&parts) + 1;
    vector_fini(&parts);
    while (!writer_open_part(options->folder, part, options->max_bytes, &monitor->defs,
                             &monitor->writer, err))
        if (!options->roll || err->os_errno != EEXIST || !++part)
            return false;
    monitor->hosts.part = part;
    monitor->hosts.roll = options->roll ? realpath(options->roll, NULL) : NULL;
    return true;
}

static uint64_t part_bytes(const char *folder, uint32_t part)
{
    struct part_files files = part_files_of(part);
    const char *const names[] = {files.events, files.totals};
    uint64_t bytes = 0;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", folder, names[i]);
        struct stat status;
        bytes += stat(path, &status) ? 0 : (uint64_t)status.st_size;
    }
    return bytes;
}

static uint64_t room_bytes(const struct monitor_options *options)
{
    struct id_list parts;
    folder_list_parts(options->folder, &parts);
    uint64_t used = 0;
    VECTOR_EACH (part, &parts)
        used += part_bytes(options->folder, *part);
    vector_fini(&parts);
    return options->max_bytes > used ? options->max_bytes - used : 0;
}

static uint64_t own_bytes(const struct monitor *monitor)
{
    return part_bytes(monitor->options->folder, monitor->hosts.part);
}

static void set_cap(struct monitor *monitor, uint64_t cap)
{
    writer_set_cap(monitor->writer, cap > MONITOR_MIN_BYTES ? cap : MONITOR_MIN_BYTES);
}

static uint64_t new_id(void)
{
    return ((clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40) * 0x9e3779b97f4a7c15u) | 1;
}

struct launch_origin hosts_begin_launch(struct monitor *monitor, const struct launcher *launcher)
{
    monitor->hosts.earlier_bytes = own_bytes(monitor);
    return (struct launch_origin){launcher_index(launcher), new_id(), room_bytes(monitor->options)};
}

void hosts_share_cap(struct monitor *monitor, const struct job_context *job)
{
    struct hosts *hosts = &monitor->hosts;
    if (hosts->shared_job == job->place.job || (job->place.host_share >= 1 && !hosts->roll))
        return;
    if (hosts->shared_job) // a guests' monitor does not see each job begin
        hosts->earlier_bytes = own_bytes(monitor);
    hosts->shared_job = job->place.job;
    set_cap(monitor, hosts->earlier_bytes +
                         (uint64_t)((double)job->origin.room_bytes * job->place.host_share));
}

void hosts_reclaim_cap(struct monitor *monitor)
{
    if (!monitor->hosts.sent)
        return;
    VECTOR_EACH (process, &monitor->living)
        if ((*process)->job.in_rank)
            return;
    monitor->hosts.shared_job = 0;
    set_cap(monitor, own_bytes(monitor) + room_bytes(monitor->options));
}

static const struct launcher *srun_if(const char *program)
{
    bool is_daemon;
    const struct launcher *launcher = launcher_named(basename(program), &is_daemon);
    return launcher && !is_daemon && launcher->remote == REMOTE_SRUN ? launcher : NULL;
}

bool hosts_may_send(const struct process *sender, const char *program)
{
    return (sender && sender->job.in_launcher && sender->job.launcher->remote) || srun_if(program);
}

static bool open_roll(struct monitor *monitor)
{
    WEFT_SCOPED(buffer_fini) struct buffer options = {0};
    options_encode(monitor->options, &options);
    return (!mkdir(monitor->hosts.roll, 0700) || errno == EEXIST) &&
           roll_store(monitor->hosts.roll, TICKET_OPTIONS_FILE, &options);
}

static bool has_job_name(int pid)
{
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, "environ");
    WEFT_SCOPED(words_fini) struct words variables = words_split((char *)text.items, text.count);
    return words_value(variables.items, "SLURM_JOB_ID") ||
           words_value(variables.items, "SLURM_JOB_NAME");
}

bool hosts_send(struct monitor *monitor, const struct process *sender, const char *program,
                char **words, struct buffer *out)
{
    if (!hosts_may_send(sender, program))
        return false;
    struct hosts *hosts = &monitor->hosts;
    const struct launcher *srun = srun_if(program);
    bool in_launcher = sender && sender->job.in_launcher;
    WEFT_SCOPED(memory_drop) char *weft = realpath("/proc/self/exe", NULL);
    WEFT_SCOPED(memory_drop) char *folder = realpath(monitor->options->folder, NULL);
    if (!weft || !folder)
        return false;
    WEFT_SCOPED(memory_drop)
    char *roll = hosts->roll ? memory_text(hosts->roll) : roll_path(folder, new_id());
    // When a launcher uses srun to start its daemons, the ranks are still its own.
    struct ticket ticket = {in_launcher ? sender->job.origin : hosts_begin_launch(monitor, srun),
                            roll};
    WEFT_SCOPED(memory_drop) char *text = ticket_format(&ticket);
    struct remote_join join = {weft, text, srun && has_job_name(sender ? sender->pid : getpid())};
    enum remote_outcome outcome = remote_rewrite(
        in_launcher && !srun ? sender->job.launcher->remote : REMOTE_SRUN, words, join, out);
    if (outcome == REMOTE_LOCAL)
        return false;
    if (outcome == REMOTE_REWRITTEN && !hosts->roll)
        hosts->roll = memory_text(roll);
    if (outcome == REMOTE_REWRITTEN && open_roll(monitor)) {
        hosts->sent++;
        return true;
    }
    monitor_note(monitor, NOTE_LOST,
                 "Weft could not go along with the ranks that %s started; start each rank under "
                 "'weft run' instead",
                 basename(program));
    return false;
}

void hosts_gather(struct monitor *monitor, struct launch *launch)
{
    struct hosts *hosts = &monitor->hosts;
    if (!hosts->roll)
        return;
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + GATHER_NS;
    struct roll_count count;
    while (roll_count(hosts->roll, &count) && count.open &&
           clock_ns(CLOCK_MONOTONIC) < deadline_ns && !launch_forward_signals(launch))
        usleep(GATHER_PAUSE_US);
    WEFT_SCOPED(memory_drop) char *weft = realpath("/proc/self/exe", NULL);
    WEFT_SCOPED(memory_drop) char *folder = realpath(monitor->options->folder, NULL);
    if (count.joined < hosts->sent && weft && folder)
        monitor_note(monitor, NOTE_LOST,
                     "Weft did not start on every host of the job; each must be able to run %s "
                     "and to write to %s",
                     weft, folder);
    roll_remove(hosts->roll);
}
