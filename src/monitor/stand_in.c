#include "monitor/stand_in.h"

#include "monitor/clock.h"
#include "monitor/launch.h"
#include "monitor/procfs.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#define SHARED_TRIES 50 // to meet the host's monitor, before starting one for this rank alone
#define OWN_TRIES 2
#define RETRY_US 2000
#define CLOSING_POLL_MS 100
#define LISTENER_FD 3

// Guests share a monitor if they record into the same roll with the same options, and see the same
// host, processes, files and clocks.
static struct sockaddr_un meeting_place(const struct monitor_options *options, bool alone)
{
    WEFT_SCOPED(buffer_fini) struct buffer key = {0};
    options_encode(options, &key);
    const char *const places[] = {options->roll,        "/proc/self/exe",    "/proc/self/ns/pid",
                                  "/proc/self/ns/user", "/proc/self/ns/ipc", "/proc/self/ns/time"};
    for (size_t i = 0; i < COUNT_OF(places); i++) {
        struct stat status;
        buffer_varint(&key, stat(places[i], &status) ? 0 : status.st_ino);
    }
    buffer_append(&key, basename(options->roll), strlen(basename(options->roll)));
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, HOST_NAME_MAX);
    buffer_append(&key, host, strlen(host));
    buffer_varint(&key, alone ? clock_ns(CLOCK_REALTIME) ^ (uint64_t)getpid() << 40 : 0);
    // With a NUL first, the name is no file, and goes with the socket however that ends.
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "weft-%u-%016" PRIx64, geteuid(),
             (uint64_t)XXH3_64bits(key.items, key.count));
    return address;
}

// A rank is often bound to one core, which its monitor must not be tied to. It takes the CPUs of
// the nearest launcher, of which `pid` is a descendant.
static void take_launchers_cpus(int pid)
{
    for (; pid > 0; pid = (int)procfs_stat_field(pid, PROCFS_PARENT)) {
        WEFT_SCOPED(memory_drop) char *name = procfs_name(pid); // slurmstepd is root's
        WEFT_SCOPED(memory_drop) char *link = memory_printf("/proc/%d/exe", pid);
        WEFT_SCOPED(memory_drop) char *program = realpath(link, NULL);
        cpu_set_t cpus;
        if (launcher_named(program ? basename(program) : name, NULL)) {
            if (!sched_getaffinity(pid, sizeof cpus, &cpus))
                sched_setaffinity(0, sizeof cpus, &cpus);
            return;
        }
    }
}

static _Noreturn void be_monitor(const struct stand_in *stand_in, int listener, int launcher_pid)
{
    prctl(PR_SET_NAME, "weft-monitor");
    take_launchers_cpus(launcher_pid);
    dup2(listener, LISTENER_FD);
    closefrom(LISTENER_FD + 1);
    int nothing = open("/dev/null", O_RDWR);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        dup2(nothing, fd);
    stand_in->serve(stand_in->context, LISTENER_FD);
    _exit(0);
}

static void start_monitor(const struct stand_in *stand_in, int listener)
{
    int launcher_pid = getppid(), between = fork();
    if (!between) {
        setsid();
        if (!fork())
            be_monitor(stand_in, listener, launcher_pid);
        _exit(0);
    }
    if (between > 0)
        TEMP_FAILURE_RETRY(waitpid(between, NULL, 0));
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
}

// Whoever gets the name starts the monitor, and is in its queue before it first looks.
static bool meet(const struct stand_in *stand_in, int socket, struct sockaddr_un address)
{
    const struct sockaddr *name = (const struct sockaddr *)&address;
    WEFT_SCOPED(descriptor_drop) int listener = new_socket();
    bool is_first = !bind(listener, name, sizeof address) && !listen(listener, SOMAXCONN);
    struct ucred peer;
    if (connect(socket, name, sizeof address) ||
        getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) ||
        peer.uid != geteuid())
        return false;
    if (is_first)
        start_monitor(stand_in, listener);
    return true;
}

