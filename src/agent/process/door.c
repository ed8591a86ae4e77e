// These functions run on a thread that the monitor has borrowed, with signals blocked and the
// loader's lock held. The link stays closed for all others, until the monitor has stopped them, put
// the jumps in and opened it.
#include "agent/process/door.h"

#include "agent/caller.h"
#include "agent/late.h"
#include "agent/probe/code.h"
#include "agent/probe/probe.h"
#include "agent/process/images.h"
#include "agent/process/modules.h"
#include "agent/process/threads.h"
#include "protocol/x86_64/visit.h"

#define START_NAP_NS 200000

#pragma GCC visibility push(hidden)
extern attach_handler *const __start_weft_on_attach[] __attribute__((weak));
extern attach_handler *const __stop_weft_on_attach[] __attribute__((weak));
#pragma GCC visibility pop

__attribute__((visibility("protected"))) void weft_agent_nap(const struct timespec *time);
AGENT_EXPORT uint64_t weft_agent_join(const char *address), weft_agent_stage(void),
    weft_agent_leave(void), weft_agent_take_orders(void);

struct door weft_agent_door = {.images = (uintptr_t)images,
                               .closed = (uintptr_t)&link_state.closed,
                               .measured = (uintptr_t)&link_state.measured,
                               .session = (uintptr_t)&link_state.session,
                               .own = (uintptr_t)&link_state.own,
                               .code_lock_at = offsetof(struct link_private, code_lock),
                               .claimed = (uintptr_t)code_claimed,
                               .claimed_bytes = sizeof code_claimed,
                               .thunks_used = (uintptr_t)&thunks_used,
                               .ring_at = offsetof(struct agent_thread, ring)};

static uint64_t stage(void)
{
    modules_stage();
    return link_monitor_lives() ? VISIT_DONE : VISIT_FAILED;
}

static uint64_t join(const char *address)
{
    if (!threads_attach(&weft_agent_door))
        return VISIT_NO_MEMORY;
    weft_agent_door.exchange_frame_at = (int64_t)((uintptr_t)&exchange_frame - cpu_thread_handle());
    counters_stop();
    link_state.attachment++;
    if (!link_open(address, cpu_cycles()))
        return VISIT_FAILED;
    weft_agent_door.state = DOOR_IN_USE;
    memset(weft_agent_door.latecomers, 0, sizeof weft_agent_door.latecomers);
    modules_forget();
    if (link_state.measured)
        counters_prepare();
    uint64_t result = stage();
    for (attach_handler *const *handler = __start_weft_on_attach; handler < __stop_weft_on_attach;
         handler++)
        (*handler)();
    return result;
}

// A thread that was making a request of an earlier monitor has yet to notice that it has gone.
static bool has_straggler(void)
{
    return link_state.own && link_state.own->request_lock.state;
}

uint64_t weft_agent_join(const char *address)
{
    if (has_straggler())
        return VISIT_BUSY;
    link_state.visitor = cpu_thread_handle();
    uint64_t result = join(address);
    link_state.visitor = 0;
    return result;
}

uint64_t weft_agent_stage(void)
{
    link_state.visitor = cpu_thread_handle();
    uint64_t result = stage();
    link_state.visitor = 0;
    return result;
}

uint64_t weft_agent_leave(void)
{
    counters_stop();
    return VISIT_DONE;
}

uint64_t weft_agent_take_orders(void)
{
    return !link_is_closed() && modules_take_orders() ? VISIT_DONE : VISIT_BUSY;
}

bool door_take_latecomer(uint64_t dynamic)
{
    for (size_t i = 0; link_state.attachment && i < DOOR_LATECOMERS; i++)
        if (weft_agent_door.latecomers[i] == dynamic) {
            weft_agent_door.latecomers[i] = 0;
            return true;
        }
    return false;
}

void door_ask_to_start(void)
{
    struct session *session = link_state.session;
    if (link_is_closed() || !session->began_paused)
        return;
    session->switch_asked = SWITCH_ON;
    link_ring_bell();
    while (session->switch_asked && link_session_lives())
        weft_agent_nap(&(struct timespec){0, START_NAP_NS});
}
