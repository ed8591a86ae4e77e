// The price of a timer sample: this thread watches the clock under an event like the sampler's, and
// sees how long it was away each time that a sample appears.
#include "monitor/calibration.h"

#include "base/memory.h"
#include "monitor/clock.h"
#include "monitor/sampler.h"
#include "protocol/session.h"

#include <asm/perf_regs.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define PERIOD_NS 250000
#define SAMPLES 15
#define PATIENCE_NS \
    (20 * MILLISECONDS) // of CPU time; the kernel may allow fewer samples than asked
#define MAPPED_BYTES (SESSION_PAGE_BYTES + (64 << 10))

static int open_timer(void)
{
    struct perf_event_attr event = {
        .type = PERF_TYPE_SOFTWARE,
        .size = sizeof event,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = PERIOD_NS,
        .sample_type = PERF_SAMPLE_TIME | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
        .sample_regs_user = 1u << PERF_REG_X86_BP | 1u << PERF_REG_X86_SP | 1u << PERF_REG_X86_IP,
        .sample_stack_user = SAMPLE_STACK_BYTES,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    return (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
}

// 0 if too few samples came.
static double sample_ns(volatile struct perf_event_mmap_page *ring)
{
    volatile char stack_to_copy[SAMPLE_STACK_BYTES];
    for (size_t i = 0; i < sizeof stack_to_copy; i += 64)
        stack_to_copy[i] = 0;
    double gaps[SAMPLES];
    size_t count = 0;
    uint64_t before = clock_ns(CLOCK_MONOTONIC), earlier = before, spun_ns = 0;
    ring->data_tail = ring->data_head;
    while (count < SAMPLES && spun_ns < PATIENCE_NS) {
        uint64_t head = ring->data_head, now = clock_ns(CLOCK_MONOTONIC);
        // The sample came after the last look at the ring, which was after `earlier`.
        if (head != ring->data_tail)
            gaps[count++] = (double)(now - earlier);
        ring->data_tail = head;
        spun_ns += now - before < PERIOD_NS ? now - before : 0;
        earlier = before;
        before = now;
    }
    return count > SAMPLES / 2 ? calibration_median(gaps, count) : 0;
}

static double requests_ns(int fd, unsigned long first, unsigned long second)
{
    double rounds[2 * CALIBRATION_ROUNDS + 1];
    for (size_t i = 0; i < COUNT_OF(rounds); i++) {
        uint64_t began = clock_ns(CLOCK_MONOTONIC);
        ioctl(fd, first, 0);
        ioctl(fd, second, 0);
        rounds[i] = (double)(clock_ns(CLOCK_MONOTONIC) - began);
    }
    return calibration_median(rounds, COUNT_OF(rounds));
}

bool calibrate_samples(struct prices *prices)
{
    WEFT_SCOPED(descriptor_drop) int fd = open_timer();
    void *ring =
        fd < 0 ? MAP_FAILED : mmap(NULL, MAPPED_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (ring == MAP_FAILED)
        return false;
    prices->sample_ns = sample_ns(ring);
    // A context switch stops the timer and starts it again, as these do.
    prices->switch_ns = requests_ns(fd, PERF_EVENT_IOC_DISABLE, PERF_EVENT_IOC_ENABLE) -
                        requests_ns(fd, PERF_EVENT_IOC_ENABLE, PERF_EVENT_IOC_ENABLE);
    munmap(ring, MAPPED_BYTES);
    prices->samples_calibrated = prices->sample_ns > 0;
    return prices->samples_calibrated;
}
