// Timer samples, which show where the time goes once functions have lost their probes.
//
// The kernel takes them, through perf events that the monitor owns: the program gets no signal, so
// none of its system calls is interrupted. A thread's timer is stopped and started at each context
// switch, which is dear in a virtual machine, so one that switches very often is not sampled.
#pragma once

#include "binary/binary.h"

struct monitor;
struct stream;

#define SAMPLE_STACK_BYTES 8192

struct sampler {                       // one thread's; all zeroes is an idle one
    struct perf_event_mmap_page *ring; // NULL while the thread is not sampled
    size_t ring_bytes;
    uint64_t review_ns, review_gap_ns;
    uint64_t seen_cpu_ns, seen_switches;
};

struct timer_sample {
    struct frame_registers registers;
    struct stack_copy stack;
    uint8_t bytes[SAMPLE_STACK_BYTES];
};

// Now and then, starts or stops sampling the thread, by how it has lately run.
void sampler_review(struct monitor *monitor, struct stream *stream, uint64_t now_ns);
void sampler_stop(struct sampler *sampler);

// The time of the oldest sample, in cycles; false if there is none.
bool sampler_peek(const struct monitor *monitor, struct sampler *sampler, uint64_t *cycles);
// Removes that sample. False if it holds no registers.
bool sampler_take(struct sampler *sampler, struct timer_sample *sample);

// The CPU time that one sample stands for.
uint64_t sampler_period_ns(const struct monitor *monitor);
