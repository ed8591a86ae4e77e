#include "monitor/perf_ring.h"

#include "protocol/session.h"

#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int perf_open(struct perf_event_attr event, uint32_t tid)
{
    event.size = sizeof event;
    event.exclude_kernel = event.exclude_hv = event.use_clockid = 1;
    event.clockid = CLOCK_MONOTONIC;
    return (int)syscall(SYS_perf_event_open, &event, tid, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

bool perf_ring_map(struct perf_ring *ring, int fd, size_t most_bytes, size_t least_bytes)
{
    for (size_t bytes = most_bytes; bytes >= least_bytes; bytes /= 2) {
        void *page =
            mmap(NULL, SESSION_PAGE_BYTES + bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
        if (page != MAP_FAILED) {
            *ring = (struct perf_ring){page, bytes};
            return true;
        }
    }
    return false;
}

void perf_ring_unmap(struct perf_ring *ring)
{
    if (ring->page)
        munmap(ring->page, SESSION_PAGE_BYTES + ring->bytes);
    *ring = (struct perf_ring){0};
}

void perf_ring_copy(const struct perf_ring *ring, uint64_t position, void *out, size_t size)
{
    const uint8_t *data = (const uint8_t *)ring->page + SESSION_PAGE_BYTES;
    size_t offset = position % ring->bytes, before_end = ring->bytes - offset;
    size_t first = size < before_end ? size : before_end;
    memcpy(mempcpy(out, data + offset, first), data, size - first);
}

bool perf_ring_peek(const struct perf_ring *ring, void *out, size_t size)
{
    if (!ring->page ||
        ring->page->data_tail == __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE))
        return false;
    perf_ring_copy(ring, ring->page->data_tail, out, size);
    return true;
}

void perf_ring_consume(const struct perf_ring *ring, size_t bytes)
{
    __atomic_store_n(&ring->page->data_tail, ring->page->data_tail + bytes, __ATOMIC_RELEASE);
}
