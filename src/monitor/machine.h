#pragma once

#include "monitor/state.h"

// Fills in what the run's definition says about the command and the machine.
void machine_describe(struct monitor *monitor);

// The first line of a small file, such as those under /proc; "" if it cannot be read.
void machine_read_line(const char *path, char *line, size_t size);

// As the CPU spells it, which may be with spaces around it.
#define MACHINE_CPU_NAME_BYTES 49
void machine_cpu_name(char name[MACHINE_CPU_NAME_BYTES]);
// Its family, model and stepping, which a virtual machine's name for it often leaves out.
uint32_t machine_cpu_signature(void);
// The run's folder is where this process works.
void machine_describe_folder(struct monitor *monitor, int pid);
