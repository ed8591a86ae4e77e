// The standard streams of explored runs. Every run gets the same input, and only a failing run's
// output is shown.
#pragma once

#include "base/error.h"

#include <poll.h>
#include <sys/types.h>

struct streams {
    const char *folder;
    int output[2];     // files in the folder, for stdout and stderr
    int input;         // for the next run
    off_t input_start; // of an input that is a file; otherwise -1
    // An input that can be read only once is copied as the runs ask for it, and fed through a pipe.
    int copy, feed;
    off_t copied, fed;
    bool has_ended;
};

// Call before anything else is opened.
void streams_fill_closed(void);

bool streams_open(struct streams *streams, const char *folder, struct weft_error *err);
bool streams_begin_run(struct streams *streams, struct weft_error *err);
// In the run's process.
void streams_adopt(const struct streams *streams);

// What streams_feed() is waiting for; its descriptor is negative if nothing.
struct pollfd streams_awaited(const struct streams *streams);
bool streams_feed(struct streams *streams, struct weft_error *err);

// Writes the last run's output to Weft's own.
void streams_show(const struct streams *streams);
// The path of the copy of the input, to be freed; NULL, and the file is gone, if there was none.
char *streams_keep_input(const struct streams *streams);
