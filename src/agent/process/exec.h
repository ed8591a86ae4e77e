// Passes the agent on to the programs that this one starts.
#pragma once

#include <stdbool.h>

// Frees what the calling thread kept for that.
void exec_forget_thread(void);

// Tells the monitor whether a vfork child is writing to this thread's ring.
void exec_set_ring_lent(bool lent);
