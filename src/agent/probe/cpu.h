// Everything that depends on the CPU, behind one header. Each CPU's folder provides:
//
//     cpu_cycles()                 the clock
//     cpu_syscall()                a system call that returns -errno and leaves errno alone
//     cpu_call_frame()             the stack pointer at the current function's entry
//     cpu_call_is_direct()         whether a return address follows a call to a fixed target
//     cpu_thread_handle()          the calling thread's pthread_t
//     cpu_ring_put()               appends slots to the thread's ring, whole or not at all
//     struct call, call_argument() a watched function's registers at its entry
#pragma once

#if defined(__x86_64__)
#include "agent/probe/x86_64/cpu.h"
#else
#error "the agent has no port to this CPU"
#endif
