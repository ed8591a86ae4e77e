#include "cli/run_folder.h"

#include "base/memory.h"
#include "format/writer.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>
#include <time.h>

#define PRIVATE 0700 // a recording holds command lines and names from the program

static bool make_named_after(const char *program, char **folder, struct weft_error *err)
{
    char name[33], when[32];
    snprintf(name, sizeof name, "%s", basename(program));
    for (char *at = name; *at; at++)
        if (!isalnum((unsigned char)*at) && !strchr("._+-", *at))
            *at = '_';
    time_t now = time(NULL);
    strftime(when, sizeof when, "%Y%m%d-%H%M%S", localtime(&now));

    for (int attempt = 1;; attempt++) {
        *folder = attempt == 1 ? memory_printf("weft-%s-%s", name, when)
                               : memory_printf("weft-%s-%s-%d", name, when, attempt);
        if (!mkdir(*folder, PRIVATE))
            return true;
        if (errno != EEXIST)
            return weft_fail_errno(err, "cannot make %s here; choose another place with -o",
                                   *folder);
        free(*folder);
    }
}

static bool check_empty(const char *path, struct weft_error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return weft_fail_errno(err, "cannot record into %s", path);
    bool empty = true;
    for (struct dirent *entry; empty && (entry = readdir(folder));)
        empty = !strcmp(entry->d_name, ".") || !strcmp(entry->d_name, "..");
    closedir(folder);
    return empty ||
           weft_fail(err, WEFT_ERR_USAGE, "%s holds other files; name a new or empty folder", path);
}

bool run_folder_make(const char *wanted, const char *program, bool overwrite, char **folder,
                     struct weft_error *err)
{
    if (!wanted)
        return make_named_after(program, folder, err);
    *folder = memory_text(wanted);
    if (!mkdir(wanted, PRIVATE))
        return true;
    if (errno != EEXIST)
        return weft_fail_errno(err, "cannot make the folder %s", wanted);
    if (!recording_exists(wanted))
        return check_empty(wanted, err);
    if (!overwrite)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "%s already holds a recording; choose another name, or add --overwrite",
                         wanted);
    return recording_remove(wanted, err);
}
