// Blocks once in the call that each argument names, the first on the main thread. When a line comes
// on standard input, or at once for those with a time-out, it lets them end, and prints what each
// returned and how long it took.
//
// Time-outs are TIMEOUT_MS from the environment.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
#define BYTES (1 << 20)

static int timeout_ms;
static struct timespec timeout;
static int bell[2]; // whose writing end is closed when the line has come
static char pattern[BYTES];

static double now_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void await_bell(void)
{
    while (read(bell[0], &(char){0}, 1) > 0)
        continue;
}

APART long in_epoll_wait(void)
{
    return epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, timeout_ms);
}

APART long in_sigtimedwait(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR2);
    return sigtimedwait(&set, NULL, &timeout) < 0 && errno == EAGAIN ? 0 : -1;
}

APART long in_semtimedop(void)
{
    int set = semget(IPC_PRIVATE, 1, 0600);
    long result =
        semtimedop(set, &(struct sembuf){0, -1, 0}, 1, &timeout) && errno == EAGAIN ? 0 : -1;
    semctl(set, 0, IPC_RMID);
    return result;
}

APART long in_nanosleep(void)
{
    return nanosleep(&timeout, NULL) ? -1 : 0;
}

APART long in_poll(void)
{
    return poll(NULL, 0, timeout_ms) ? -1 : 0;
}

APART long in_select(void)
{
    return pselect(0, NULL, NULL, NULL, &timeout, NULL) ? -1 : 0;
}

APART long in_read(void)
{
    return read(bell[0], &(char){0}, 1) ? -1 : 0;
}

static void wake(int signal)
{
    (void)signal;
}

// The signal must still end it.
APART long in_pause(void)
{
    signal(SIGUSR1, wake);
    int pid = getpid(), tid = gettid();
    if (!fork()) {
        await_bell();
        _exit(tgkill(pid, tid, SIGUSR1));
    }
    return pause() && errno == EINTR ? 0 : -1;
}

enum way {
    WRITE,
    WRITEV,
    SENDMSG,
    SENDFILE,
    SPLICE
};

static long send_pattern(enum way way, int out)
{
    struct iovec parts[] = {
        {pattern, 1000}, {pattern + 1000, 99000}, {pattern + 100000, BYTES - 100000}};
    if (way == WRITE || way == WRITEV)
        return way == WRITEV ? writev(out, parts, 3) : write(out, pattern, BYTES);
    if (way == SENDMSG)
        return sendmsg(out, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0);
    int source[2];
    if (way == SENDFILE)
        source[0] = source[1] = memfd_create("pattern", 0);
    else if (pipe(source) || fcntl(source[1], F_SETPIPE_SZ, BYTES) < 0)
        return -1;
    if (write(source[1], pattern, BYTES) != BYTES)
        return -1;
    // Both ask for more than there is.
    return way == SENDFILE ? sendfile(out, source[0], &(off_t){0}, BYTES + 1)
                           : splice(source[0], NULL, out, NULL, BYTES + 1, 0);
}

// A child reads it all, but only after the bell. One call must move every byte.
static long write_whole(enum way way)
{
    int ends[2], status = -1;
    if (way >= SENDMSG ? socketpair(AF_UNIX, SOCK_STREAM, 0, ends) : pipe(ends))
        return -1;
    int child = fork();
    if (!child) {
        static char got[BYTES];
        await_bell();
        _exit(fread(got, 1, BYTES, fdopen(ends[0], "r")) != BYTES ||
              memcmp(got, pattern, BYTES) != 0);
    }
    long written = send_pattern(way, ends[1]);
    return written == BYTES && waitpid(child, &status, 0) == child && !status ? 0 : -1;
}

APART long in_write(void)
{
    return write_whole(WRITE);
}

APART long in_writev(void)
{
    return write_whole(WRITEV);
}

APART long in_sendmsg(void)
{
    return write_whole(SENDMSG);
}

APART long in_sendfile(void)
{
    return write_whole(SENDFILE);
}

APART long in_splice(void)
{
    return write_whole(SPLICE);
}

APART long in_recv(void)
{
    int ends[2];
    char got[200];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) || write(ends[1], pattern, 80) != 80)
        return -1;
    if (!fork()) {
        await_bell();
        _exit(write(ends[1], pattern + 80, 120) != 120);
    }
    return recv(ends[0], got, sizeof got, MSG_WAITALL) == sizeof got &&
                   !memcmp(got, pattern, sizeof got)
               ? 0
               : -1;
}

static const struct call {
    const char *name;
    long (*make)(void);
} calls[] = {{"epoll_wait", in_epoll_wait},
             {"sigtimedwait", in_sigtimedwait},
             {"semtimedop", in_semtimedop},
             {"nanosleep", in_nanosleep},
             {"poll", in_poll},
             {"select", in_select},
             {"read", in_read},
             {"pause", in_pause},
             {"write", in_write},
             {"writev", in_writev},
             {"sendmsg", in_sendmsg},
             {"sendfile", in_sendfile},
             {"splice", in_splice},
             {"recv", in_recv}};

APART void *block(void *name)
{
    for (const struct call *call = calls; call < calls + sizeof calls / sizeof *calls; call++) {
        if (strcmp(call->name, name) != 0)
            continue;
        double began_s = now_s();
        long result = call->make();
        printf("%s %ld %f\n", call->name, result, now_s() - began_s);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    const char *given = getenv("TIMEOUT_MS");
    timeout_ms = given ? (int)strtol(given, NULL, 10) : 1000;
    timeout = (struct timespec){timeout_ms / 1000, timeout_ms % 1000 * 1000000L};
    for (int i = 0; i < BYTES; i++)
        pattern[i] = (char)(i * 31 + i / 256);
    if (pipe(bell))
        return 1;
    if (!fork())
        _exit(getchar() == EOF);
    close(bell[1]);
    pthread_t others[argc];
    for (int i = 2; i < argc; i++)
        pthread_create(&others[i], NULL, block, argv[i]);
    block(argv[1]);
    for (int i = 2; i < argc; i++)
        pthread_join(others[i], NULL);
    return 0;
}
