// The agent's side of attaching (protocol/attach.h).
#pragma once

#include "protocol/attach.h"

extern __attribute__((visibility("protected"))) struct door weft_agent_door;

// Once this holds, and the code lock has been free, the monitor may put the code back.
static inline bool door_is_leaving(void)
{
    return weft_agent_door.state != DOOR_IN_USE;
}

// Whether the module must be left as it is. It is true once.
bool door_take_latecomer(uint64_t dynamic);

// In a process that `weft run --paused` has left alone: has it switched on, and waits for that.
void door_ask_to_start(void);
