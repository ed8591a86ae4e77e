// The way into a hook of the order (agent/order/hook.h), from the CPU's folder.
#pragma once

#if defined(__x86_64__)
#include "agent/probe/x86_64/order_front.h"
#endif
