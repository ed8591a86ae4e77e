#include "monitor/runtimes.h"

#include <stdlib.h>
#include <string.h>

static bool has_known_version(const struct binary *binary, const struct runtime *runtime)
{
    static const char suffix[] = ".so.";
    const char *version = strstr(binary_info(binary)->name, suffix);
    return !runtime->soname_major || !version ||
           strtoul(version + sizeof suffix - 1, NULL, 10) == runtime->soname_major;
}

uint64_t runtimes_in(struct binary *binary, const struct runtime *runtimes, size_t count,
                     bool is_late)
{
    uint64_t found = 0;
    bool is_known[UINT8_MAX + 1] = {false}; // by model
    count = count < RUNTIMES_MOST ? count : RUNTIMES_MOST;
    for (size_t i = 0; i < count; i++) {
        const struct runtime *runtime = &runtimes[i];
        bool has_veto =
            runtime->veto[0] && !(is_late && runtime->timing == RUNTIME_UNVETOED_IF_LATE);
        if (runtime->timing == (is_late ? RUNTIME_FROM_START : RUNTIME_IF_LATE) ||
            !runtime->marker[0] || !binary_find_symbol(binary, runtime->marker) ||
            (has_veto && binary_find_symbol(binary, runtime->veto)) ||
            !has_known_version(binary, runtime))
            continue;
        found |= UINT64_C(1) << i;
        is_known[runtime->model] |= !runtime->is_unknown;
    }
    for (size_t i = 0; i < count; i++)
        if (runtimes[i].is_unknown && is_known[runtimes[i].model])
            found &= ~(UINT64_C(1) << i);
    return found;
}
