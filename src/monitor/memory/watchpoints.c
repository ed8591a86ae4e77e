#include "monitor/memory/loads_state.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LEAST_RING_BYTES (32u << 10)
// Of the price of a timer sample, which also leaves a virtual machine and writes a record.
#define GUESSED_HIT 0.6
#define DEAREST_HIT 1.5
#define LEAST_HIT_NS 300 // one instruction can hit two watchpoints in less
#define TYPICAL_OVER_LEAST 1.15
#define PRICE_WEIGHT 0.25

static void note_refusal(struct monitor *monitor, unsigned held)
{
    struct run_watchpoints *run = &monitor->loads->watchpoints;
    if (errno == ENOSPC && held) {
        run->refused_at = held;
    } else if (errno == ENOSPC) {
        monitor_note(monitor, NOTE_MISSING,
                     "some threads had no watchpoints, since a debugger or the program holds them");
    } else if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
        monitor_note(monitor, NOTE_MISSING, "some threads had no watchpoints (perf_event_open: %s)",
                     strerror(errno));
    } else if (errno != ESRCH && !run->have_worked) {
        run->are_denied = true;
        monitor_note(monitor, NOTE_MISSING,
                     "hardware watchpoints are not to be had (perf_event_open: %s), so evidence of "
                     "sharing comes from samples alone, and --watch cannot count loads and stores "
                     "exactly",
                     strerror(errno));
    }
}

// The ring belongs to an event of its own, so that it outlasts the watchpoints.
static bool open_ring(struct monitor *monitor, struct stream *stream, size_t bytes)
{
    struct hit_ring *hits = &stream->loads->hits;
    hits->fd = perf_open((struct perf_event_attr){.type = PERF_TYPE_SOFTWARE,
                                                  .config = PERF_COUNT_SW_DUMMY,
                                                  .disabled = 1},
                         stream->tid);
    if (hits->fd < 0)
        return false;
    if (perf_ring_map(&hits->ring, hits->fd, bytes, LEAST_RING_BYTES))
        return true;
    close(hits->fd);
    monitor_note(monitor, NOTE_MISSING,
                 "some threads had no watchpoints, for lack of locked memory (ulimit -l)");
    return false;
}

int watchpoint_open(struct monitor *monitor, struct stream *stream, struct watched_bytes bytes,
                    unsigned held, size_t ring_bytes)
{
    if (held >= watchpoints_most(monitor))
        return -1;
    int fd = perf_open(
        (struct perf_event_attr){
            .type = PERF_TYPE_BREAKPOINT,
            .bp_type = bytes.writes_only ? HW_BREAKPOINT_W : HW_BREAKPOINT_RW,
            .bp_addr = bytes.address,
            .bp_len = bytes.size,
            .sample_period = 1,
            .sample_type =
                PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR | PERF_SAMPLE_CPU | PERF_SAMPLE_REGS_USER,
            .sample_regs_user = PERF_REGISTERS_MASK,
            .disabled = 1,
        },
        stream->tid);
    if (fd < 0) {
        note_refusal(monitor, held);
        return -1;
    }
    monitor->loads->watchpoints.have_worked = true;
    struct hit_ring *hits = &stream->loads->hits;
    if ((hits->ring.page || open_ring(monitor, stream, ring_bytes)) &&
        !ioctl(fd, PERF_EVENT_IOC_SET_OUTPUT, hits->fd))
        return fd;
    close(fd);
    return -1;
}

void watchpoint_grant(int fd, unsigned hits)
{
    ioctl(fd, hits ? PERF_EVENT_IOC_REFRESH : PERF_EVENT_IOC_ENABLE, hits);
}

unsigned watchpoints_most(const struct monitor *monitor)
{
    const struct run_watchpoints *run = &monitor->loads->watchpoints;
    return run->are_denied ? 0 : run->refused_at ? run->refused_at : WATCHPOINTS_MOST;
}

bool hit_ring_peek(struct hit_ring *hits, struct hit *out)
{
    while (perf_ring_peek(&hits->ring, out, sizeof *out)) {
        if (out->header.type == PERF_RECORD_SAMPLE && out->abi == PERF_SAMPLE_REGS_ABI_64)
            return true;
        perf_ring_consume(&hits->ring, out->header.size); // a loss shows in the event's count
    }
    return false;
}

void hit_ring_close(struct hit_ring *hits)
{
    if (hits->ring.page)
        close(hits->fd);
    perf_ring_unmap(&hits->ring);
}

double watchpoints_hit_ticks(const struct monitor *monitor)
{
    const struct governor *governor = &monitor->governor;
    double observed_ns = monitor->loads->watchpoints.hit_ns;
    return governor->ticks_per_ns *
           (observed_ns > 0 ? observed_ns : GUESSED_HIT * governor->prices.sample_ns);
}

void watchpoints_charge_hit(struct monitor *monitor, struct stream *stream, const struct hit *hit)
{
    struct run_watchpoints *run = &monitor->loads->watchpoints;
    double gap_ns = (double)(hit->time_ns - stream->loads->hits.latest_ns);
    if (hit->address == stream->loads->hits.latest_address && gap_ns > LEAST_HIT_NS &&
        (!(run->least_gap_ns > 0) || gap_ns < run->least_gap_ns))
        run->least_gap_ns = gap_ns;
    stream->loads->hits.latest_ns = hit->time_ns;
    stream->loads->hits.latest_address = hit->address;
    ledger_charge(&stream->ledger, COST_SAMPLES, watchpoints_hit_ticks(monitor));
}

void watchpoints_review_price(struct monitor *monitor)
{
    struct run_watchpoints *run = &monitor->loads->watchpoints;
    double seen_ns = TYPICAL_OVER_LEAST * run->least_gap_ns;
    if (seen_ns > 0 && seen_ns < DEAREST_HIT * monitor->governor.prices.sample_ns)
        run->hit_ns += (seen_ns - run->hit_ns) * (run->hit_ns > 0 ? PRICE_WEIGHT : 1);
    run->least_gap_ns = 0;
}
