// Does to its descriptors what daemons and servers do, and prints what it finds.
#define _GNU_SOURCE
#include "plant.h"

#include <dirent.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define PIPED_BYTES 4000

static atomic_bool done;
static sem_t started;

APART static void afterwards(void)
{
    plant_faults(300);
}

APART static void step(void)
{
    __asm__ volatile("");
}

APART static void *bystander(void *unused)
{
    sem_post(&started);
    while (!done)
        step();
    afterwards();
    return unused;
}

APART static void *passer_by(void *unused)
{
    return unused;
}

static int count_events(void)
{
    int count = 0;
    DIR *folder = opendir("/proc/self/fd");
    for (struct dirent *entry; folder && (entry = readdir(folder));) {
        char target[64] = "";
        count += readlinkat(dirfd(folder), entry->d_name, target, sizeof target - 1) > 0 &&
                 strstr(target, "perf_event");
    }
    if (folder)
        closedir(folder);
    return count;
}

// Puts a pipe with data in it at every number, and prints how much of the data is left.
APART static void cover_all(int limit, int raw)
{
    static char data[PIPED_BYTES];
    int ends[2], left = 0, covered = 0;
    if (pipe2(ends, O_NONBLOCK) || write(ends[1], data, sizeof data) < 0)
        abort();
    for (int fd = ends[1] + 1; fd < limit; fd++)
        covered += fd == (raw      ? syscall(SYS_dup2, ends[0], fd)
                          : fd % 2 ? dup2(ends[0], fd)
                                   : dup3(ends[0], fd, 0));
    for (int i = 0; i < 100; i++)
        step();
    ioctl(ends[0], FIONREAD, &left);
    for (int fd = ends[1] + 1; fd < limit; fd++)
        covered -= fcntl(fd, F_GETFD) != 0;
    printf("%d covered, %d bytes left\n", covered, left);
}

static void come_and_go(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, passer_by, NULL);
    pthread_join(thread, NULL);
}

APART static void open_beside_new_threads(void)
{
    int strays = 0, first = dup(0);
    close(first);
    for (int i = 0; i < 100; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, passer_by, NULL);
        for (int j = 0; j < 50; j++) {
            int fd = dup(0);
            strays += fd != first;
            close(fd);
        }
        pthread_join(thread, NULL);
    }
    printf("%d strays\n", strays);
}

APART static void count_at_each_stage(void)
{
    printf("%d at first\n", count_events());
    come_and_go();
    printf("%d after a thread\n", count_events());
    fflush(stdout);
    if (!fork()) {
        printf("%d in a child\n", count_events());
        fflush(stdout);
        // Without the loader's help, Weft cannot follow.
        syscall(SYS_execve, "/proc/self/exe", (const char *[]){"self", "count", NULL}, NULL);
        abort();
    }
    wait(NULL);
}

APART static void act(const char *action, int limit)
{
    if (!strcmp(action, "closefrom")) {
        closefrom(3);
    } else if (!strcmp(action, "close")) {
        for (int fd = 3; fd < limit; fd++)
            close(fd);
    } else if (!strcmp(action, "dup2") || !strcmp(action, "raw-dup2")) {
        cover_all(limit, *action == 'r');
        closefrom(3);
    } else if (!strcmp(action, "fill")) {
        int last = 0;
        for (int fd; (fd = dup(0)) >= 0; last = fd)
            if (last && fd != last + 1)
                printf("a gap before %d\n", fd);
        come_and_go();
        printf("full at %d\n", last);
        closefrom(3);
    } else if (!strcmp(action, "threads")) {
        open_beside_new_threads();
    } else if (!strcmp(action, "stages")) {
        count_at_each_stage();
    }
}

int main(int argc, char **argv)
{
    if (argc < 2 || !strcmp(argv[1], "count"))
        return printf("%d after exec\n", count_events()) < 0;
    struct rlimit limit;
    pthread_t thread;
    getrlimit(RLIMIT_NOFILE, &limit);
    sem_init(&started, 0, 0);
    if (argc > 2) {
        pthread_create(&thread, NULL, bystander, NULL);
        sem_wait(&started);
    }
    act(argv[1], (int)limit.rlim_cur);
    getrlimit(RLIMIT_NOFILE, &limit);
    printf("next is %d of %d\n", open("/dev/null", O_RDONLY), (int)limit.rlim_cur);
    afterwards();
    done = 1;
    return argc > 2 ? pthread_join(thread, NULL) : 0;
}
