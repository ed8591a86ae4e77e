// Usage: threads PLANT SECONDS. See plant.h.
#include "plant.h"

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <ucontext.h>

static void run_threads(int count, void *(*start)(void *))
{
    pthread_t threads[8];
    for (long i = 0; i < count; i++)
        pthread_create(&threads[i], NULL, start, (void *)i);
    for (int i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

#define CHORE(n)                      \
    APART static void chore_##n(void) \
    {                                 \
        WORK(40 + (n) % 2);           \
    }
#define FIVE(m, tens) m(tens##0) m(tens##1) m(tens##2) m(tens##3) m(tens##4)
#define CHORES(m) FIVE(m, 1) FIVE(m, 2) FIVE(m, 3) FIVE(m, 4) FIVE(m, 5)
#define CALL_CHORE(n) chore_##n();
CHORES(CHORE)

INSIDE void do_chores(void){CHORES(CALL_CHORE)}

APART static void hot_spot(void)
{
    WORK(50);
    WORK(1400); // the hot line
}

APART static void solve(void)
{
    PLANTED(hot_spot());
}

static int cpu(void)
{
    while (goes_on()) {
        solve();
        do_chores();
    }
    return 1;
}

static int flat(void)
{
    while (goes_on())
        do_chores();
    return 1;
}

static int control(void)
{
    while (goes_on()) {
        chore_10();
        usleep(10000);
    }
    return 1;
}

static pthread_mutex_t ledger_lock = PTHREAD_MUTEX_INITIALIZER;

APART static void post_entry(void)
{
    PLANTED(pthread_mutex_lock(&ledger_lock)); // the locking line
    usleep(1500);
    pthread_mutex_unlock(&ledger_lock);
}

static void *clerk(void *unused)
{
    while (goes_on()) {
        post_entry();
        usleep(200);
    }
    return unused;
}

static int lock(void)
{
    run_threads(3, clerk);
    return 3;
}

static pthread_barrier_t step_barrier;
static _Atomic long last_step = -1;

APART static void end_step(void)
{
    PLANTED(pthread_barrier_wait(&step_barrier));
}

static void *stepper(void *number)
{
    for (long step = 0; last_step < 0 || step <= last_step; step++) {
        if (number)
            WORK(200);
        else
            WORK(2000);
        if (!number && !goes_on())
            last_step = step;
        end_step();
    }
    return NULL;
}

static int barrier(void)
{
    pthread_barrier_init(&step_barrier, NULL, 2);
    run_threads(2, stepper);
    return 2;
}

static void *feeder(void *unused)
{
    static char block[4096];
    int fd = open("slow.fifo", O_WRONLY);
    while (goes_on() && write(fd, block, sizeof block) > 0)
        usleep(8000);
    close(fd);
    return unused;
}

static bool reads_raw;

APART static long load_block(int fd)
{
    static char block[4096];
    long size;
    PLANTED(size = reads_raw ? syscall(SYS_read, fd, block, sizeof block)
                             : read(fd, block, sizeof block));
    return size;
}

// The feeder only stands by, so its time is no part of a share.
static int io(void)
{
    unlink("slow.fifo");
    mkfifo("slow.fifo", 0600);
    pthread_t thread;
    pthread_create(&thread, NULL, feeder, NULL);
    for (int fd = open("slow.fifo", O_RDONLY); load_block(fd) > 0;)
        chore_10();
    pthread_join(thread, NULL);
    return 1;
}

// No hook sees these reads.
static int raw(void)
{
    reads_raw = true;
    return io();
}

APART static void log_byte(int fd)
{
    if (pwrite(fd, "x", 1, 0) != 1)
        abort();
}

static int writes(void)
{
    int fd = open("journal.log", O_WRONLY | O_CREAT, 0600);
    while (goes_on())
        PLANTED(for (int i = 0; i < 2000; i++) log_byte(fd));
    return 1;
}

INSIDE double integrate(void)
{
    double sum = 0;
    for (int i = 1; i <= 20000; i++)
        sum += erf(i * 4e-5);
    return sum;
}

// The C library's mathematics has no probes by default. The sum shows that one does no harm.
// The loop makes no traced call, so its thread never comes by Weft.
static int library(void)
{
    for (double first = integrate(), sum; goes_on();) {
        PLANTED(sum = integrate());
        if (sum != first)
            abort();
    }
    return 1;
}

// Nobody reads, so only a stop of this thread would make its call return.
static void *send_for_ever(void *unused)
{
    static char block[1 << 24];
    struct iovec piece = {block, sizeof block};
    int ends[2];
    if (!socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
        sendmsg(ends[0], &(struct msghdr){.msg_iov = &piece, .msg_iovlen = 1}, 0);
    abort();
    return unused;
}

static int bystander(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, send_for_ever, NULL);
    return library() + 1;
}

static ucontext_t scheduler, contexts[2];

APART static void render_task(void)
{
    for (;;) {
        PLANTED(WORK(1500));
        swapcontext(&contexts[0], &scheduler);
    }
}

APART static void input_task(void)
{
    for (;;) {
        WORK(30);
        swapcontext(&contexts[1], &scheduler);
    }
}

static int task(void)
{
    static char stacks[2][1 << 16];
    for (int i = 0; i < 2; i++) {
        getcontext(&contexts[i]);
        contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof stacks[i]};
        makecontext(&contexts[i], i ? input_task : render_task, 0);
    }
    while (goes_on()) {
        swapcontext(&scheduler, &contexts[0]);
        swapcontext(&scheduler, &contexts[1]);
        do_chores();
    }
    return 1;
}

// The first phase lasts for half of the time, or until "stop" appears for the first time.
static int phases(void)
{
    limit_s /= 2;
    cpu();
    unlink("stop");
    limit_s *= 2;
    return lock();
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        int (*run)(void);
    } plants[] = {{"cpu", cpu},   {"flat", flat},       {"control", control},
                  {"lock", lock}, {"barrier", barrier}, {"io", io},
                  {"raw", raw},   {"writes", writes},   {"library", library},
                  {"task", task}, {"phases", phases},   {"bystander", bystander}};
    for (size_t i = 0; argc == 3 && i < sizeof plants / sizeof *plants; i++) {
        if (!strcmp(argv[1], plants[i].name)) {
            plant_begin(argv[2]);
            plant_end(plants[i].run());
            return 0;
        }
    }
    return 2;
}
