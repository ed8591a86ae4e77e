// Runs one self-checking job for each argument, the first on the main thread, until its standard
// input ends. For each line there it prints its state: faults so far, a hash of all its code, its
// memory, and the longest that the `clock` job has been held up since the last line.
//
// With BUSY_ALONE set, no thread answers, and SIGTERM ends it.
#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
#define CHECK(condition) ((condition) ? (void)0 : fault(#condition))

static atomic_bool over;
static atomic_long faults, rounds, longest_gap_ns, stack_depth;

static void fault(const char *what)
{
    if (faults++ < 5)
        fprintf(stderr, "fault: %s\n", what);
}

static long now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

APART uint64_t mix(uint64_t value)
{
    return (value ^ value >> 29) * 0x9e3779b97f4a7c15u + 1;
}

APART double halve(double sum, uint64_t value)
{
    return sum / 2 + (double)(value & 0xffff);
}

APART long fibonacci(int n)
{
    return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
}

APART double series(void)
{
    uint64_t value = 1;
    double sum = 0;
    for (int i = 0; i < 2000; i++)
        sum = halve(sum, value = mix(value));
    return sum;
}

APART void compute(void)
{
    static _Thread_local double expected;
    errno = EDOM;
    expected = expected > 0 ? expected : series();
    CHECK(series() == expected && fibonacci(14) == 377 && errno == EDOM);
}

APART void allocate(void)
{
    char *blocks[32];
    for (int i = 0; i < 32; i++)
        *(volatile char *)(blocks[i] = malloc(24 + 700 * i)) = (char)i;
    for (int i = 0; i < 32; i++) {
        CHECK(*(volatile char *)blocks[i] == i);
        free(blocks[i]);
    }
}

APART void lock(void)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    static volatile long inside;
    pthread_mutex_lock(&mutex);
    CHECK(++inside == 1 && fibonacci(8) == 21 && --inside == 0);
    pthread_mutex_unlock(&mutex);
}

APART void *brief(void *argument)
{
    return (void *)fibonacci((int)(long)argument);
}

APART void threads(void)
{
    pthread_t thread;
    void *result = NULL;
    CHECK(!pthread_create(&thread, NULL, brief, (void *)10) && !pthread_join(thread, &result));
    CHECK(result == (void *)55);
    usleep(300);
}

APART void forks(void)
{
    int status = 0, child = fork();
    if (!child)
        _exit((int)fibonacci(10));
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 55);
    usleep(2000);
}

APART void spawns(void)
{
    CHECK(system("exec /bin/true") == 0); // NOLINT(cert-env33-c): a child is the point
    usleep(5000);
}

APART void loads(void)
{
    void *library = dlopen("libz.so.1", RTLD_NOW);
    unsigned long (*bound)(unsigned long) = library ? dlsym(library, "compressBound") : NULL;
    CHECK(bound && bound(0) == 13 && !dlclose(library));
    CHECK(!dlopen("/no/such/library.so", RTLD_NOW) && fibonacci(18) == 2584 && dlerror());
    usleep(300);
}

static _Thread_local volatile int handled;

static void count_signal(int signal)
{
    handled += signal == SIGUSR1 && fibonacci(12) == 144;
}

APART void signals(void)
{
    int before = handled;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal, .sa_flags = SA_RESTART},
              NULL);
    raise(SIGUSR1);
    CHECK(handled == before + 1);
}

APART void stay_in_handler(int signal)
{
    for ((void)signal; !over; rounds++)
        compute();
}

APART void handler(void)
{
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = stay_in_handler, .sa_flags = SA_RESTART},
              NULL);
    raise(SIGUSR2);
}

static void interrupt(int signal)
{
    for (long until_ns = now_ns() + 200000; now_ns() < until_ns;)
        CHECK(signal == SIGALRM && fibonacci(6) == 8);
}

// Much of the time, a handler is to return to one of the first instructions of a function.
APART void alarms(void)
{
    static _Thread_local bool is_set;
    if (!is_set) {
        struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = SIGALRM};
        event._sigev_un._tid = gettid();
        timer_t timer;
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = interrupt, .sa_flags = SA_RESTART},
                  NULL);
        is_set = !timer_create(CLOCK_MONOTONIC, &event, &timer) &&
                 !timer_settime(timer, 0, &(struct itimerspec){{0, 400000}, {0, 400000}}, NULL);
    }
    compute();
}

APART void clock_job(void)
{
    static _Thread_local long last_ns;
    long at_ns = now_ns();
    if (last_ns && at_ns - last_ns > longest_gap_ns)
        longest_gap_ns = at_ns - last_ns;
    last_ns = at_ns;
    CHECK(fibonacci(12) == 144);
}

