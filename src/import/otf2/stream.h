// One location's events, with global ids and on the global clock.
#pragma once

#include "import/otf2/catalog.h"

#define OTF2_MAX_FIELDS 6

struct id_mapping { // an id that is in neither stays as it is
    struct id_list dense;
    struct map sparse; // the global id, plus 1
};

struct clock_offset {
    uint64_t time;
    int64_t offset;
};

struct stream {
    char *path;
    struct otf2_file file;
    struct id_mapping *mappings; // by enum otf2_mapping; NULL if the location has none
    VECTOR(struct clock_offset) offsets;
    size_t interval; // between two of those: the one that the latest time lay in
    uint64_t shift;  // added to every time; see clocks.c
};

struct otf2_event {
    struct otf2_record record; // its body is what follows the fields
    uint64_t fields[OTF2_MAX_FIELDS];
};

// Reads the location's own definitions. The stream starts as all zeroes.
bool stream_open(struct stream *stream, const struct anchor *anchor,
                 const struct otf2_place *location, size_t block_bytes, struct weft_error *err);
// From the stream's file, or a copy of that. False at the end, or on an error.
bool stream_next(const struct stream *stream, struct otf2_file *file, struct otf2_event *out);
uint64_t stream_map(const struct stream *stream, enum otf2_mapping kind, uint64_t id);
// A time as the file has it, on the global clock.
uint64_t stream_correct(struct stream *stream, uint64_t time);
// NULL for a type that is unknown.
const char *otf2_event_name(uint8_t type);
void stream_close(struct stream *stream);
