#include "binary/libraries.h"

#include "binary/elf_file.h"

#include <fcntl.h>
#include <stdio.h>

#define CACHE_PATH "/etc/ld.so.cache"
#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define CACHE_HEADER_BYTES 48
#define DEFAULT_FOLDERS "/lib64:/usr/lib64:/lib:/usr/lib"

// Like the loader, this passes over files that are missing or for another CPU.
static struct binary *try_file(const char *path)
{
    struct binary *binary;
    struct weft_error ignored;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0 || !binary_open(fd, path, &binary, &ignored))
        return NULL;
    if (binary_info(binary)->native)
        return binary;
    binary_free(binary);
    return NULL;
}

// `owner` gives $ORIGIN its meaning.
static struct binary *try_folders(const char *folders, const struct binary *owner, const char *name)
{
    WEFT_SCOPED(memory_drop) char *list = memory_text(folders ? folders : "");
    WEFT_SCOPED(memory_drop) char *origin = memory_text(binary_info(owner)->path);
    char *slash = strrchr(origin, '/');
    if (slash)
        *slash = '\0';
    struct binary *found = NULL;
    for (char *rest = *list ? list : NULL, *folder; !found && (folder = strsep(&rest, ":"));) {
        size_t token = !strncmp(folder, "$ORIGIN", 7)     ? 7
                       : !strncmp(folder, "${ORIGIN}", 9) ? 9
                                                          : 0;
        const char *start = token && slash ? origin : token || !*folder ? "." : "";
        WEFT_SCOPED(memory_drop) char *path = memory_printf("%s%s/%s", start, folder + token, name);
        found = try_file(path);
    }
    return found;
}

static struct buffer read_cache(void)
{
    struct buffer cache = {0};
    FILE *file = fopen(CACHE_PATH, "re");
    if (!file)
        return cache;
    char block[1 << 16];
    for (size_t size; (size = fread(block, 1, sizeof block, file));)
        buffer_append(&cache, block, size);
    fclose(file);
    return cache;
}

static struct binary *try_cache(const struct buffer *cache, const char *name)
{
    if (cache->count < CACHE_HEADER_BYTES ||
        memcmp(cache->items, CACHE_MAGIC, strlen(CACHE_MAGIC)) != 0)
        return NULL;
    struct cursor whole = cursor_over(cache->items, cache->count), in = whole;
    cursor_bytes(&in, strlen(CACHE_MAGIC));
    uint64_t count = cursor_fixed(&in, 4);
    in.at = whole.at + CACHE_HEADER_BYTES;
    struct binary *found = NULL;
    while (!found && count-- && !in.failed) {
        cursor_bytes(&in, 4); // flags
        const char *key = elf_string(whole, cursor_fixed(&in, 4));
        const char *path = elf_string(whole, cursor_fixed(&in, 4));
        cursor_bytes(&in, 4);
        bool for_any_cpu = !cursor_fixed(&in, 8);
        if (for_any_cpu && !strcmp(key, name))
            found = try_file(path);
    }
    return found;
}

static struct binary *search(const struct libraries *libraries, size_t asker, const char *name,
                             const struct buffer *cache)
{
    if (strchr(name, '/'))
        return try_file(name);
    const struct binary *direct = libraries->items[asker].binary,
                        *program = libraries->items->binary;
    struct binary *found = NULL;
    // An RPATH is inherited by all that a module loads. A RUNPATH is not, and turns RPATHs off.
    for (size_t i = asker; !*binary_info(direct)->runpath; i = libraries->items[i].asker) {
        const struct binary *owner = libraries->items[i].binary;
        if (!*binary_info(owner)->runpath)
            found = try_folders(binary_info(owner)->rpath, owner, name);
        if (found || !i)
            break;
    }
    if (!found)
        found = try_folders(getenv("LD_LIBRARY_PATH"), program, name);
    if (!found)
        found = try_folders(binary_info(direct)->runpath, direct, name);
    if (!found)
        found = try_cache(cache, name);
    return found ? found : try_folders(DEFAULT_FOLDERS, program, name);
}

static bool is_listed(const struct libraries *libraries, const char *name)
{
    VECTOR_EACH (library, libraries)
        if (!strcmp(library->wanted, name) ||
            (library->binary && !strcmp(binary_info(library->binary)->name, name)))
            return true;
    return false;
}

void libraries_init_while(struct libraries *libraries, struct binary *program,
                          bool (*visit)(void *context, const struct libraries *so_far),
                          void *context)
{
    const struct binary_info *info = binary_info(program);
    *libraries = (struct libraries){0};
    vector_push(libraries, (struct library){info->path, program, 0});
    if (visit && !visit(context, libraries))
        return;
    if (*info->interpreter)
        vector_push(libraries, (struct library){info->interpreter, try_file(info->interpreter), 0});
    WEFT_SCOPED(buffer_fini) struct buffer cache = read_cache();
    for (size_t asker = 0; asker < libraries->count; asker++) {
        if (!libraries->items[asker].binary)
            continue;
        info = binary_info(libraries->items[asker].binary);
        for (size_t i = 0; i < info->needed_count; i++) {
            if (is_listed(libraries, info->needed[i]))
                continue;
            struct binary *found = search(libraries, asker, info->needed[i], &cache);
            vector_push(libraries, (struct library){info->needed[i], found, asker});
            if (visit && found && !visit(context, libraries))
                return;
        }
    }
}

void libraries_init(struct libraries *libraries, struct binary *program)
{
    libraries_init_while(libraries, program, NULL, NULL);
}

void libraries_fini(struct libraries *libraries)
{
    VECTOR_EACH (library, libraries)
        binary_free(library->binary);
    vector_fini(libraries);
}