APART void backtraces(void)
{
    void *frames[32];
    stack_depth = backtrace(frames, 32);
    usleep(1000);
}

static pthread_mutex_t gate = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t opened = PTHREAD_COND_INITIALIZER;

APART void waits(void)
{
    pthread_mutex_lock(&gate);
    while (!over)
        pthread_cond_wait(&opened, &gate);
    pthread_mutex_unlock(&gate);
    rounds++;
}

static const struct job {
    const char *name;
    void (*step)(void);
} jobs[] = {{"compute", compute}, {"allocate", allocate},     {"lock", lock},
            {"threads", threads}, {"forks", forks},           {"spawns", spawns},
            {"loads", loads},     {"signals", signals},       {"handler", handler},
            {"clock", clock_job}, {"backtraces", backtraces}, {"waits", waits},
            {"alarms", alarms}};

APART void *work(void *name)
{
    for (const struct job *job = jobs; job < jobs + sizeof jobs / sizeof *jobs; job++)
        for (long steps = 1; !strcmp(job->name, name) && !over; steps++) {
            job->step();
            if (steps % 64 == 0)
                rounds += 64;
        }
    return NULL;
}

// Over whole pages. The first hash is of all that it started with, and the second of the program.
static int hash_code(struct dl_phdr_info *module, size_t size, void *hashes)
{
    (void)size;
    uint64_t *hash = hashes;
    if (strstr(module->dlpi_name, "weft-agent") || strstr(module->dlpi_name, "libz."))
        return 0;
    for (const ElfW(Phdr) *part = module->dlpi_phdr; part < module->dlpi_phdr + module->dlpi_phnum;
         part++) {
        uintptr_t start = module->dlpi_addr + part->p_vaddr, end = start + part->p_memsz;
        for (uintptr_t at = start & -4096; part->p_flags & PF_X && at < ((end + 4095) & -4096);
             at += 8)
            *hash = (*hash ^ *(const uint64_t *)at) * 0x100000001b3u + 1;
    }
    hash[1] = hash[1] ? hash[1] : *hash;
    return 0;
}

static long count_lines(const char *path, const char *start, bool take_value)
{
    char line[512];
    long result = 0;
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, start, strlen(start)))
            result += take_value ? strtol(line + strlen(start), NULL, 10) : 1;
    fclose(file);
    return result;
}

APART void *answer(void *unused)
{
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1;) {
        long gap_ns = longest_gap_ns, descriptors = 0;
        uint64_t hashes[2] = {0};
        dl_iterate_phdr(hash_code, hashes);
        DIR *folder = opendir("/proc/self/fd");
        for (struct dirent *entry; (entry = readdir(folder));)
            descriptors += strtol(entry->d_name, NULL, 10) > 64; // where counters are kept
        closedir(folder);
        printf("{\"faults\": %ld, \"rounds\": %ld, \"code\": \"%lx\", \"own_code\": \"%lx\", "
               "\"virtual_kb\": %ld, "
               "\"private_kb\": %ld, \"shared_kb\": %ld, \"mappings\": %ld, \"descriptors\": %ld, "
               "\"longest_gap_ns\": %ld, \"stack_depth\": %ld}\n",
               faults, rounds, hashes[0], hashes[1],
               count_lines("/proc/self/status", "VmSize:", true),
               count_lines("/proc/self/status", "RssAnon:", true),
               count_lines("/proc/self/status", "RssShmem:", true),
               count_lines("/proc/self/maps", "", false), descriptors, gap_ns, stack_depth);
        fflush(stdout);
        longest_gap_ns = 0;
    }
    pthread_mutex_lock(&gate);
    over = true;
    pthread_cond_broadcast(&opened);
    pthread_mutex_unlock(&gate);
    return unused;
}

static void end(int signal)
{
    over = signal;
}

int main(int argc, char **argv)
{
    void *frame;
    backtrace(&frame, 1); // which loads the unwinder
    pthread_t others[argc];
    for (int i = 2; i < argc; i++)
        pthread_create(&others[i - 1], NULL, work, argv[i]);
    bool is_alone = getenv("BUSY_ALONE");
    if (is_alone) {
        signal(SIGTERM, end);
        puts("ready");
        fflush(stdout);
    } else {
        pthread_create(others, NULL, answer, NULL);
    }
    work(argv[1]);
    for (int i = is_alone; i < argc - 1; i++)
        pthread_join(others[i], NULL);
    return faults != 0;
}
