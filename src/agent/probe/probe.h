// What the rest of the agent needs from the probes. The CPU's folder implements it.
#pragma once

#include "agent/probe/cpu.h"
#include "protocol/channel.h"

#include <stdbool.h>
#include <stddef.h>

// Returns false if the kernel will not restart an interrupted write to a ring.
bool probe_init(void);
void probe_locate_thunks(struct agent_place *place);
extern _Atomic uint32_t thunks_used;
// Sends every return down the slow path, or no longer. No probe may be in.
bool probe_divert_returns(bool slowly);

// Fills a stub image's first slots, or sends its probes past the agent for good.
void probe_connect(uintptr_t *slots);
void probe_disconnect(const uintptr_t *slots, uintptr_t first_cell);

// The cycles that counting adds to RING_GAUGE_CALLS calls just now. Signals must be blocked.
int64_t probe_gauge(void);

// If the call came as a tail call from a probed function, ends that function now and puts its true
// return address back, for a callee that cares who called it.
void probe_show_caller(struct call *call);

// An .eh_frame_hdr that describes the one address `pc` in a stub, a cell or a landing; NULL for any
// other. It stays valid for the moment that an unwinder needs it.
#define DESCRIBED_BYTES 2
#define STUB_RULES_MAX_BYTES 128
void *probe_describe_stub(uintptr_t pc);
