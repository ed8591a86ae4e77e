// A table of things that are open, such as messages under way. Under a budget some are never
// closed, so a book that grows past its limit drops the half that was used longest ago.
#pragma once

#include "base/map.h"
#include "base/vector.h"

struct book_entry { // every entry starts with one
    uint64_t key, used;
};

struct book {
    size_t entry_bytes, limit;
    void (*release)(void *state, void *entry); // what an entry holds, as it closes
    void *state;

    struct map entries;
    uint64_t uses;
    VECTOR(void *) spare;
};

static inline void *book_find(struct book *book, uint64_t key)
{
    struct book_entry *head = (struct book_entry *)map_get(&book->entries, key);
    if (head)
        head->used = ++book->uses;
    return head;
}

// A new entry is all zeroes. Making one may drop others, but none of the last few that were used.
void *book_add(struct book *book, uint64_t key);

static inline void *book_open(struct book *book, uint64_t key)
{
    void *entry = book_find(book, key);
    return entry ? entry : book_add(book, key);
}

// The entry stays readable until the book ends, with a key of 0 until it is used again.
void book_close(struct book *book, void *entry);
void book_fini(struct book *book);
