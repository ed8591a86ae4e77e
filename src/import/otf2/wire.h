// The records of an OTF2 archive's files, one after another.
//
// libotf2 is not used for reading. It does not say where a file is damaged, takes what a short file
// lacks from whatever its buffer held, and needs a descriptor and a whole chunk, of up to 16 MiB,
// for each location. Here a file needs one small block of memory, and no descriptor between reads.
//
// A file is a row of chunks of one size, but for the last. Each has a header, and then records: a
// type, a length and the fields. A number is one byte or is "packed": a count of bytes and those
// bytes, lowest first. In files of events, a time holds for all the records that follow it.
#pragma once

#include "base/bytes.h"

#define OTF2_NONE UINT64_MAX // what a number of any width reads as when it is undefined

struct otf2_file { // set the first five members, and the rest to zero
    const char *path;
    uint64_t chunk_bytes;
    size_t block_bytes;
    bool has_events;
    struct weft_error *err; // keeps its first error

    struct buffer window;     // never reaches past the chunk's end
    uint64_t window_offset;   // in the file
    size_t mark, at;          // in the window: the start of what is being read, and the next byte
    uint64_t chunk_end;       // in the file
    uint64_t events, counted; // so far; up to the chunk's end, as its header has it
    uint64_t time;
    bool has_time, has_ended;
};

struct otf2_record { // its bytes last until the file's next one is read
    uint8_t type;
    uint64_t offset, time;
    struct cursor body, attributes;
};

// False at the file's end, or on an error.
bool otf2_file_next(struct otf2_file *file, struct otf2_record *out);
// Fails with the file's name and that offset.
bool otf2_file_fail(const struct otf2_file *file, uint64_t offset, const char *format, ...)
    WEFT_PRINTF(3);
// The copy goes on from the same place, with its own errors.
struct otf2_file otf2_file_copy(const struct otf2_file *file, struct weft_error *err);
void otf2_file_fini(struct otf2_file *file);

static inline uint64_t otf2_packed(struct cursor *in)
{
    size_t size = cursor_fixed(in, 1);
    if (size <= 2 && cursor_left(in) >= 2) { // most numbers, with no call of memcpy
        uint64_t value = (in->at[0] | in->at[1] << 8) & ((1u << 8 * size) - 1);
        in->at += size;
        return value;
    }
    if (size <= sizeof(uint64_t))
        return cursor_fixed(in, size);
    in->failed |= size != UINT8_MAX;
    return OTF2_NONE;
}

// A string that ends in NUL; "" if there is none.
const char *otf2_string(struct cursor *in);
// The bits of a value of an enum otf2_type.
uint64_t otf2_typed(struct cursor *in, uint64_t type);
