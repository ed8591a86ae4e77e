// What a monitor on another host is told: a ticket on its command line, and the user's options in
// the roll that the ticket names.
#pragma once

#include "base/bytes.h"
#include "monitor/launchers.h"
#include "monitor/monitor.h"

#define TICKET_OPTIONS_FILE "options"

// One start of a launcher.
struct launch_origin {
    uint32_t launcher;   // its index in the table
    uint64_t id;         // 0 if no monitor saw it start
    uint64_t room_bytes; // what was left under the size cap then
};

struct ticket {
    struct launch_origin origin;
    const char *roll;
};

char *ticket_format(const struct ticket *ticket);
// The ticket points into `text`.
bool ticket_parse(const char *text, struct ticket *ticket, struct weft_error *err);

void options_encode(const struct monitor_options *options, struct buffer *out);
// Fills in all that decides what is measured. The counters come as a list of names, to be freed,
// since each host has to look them up for itself.
bool options_decode(struct cursor in, struct monitor_options *options, char **counters,
                    struct weft_error *err);
