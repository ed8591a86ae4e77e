// I/O and sleeps with known counts, sizes and lengths.
#include "scenario.h"

#include <fcntl.h>
#include <poll.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/select.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <threads.h>

#define HOT 30000

static char buffer[4096];
static int ends[2];
static _Atomic int reader;

static void sleeps(void)
{
    struct timespec short_while = {0, 10000000};
    double began = now_s();
    sleep(0);
    usleep(10000);
    nanosleep(&short_while, NULL);
    clock_nanosleep(CLOCK_MONOTONIC, 0, &short_while, NULL);
    thrd_sleep(&short_while, NULL);
    poll(NULL, 0, 10);
    select(0, NULL, NULL, NULL, &(struct timeval){0, 10000});
    fprintf(stderr, "%.6f\n", now_s() - began);
}

static void nested(void)
{
    int file = open("file", O_RDWR | O_CREAT, 0600), number;
    CHECK(lockf(file, F_LOCK, 0) == 0 && fcntl(file, F_GETFD) == 0);
    for (int i = 0; i < 2; i++)
        if (fork() == 0)
            _exit(0);
    CHECK(wait(NULL) > 0 && waitpid(-1, NULL, 0) > 0);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGUSR1);
    sigprocmask(SIG_BLOCK, &set, NULL);
    CHECK(raise(SIGUSR1) == 0 && sigwait(&set, &number) == 0);
    CHECK(raise(SIGUSR1) == 0 && sigwaitinfo(&set, NULL) == SIGUSR1);
}

static void transfers(void)
{
    int file = open("file", O_RDWR | O_CREAT, 0600);
    struct iovec parts[] = {{buffer, 10}, {buffer, 20}};
    struct mmsghdr messages[] = {{.msg_hdr = {.msg_iov = parts, .msg_iovlen = 1}},
                                 {.msg_hdr = {.msg_iov = parts, .msg_iovlen = 2}}};
    CHECK(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    CHECK(pwrite(file, buffer, 1000, 0) == 1000 && writev(file, parts, 2) == 30);
    CHECK(pread(file, buffer, sizeof buffer, 100) == 900 && pread(-1, buffer, 1, 0) == -1);
    CHECK(sendfile(ends[0], file, NULL, 500) == 500);
    CHECK(recv(ends[1], buffer, 500, MSG_PEEK) == 500 && recv(ends[1], buffer, 500, 0) == 500);
    CHECK(sendmmsg(ends[0], messages, 2, 0) == 2 && fsync(file) == 0);
    for (int cancellable = 0; cancellable < 2; cancellable++) {
        FILE *stream = fopen("stream", cancellable ? "w" : "wc");
        CHECK(stream && fwrite(buffer, 1, 111, stream) == 111 && fclose(stream) == 0);
    }
}

static void read_byte(int descriptor)
{
    CHECK(read(descriptor, buffer, 1) == 1);
}

static void reads_heat(void)
{
    int zeros = open("/dev/zero", O_RDONLY);
    for (int i = 0; i < HOT; i++)
        read_byte(zeros);
}

static void *read_hot_then_block(void *unused)
{
    pthread_setname_np(pthread_self(), "reader");
    reads_heat();
    reader = gettid();
    read_byte(ends[0]);
    return unused;
}

// Uses no read(), so that the reader's count is the only one.
static pthread_t reader_start(void)
{
    CHECK(pipe(ends) == 0);
    pthread_t thread = thread_start(read_hot_then_block, NULL);
    await(&reader, 1);
    usleep(300000);
    return thread;
}

static void hot_then_slow(void)
{
    pthread_t thread = reader_start();
    CHECK(write(ends[1], buffer, 1) == 1);
    thread_finish(thread);
}

static void hot_then_stuck(void)
{
    reader_start();
}

static void hot_then_cancelled(void)
{
    pthread_t thread = reader_start();
    pthread_cancel(thread);
    thread_finish(thread);
}

static sigjmp_buf escape;

static void jump_out(int signal)
{
    siglongjmp(escape, signal);
}

static void hot_then_jump(void)
{
    CHECK(pipe(ends) == 0);
    signal(SIGALRM, jump_out);
    if (!sigsetjmp(escape, 1)) {
        ualarm(900000, 0);
        reads_heat();
        read_byte(ends[0]);
    }
    spin_ms(300);
}

static volatile sig_atomic_t handled;
static int sink;

static void write_byte(int signal)
{
    handled += write(sink, &signal, 1) == 1;
}

static void hot_under_signals(void)
{
    sink = open("/dev/null", O_WRONLY);
    signal(SIGALRM, write_byte);
    ualarm(50, 50);
    for (int i = 0; i < 5; i++)
        reads_heat();
    signal(SIGALRM, SIG_IGN);
    printf("%d\n", handled);
}

SCENARIOS(SCENARIO(hot_under_signals), SCENARIO(sleeps), SCENARIO(nested), SCENARIO(transfers),
          SCENARIO(hot_then_slow), SCENARIO(hot_then_stuck), SCENARIO(hot_then_cancelled),
          SCENARIO(hot_then_jump))
