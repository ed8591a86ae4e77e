// Long sequences of words, which are written once and then read from either end. A shelf keeps the
// first blocks of all its tapes in memory, and the rest in a temporary file that has no name.
//
// Different threads may use different tapes of a shelf, or read the same one. A tape that is
// `growing` may be read meanwhile: its readers wait for each block.
#pragma once

#include "base/progress.h"
#include "base/vector.h"

#include <stdint.h>

struct shelf;

const char *shelf_folder(void); // where such files go

struct shelf *shelf_new(size_t block_words, size_t memory_bytes);
void shelf_free(struct shelf *shelf);
// After a failure of the file, tapes read as if they ended early. This reports the first one.
bool shelf_is_sound(struct shelf *shelf, struct weft_error *err);

struct tape { // set `shelf`, and leave the rest zero
    struct shelf *shelf;
    uint64_t *words; // those after the last whole block
    size_t used, room;
    uint64_t stored; // the words in blocks
    VECTOR(uint32_t) blocks;
    bool growing; // until tape_seal()
};

void tape_make_room(struct tape *tape);

static inline void tape_put(struct tape *tape, uint64_t word)
{
    if (__builtin_expect(tape->used == tape->room, 0))
        tape_make_room(tape);
    tape->words[tape->used++] = word;
}

static inline uint64_t tape_length(const struct tape *tape)
{
    return tape->stored + tape->used;
}

void tape_patch(struct tape *tape, uint64_t position, uint64_t word);
void tape_seal(struct tape *tape);
void tape_fini(struct tape *tape);

struct tape_reader {
    const struct tape *tape;
    const uint64_t *first, *at, *end;
    size_t turns; // how many blocks it has begun
    uint64_t *buffer;
    bool erases; // it gives each block back to the shelf, so it reads forwards and alone
    struct progress *progress; // or NULL
    double progress_share;     // of that job, for the whole tape
};

static inline struct tape_reader tape_read(const struct tape *tape)
{
    return (struct tape_reader){.tape = tape};
}

bool tape_turn(struct tape_reader *reader, bool backwards);
void tape_reader_fini(struct tape_reader *reader);

// A reader uses only one of these two. Both give 0 past the end.
static inline uint64_t tape_next(struct tape_reader *reader)
{
    if (__builtin_expect(reader->at == reader->end, 0) && !tape_turn(reader, false))
        return 0;
    return *reader->at++;
}

static inline uint64_t tape_previous(struct tape_reader *reader)
{
    if (__builtin_expect(reader->at == reader->first, 0) && !tape_turn(reader, true))
        return 0;
    return *--reader->at;
}
