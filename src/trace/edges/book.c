#include "trace/edges/book.h"

static int compare_uses(const void *left, const void *right)
{
    const struct book_entry *a = *(void *const *)left, *b = *(void *const *)right;
    return (a->used > b->used) - (a->used < b->used);
}

static void close_oldest(struct book *book, size_t count)
{
    VECTOR(void *) all = {0};
    MAP_EACH (entry, &book->entries)
        vector_push(&all, (void *)entry->value);
    vector_sort(&all, compare_uses);
    for (size_t i = 0; i < count && i < all.count; i++)
        book_close(book, all.items[i]);
    vector_fini(&all);
}

void *book_add(struct book *book, uint64_t key)
{
    if (book->entries.count >= book->limit)
        close_oldest(book, book->limit / 2);
    struct book_entry *head = book->spare.count ? book->spare.items[--book->spare.count]
                                                : memory_resize(NULL, 1, book->entry_bytes);
    memset(head, 0, book->entry_bytes);
    *head = (struct book_entry){key, ++book->uses};
    map_put(&book->entries, key, (uintptr_t)head);
    return head;
}

void book_close(struct book *book, void *entry)
{
    book->release(book->state, entry);
    map_remove(&book->entries, ((struct book_entry *)entry)->key);
    ((struct book_entry *)entry)->key = 0;
    vector_push(&book->spare, entry);
}

void book_fini(struct book *book)
{
    close_oldest(book, SIZE_MAX);
    VECTOR_EACH (entry, &book->spare)
        free(*entry);
    vector_fini(&book->spare);
    map_fini(&book->entries);
}
