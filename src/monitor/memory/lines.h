// The cache lines that threads have lately been seen in, and how their accesses interleave. This
// turns sightings into the contacts of format/data.h, and knows nothing of perf or of processes.
#pragma once

#include "base/map.h"
#include "base/vector.h"
#include "format/data.h"

#define LINE_BYTES (1u << LINE_SHIFT)
#define LINES_MOST 2048

struct module_file;

struct usage { // what one instruction did in a line
    uint32_t datum;
    uint8_t place, bytes; // in the line
    uint8_t operation;    // an enum touch_operation
    uint64_t offset;      // in the object
    struct module_file *file;
    uint64_t instruction; // in that file, if there is one
    uint32_t owner;       // as in struct touch
};

struct sighting {
    uint64_t time_ns;
    uint64_t line;    // the same in every process that shares it; 0 for a sample without an address
    uint64_t address; // of the line, in this thread's process
    uint32_t thread, cpu;
    struct usage usage;

    // The rest is zero for a watchpoint's hit.
    uint64_t period_ns, ticks;
    // How often so far the thread has blocked or turned to another line, and has been preempted.
    uint64_t absences, preemptions;
};

struct line_use { // see MEMORY_VIGIL in format/records.def
    uint64_t line, thread, datum;
    uint64_t turns, samples, ticks, concurrent, delay;
};

struct line_user {
    struct sighting latest, sampled; // of any kind, and among its samples
    double presence;                 // the share of the recent time that its samples here stand for
    struct line_use unreported;
};

struct line {
    uint64_t key;
    VECTOR(struct line_user) users;
    uint64_t first_ns;
    uint64_t sampled_ns, watched_ns;
    double heat, attention; // fading counts of its samples and its turns, as of those two times
    uint32_t turns;
    bool is_of_note; // it has had a turn or a contact, so its use is reported
};

struct runner { // a thread's latest sample
    uint32_t thread, cpu;
    uint64_t until_ns;
};

struct lines { // the caller fills in the first three
    void (*contact)(void *owner, const struct sighting *later, const struct sighting *earlier,
                    enum contact_kind kind);
    void (*use)(void *owner, const struct line_use *use);
    void *owner;

    VECTOR(struct line) all;
    struct map by_key; // the index plus one
    size_t hand;       // where the search for one to forget goes on
    VECTOR(struct runner) runners;
};

// Takes in what all threads were seen to do since the last call. It reorders the array.
void lines_add(struct lines *lines, struct sighting *sightings, size_t count);
// Reports the use of lines by a thread that has ended, or with 0 by all.
void lines_report(struct lines *lines, uint32_t thread);
void lines_forget(struct lines *lines);

// The line that most deserves the watchpoints, or NULL. It is valid until lines_add().
struct line *lines_choose(struct lines *lines, uint64_t now_ns, bool only_hot);
// Without `is_watched`, nobody else could touch it, and it only goes to the back of the queue.
void line_take_turn(struct line *line, uint64_t now_ns, bool is_watched);
