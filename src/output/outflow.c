#include "output/outflow.h"

#include "base/memory.h"
#include "base/parallel.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

static void write_taken(struct outflow *outflow)
{
    for (size_t done = 0; done < outflow->taken_bytes && !outflow->failure;) {
        ssize_t written = write(outflow->fd, outflow->taken + done, outflow->taken_bytes - done);
        if (written < 0 && errno != EINTR)
            outflow->failure = errno;
        done += written > 0 ? (size_t)written : 0;
    }
    sem_post(&outflow->written);
}

// A block of no bytes ends it.
static void *write_blocks(void *state)
{
    struct outflow *outflow = state;
    for (parallel_await(&outflow->given); outflow->taken_bytes; parallel_await(&outflow->given))
        write_taken(outflow);
    return NULL;
}

void outflow_begin(struct outflow *outflow, int fd)
{
    *outflow =
        (struct outflow){memory_zeroed(OUTFLOW_BLOCK_BYTES + OUTFLOW_SLACK_BYTES, 1),
                         memory_zeroed(OUTFLOW_BLOCK_BYTES + OUTFLOW_SLACK_BYTES, 1), .fd = fd};
    sem_init(&outflow->given, 0, 0);
    sem_init(&outflow->written, 0, 1);
    outflow->has_thread = !pthread_create(&outflow->thread, NULL, write_blocks, outflow);
}

bool outflow_pass(struct outflow *outflow, size_t bytes)
{
    if (!bytes)
        return true;
    parallel_await(&outflow->written);
    int failure = outflow->failure;
    char *filled = outflow->block;
    outflow->block = outflow->taken;
    outflow->taken = filled;
    outflow->taken_bytes = bytes;
    if (outflow->has_thread)
        sem_post(&outflow->given);
    else
        write_taken(outflow);
    errno = failure;
    return !failure;
}

bool outflow_end(struct outflow *outflow)
{
    parallel_await(&outflow->written);
    outflow->taken_bytes = 0;
    sem_post(&outflow->given);
    if (outflow->has_thread)
        pthread_join(outflow->thread, NULL);
    sem_destroy(&outflow->given);
    sem_destroy(&outflow->written);
    free(outflow->block);
    free(outflow->taken);
    errno = outflow->failure;
    return !outflow->failure;
}
