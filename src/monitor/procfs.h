// What /proc says about another process.
#pragma once

#include "base/bytes.h"

// The whole of /proc/PID/NAME, followed by a NUL that `count` leaves out. Empty on failure.
struct buffer procfs_read(int pid, const char *name);

// The first 15 bytes of the name of the file that was executed, be it a script. To be freed.
char *procfs_name(int pid);

// A number of /proc/PID/stat, counted from 1 as in proc(5), from the 4th on. -1 on failure.
long procfs_stat_field(int pid, int field);
// The same for a file of that form, such as a thread's.
long procfs_field(int pid, const char *name, int field);
#define PROCFS_PARENT 4
#define PROCFS_EXIT_STATUS 52 // of a zombie, as waitpid gives it

struct words { // ends with a NULL that `count` leaves out
    char **items;
    size_t count, capacity;
};

// The words of a command line or an environment, which end with a NUL each. They point into `text`.
struct words words_split(char *text, size_t size);
void words_fini(struct words *words);
// A variable's value; NULL if it is not set, or if `name` is NULL.
const char *words_value(char **environment, const char *name);
