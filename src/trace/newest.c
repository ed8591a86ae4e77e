#include "format/folder.h"
#include "trace/trace.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

static bool is_later(struct timespec a, struct timespec b)
{
    return a.tv_sec != b.tv_sec ? a.tv_sec > b.tv_sec : a.tv_nsec > b.tv_nsec;
}

// False if `name` is no recording.
static bool last_written(const char *folder, const char *name, struct timespec *out)
{
    WEFT_SCOPED(memory_drop) char *path = memory_printf("%s/%s", folder, name);
    DIR *listing = opendir(path);
    if (!listing)
        return false;
    bool found = false;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        struct stat status;
        uint32_t part;
        if (!part_of_file(entry->d_name, &part) ||
            fstatat(dirfd(listing), entry->d_name, &status, 0) != 0)
            continue;
        if (!found || is_later(status.st_mtim, *out))
            *out = status.st_mtim;
        found = true;
    }
    closedir(listing);
    return found;
}

bool trace_find_newest(const char *folder, char **path, struct weft_error *err)
{
    return trace_find_newest_with(folder, NULL, NULL, path, err);
}

bool trace_find_newest_with(const char *folder, trace_test *test, const void *state, char **path,
                            struct weft_error *err)
{
    DIR *listing = opendir(folder);
    if (!listing)
        return weft_fail_errno(err, "cannot look for a recording in %s", folder);
    WEFT_SCOPED(memory_drop) char *newest = NULL;
    struct timespec newest_time = {0}, time;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (entry->d_type == DT_REG || strcmp(name, ".") == 0 || strcmp(name, "..") == 0 ||
            !last_written(folder, name, &time))
            continue;
        // File times are coarse. Between equals, weft-10 is newer than weft-9.
        if (newest && !is_later(time, newest_time) &&
            (is_later(newest_time, time) || strverscmp(name, newest) <= 0))
            continue;
        WEFT_SCOPED(memory_drop) char *candidate = memory_printf("%s/%s", folder, name);
        if (test && !test(state, candidate))
            continue;
        free(newest);
        newest = memory_text(name);
        newest_time = time;
    }
    closedir(listing);
    bool here = strcmp(folder, ".") == 0;
    if (!newest)
        return weft_fail(err, WEFT_ERR_USAGE, "no recording in %s; `weft run` makes one",
                         here ? "this folder" : folder);
    *path = here ? memory_text(newest) : memory_printf("%s/%s", folder, newest);
    return true;
}
