#include "monitor/memory/mappings.h"

#include "base/key.h"
#include "binary/sorted.h"
#include "monitor/clock.h"
#include "monitor/procfs.h"

// A list lasts this many times as long as it took to read: after a miss, and in any case.
#define MISS_PATIENCE 500
#define HIT_PATIENCE 2000
#define FREE_READINGS 8
#define LEAST_LIFE_NS (100 * MILLISECONDS)

static char *number(char *at, int base, char separator, uint64_t *out)
{
    if (!at)
        return NULL;
    char *end;
    *out = strtoull(at, &end, base);
    return end != at && (*end == separator || !*end) ? end + !!*end : NULL;
}

static bool parse_line(char *line, struct mapping *out)
{
    static const char deleted[] = " (deleted)";
    uint64_t major, minor, inode;
    char *at = number(number(line, 16, '-', &out->start), 16, ' ', &out->end);
    if (!at || strlen(at) < sizeof "rwxp")
        return false;
    out->is_shared = at[3] == 's';
    at = number(at + sizeof "rwxp", 16, ' ', &out->offset);
    at = number(number(number(at, 16, ':', &major), 16, ' ', &minor), 10, ' ', &inode);
    if (!at)
        return false;
    at += strspn(at, " ");
    size_t length = strlen(at);
    if (length > strlen(deleted) && !strcmp(at + length - strlen(deleted), deleted))
        at[length - strlen(deleted)] = '\0';
    out->path = at;
    // A System V segment's inode is its id, which may be 0, or that of another file of the device.
    out->file = major || minor ? KEY_OF(major, minor, inode, !strncmp(at, "/SYSV", 5)) | 1 : 0;
    return out->start < out->end;
}

void mappings_parse(struct mappings *mappings, char *text)
{
    free(mappings->text);
    mappings->text = text;
    mappings->all.count = 0;
    for (char *line; (line = strsep(&text, "\n"));) {
        struct mapping mapping;
        // The list is read in pieces, between which it may change.
        if (parse_line(line, &mapping) &&
            (!mappings->all.count || mapping.start >= vector_last(&mappings->all)->end))
            vector_push(&mappings->all, mapping);
    }
}

void mappings_fini(struct mappings *mappings)
{
    vector_fini(&mappings->all);
    free(mappings->text);
    *mappings = (struct mappings){0};
}

const struct mapping *mappings_at(const struct mappings *mappings, uint64_t address)
{
    const struct mapping *mapping = last_up_to(&mappings->all, address);
    return mapping && address < mapping->end ? mapping : NULL;
}

uint64_t mappings_address_of(const struct mappings *mappings, uint64_t file, uint64_t offset)
{
    VECTOR_EACH (mapping, &mappings->all)
        if (mapping->is_shared && mapping->file == file &&
            offset - mapping->offset < mapping->end - mapping->start)
            return mapping->start + offset - mapping->offset;
    return 0;
}

const struct mapping *mappings_find(struct mappings *mappings, int pid, uint64_t address)
{
    const struct mapping *found = mappings_at(mappings, address);
    uint64_t now_ns = clock_ns(CLOCK_MONOTONIC);
    uint64_t life_ns = found && !mappings->is_stale
                           ? LEAST_LIFE_NS + HIT_PATIENCE * mappings->took_ns
                       : mappings->readings < FREE_READINGS ? 0
                                                            : MISS_PATIENCE * mappings->took_ns;
    if (now_ns - mappings->read_ns < life_ns)
        return found;
    uint64_t began_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
    struct buffer text = procfs_read(pid, "maps");
    if (text.count) // the last samples of a process are read when it has none left
        mappings_parse(mappings, (char *)text.items);
    else
        buffer_fini(&text);
    mappings->read_ns = now_ns;
    mappings->readings++;
    mappings->is_stale = false;
    mappings->took_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns;
    return mappings_at(mappings, address);
}
