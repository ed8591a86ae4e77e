#include "monitor/shared.h"

#include <limits.h>
#include <linux/futex.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SESSION_BYTES (SESSION_UNITS * SESSION_UNIT_BYTES)

static void *map_memory_file(struct shared *shared)
{
    shared->fd = memfd_create("weft", MFD_CLOEXEC);
    if (shared->fd < 0 || fchmod(shared->fd, 0600) || ftruncate(shared->fd, SESSION_BYTES))
        return MAP_FAILED;
    return mmap(NULL, SESSION_UNIT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, shared->fd, 0);
}

// The limit on file sizes applies to a memory file too, but not to a System V segment.
static void *map_segment(struct shared *shared, long owner)
{
    shared->segment = shmget(IPC_PRIVATE, SESSION_BYTES, 0600 | SHM_NORESERVE);
    if (shared->segment < 0)
        return MAP_FAILED;
    char *whole = shmat(shared->segment, NULL, 0);
    struct shmid_ds rights;
    if (owner >= 0 && !shmctl(shared->segment, IPC_STAT, &rights)) {
        rights.shm_perm.uid = (uid_t)owner;
        shmctl(shared->segment, IPC_SET, &rights);
    }
    shmctl(shared->segment, IPC_RMID, NULL); // it stays for as long as it is mapped
    if (whole != MAP_FAILED)
        munmap(whole + SESSION_UNIT_BYTES, SESSION_BYTES - SESSION_UNIT_BYTES);
    return whole;
}

static void hold_life(struct session *session, uint32_t which)
{
    pthread_mutexattr_t kind;
    pthread_mutexattr_init(&kind);
    pthread_mutexattr_setpshared(&kind, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&kind, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&session->life[which], &kind);
    pthread_mutex_lock(&session->life[which]);
    session->life_in_use = which;
}

bool shared_open(struct shared *shared, uint32_t budget_ppm, long stranger, struct weft_error *err)
{
    *shared = (struct shared){NULL, -1, -1};
    struct stat pid_namespace;
    if (stat("/proc/self/ns/pid", &pid_namespace))
        return weft_fail_errno(err, "cannot read /proc/self/ns/pid");
    struct rlimit file_size;
    bool limited = !getrlimit(RLIMIT_FSIZE, &file_size) && file_size.rlim_cur < SESSION_BYTES;
    struct session *session =
        limited || stranger >= 0 ? map_segment(shared, stranger) : map_memory_file(shared);
    if (session == MAP_FAILED)
        return weft_fail_errno(err, "cannot make the memory that is shared with the program");

    session->magic = SESSION_MAGIC;
    session->pid_namespace = pid_namespace.st_ino;
    session->budget_ppm = budget_ppm;
    hold_life(session, 0);
    shared->session = session;
    return true;
}

// Unlocking would follow pointers that the program can write.
void shared_leave(struct shared *shared)
{
    for (size_t i = 0; i < COUNT_OF(shared->session->life); i++)
        __atomic_store_n(&shared->session->life[i].__data.__lock, 0, __ATOMIC_SEQ_CST);
}

void shared_take_over(struct shared *shared)
{
    hold_life(shared->session, 1);
    shared->session->tracer_pid = getpid();
}

void shared_variable(const struct shared *shared, char *out, size_t size)
{
    if (shared->fd >= 0)
        snprintf(out, size, SESSION_VARIABLE "=/proc/%d/fd/%d", getpid(), shared->fd);
    else
        snprintf(out, size, SESSION_VARIABLE "=%d", shared->segment);
}

static char *duplicate(char *from, size_t bytes)
{
    char *copy = mremap(from, 0, bytes, MREMAP_MAYMOVE);
    return copy == MAP_FAILED ? NULL : copy;
}

static void unmap(char *start, size_t bytes)
{
    munmap(start, bytes);
}

void *shared_map_unit(struct shared *shared, uint32_t unit)
{
    return session_map_unit(shared->session, unit, (struct mapper){duplicate, unmap});
}

void shared_free_unit(struct shared *shared, uint32_t unit, void *memory)
{
    memory = memory ? memory : shared_map_unit(shared, unit);
    if (!memory)
        return;
    if (!madvise(memory, SESSION_UNIT_BYTES, MADV_REMOVE))
        shared->session->units[unit] = UNIT_FREE;
    munmap(memory, SESSION_UNIT_BYTES);
}

void shared_spoil_unit(struct shared *shared, uint32_t unit, void *memory)
{
    shared->session->units[unit] = UNIT_SPOILED;
    madvise(memory, SESSION_UNIT_BYTES, MADV_REMOVE);
    munmap(memory, SESSION_UNIT_BYTES);
}

void shared_trim_unit(void *memory, size_t offset)
{
    madvise((char *)memory + offset, SESSION_UNIT_BYTES - offset, MADV_REMOVE);
}

void shared_wait(struct shared *shared, uint32_t bell, uint64_t timeout_ns)
{
    struct timespec timeout = {(time_t)(timeout_ns / 1000000000), (long)(timeout_ns % 1000000000)};
    shared->session->asleep = 1;
    syscall(SYS_futex, &shared->session->bell, FUTEX_WAIT, bell, &timeout);
    shared->session->asleep = 0;
}

void shared_wake(_Atomic uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}
