// The floating-point registers of a call, from the CPU's folder.
#pragma once

#if defined(__x86_64__)
#include "agent/probe/x86_64/reals.h"
#endif
