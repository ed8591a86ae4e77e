// Which programs are measured, and which of their functions get a probe.
#pragma once

#include "base/vector.h"
#include "binary/binary.h"

struct pattern {
    char *text;              // as the user wrote it
    char *function, *module; // the two globs of FUNCTION@MODULE; `module` may be NULL
    bool matched;
};

struct patterns {
    struct pattern *items;
    size_t count, capacity;
};

struct choice {
    struct patterns include, exclude;
};

// Adds a glob, or those in the file that "@FILE" names.
bool patterns_add(struct patterns *patterns, const char *argument, struct weft_error *err);
void patterns_add_glob(struct patterns *patterns, const char *text);
// Adds one glob for each line of the text, which it overwrites.
void patterns_add_lines(struct patterns *patterns, char *text);
void choice_fini(struct choice *choice);

// Whether choice_select() would look at the module's functions.
bool choice_reaches(const struct choice *choice, const struct binary_info *info, bool by_default);

// The C library, a language's runtime, or one that an adapter covers.
bool choice_is_runtime(const struct binary_info *module);

// Whether a module is probed when the user names no functions. `named` is true for the program
// itself and for a library that it passed to dlopen.
bool choice_by_default(const struct binary_info *module, const struct binary_info *program,
                       bool named);

// Sets chosen[i] for each function to probe, and returns the array, or NULL if there is none.
bool *choice_select(struct choice *choice, struct binary *module, bool by_default);

// Whether the user asked for this function by anything narrower than "*".
bool choice_names(const struct choice *choice, struct binary *module, size_t function);

// Shells and launchers are followed into the programs that they start, but not measured.
bool choice_is_launcher(const char *program_name);
// A debugger or another tracer: Weft stays out of it and of what it starts.
bool choice_is_tool(const char *program_name);
bool choice_may_reach_runtimes(const struct choice *choice);
