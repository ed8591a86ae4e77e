// The characters and words of a rule file. What a word is depends on what the parser expects: a
// function's name may be a keyword, and may hold punctuation.
#pragma once

#include "base/error.h"

#include <stddef.h>

struct script {
    const char *path;
    char *text;      // UTF-8, with plain spaces, quotes and line feeds
    const char *at;  // the next thing that is neither blank nor a comment
    const char *end; // of the last thing taken
    struct weft_error *err;
};

bool script_open(struct script *script, const void *bytes, size_t size);
void script_fini(struct script *script);

size_t script_line(const struct script *script, const char *at);
void script_error(const struct script *script, const char *at, const char *format, ...)
    WEFT_PRINTF(3);
#define script_fail(...) (script_error(__VA_ARGS__), false)
// Says what stands at the current place instead.
void script_error_expected(const struct script *script, const char *what);
#define script_expected(...) (script_error_expected(__VA_ARGS__), false)

bool script_is_on_new_line(const struct script *script);
void script_skip(struct script *script, size_t length);

// Keywords are in any letter case. A space in `words` stands for any blanks.
bool script_sees(const struct script *script, const char *words);
bool script_takes(struct script *script, const char *words);

// A quoted text, or all up to a blank or one of `stops`. The caller frees it. NULL after an error.
char *script_take_name(struct script *script, const char *stops, const char *what);
// What was taken since `from`, on one line and without comments. The caller frees it.
char *script_since(const struct script *script, const char *from);
