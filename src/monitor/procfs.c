#include "monitor/procfs.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define READ_BYTES 8192

struct buffer procfs_read(int pid, const char *name)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/%s", pid, name);
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct buffer text = {0};
    for (ssize_t got = 1; got > 0;) {
        vector_reserve(&text, text.count + READ_BYTES);
        got = fd < 0 ? 0 : read(fd, text.items + text.count, READ_BYTES);
        text.count += got > 0 ? (size_t)got : 0;
    }
    text.items[text.count] = '\0';
    return text;
}

char *procfs_name(int pid)
{
    char *name = (char *)procfs_read(pid, "comm").items;
    name[strcspn(name, "\n")] = '\0';
    return name;
}

long procfs_stat_field(int pid, int field)
{
    return procfs_field(pid, "stat", field);
}

long procfs_field(int pid, const char *name, int field)
{
    WEFT_SCOPED(buffer_fini) struct buffer text = procfs_read(pid, name);
    const char *at = strrchr((char *)text.items, ')'); // the name may hold anything
    for (int passed = 2; at && passed < field; passed++)
        at = strchr(at + 1, ' ');
    return at ? strtol(at, NULL, 10) : -1;
}

struct words words_split(char *text, size_t size)
{
    struct words words = {0};
    for (char *at = text, *end; size && (end = memchr(at, '\0', size)); at = end + 1) {
        vector_push(&words, at);
        size -= (size_t)(end + 1 - at);
    }
    vector_push(&words, NULL);
    words.count--;
    return words;
}

void words_fini(struct words *words)
{
    vector_fini(words);
}

const char *words_value(char **environment, const char *name)
{
    size_t length = name ? strlen(name) : 0;
    for (; name && *environment; environment++)
        if (!strncmp(*environment, name, length) && (*environment)[length] == '=')
            return *environment + length + 1;
    return NULL;
}
