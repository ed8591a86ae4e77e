// The stack of a thread that spins, which /proc does not show. The regular samples may be off for
// just such a thread, since yielding makes them dear. So it gets a timer that fires once.
#include "monitor/stances/outside.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>

#define PERIOD_NS 200000
#define RING_BYTES_OF_ONE ((size_t)2 * SAMPLE_STACK_BYTES)

struct glimpse_head {
    struct perf_event_header header;
    uint64_t abi;
    struct perf_registers registers;
    uint64_t stack_room;
};

void glimpse_begin(struct stream *stream)
{
    struct perf_event_attr event = {.type = PERF_TYPE_SOFTWARE,
                                    .config = PERF_COUNT_SW_CPU_CLOCK,
                                    .sample_period = PERIOD_NS,
                                    .sample_type = PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER,
                                    .disabled = 1,
                                    .sample_regs_user = PERF_REGISTERS_MASK,
                                    .sample_stack_user = SAMPLE_STACK_BYTES};
    struct perf_ring *ring = &stream->stance.glimpse;
    WEFT_SCOPED(descriptor_drop) int fd = perf_open(event, stream->tid);
    if (fd >= 0 && perf_ring_map(ring, fd, RING_BYTES_OF_ONE, RING_BYTES_OF_ONE) &&
        ioctl(fd, PERF_EVENT_IOC_REFRESH, 1))
        glimpse_end(&stream->stance);
}

bool glimpse_read(const struct stream *stream, struct timer_sample *out)
{
    const struct perf_ring *ring = &stream->stance.glimpse;
    struct glimpse_head head;
    uint64_t used = 0;
    if (!perf_ring_peek(ring, &head, sizeof head) || head.header.type != PERF_RECORD_SAMPLE ||
        head.abi != PERF_SAMPLE_REGS_ABI_64 || head.stack_room != SAMPLE_STACK_BYTES)
        return false;
    perf_ring_copy(ring, sizeof head, out->bytes, SAMPLE_STACK_BYTES);
    perf_ring_copy(ring, sizeof head + SAMPLE_STACK_BYTES, &used, sizeof used);
    out->registers =
        (struct frame_registers){head.registers.ip, head.registers.sp, head.registers.bp};
    out->stack = (struct stack_copy){
        head.registers.sp, used < SAMPLE_STACK_BYTES ? used : SAMPLE_STACK_BYTES, out->bytes};
    return true;
}

void glimpse_end(struct thread_stance *stance)
{
    if (stance->glimpse.page)
        perf_ring_unmap(&stance->glimpse);
    stance->glimpse = (struct perf_ring){0};
}
