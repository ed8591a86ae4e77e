// Passes the agent on to the programs that this one starts.
#pragma once

// Frees what the calling thread kept for that.
void exec_forget_thread(void);
