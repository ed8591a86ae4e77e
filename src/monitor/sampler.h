// Timer samples, which show where the time goes in functions that are not traced.
//
// The kernel takes them, through perf events that the monitor owns: the program gets no signal, so
// none of its system calls is interrupted. A thread's timer is stopped and started at each context
// switch, which is dear in a virtual machine, so one that switches very often is sampled in spells.
#pragma once

#include "binary/binary.h"
#include "monitor/perf_ring.h"

struct monitor;
struct stream;

#define SAMPLE_STACK_BYTES 8192

struct sampler {                       // one thread's; all zeroes is an idle one
    struct perf_event_mmap_page *ring; // NULL while the thread is not sampled
    size_t ring_bytes;
    uint64_t review_ns, review_gap_ns;
    uint64_t seen_cpu_ns, seen_wait_ns, seen_switches;
    uint64_t seen_at;  // in ticks
    double wait_share; // of the time between the last two looks, that in which it waited for a CPU
    uint64_t samples;  // since those were seen
    double stretch;    // the time that the thread has lately been runnable, over its samples' time
    double runnable_ns, unsampled_ns; // since its last spell; and its CPU time if it has had none
    double credit_ns;
    bool is_sparing;              // it cannot afford to be sampled all along
    uint64_t period_ns;           // the CPU time that one of them stands for
    uint64_t blocks, preemptions; // before the oldest sample; only counted for --memory
};

struct timer_sample {
    struct frame_registers registers;
    struct stack_copy stack;
    size_t size; // in the ring
    uint64_t time_ns;
    uint32_t cpu;
    struct perf_registers all;
    uint8_t bytes[SAMPLE_STACK_BYTES];
};

// Now and then, looks at how the thread has lately run: charges it with its waits for a CPU, and
// under a budget starts or stops sampling it.
void sampler_review(struct monitor *monitor, struct stream *stream, uint64_t now_ns);
// For a thread that was running before the recording began.
void sampler_start_late(struct stream *stream);
// Charges a thread that has ended with its waits since then. A second call adds nothing.
void sampler_charge_last_wait(struct monitor *monitor, struct stream *stream);
void sampler_end_thread(struct monitor *monitor, struct sampler *sampler);

// The time of the oldest sample, in cycles; false if there is none.
bool sampler_peek(const struct monitor *monitor, struct sampler *sampler, uint64_t *cycles);
// Reads that sample, which is valid until it is dropped. False if it holds no registers.
bool sampler_read(const struct sampler *sampler, struct timer_sample *sample);
void sampler_drop(struct sampler *sampler, const struct timer_sample *sample);

// How long the thread has run or waited for a CPU so far. False where the kernel does not say.
bool sampler_read_runnable_ns(const struct stream *stream, uint64_t *ns);

// The period for a thread that starts being sampled now.
uint64_t sampler_period_ns(const struct monitor *monitor);
