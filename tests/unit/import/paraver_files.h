// A Paraver trace's files in a private folder, for the unit tests and the fuzz target.
#pragma once

#include "import/import.h"
#include "trace/rules.h"

#include <unistd.h>

static char paraver_folder[256];

// It lasts until the next call.
static inline const char *paraver_path(const char *suffix)
{
    static char path[sizeof paraver_folder + 32];
    snprintf(path, sizeof path, "%s/trace%s", paraver_folder, suffix);
    return path;
}

static inline void paraver_remove_files(void)
{
    static const char *const suffixes[] = {".prv", ".prv.gz", ".pcf", ".row"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++)
        unlink(paraver_path(suffixes[i]));
}

static inline void paraver_remove_folder(void)
{
    paraver_remove_files();
    rmdir(paraver_folder);
}

// Leaves an empty folder, which goes when the process exits.
static inline void paraver_clear(void)
{
    if (!*paraver_folder) {
        const char *parent = getenv("TMPDIR");
        snprintf(paraver_folder, sizeof paraver_folder, "%s/weft-paraver-XXXXXX",
                 parent ? parent : "/tmp");
        RULE(mkdtemp(paraver_folder) && atexit(paraver_remove_folder) == 0);
    }
    paraver_remove_files();
}

static inline void paraver_save(const char *suffix, const void *bytes, size_t size)
{
    FILE *file = fopen(paraver_path(suffix), "wx");
    RULE(file && (!size || fwrite(bytes, size, 1, file) == 1));
    RULE(fclose(file) == 0);
}
