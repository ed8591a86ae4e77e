// A session of one thread with no monitor, in which `weft` itself times the probes and wrappers.
#include "protocol/calibration.h"

#include "agent/adapter.h"
#include "agent/link.h"
#include "agent/probe/probe.h"
#include "agent/ring.h"

#include <sys/mman.h>

#pragma GCC visibility push(hidden)
extern struct hook __start_weft_hooks[], __stop_weft_hooks[];
#pragma GCC visibility pop

struct scratch {
    struct agent_thread thread;
    struct link_private own;
    struct session session;
    struct channel channel;
    struct ring ring;
};

static void repeat(trial_function *function, unsigned calls)
{
    for (long value = 0; calls; calls--)
        value = function(value, 0, 0);
}

static size_t rewind_ring(const union raw_slot **written)
{
    struct agent_thread *thread = thread_self;
    size_t bytes = RING_BLOCK_BYTES + thread->block->offset;
    *written = thread->ring->blocks[0];
    ring_start(thread);
    return bytes / RAW_SLOT_BYTES;
}

static void starve(void)
{
    link_state.session->budget_ppm = 1;
    link_channel()->allowance_cycles = INT32_MAX;
    link_channel()->heap_shift = HEAP_MOST_SHIFT;
}

AGENT_EXPORT trial_open weft_trial_open;
bool weft_trial_open(struct trial_agent *trial)
{
    static struct scratch *latest;
    bool measured = link_state.session && !latest;
    struct scratch *scratch =
        measured || thread_self->ring ? NULL : system_allocate(sizeof *scratch);
    if (!scratch)
        return false;
    if (latest)
        SYSCALL(munmap, latest, sizeof *latest);
    latest = scratch;
    SYSCALL(madvise, scratch, sizeof *scratch, MADV_NOHUGEPAGE); // few of its pages are touched
    probe_init();
    scratch->own.channel = &scratch->channel;
    link_state.session = &scratch->session;
    link_state.own = &scratch->own;
    // Credit that is saved up at this rate buys nothing once the thread starves.
    scratch->session.budget_ppm = 1000000;
    scratch->channel.allowance_cycles = 2048;
    link_state.measured = true;
    link_state.closed = false;
    scratch->thread.ring = &scratch->ring;
    scratch->ring.counts.fuel = INT64_MAX;
    scratch->thread.tid = SYSCALL(gettid);
    ring_start(&scratch->thread);
    thread_self = &scratch->thread;

    *trial = (struct trial_agent){.hooks = __start_weft_hooks,
                                  .hook_count = __stop_weft_hooks - __start_weft_hooks,
                                  .repeat = repeat,
                                  .rewind = rewind_ring,
                                  .starve = starve};
    probe_connect(trial->slots);
    return true;
}
