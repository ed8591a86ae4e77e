// Why Weft may not attach to a process, and what the user can do about it.
#pragma once

#include "monitor/attach/target.h"

// What decides whether the kernel lets one process trace another.
struct ptrace_facts {
    int yama;              // kernel.yama.ptrace_scope; 0 without Yama
    bool may_trace_anyone; // weft has CAP_SYS_PTRACE
    bool is_same_user, is_dumpable;
    unsigned user;
};

// The kernel has refused with `cause`, an errno.
void refusal_explain(const struct ptrace_facts *facts, int cause, struct weft_error *err);

// Opens the process, if nothing stands in the way. Only one monitor at a time can hold it so.
enum step refusal_open(struct target *target, struct monitor *monitor, int pid,
                       struct weft_error *err);

// A number of /proc/PID/status, or -1.
long refusal_status_number(int pid, const char *name);
// Whether that process would be let into this one's /proc/PID/fd.
bool refusal_is_peer(int pid);
