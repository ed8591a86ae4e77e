#include "base/tape.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#define FIRST_ROOM_WORDS 32
#define BLOCKS_A_WAKING 8

struct shelf {
    size_t block_words, block_bytes;
    uint64_t **memory; // the blocks below `memory_blocks`
    uint32_t memory_blocks;

    pthread_cond_t grown;
    pthread_mutex_t lock; // over the rest, and the list of a growing tape's blocks
    uint32_t blocks;
    VECTOR(uint32_t) unused;
    int fd, failure;
};

// /tmp is often memory, which is what the file is meant to save.
const char *shelf_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : access("/var/tmp", W_OK) ? "/tmp" : "/var/tmp";
}

struct shelf *shelf_new(size_t block_words, size_t memory_bytes)
{
    struct shelf *shelf = NEW(struct shelf);
    shelf->block_words = block_words;
    shelf->block_bytes = block_words * sizeof(uint64_t);
    shelf->memory_blocks = (uint32_t)(memory_bytes / shelf->block_bytes);
    shelf->memory = memory_zeroed(shelf->memory_blocks + 1, sizeof(uint64_t *));
    shelf->fd = -1;
    pthread_mutex_init(&shelf->lock, NULL);
    pthread_cond_init(&shelf->grown, NULL);
    return shelf;
}

void shelf_free(struct shelf *shelf)
{
    if (!shelf)
        return;
    for (uint32_t block = 0; block < shelf->memory_blocks; block++)
        free(shelf->memory[block]);
    descriptor_drop(&shelf->fd);
    pthread_mutex_destroy(&shelf->lock);
    pthread_cond_destroy(&shelf->grown);
    vector_fini(&shelf->unused);
    free(shelf->memory);
    free(shelf);
}

bool shelf_is_sound(struct shelf *shelf, struct weft_error *err)
{
    errno = shelf->failure;
    return !shelf->failure ||
           weft_fail_errno(err, "cannot keep working data in %s (TMPDIR chooses another folder)",
                           shelf_folder());
}

static void open_file(struct shelf *shelf)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/weft-XXXXXX", shelf_folder());
    shelf->fd = mkostemp(path, O_CLOEXEC);
    if (shelf->fd < 0)
        shelf->failure = errno;
    else
        unlink(path);
}

static uint32_t take_block(struct shelf *shelf)
{
    pthread_mutex_lock(&shelf->lock);
    uint32_t block =
        shelf->unused.count ? shelf->unused.items[--shelf->unused.count] : shelf->blocks++;
    if (block >= shelf->memory_blocks && shelf->fd < 0 && !shelf->failure)
        open_file(shelf);
    pthread_mutex_unlock(&shelf->lock);
    return block;
}

static bool transfer(struct shelf *shelf, bool writes, uint32_t block, size_t word, void *data,
                     size_t bytes)
{
    uint64_t offset = (uint64_t)(block - shelf->memory_blocks) * shelf->block_bytes + word * 8;
    for (size_t done = 0; done < bytes;) {
        ssize_t moved =
            writes ? pwrite(shelf->fd, (char *)data + done, bytes - done, (off_t)(offset + done))
                   : pread(shelf->fd, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0) {
            int cause = moved ? errno : EIO;
            pthread_mutex_lock(&shelf->lock);
            shelf->failure = shelf->failure ? shelf->failure : cause;
            pthread_mutex_unlock(&shelf->lock);
            return false;
        }
        done += (size_t)moved;
    }
    return true;
}

void tape_make_room(struct tape *tape)
{
    struct shelf *shelf = tape->shelf;
    if (tape->room < shelf->block_words) {
        size_t room = tape->room ? 4 * tape->room : FIRST_ROOM_WORDS;
        tape->room = room < shelf->block_words ? room : shelf->block_words;
        tape->words = memory_resize(tape->words, tape->room, sizeof *tape->words);
        return;
    }
    uint32_t block = take_block(shelf);
    if (block < shelf->memory_blocks) {
        uint64_t *spare = shelf->memory[block];
        shelf->memory[block] = tape->words;
        tape->words = spare ? spare : memory_resize(NULL, tape->room, sizeof *spare);
    } else {
        transfer(shelf, true, block, 0, tape->words, shelf->block_bytes);
    }
    tape->stored += tape->used;
    tape->used = 0;
    pthread_mutex_lock(&shelf->lock);
    vector_push(&tape->blocks, block);
    pthread_mutex_unlock(&shelf->lock);
    if (tape->growing && tape->blocks.count % BLOCKS_A_WAKING == 0)
        pthread_cond_broadcast(&shelf->grown);
}

void tape_seal(struct tape *tape)
{
    pthread_mutex_lock(&tape->shelf->lock);
    tape->growing = false;
    pthread_mutex_unlock(&tape->shelf->lock);
    pthread_cond_broadcast(&tape->shelf->grown);
}

void tape_patch(struct tape *tape, uint64_t position, uint64_t word)
{
    struct shelf *shelf = tape->shelf;
    if (position >= tape->stored) {
        tape->words[position - tape->stored] = word;
        return;
    }
    uint32_t block = tape->blocks.items[position / shelf->block_words];
    if (block < shelf->memory_blocks)
        shelf->memory[block][position % shelf->block_words] = word;
    else
        transfer(shelf, true, block, position % shelf->block_words, &word, sizeof word);
}

void tape_fini(struct tape *tape)
{
    free(tape->words);
    vector_fini(&tape->blocks);
    *tape = (struct tape){.shelf = tape->shelf};
}

static const uint64_t *load(struct tape_reader *reader, uint32_t block)
{
    struct shelf *shelf = reader->tape->shelf;
    if (block < shelf->memory_blocks)
        return shelf->memory[block];
    if (!reader->buffer)
        reader->buffer = memory_resize(NULL, shelf->block_words, sizeof *reader->buffer);
    return transfer(shelf, false, block, 0, reader->buffer, shelf->block_bytes) ? reader->buffer
                                                                                : NULL;
}

bool tape_turn(struct tape_reader *reader, bool backwards)
{
    const struct tape *tape = reader->tape;
    struct shelf *shelf = tape->shelf;
    pthread_mutex_lock(&shelf->lock);
    while (tape->growing && (backwards || reader->turns == tape->blocks.count))
        pthread_cond_wait(&shelf->grown, &shelf->lock);
    size_t count = tape->blocks.count, index = backwards ? count - reader->turns : reader->turns;
    bool is_over = reader->turns > count, is_growing = tape->growing;
    uint32_t block = index < count ? tape->blocks.items[index] : 0;
    if (reader->erases && reader->turns && !is_over)
        vector_push(&shelf->unused, tape->blocks.items[reader->turns - 1]);
    pthread_mutex_unlock(&shelf->lock);
    if (is_over)
        return false;
    const uint64_t *words = index < count ? load(reader, block) : tape->words;
    reader->turns = words ? reader->turns + 1 : SIZE_MAX / 2;
    if (!words)
        return false;
    if (!is_growing) { // only now is it known how much is left
        double share = reader->progress_share / (double)(count + 2 - reader->turns);
        progress_add(reader->progress, share);
        reader->progress_share -= share;
    }
    reader->first = words;
    reader->end = words + (index < count ? shelf->block_words : tape->used);
    reader->at = backwards ? reader->end : reader->first;
    return true;
}

void tape_reader_fini(struct tape_reader *reader)
{
    free(reader->buffer);
    reader->buffer = NULL;
}
