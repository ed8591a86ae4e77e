#include "base/source.h"

#include "base/error.h"

#include <fnmatch.h>
#include <string.h>

bool source_is_system(const char *path)
{
    static const char *const signs[] = {"/usr/include/", "/include/c++/", "/lib/gcc/",
                                        "/lib/clang/",   "/rustlib/src/", "weft/annotate.h"};
    for (size_t i = 0; i < COUNT_OF(signs); i++)
        if (strstr(path, signs[i]))
            return true;
    // GASNet's calls are inlined from its headers, wherever it is installed.
    return !strncmp(path, "/rustc/", 7) || !fnmatch("gasnet*.h", basename(path), 0);
}
