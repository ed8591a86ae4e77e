// The ring into which the kernel writes a perf event's records, and the registers in them.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// The general registers and the pc, as a mask of asm/perf_regs.h and as a sample holds them.
#define PERF_REGISTERS_MASK 0xff01ffu
struct perf_registers {
    uint64_t ax, bx, cx, dx, si, di, bp, sp, ip;
    uint64_t r8_to_r15[8];
};

struct perf_event_attr;
struct perf_event_mmap_page;

struct perf_ring { // all zeroes is none
    struct perf_event_mmap_page *page;
    size_t bytes;
};

// Counts only in user mode, which needs no privilege, and stamps records with CLOCK_MONOTONIC.
int perf_open(struct perf_event_attr event, uint32_t tid);

// As large as the limit on locked memory allows. The mapping keeps the event alive.
bool perf_ring_map(struct perf_ring *ring, int fd, size_t most_bytes, size_t least_bytes);
void perf_ring_unmap(struct perf_ring *ring);

// `position` counts from the first byte that was ever written.
void perf_ring_copy(const struct perf_ring *ring, uint64_t position, void *out, size_t size);
// Copies the first `size` bytes from the oldest record on. False if there is none.
bool perf_ring_peek(const struct perf_ring *ring, void *out, size_t size);
void perf_ring_consume(const struct perf_ring *ring, size_t bytes);
