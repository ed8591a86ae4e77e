#include "base/scribe.h"

#include "base/parallel.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#define JOBS 16

struct job {
    struct buffer bytes;
    uint64_t offset, link_offset;
    uint8_t link[SCRIBE_LINK_BYTES];
    bool has_link, is_last;
    int failure; // the first so far, once it is done
};

struct scribe {
    int fd, failure;
    struct job jobs[JOBS];
    size_t given;
    bool has_thread;
    pthread_t thread;
    sem_t full, free;
};

static void write_at(struct scribe *scribe, const uint8_t *bytes, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size && !scribe->failure;) {
        ssize_t written = pwrite(scribe->fd, bytes + done, size - done, (off_t)(offset + done));
        if (written < 0 && errno != EINTR)
            scribe->failure = errno;
        done += written > 0 ? (size_t)written : 0;
    }
}

static void do_job(struct scribe *scribe, struct job *job)
{
    write_at(scribe, job->bytes.items, job->bytes.count, job->offset);
    if (job->has_link)
        write_at(scribe, job->link, sizeof job->link, job->link_offset);
    job->failure = scribe->failure;
    sem_post(&scribe->free);
}

static void *do_jobs(void *state)
{
    struct scribe *scribe = state;
    for (size_t at = 0; parallel_await(&scribe->full), !scribe->jobs[at].is_last;
         at = (at + 1) % JOBS)
        do_job(scribe, &scribe->jobs[at]);
    return NULL;
}

struct scribe *scribe_new(int fd)
{
    struct scribe *scribe = NEW(struct scribe);
    scribe->fd = fd;
    sem_init(&scribe->full, 0, 0);
    sem_init(&scribe->free, 0, JOBS);
    scribe->has_thread = !pthread_create(&scribe->thread, NULL, do_jobs, scribe);
    return scribe;
}

static struct job *next_job(struct scribe *scribe)
{
    parallel_await(&scribe->free);
    return &scribe->jobs[scribe->given++ % JOBS];
}

bool scribe_put(struct scribe *scribe, struct buffer *bytes, uint64_t offset, const void *link,
                uint64_t link_offset)
{
    struct job *job = next_job(scribe), done = *job;
    *job = (struct job){*bytes, offset, link_offset, .has_link = link != NULL};
    if (link)
        memcpy(job->link, link, sizeof job->link);
    *bytes = (struct buffer){done.bytes.items, 0, done.bytes.capacity};
    if (scribe->has_thread)
        sem_post(&scribe->full);
    else
        do_job(scribe, job);
    errno = done.failure;
    return !done.failure;
}

bool scribe_end(struct scribe *scribe)
{
    if (!scribe)
        return true;
    next_job(scribe)->is_last = true;
    sem_post(&scribe->full);
    if (scribe->has_thread)
        pthread_join(scribe->thread, NULL);
    sem_destroy(&scribe->full);
    sem_destroy(&scribe->free);
    for (size_t i = 0; i < JOBS; i++)
        buffer_fini(&scribe->jobs[i].bytes);
    int failure = scribe->failure;
    free(scribe);
    errno = failure;
    return !failure;
}
