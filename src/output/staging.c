#include "output/staging.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE 0700 // an export holds command lines and names from the program
#define PRIVATE_FILE 0600

static bool holds(const char *folder, const char *name)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", folder, name);
    struct stat status;
    return !lstat(path, &status);
}

static bool check_folder(const char *path, const char *first, bool overwrite,
                         struct weft_error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return weft_fail_errno(err, "an archive needs a folder");
    bool empty = true;
    for (struct dirent *entry; empty && (entry = readdir(folder));)
        empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
    closedir(folder);
    if (!empty && !holds(path, first))
        return weft_fail(err, WEFT_ERR_USAGE, "it holds other files; name a new or empty folder");
    return empty || overwrite ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "it already holds an archive; choose another name, or add --overwrite");
}

static bool make_hidden_folder(struct staging *staging, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop)
    char *folder = memory_printf("%s/.unfinished-XXXXXX", staging->destination);
    if (!mkdtemp(folder))
        return weft_fail_errno(err, "cannot write in the folder");
    staging->folder = memory_text(folder);
    return true;
}

bool staging_begin_folder(struct staging *staging, const char *path, const char *const *entries,
                          bool overwrite, struct weft_error *err)
{
    staging->destination = memory_text(path);
    for (const char *const *entry = entries; *entry; entry++)
        vector_push(&staging->entries, memory_text(*entry));
    staging->made_destination = !mkdir(path, PRIVATE);
    if (!staging->made_destination && errno != EEXIST)
        return weft_fail_errno(err, "cannot make the folder");
    return (staging->made_destination || check_folder(path, entries[0], overwrite, err)) &&
           make_hidden_folder(staging, err);
}

static bool check_file(const char *path, bool overwrite, struct weft_error *err)
{
    struct stat status;
    if (lstat(path, &status))
        return true;
    if (!S_ISREG(status.st_mode))
        return weft_fail(err, WEFT_ERR_USAGE, "%s is there, and is not a plain file", path);
    return overwrite || weft_fail(err, WEFT_ERR_USAGE,
                                  "%s exists; choose another name, or add --overwrite", path);
}

bool staging_begin_files(struct staging *staging, const char *path, const char *const *suffixes,
                         bool overwrite, struct weft_error *err)
{
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (!*name)
        return weft_fail(err, WEFT_ERR_USAGE, "it names a folder, not a file");
    staging->destination = memory_printf("%.*s.", (int)(name - path), path);
    for (const char *const *suffix = suffixes; *suffix; suffix++) {
        WEFT_SCOPED(memory_drop) char *whole = memory_printf("%s%s", path, *suffix);
        if (!check_file(whole, overwrite, err))
            return false;
        vector_push(&staging->entries, memory_printf("%s%s", name, *suffix));
    }
    return make_hidden_folder(staging, err);
}

bool staging_begin_file(struct staging *staging, const char *path, bool overwrite,
                        struct weft_error *err)
{
    return staging_begin_files(staging, path, (const char *const[]){"", NULL}, overwrite, err);
}

int staging_create(const struct staging *staging, size_t entry, struct weft_error *err)
{
    const char *name = staging->entries.items[entry];
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", staging->folder, name);
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, PRIVATE_FILE);
    if (fd < 0)
        error_set_errno(err, "cannot create %s", name);
    return fd;
}

FILE *staging_open(const struct staging *staging, size_t entry, struct weft_error *err)
{
    int fd = staging_create(staging, entry, err);
    FILE *out = fd < 0 ? NULL : fdopen(fd, "w");
    if (fd >= 0 && !out) {
        error_set_errno(err, "cannot write %s", staging->entries.items[entry]);
        close(fd);
    }
    return out;
}

// An entry that is not there counts as moved.
static bool move_entry(const char *from, const char *to, const char *entry)
{
    WEFT_SCOPED(memory_drop) char *old_path = memory_printf("%s/%s", from, entry);
    WEFT_SCOPED(memory_drop) char *new_path = memory_printf("%s/%s", to, entry);
    return !holds(from, entry) || !rename(old_path, new_path);
}

// Readers start from the first entry, so that is the first to go and the last to come.
bool staging_publish(struct staging *staging, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *aside = memory_printf("%s/replaced-XXXXXX", staging->folder);
    if (!mkdtemp(aside))
        return weft_fail_errno(err, "cannot move the export into place");
    char **entries = staging->entries.items;
    size_t all = staging->entries.count, gone = 0, come = 0;
    while (gone < all && move_entry(staging->destination, aside, entries[gone]))
        gone++;
    while (gone == all && come < all &&
           move_entry(staging->folder, staging->destination, entries[all - 1 - come]))
        come++;
    staging->published = come == all;
    if (staging->published)
        return true;

    error_set_errno(err, "cannot move the export into place");
    for (; come; come--)
        move_entry(staging->destination, staging->folder, entries[all - come]);
    while (gone--)
        move_entry(aside, staging->destination, entries[gone]);
    return false;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    remove(path);
    return 0;
}

void staging_fini(struct staging *staging)
{
    if (staging->folder)
        nftw(staging->folder, remove_entry, 1, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    if (staging->made_destination && !staging->published)
        rmdir(staging->destination);
    VECTOR_EACH (entry, &staging->entries)
        free(*entry);
    vector_fini(&staging->entries);
    free(staging->destination);
    free(staging->folder);
}
