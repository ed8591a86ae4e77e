// A signal that is sent to the whole process group, as Ctrl-C is, has reached the command already.
// One that is sent to weft alone has not. They look alike, so a third member of the group, the
// witness, is asked whether it got the signal too.
#include "monitor/launch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITNESS_PATIENCE_NS 10000000
#define WITNESS_WATCH 0 // in place of a signal's number
#define WITNESS_WATCH_MS 50

#define BIT(signal) (UINT64_C(1) << ((signal)-1))
#define ENDING_SIGNALS (BIT(SIGHUP) | BIT(SIGINT) | BIT(SIGQUIT) | BIT(SIGTERM))
#define JOB_SIGNALS (BIT(SIGTSTP) | BIT(SIGCONT)) // each cancels the other

static _Atomic uint64_t arrived, from_outside;
static _Atomic uint32_t *wake_up;
static volatile sig_atomic_t command_pid, witness_pid;

// All but faults, and those that report on weft's own limits, pipes, children and terminal.
static bool is_forwarded(int signal)
{
    const uint64_t others = BIT(SIGUSR1) | BIT(SIGUSR2) | BIT(SIGALRM) | BIT(SIGCONT) |
                            BIT(SIGURG) | BIT(SIGWINCH) | BIT(SIGPWR) | BIT(SIGABRT) |
                            BIT(SIGVTALRM) | BIT(SIGPROF) | BIT(SIGIO) | BIT(SIGSTKFLT) |
                            BIT(SIGTSTP);
    return signal >= SIGRTMIN || BIT(signal) & (ENDING_SIGNALS | others);
}

static const int borrowed_signals[] = {SIGXFSZ, __SIGRTMIN, __SIGRTMIN + 1};

void launch_restore_signals(const struct launch *launch)
{
    const struct signal_state *state = &launch->at_start;
    for (size_t i = 0; i < COUNT_OF(borrowed_signals); i++)
        syscall(SYS_rt_sigaction, borrowed_signals[i], state->actions[i], NULL, sizeof state->mask);
    syscall(SYS_rt_sigprocmask, SIG_SETMASK, &state->mask, NULL, sizeof state->mask);
}

void launch_init(struct launch *launch)
{
    *launch = (struct launch){.witness_socket = -1};
    struct signal_state *state = &launch->at_start;
    for (size_t i = 0; i < COUNT_OF(borrowed_signals); i++)
        syscall(SYS_rt_sigaction, borrowed_signals[i], NULL, state->actions[i], sizeof state->mask);
    syscall(SYS_rt_sigprocmask, SIG_BLOCK, NULL, &state->mask, sizeof state->mask);
    // A write past the limit on file sizes must fail, not end the monitor.
    signal(SIGXFSZ, SIG_IGN);
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd != dirfd(folder))
            vector_push(&launch->inherited, fd);
    }
    if (folder)
        closedir(folder);
    // If a standard descriptor is closed, no file of the recording may take its number.
    int spare;
    while ((spare = open("/dev/null", O_RDWR | O_CLOEXEC)) >= 0 && spare <= STDERR_FILENO)
        continue;
    descriptor_drop(&spare);
}

void launch_hold_descriptor(struct launch *launch, int fd)
{
    VECTOR_EACH (each, &launch->inherited)
        if (*each == fd)
            *each = launch->inherited.items[--launch->inherited.count];
}

static bool is_runnable(const char *path)
{
    struct stat status;
    if (stat(path, &status) || access(path, X_OK))
        return false;
    errno = EISDIR;
    return !S_ISDIR(status.st_mode);
}

bool launch_find_program(const char *name, char **path, struct weft_error *err)
{
    if (strchr(name, '/')) {
        *path = is_runnable(name) ? memory_text(name) : NULL;
        return *path || weft_fail_errno(err, "cannot run %s", name);
    }
    const char *places = getenv("PATH");
    WEFT_SCOPED(memory_drop) char *copy = memory_text(places ? places : "/bin:/usr/bin");
    bool denied = false;
    for (char *rest = copy, *place; *name && (place = strsep(&rest, ":"));) {
        *path = memory_printf("%s/%s", *place ? place : ".", name);
        if (is_runnable(*path))
            return true;
        denied |= errno == EACCES && !access(*path, F_OK);
        free(*path);
    }
    *path = NULL;
    errno = EACCES;
    if (denied)
        return weft_fail_errno(err, "cannot run %s", name);
    error_set(err, WEFT_ERR_SYSTEM, "%s: command not found%s", name,
              *name && !access(name, X_OK) ? "; to run the file here, put ./ before it" : "");
    err->os_errno = ENOENT;
    return false;
}

