// Reads the chunks of one file. It copies instead of mapping, since a writer that is still running
// may shorten the file, and a mapping would then raise SIGBUS.
#pragma once

#include "format/chunk.h"

struct source {
    const char *name;
    int fd;        // -1 if the file is missing
    uint64_t size; // when it was opened
    bool has_header;
    struct file_header header;
    struct buffer window;
    uint64_t window_offset;
};

// A missing file is no error. Neither is a damaged header, but a later major version is.
bool source_open(struct source *source, int folder_fd, const char *name, struct weft_error *err);
void source_close(struct source *source);
// Gives up the descriptor and the buffer, and gets them back. The size stays as it was.
void source_park(struct source *source);
bool source_resume(struct source *source, int folder_fd, struct weft_error *err);

// A chunk, or a stretch of bytes that is none.
struct piece {
    uint64_t offset, end;
    bool intact;
    struct chunk_header header;
    struct cursor payload; // lasts until the next call
};

// Whether an intact chunk starts at `offset`.
bool source_chunk_at(struct source *source, uint64_t offset, struct piece *out);

// Steps to the piece after `piece`, which starts as all zeroes. False at the end of the file.
bool source_next(struct source *source, struct piece *piece);
