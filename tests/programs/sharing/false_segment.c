// Two processes count in one line of a segment. The second argument is "posix", "sysv" or
// "anonymous"; but for the last, each has it at another address.
#include "pair.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/wait.h>
#include <unistd.h>

#define BYTES 8192
#define OFFSET 4096

static atomic_long *counts;

static void work(int who)
{
    atomic_long *own = counts + who;
    for (int i = 0; i < STEPS; i++)
        ++*own; // both
}

static void *map(int fd, off_t offset)
{
    return mmap(NULL, BYTES - offset, PROT_READ | PROT_WRITE,
                MAP_SHARED | (fd < 0 ? MAP_ANONYMOUS : 0), fd, offset);
}

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    struct pace *pace = map(-1, 0);
    char name[64], *memory;
    int fd = -1, id = -1;
    if (!strcmp(argv[2], "posix")) {
        snprintf(name, sizeof name, "/counters-%d", getpid());
        fd = shm_open(name, O_RDWR | O_CREAT | O_EXCL, 0600);
        if (fd < 0 || shm_unlink(name) || ftruncate(fd, BYTES))
            return 1;
    } else if (!strcmp(argv[2], "sysv")) {
        id = shmget(IPC_PRIVATE, BYTES, 0600);
    }
    memory = id < 0 ? map(fd, 0) : shmat(id, NULL, 0);
    if (id >= 0)
        shmctl(id, IPC_RMID, NULL);
    counts = (atomic_long *)(memory + OFFSET);

    pid_t child = fork();
    if (!child && fd >= 0)
        counts = map(fd, OFFSET);
    else if (!child && id >= 0)
        counts = (atomic_long *)((char *)shmat(id, NULL, 0) + OFFSET);
    work_rounds(pace, argv[1], !child, work);
    return child && (wait(NULL) < 0 || puts("done") < 0);
}
