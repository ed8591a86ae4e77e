// The libraries that the loader would give a program, found without running either of them.
#pragma once

#include "base/vector.h"
#include "binary/binary.h"

struct library {
    const char *wanted;    // the name that it is asked for by
    struct binary *binary; // NULL when it was not found
    size_t asker;          // the index of the first module to need it
};

struct libraries { // in the order of loading; the program is first
    struct library *items;
    size_t count, capacity;
};

// Takes over the program. It follows RPATH, LD_LIBRARY_PATH, RUNPATH, the loader's cache and the
// default folders, but does not look for builds for particular CPUs (glibc-hwcaps).
void libraries_init(struct libraries *libraries, struct binary *program);
// The same, but it shows each module to `visit` as it is found, and stops when that returns false.
void libraries_init_while(struct libraries *libraries, struct binary *program,
                          bool (*visit)(void *context, const struct libraries *so_far),
                          void *context);
void libraries_fini(struct libraries *libraries);