static void note_signal(int signal, siginfo_t *info, void *context)
{
    (void)context;
    // A command that signals its parent, to say that it is ready, does not mean itself.
    bool is_ours = info->si_pid == command_pid || info->si_pid == witness_pid;
    if (!is_ours || BIT(signal) & ENDING_SIGNALS)
        from_outside |= BIT(signal);
    if (BIT(signal) & JOB_SIGNALS)
        arrived &= ~JOB_SIGNALS;
    arrived |= BIT(signal);
    ++*wake_up;
}

static const struct sigaction noting = {.sa_sigaction = note_signal,
                                        .sa_flags = SA_SIGINFO | SA_RESTART};

static bool command_is_stopped(void)
{
    char path[64], text[128] = "";
    snprintf(path, sizeof path, "/proc/%d/stat", (int)command_pid);
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    const char *name_end =
        fd >= 0 && read(fd, text, sizeof text - 1) > 0 ? strrchr(text, ')') : NULL;
    return name_end && !strncasecmp(name_end, ") T", 3);
}

// Until weft speaks again: wakes it if the command is continued or killed without it.
static void watch_stopped_command(int weft_pid)
{
    while (!poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, WITNESS_WATCH_MS))
        if (!command_is_stopped())
            kill(weft_pid, SIGCONT);
}

static _Noreturn void be_witness(int socket, int weft_pid)
{
    prctl(PR_SET_NAME, "signal-witness");
    dup2(socket, STDIN_FILENO);
    closefrom(STDOUT_FILENO);
    for (unsigned char signal; read(STDIN_FILENO, &signal, 1) == 1;) {
        if (signal == WITNESS_WATCH) {
            watch_stopped_command(weft_pid);
            TEMP_FAILURE_RETRY(read(STDIN_FILENO, &signal, 1));
            continue;
        }
        sigset_t wanted;
        sigemptyset(&wanted);
        sigaddset(&wanted, signal);
        char got =
            (char)(sigtimedwait(&wanted, NULL, &(struct timespec){0, WITNESS_PATIENCE_NS}) > 0);
        while (sigtimedwait(&wanted, NULL, &(struct timespec){0}) > 0) // real-time ones queue
            continue;
        if (write(STDIN_FILENO, &got, 1) != 1)
            break;
    }
    _exit(0);
}

static void start_witness(struct launch *launch)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets))
        return;
    int weft_pid = getpid();
    witness_pid = launch->witness_pid = fork();
    if (!launch->witness_pid)
        be_witness(sockets[1], weft_pid);
    close(sockets[1]);
    launch->witness_socket = sockets[0];
}

static bool witness_got(const struct launch *launch, unsigned char signal)
{
    char got = 0;
    return send(launch->witness_socket, &signal, 1, MSG_NOSIGNAL) == 1 &&
           TEMP_FAILURE_RETRY(read(launch->witness_socket, &got, 1)) == 1 && got;
}

// The agent takes the two added variables out again; see agent/process/start.c.
static char **environment_with(const struct exec_reply *agent)
{
    if (!agent->follow)
        return environ;
    VECTOR(char *) variables = {0};
    const char *own = "";
    for (char **variable = environ; *variable; variable++) {
        own = strncmp(*variable, "LD_PRELOAD=", 11) ? own : *variable + 11;
        vector_push(&variables, *variable);
    }
    vector_push(&variables,
                memory_printf("LD_PRELOAD=%s%s%s", own, *own ? ":" : "", agent->preload));
    vector_push(&variables, (char *)agent->variable);
    vector_push(&variables, NULL);
    return variables.items;
}

// While weft holds the command's pipes open, whoever is at the other end cannot see it close them.
static void let_go_of_descriptors(const struct launch *launch)
{
    WEFT_SCOPED(descriptor_drop) int nothing = open("/dev/null", O_RDWR | O_CLOEXEC);
    VECTOR_EACH (fd, &launch->inherited)
        if (*fd > STDERR_FILENO)
            close(*fd);
        else if (*fd != STDERR_FILENO && nothing >= 0)
            dup2(nothing, *fd);
}

static void handle_signals(void)
{
    for (int signal = 1; signal <= SIGRTMAX; signal++)
        if (is_forwarded(signal))
            sigaction(signal, &noting, NULL);
    signal(SIGPIPE, SIG_IGN);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
}

void launch_listen(_Atomic uint32_t *bell)
{
    wake_up = bell;
    handle_signals();
}

