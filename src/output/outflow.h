// Writes a long file from a thread of its own, so that the next block is made meanwhile.
#pragma once

#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>

#define OUTFLOW_BLOCK_BYTES ((size_t)512 << 10)
#define OUTFLOW_SLACK_BYTES ((size_t)4 << 10) // a block may be filled so far beyond its size

struct outflow {
    char *block; // to be filled
    char *taken; // by the thread
    size_t taken_bytes;
    int fd, failure;
    bool has_thread;
    pthread_t thread;
    sem_t given, written;
};

void outflow_begin(struct outflow *outflow, int fd);
// Hands over so many bytes of `block`, which becomes another one. False, with errno set, if an
// earlier block could not be written.
bool outflow_pass(struct outflow *outflow, size_t bytes);
// Waits for all blocks and frees them; false as above. The descriptor stays open.
bool outflow_end(struct outflow *outflow);
