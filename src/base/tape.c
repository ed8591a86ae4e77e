#include "base/tape.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#define FIRST_ROOM_WORDS 32

struct spool {
    size_t block_words, block_bytes;
    uint64_t **memory; // the blocks below `memory_blocks`
    uint32_t memory_blocks;

    pthread_mutex_t lock; // over the rest
    uint32_t blocks;
    VECTOR(uint32_t) unused;
    int fd, failure;
};

// /tmp is often memory, which is what the file is meant to save.
static const char *spool_folder(void)
{
    const char *chosen = getenv("TMPDIR");
    return chosen && *chosen ? chosen : access("/var/tmp", W_OK) ? "/tmp" : "/var/tmp";
}

struct spool *spool_new(size_t block_words, size_t memory_bytes)
{
    struct spool *spool = NEW(struct spool);
    spool->block_words = block_words;
    spool->block_bytes = block_words * sizeof(uint64_t);
    spool->memory_blocks = (uint32_t)(memory_bytes / spool->block_bytes);
    spool->memory = memory_zeroed(spool->memory_blocks + 1, sizeof(uint64_t *));
    spool->fd = -1;
    pthread_mutex_init(&spool->lock, NULL);
    return spool;
}

void spool_free(struct spool *spool)
{
    if (!spool)
        return;
    for (uint32_t block = 0; block < spool->memory_blocks; block++)
        free(spool->memory[block]);
    descriptor_drop(&spool->fd);
    pthread_mutex_destroy(&spool->lock);
    vector_fini(&spool->unused);
    free(spool->memory);
    free(spool);
}

bool spool_is_sound(struct spool *spool, struct weft_error *err)
{
    errno = spool->failure;
    return !spool->failure ||
           weft_fail_errno(err, "cannot keep working data in %s (TMPDIR chooses another folder)",
                           spool_folder());
}

static void open_file(struct spool *spool)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/weft-XXXXXX", spool_folder());
    spool->fd = mkostemp(path, O_CLOEXEC);
    if (spool->fd < 0)
        spool->failure = errno;
    else
        unlink(path);
}

static uint32_t take_block(struct spool *spool)
{
    pthread_mutex_lock(&spool->lock);
    uint32_t block =
        spool->unused.count ? spool->unused.items[--spool->unused.count] : spool->blocks++;
    if (block >= spool->memory_blocks && spool->fd < 0 && !spool->failure)
        open_file(spool);
    pthread_mutex_unlock(&spool->lock);
    return block;
}

static bool transfer(struct spool *spool, bool writes, uint32_t block, size_t word, void *data,
                     size_t bytes)
{
    uint64_t offset = (uint64_t)(block - spool->memory_blocks) * spool->block_bytes + word * 8;
    for (size_t done = 0; done < bytes;) {
        ssize_t moved =
            writes ? pwrite(spool->fd, (char *)data + done, bytes - done, (off_t)(offset + done))
                   : pread(spool->fd, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (moved < 0 && errno == EINTR)
            continue;
        if (moved <= 0) {
            int cause = moved ? errno : EIO;
            pthread_mutex_lock(&spool->lock);
            spool->failure = spool->failure ? spool->failure : cause;
            pthread_mutex_unlock(&spool->lock);
            return false;
        }
        done += (size_t)moved;
    }
    return true;
}

void tape_make_room(struct tape *tape)
{
    struct spool *spool = tape->spool;
    if (tape->room < spool->block_words) {
        size_t room = tape->room ? 4 * tape->room : FIRST_ROOM_WORDS;
        tape->room = room < spool->block_words ? room : spool->block_words;
        tape->words = memory_resize(tape->words, tape->room, sizeof *tape->words);
        return;
    }
    uint32_t block = take_block(spool);
    if (block < spool->memory_blocks) {
        uint64_t *spare = spool->memory[block];
        spool->memory[block] = tape->words;
        tape->words = spare ? spare : memory_resize(NULL, tape->room, sizeof *spare);
    } else {
        transfer(spool, true, block, 0, tape->words, spool->block_bytes);
    }
    vector_push(&tape->blocks, block);
    tape->stored += tape->used;
    tape->used = 0;
}

void tape_patch(struct tape *tape, uint64_t position, uint64_t word)
{
    struct spool *spool = tape->spool;
    if (position >= tape->stored) {
        tape->words[position - tape->stored] = word;
        return;
    }
    uint32_t block = tape->blocks.items[position / spool->block_words];
    if (block < spool->memory_blocks)
        spool->memory[block][position % spool->block_words] = word;
    else
        transfer(spool, true, block, position % spool->block_words, &word, sizeof word);
}

void tape_fini(struct tape *tape)
{
    free(tape->words);
    vector_fini(&tape->blocks);
    *tape = (struct tape){.spool = tape->spool};
}

static const uint64_t *load(struct tape_reader *reader, uint32_t block)
{
    struct spool *spool = reader->tape->spool;
    if (block < spool->memory_blocks)
        return spool->memory[block];
    if (!reader->buffer)
        reader->buffer = memory_resize(NULL, spool->block_words, sizeof *reader->buffer);
    return transfer(spool, false, block, 0, reader->buffer, spool->block_bytes) ? reader->buffer
                                                                                : NULL;
}

bool tape_turn(struct tape_reader *reader, bool backwards)
{
    const struct tape *tape = reader->tape;
    struct spool *spool = tape->spool;
    size_t count = tape->blocks.count;
    if (reader->turns > count)
        return false;
    if (reader->erases && reader->turns) {
        pthread_mutex_lock(&spool->lock);
        vector_push(&spool->unused, tape->blocks.items[reader->turns - 1]);
        pthread_mutex_unlock(&spool->lock);
    }
    size_t index = backwards ? count - reader->turns : reader->turns;
    const uint64_t *words = index < count ? load(reader, tape->blocks.items[index]) : tape->words;
    reader->turns = words ? reader->turns + 1 : count + 1;
    if (!words)
        return false;
    progress_add(reader->progress, reader->progress_share / (double)(count + 1));
    reader->first = words;
    reader->end = words + (index < count ? spool->block_words : tape->used);
    reader->at = backwards ? reader->end : reader->first;
    return true;
}

void tape_reader_fini(struct tape_reader *reader)
{
    free(reader->buffer);
    reader->buffer = NULL;
}