bool launch_start(struct launch *launch, const char *program, char **command,
                  const struct exec_reply *agent, _Atomic uint32_t *bell, struct weft_error *err)
{
    int failure[2];
    if (pipe2(failure, O_CLOEXEC))
        return weft_fail_errno(err, "cannot make a pipe");
    wake_up = bell;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    struct sigaction child_action;
    sigaction(SIGCHLD, &noting, &child_action);

    int weft_pid = getpid();
    launch->pid = fork();
    int cause = errno;
    if (!launch->pid) {
        if (launch->takes_command_along && !prctl(PR_SET_PDEATHSIG, SIGKILL) &&
            getppid() != weft_pid)
            raise(SIGKILL);
        char **environment = environment_with(agent);
        sigaction(SIGCHLD, &child_action, NULL);
        launch_restore_signals(launch);
        execvpe(program, command, environment); // which hands a plain text file to the shell
        cause = errno;
        _exit(write(failure[1], &cause, sizeof cause) < 0);
    }
    close(failure[1]);
    command_pid = launch->pid;
    start_witness(launch);
    handle_signals();

    bool failed = launch->pid < 0 || read(failure[0], &cause, sizeof cause) == sizeof cause;
    close(failure[0]);
    if (!failed) {
        let_go_of_descriptors(launch);
        return true;
    }
    if (launch->pid > 0)
        waitpid(launch->pid, NULL, 0);
    errno = cause;
    return weft_fail_errno(err, "cannot run %s", command[0]);
}

bool launch_forward_signals(struct launch *launch)
{
    uint64_t signals = atomic_exchange(&arrived, 0);
    uint64_t wanted = atomic_fetch_and(&from_outside, ~signals);
    for (int signal = 1; signals && launch->pid > 0 && signal <= SIGRTMAX; signal++) {
        if (!(signals & BIT(signal)) || !is_forwarded(signal))
            continue;
        bool has_it = witness_got(launch, signal) && getpgid(launch->pid) == getpgrp();
        bool cancelled = BIT(signal) & JOB_SIGNALS && arrived & JOB_SIGNALS;
        if (!has_it && !cancelled && wanted & BIT(signal))
            kill(launch->pid, signal);
    }
    return signals & ENDING_SIGNALS;
}

static bool holds_terminal(void)
{
    WEFT_SCOPED(descriptor_drop) int fd = open("/dev/tty", O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    return fd >= 0 && tcgetpgrp(fd) == getpgrp();
}

// The shell waits for weft, so it gets its terminal back only if weft stops too. After a SIGSTOP
// elsewhere weft goes on, since other processes of the run may need it.
static void stop_with_command(const struct launch *launch, int cause)
{
    unsigned char watch = WITNESS_WATCH;
    if (!(cause == SIGTSTP || holds_terminal()) ||
        send(launch->witness_socket, &watch, 1, MSG_NOSIGNAL) != 1)
        return;
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    sigaction(SIGTSTP, &noting, NULL);
    send(launch->witness_socket, &watch, 1, MSG_NOSIGNAL);
}

// Every wait reports the stops of a thread that the monitor traces. Those are left for halt.c,
// which could not let the thread go if one were collected here.
static bool has_news(const struct launch *launch, int kinds)
{
    siginfo_t news = {0};
    return launch->pid > 0 && !waitid(P_PID, (id_t)launch->pid, &news, kinds | WNOHANG | WNOWAIT) &&
           news.si_pid && news.si_code != CLD_TRAPPED;
}

bool launch_has_ended(const struct launch *launch)
{
    return has_news(launch, WEXITED);
}

bool launch_reap(struct launch *launch, int *status)
{
    if (!has_news(launch, WEXITED | WSTOPPED) ||
        waitpid(launch->pid, status, WNOHANG | WUNTRACED) != launch->pid)
        return false;
    if (WIFSTOPPED(*status)) {
        // Weft has had a terminal's SIGTTIN or SIGTTOU itself.
        if (WSTOPSIG(*status) == SIGTSTP || WSTOPSIG(*status) == SIGSTOP)
            stop_with_command(launch, WSTOPSIG(*status));
        return false;
    }
    signal(SIGTSTP, SIG_DFL);
    launch->pid = 0;
    return true;
}

void launch_dismiss_witness(struct launch *launch)
{
    descriptor_drop(&launch->witness_socket);
    launch->witness_socket = -1;
}

void launch_fini(struct launch *launch)
{
    launch_dismiss_witness(launch);
    if (launch->witness_pid > 0)
        waitpid(launch->witness_pid, NULL, 0);
    launch->witness_pid = 0;
    vector_fini(&launch->inherited);
}
