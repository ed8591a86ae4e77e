// Finds a binary's separate debug file, in the places where gdb looks.
#include "binary/internal.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <unistd.h>

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

static uint32_t crc32_of(const uint8_t *bytes, size_t size)
{
    uint32_t table[256], crc = UINT32_MAX;
    for (uint32_t i = 0; i < COUNT_OF(table); i++) {
        table[i] = i;
        for (int bit = 0; bit < 8; bit++)
            table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xedb88320 : 0);
    }
    for (size_t i = 0; i < size; i++)
        crc = table[(crc ^ bytes[i]) & 0xff] ^ crc >> 8;
    return ~crc;
}

// A stale debug file would put probes in the middle of instructions, so it must prove its origin.
static bool belongs(const struct binary *binary, const struct elf_file *file, uint32_t crc)
{
    const struct stat *own = &binary->file.status;
    if (!file->header || (file->status.st_dev == own->st_dev && file->status.st_ino == own->st_ino))
        return false;
    struct cursor wanted = elf_file_build_id(&binary->file), found = elf_file_build_id(file);
    if (!cursor_left(&wanted))
        return crc32_of(file->bytes, file->size) == crc;
    return cursor_left(&wanted) == cursor_left(&found) &&
           !memcmp(wanted.at, found.at, cursor_left(&found));
}

// Takes over `path`.
static bool try_path(struct binary *binary, char *path, uint32_t crc)
{
    struct debug_file debug = {true, path, open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK), {0}};
    struct weft_error ignored;
    if (debug.fd >= 0 && elf_file_map(&debug.file, debug.fd, &ignored) &&
        belongs(binary, &debug.file, crc)) {
        binary->debug = debug;
        return true;
    }
    debug_file_fini(&debug);
    return false;
}

static bool try_build_id(struct binary *binary)
{
    const char *id = binary->build_id, *root = getenv("WEFT_DEBUG_DIR");
    if (!*id)
        return false;
    if (root && *root &&
        try_path(binary, memory_printf("%s/.build-id/%.2s/%s.debug", root, id, id + 2), 0))
        return true;
    return try_path(binary,
                    memory_printf(SYSTEM_DEBUG_FOLDER "/.build-id/%.2s/%s.debug", id, id + 2), 0);
}

static bool try_debug_link(struct binary *binary)
{
    struct cursor link =
        elf_file_contents(&binary->file, elf_file_section(&binary->file, ".gnu_debuglink"));
    const char *name = elf_string(link, 0);
    cursor_bytes(&link, (strlen(name) + 4) & ~(size_t)3);
    uint32_t crc = (uint32_t)cursor_fixed(&link, 4);
    if (!*name || link.failed)
        return false;
    WEFT_SCOPED(memory_drop) char *folder = realpath(binary->path, NULL);
    if (!folder)
        return false;
    *strrchr(folder, '/') = '\0';
    return try_path(binary, memory_printf("%s/%s", folder, name), crc) ||
           try_path(binary, memory_printf("%s/.debug/%s", folder, name), crc) ||
           try_path(binary, memory_printf(SYSTEM_DEBUG_FOLDER "%s/%s", folder, name), crc);
}

// The client library pulls in libcurl and TLS, so only a user who has named a server loads it.
static bool try_debuginfod(struct binary *binary)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    if (!servers || !*servers || !*binary->build_id)
        return false;
    void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);
    if (!library)
        return false;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const char *, int, char **) = dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin && find && end ? begin() : NULL;
    bool found = false;
    if (client) {
        char *path = NULL;
        int fd = find(client, binary->build_id, 0, &path); // a length of 0 means hex
        end(client);
        descriptor_drop(&fd);
        found = fd >= 0 && try_path(binary, path, 0);
    }
    dlclose(library);
    return found;
}

const struct debug_file *debug_file_find(struct binary *binary)
{
    if (!binary->debug.sought && binary->info.native) {
        binary->debug.sought = true;
        if (!try_build_id(binary) && !try_debug_link(binary))
            try_debuginfod(binary);
    }
    return binary->debug.path ? &binary->debug : NULL;
}

void debug_file_fini(struct debug_file *debug)
{
    if (!debug->path)
        return;
    elf_file_fini(&debug->file);
    descriptor_drop(&debug->fd);
    free(debug->path);
}
