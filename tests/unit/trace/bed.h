// A test bed: a folder, a made-up run that is written into it, and what a reader gets back.
#pragma once

#include "format/chunk.h"
#include "format/writer.h"
#include "trace/trace.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define NO_CAP UINT64_MAX
#define WHOLE_RUN (&(const struct trace_window){0, UINT64_MAX, NULL})

struct plain_event { // with its fields inside, so that two compare with memcmp
    uint64_t time, kind, region;
    uint64_t fields[RECORD_MAX_FIELDS];
};

struct story { // one thread's events
    struct plain_event *items;
    size_t count, capacity;
};

struct actor {
    struct story told, heard; // given to the writer, and got from the last replay
    size_t depth;
    bool off, ended;
};

struct bed {
    char *folder;
    uint64_t random, now;
    struct defs defs;
    struct buffer totals;
    struct writer *writer;
    struct trace *trace;
    VECTOR(struct actor) threads; // by id
};

int bed_setup(void **state);
int bed_teardown(void **state);
#define BED_TEST(test) cmocka_unit_test_setup_teardown(test, bed_setup, bed_teardown)

uint64_t bed_random(struct bed *bed, uint64_t limit);

// Empties the folder and opens a writer, with a few rows in the tables that events refer to. A tick
// is a microsecond.
void bed_begin(struct bed *bed, uint64_t seed, uint64_t max_bytes);
uint32_t bed_add_thread(struct bed *bed); // and its THREAD_BEGIN
void bed_tell(struct bed *bed, uint32_t thread, const struct plain_event *events, size_t count);
void bed_tell_random(struct bed *bed, uint32_t thread, size_t count);
void bed_end_thread(struct bed *bed, uint32_t thread);
// Batches of up to `batch` random events on random live threads, new ones among them.
void bed_play(struct bed *bed, size_t rounds, size_t batch);
void bed_flush(struct bed *bed);
void bed_store_totals(struct bed *bed);
void bed_close(struct bed *bed); // ends every thread first
void bed_kill(struct bed *bed);  // leaves the files as they are now

void bed_read(struct bed *bed, const struct trace_window *window); // opens anew and replays
void bed_replay(struct bed *bed, const struct trace_window *window);
void bed_expect_all_heard(const struct bed *bed);
void bed_expect_totals(const struct bed *bed);
// Apart from what a repair makes up, only told events were heard, inside the regions in which they
// were told. Returns how many.
size_t bed_expect_nothing_invented(const struct bed *bed);
// The first NOTE_LOST note that holds `text`, or NULL.
const char *bed_loss(const struct bed *bed, const char *text);
void bed_expect_refusal(const char *path, enum weft_errc code, const char *text);

char *bed_path(const struct bed *bed, const char *name);
void bed_load(const struct bed *bed, const char *name, struct buffer *out);
void bed_save(const struct bed *bed, const char *name, const uint8_t *bytes, size_t size);
void bed_remove(const struct bed *bed, const char *name);
uint64_t bed_file_size(const struct bed *bed, const char *name);
// The offset of the `skip`+1st chunk of this type.
size_t find_chunk(const struct buffer *file, unsigned type, size_t skip);
void expect_same_story(const struct story *heard, const struct story *expected);
void expect_same_defs(const struct defs *read, const struct defs *written);
