// The file in a recording's folder through which its monitors are steered, on whichever host they
// run. Senders append a line for each request, and every monitor reads them all, so one that starts
// late catches up. The answers are rows of the recording (struct def_control).
//
//     SERIAL budget PPM | SERIAL on GLOB | SERIAL off GLOB | SERIAL auto GLOB | SERIAL start
#pragma once

#include "base/error.h"
#include "format/stances.h"

#include <stddef.h>
#include <stdint.h>

#define CONTROL_LEAST_PPM 100
#define CONTROL_MOST_PPM 10000000
#define CONTROL_PATTERN_BYTES 2400
#define CONTROL_LINE_BYTES (CONTROL_PATTERN_BYTES + 32)
#define CONTROL_FILE_BYTES (1 << 20)

struct control_request {
    uint64_t serial; // any number by which the sender will know the answers
    enum control_verb verb;
    uint32_t budget_ppm;
    char pattern[CONTROL_PATTERN_BYTES];
};

// The line is untrusted, and comes without its line feed. The serial is set even on failure.
bool control_parse(const char *line, size_t length, struct control_request *out,
                   struct weft_error *err);
// With the line feed. Returns the length.
size_t control_format(const struct control_request *request, char line[CONTROL_LINE_BYTES]);

// Refuses a link, and a file that anyone else owns or can use. With O_RDONLY, a missing file is an
// error with ENOENT; with O_WRONLY it is made. -1 on failure.
int control_open(int folder_fd, int access, struct weft_error *err);
bool control_append(const char *folder, const struct control_request *request,
                    struct weft_error *err);
