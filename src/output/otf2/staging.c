#include "output/otf2/staging.h"

#include "base/memory.h"

#include <dirent.h>
#include <errno.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PRIVATE 0700 // an archive holds command lines and names from the program
#define ANCHOR ARCHIVE_NAME ".otf2"

// Readers start from the anchor, so it is the first to go and the last to come.
static const char *const entries[] = {ANCHOR, ARCHIVE_NAME ".def", ARCHIVE_NAME ".marker",
                                      ARCHIVE_NAME};

static bool holds(const char *folder, const char *name)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", folder, name);
    struct stat status;
    return !lstat(path, &status);
}

static bool check_destination(const char *path, bool overwrite, struct weft_error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return weft_fail_errno(err, "an OTF2 archive needs a folder");
    bool empty = true;
    for (struct dirent *entry; empty && (entry = readdir(folder));)
        empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
    closedir(folder);
    if (!empty && !holds(path, ANCHOR))
        return weft_fail(err, WEFT_ERR_USAGE, "it holds other files; name a new or empty folder");
    return empty || overwrite ||
           weft_fail(err, WEFT_ERR_USAGE,
                     "it already holds an archive; choose another name, or add --overwrite");
}

bool staging_begin(struct staging *staging, const char *destination, bool overwrite,
                   struct weft_error *err)
{
    *staging = (struct staging){destination, .made_destination = !mkdir(destination, PRIVATE)};
    if (!staging->made_destination && errno != EEXIST)
        return weft_fail_errno(err, "cannot make the folder");
    if (!staging->made_destination && !check_destination(destination, overwrite, err))
        return false;
    WEFT_SCOPED(memory_drop) char *folder = memory_printf("%s/.unfinished-XXXXXX", destination);
    if (!mkdtemp(folder))
        return weft_fail_errno(err, "cannot write in the folder");
    staging->folder = memory_text(folder);
    return true;
}

// An entry that is not there counts as moved.
static bool move_entry(const char *from, const char *to, size_t entry)
{
    WEFT_SCOPED(memory_drop) char *old_path = memory_printf("%s/%s", from, entries[entry]);
    WEFT_SCOPED(memory_drop) char *new_path = memory_printf("%s/%s", to, entries[entry]);
    return !holds(from, entries[entry]) || !rename(old_path, new_path);
}

bool staging_publish(struct staging *staging, struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *aside = memory_printf("%s/replaced", staging->folder);
    if (mkdir(aside, PRIVATE))
        return weft_fail_errno(err, "cannot move the archive into place");
    size_t all = COUNT_OF(entries), gone = 0, come = 0;
    while (gone < all && move_entry(staging->destination, aside, gone))
        gone++;
    while (gone == all && come < all &&
           move_entry(staging->folder, staging->destination, all - 1 - come))
        come++;
    staging->published = come == all;
    if (staging->published)
        return true;

    error_set_errno(err, "cannot move the archive into place");
    for (; come; come--)
        move_entry(staging->destination, staging->folder, all - come);
    while (gone--)
        move_entry(aside, staging->destination, gone);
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
    free(staging->folder);
}