static bool say_hello(const struct stand_in *stand_in, int socket, struct guest_welcome *welcome)
{
    struct guest_hello hello = {.origin = stand_in->origin};
    memcpy(hello.member, stand_in->member, sizeof hello.member);
    strncat(hello.program, stand_in->options->program, sizeof hello.program - 1);
    _Alignas(struct cmsghdr) char extra[CMSG_SPACE(sizeof(int))] = {0};
    struct msghdr message = {.msg_iov = &(struct iovec){&hello, sizeof hello},
                             .msg_iovlen = 1,
                             .msg_control = extra,
                             .msg_controllen = sizeof extra};
    struct cmsghdr *rights = (struct cmsghdr *)extra;
    *rights = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &(int){STDERR_FILENO}, sizeof(int));
    return sendmsg(socket, &message, MSG_NOSIGNAL) == sizeof hello &&
           TEMP_FAILURE_RETRY(recv(socket, welcome, sizeof *welcome, 0)) == sizeof *welcome;
}

// A monitor whose last guest has just left hangs up, and the next try starts another.
static int find_monitor(const struct stand_in *stand_in, struct guest_welcome *welcome)
{
    for (int try = 0; try < SHARED_TRIES + OWN_TRIES; try++) {
        int socket = new_socket();
        if (meet(stand_in, socket, meeting_place(stand_in->options, try >= SHARED_TRIES)) &&
            say_hello(stand_in, socket, welcome))
            return socket;
        descriptor_drop(&socket);
        usleep(RETRY_US);
    }
    *welcome = (struct guest_welcome){0};
    error_set(&welcome->refusal, WEFT_ERR_SYSTEM, "cannot start a monitor on this host");
    return -1;
}

static _Atomic uint32_t bell;

static int wait_for_command(struct launch *launch)
{
    for (int status;;) {
        uint32_t seen = bell;
        launch_forward_signals(launch);
        if (launch_reap(launch, &status))
            return status;
        syscall(SYS_futex, &bell, FUTEX_WAIT_PRIVATE, seen, NULL);
    }
}

bool stand_in_run(const struct stand_in *stand_in, struct monitor_outcome *outcome,
                  struct weft_error *err)
{
    const struct monitor_options *options = stand_in->options;
    WEFT_SCOPED(launch_fini) struct launch launch;
    launch_init(&launch);
    launch.takes_command_along = true;
    // Once that closes, the launcher kills weft before it can end as the command did.
    launch_hold_descriptor(&launch, launcher_lifeline(launcher_at(stand_in->origin.launcher)));
    *outcome = (struct monitor_outcome){0};
    struct guest_welcome welcome;
    WEFT_SCOPED(descriptor_drop) int socket = find_monitor(stand_in, &welcome);
    if (!welcome.accepted) {
        launch_restore_signals(&launch);
        roll_release(options->roll, stand_in->member);
        *err = welcome.refusal;
        return false;
    }
    outcome->started =
        launch_start(&launch, options->program, options->command, &welcome.agent, &bell, err);
    outcome->exec_failed = !outcome->started;
    struct guest_news news = {.pid = launch.pid, .status = W_EXITCODE(EXIT_FAILURE, 0)};
    if (outcome->started)
        news.status = wait_for_command(&launch);
    launch.pid = 0;
    outcome->status = news.status;
    launch_dismiss_witness(&launch);
    send(socket, &news, sizeof news, MSG_NOSIGNAL);
    // Slurm kills all that is left of a step when its last task ends, so that task waits.
    while (poll(&(struct pollfd){socket, POLLIN, 0}, 1, CLOSING_POLL_MS) <= 0 &&
           !launch_forward_signals(&launch))
        continue;
    return outcome->started;
}

void stand_in_exit(int status)
{
    if (WIFSIGNALED(status)) {
        prctl(PR_SET_DUMPABLE, 0); // the command's core file is the one to keep
        signal(WTERMSIG(status), SIG_DFL);
        raise(WTERMSIG(status));
    }
    exit(WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}
