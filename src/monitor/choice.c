#include "monitor/choice.h"

#include "monitor/launchers.h"
#include "monitor/linked_runtimes.h"

#include <ctype.h>
#include <fnmatch.h>
#include <stdio.h>

#define MAX_PATTERN_FILE_BYTES (16u << 20)

// The C library, language runtimes, and runtimes that an adapter covers.
static const char *const runtime_modules[] = {
    "libc.so*",      "libm.so*",        "libmvec.so*",     "libpthread.so*",  "libdl.so*",
    "librt.so*",     "libutil.so*",     "libresolv.so*",   "libnss_*",        "libgcc_s.so*",
    "libstdc++.so*", "libc++.so*",      "libc++abi.so*",   "libunwind*",      "libatomic.so*",
    "libgfortran*",  "libquadmath*",    "libgomp*",        "libomp.so*",      "libiomp5.so*",
    "libarcher.so*", "lib?san.so*",     "libubsan.so*",    "libclang_rt.*",   "libjvm.so*",
    "libmpi.so*",    "libmpi_*",        "libmpich*",       "libmpifort.so*",  "libmpicxx.so*",
    "liboshmem.so*", "libopen-pal.so*", "libopen-rte.so*", "libpmix.so*",     "mca_*",
    "libmca_*",      "libuc[mpst].so*", "libuc[mpst]_*",   "libfabric.so*",   "libhwloc.so*",
    "libcaf_*",      "libarmci*",       "libcomex.so*",    "libga.so*",       "libga-*mpi*",
    "libGPI2*",      "hwloc_*",         "pmix_mca_*",      "libboost_fiber*", "libboost_context*",
    "libpth.so*",    "libst.so*",       "libabt.so*",      "libqthread.so*",
};

// Large programs link to these for a side line, and patching them can take most of the start-up.
static const char *const support_modules[] = {
    "libcrypto.so*", "libssl.so*",  "libgnutls.so*",   "libnettle.so*",  "libgcrypt.so*",
    "libsodium.so*", "libxml2.so*", "libglib-2.0.so*", "libgio-2.0.so*", "libgobject-2.0.so*",
    "libicu*",       "libcurl*",    "libsystemd.so*",  "libkrb5.so*",    "libpcre*",
};
#define LARGE_PROGRAM_BYTES (1u << 20) // of code

// Those of parallel jobs have a table of their own, in launchers.c.
static const char *const launchers[] = {
    "sh",      "bash",    "dash",    "zsh",    "ksh",    "ksh93",   "mksh",     "csh",
    "tcsh",    "fish",    "env",     "nice",   "nohup",  "setsid",  "stdbuf",   "time",
    "timeout", "taskset", "numactl", "chrt",   "ionice", "prlimit", "setpriv",  "unshare",
    "nsenter", "xargs",   "flock",   "make",   "gmake",  "mpirun*", "mpiexec*", "ssh",
    "rsh",     "rustup",  "salloc",  "sbatch",
};

static const char *const tools[] = {"weft", "gdb", "lldb*", "rr", "valgrind*", "ltrace", "uftrace"};

static bool matches_any(const char *const *globs, size_t count, const char *name)
{
    for (size_t i = 0; i < count; i++)
        if (!fnmatch(globs[i], name, 0))
            return true;
    return false;
}

bool choice_is_launcher(const char *program_name)
{
    return matches_any(launchers, COUNT_OF(launchers), program_name) ||
           launcher_named(program_name, NULL);
}

bool choice_is_tool(const char *program_name)
{
    return matches_any(tools, COUNT_OF(tools), program_name);
}

static bool is_loader(const struct binary_info *module)
{
    return !fnmatch("ld-linux*", module->name, 0);
}

bool choice_is_runtime(const struct binary_info *module)
{
    return is_loader(module) || strstr(module->path, "/gconv/") ||
           matches_any(runtime_modules, COUNT_OF(runtime_modules), module->name);
}

static bool is_system_library(const char *path)
{
    static const char *const places[] = {"/lib/*",     "/lib64/*",     "/lib/*-linux-gnu/*",
                                         "/usr/lib/*", "/usr/lib64/*", "/usr/lib/*-linux-gnu/*"};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (!fnmatch(places[i], path, FNM_PATHNAME))
            return true;
    return false;
}

bool choice_by_default(const struct binary_info *module, const struct binary_info *program,
                       bool named)
{
    if (choice_is_runtime(module))
        return false;
    bool is_side_line = program && program->code_end - program->code_start > LARGE_PROGRAM_BYTES &&
                        matches_any(support_modules, COUNT_OF(support_modules), module->name);
    for (size_t i = 0; program && !is_side_line && i < program->needed_count; i++)
        named |= !strcmp(program->needed[i], module->name);
    return named || !is_system_library(module->path);
}

void patterns_add_glob(struct patterns *patterns, const char *text)
{
    struct pattern pattern = {memory_text(text), memory_text(text), NULL, false};
    char *at = strrchr(pattern.function, '@');
    if (at && at > pattern.function) {
        *at = '\0';
        pattern.module = at + 1;
    }
    vector_push(patterns, pattern);
}

static char *trim(char *line)
{
    while (isspace((unsigned char)*line))
        line++;
    for (char *end = line + strlen(line); end > line && isspace((unsigned char)end[-1]); end--)
        end[-1] = '\0';
    return line;
}

void patterns_add_lines(struct patterns *patterns, char *text)
{
    char *rest = text + (strncmp(text, "\xef\xbb\xbf", 3) ? 0 : 3);
    for (char *line; (line = strsep(&rest, "\r\n"));) {
        for (char *hash = line; (hash = strchr(hash, '#')); hash++)
            if (hash == line || isspace((unsigned char)hash[-1])) { // not the # of {lambda()#1}
                *hash = '\0';
                break;
            }
        line = trim(line);
        if (*line)
            patterns_add_glob(patterns, line);
    }
}

static bool add_file(struct patterns *patterns, const char *path, struct weft_error *err)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return weft_fail_errno(err, "cannot open %s", path);
    WEFT_SCOPED(memory_drop) char *text = memory_zeroed(MAX_PATTERN_FILE_BYTES + 2, 1);
    size_t size = fread(text, 1, MAX_PATTERN_FILE_BYTES + 1, file);
    bool was_read = !ferror(file) || weft_fail_errno(err, "cannot read %s", path);
    fclose(file);
    if (!was_read)
        return false;
    if (size > MAX_PATTERN_FILE_BYTES)
        return weft_fail(err, WEFT_ERR_USAGE, "%s is larger than the limit of 16 MiB", path);
    if (strlen(text) != size)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "%s holds NUL bytes; if it is UTF-16, save it as UTF-8", path);

    patterns_add_lines(patterns, text);
    return true;
}

bool patterns_add(struct patterns *patterns, const char *argument, struct weft_error *err)
{
    if (!*argument)
        return weft_fail(err, WEFT_ERR_USAGE, "the glob is empty");
    if (argument[0] == '@')
        return add_file(patterns, argument + 1, err);
    patterns_add_glob(patterns, argument);
    return true;
}

static void patterns_fini(struct patterns *patterns)
{
    VECTOR_EACH (pattern, patterns) {
        free(pattern->text);
        free(pattern->function);
    }
    vector_fini(patterns);
}

void choice_fini(struct choice *choice)
{
    patterns_fini(&choice->include);
    patterns_fini(&choice->exclude);
}

// One module's functions, with their names worked out only if a glob needs them.
struct candidates {
    struct binary *module;
    const struct function *functions;
    size_t count;
    char **names;
    unsigned linked_runtimes;
};

static const char *name_of(struct candidates *candidates, size_t index)
{
    if (!candidates->names[index]) {
        char name[BINARY_NAME_MAX];
        binary_function_name(candidates->module, index, name);
        candidates->names[index] = memory_text(name);
    }
    return candidates->names[index];
}

static bool glob_matches(const char *glob, bool plain, const char *name, bool any_case)
{
    // The comparison also lets "operator[]" stand for itself.
    return !(any_case ? strcasecmp : strcmp)(glob, name) ||
           (!plain && !fnmatch(glob, name, any_case ? FNM_CASEFOLD : 0));
}

// LeakSanitizer runs its own code on another thread's state, and at the same time as that thread.
static bool is_sanitizer_function(const char *symbol)
{
    static const char *const globs[] = {
        "_Z*__sanitizer*", "_Z*__[almt]san*", "_Z*__ubsan*",     "__sanitizer_*",
        "__[almt]san_*",   "__ubsan_*",       "__interceptor_*",
    };
    return (strstr(symbol, "san") || strstr(symbol, "__interceptor_")) &&
           matches_any(globs, COUNT_OF(globs), symbol);
}

// Part of a runtime that was linked statically. Probed, OpenMP's waits would count as running.
// Another tool's MPI_Send would count each call a second time.
static bool is_runtime_function(const struct candidates *candidates, size_t index)
{
    const char *symbol = candidates->functions[index].symbol;
    return symbol &&
           (!strncasecmp(symbol, "gomp_", 5) || !strncmp(symbol, "omp_get_", 8) ||
            !strncmp(symbol, "__kmp", 5) || !strncmp(symbol, "MPI_", 4) ||
            is_sanitizer_function(symbol) ||
            linked_runtimes_own(candidates->linked_runtimes, symbol)) &&
           !choice_is_runtime(binary_info(candidates->module));
}

static bool mark_matches(struct candidates *candidates, const char *glob, bool any_case,
                         bool *chosen, bool value)
{
    bool all = !strcmp(glob, "*"), plain = !strpbrk(glob, "*?[\\"), found = false;
    for (size_t i = 0; i < candidates->count; i++) {
        const char *symbol = candidates->functions[i].symbol;
        if (value && strchr("*?[", *glob) && is_runtime_function(candidates, i))
            continue;
        if (all || glob_matches(glob, plain, name_of(candidates, i), any_case) ||
            (plain && symbol && glob_matches(glob, plain, symbol, any_case))) {
            chosen[i] = value;
            found = true;
        }
    }
    return found;
}

static bool reaches(const struct pattern *pattern, const struct binary_info *module, bool includes)
{
    if (pattern->module)
        return !fnmatch(pattern->module, module->name, 0) ||
               !fnmatch(pattern->module, basename(module->path), 0);
    return !includes || !choice_is_runtime(module) || !strchr("*?[", pattern->function[0]);
}

static void apply(struct patterns *patterns, struct candidates *candidates, bool *chosen,
                  bool includes)
{
    const struct binary_info *module = binary_info(candidates->module);
    VECTOR_EACH (pattern, patterns) {
        if (!reaches(pattern, module, includes))
            continue;
        // Fortran ignores case, so a glob that finds nothing as written gets a second try.
        pattern->matched |= mark_matches(candidates, pattern->function, false, chosen, includes) ||
                            (!choice_is_runtime(module) &&
                             mark_matches(candidates, pattern->function, true, chosen, includes));
    }
}

bool choice_may_reach_runtimes(const struct choice *choice)
{
    VECTOR_EACH (pattern, &choice->include)
        if (pattern->module || !strchr("*?[", pattern->function[0]))
            return true;
    return false;
}

bool choice_reaches(const struct choice *choice, const struct binary_info *info, bool by_default)
{
    bool in_reach = !choice->include.count && by_default;
    VECTOR_EACH (pattern, &choice->include)
        in_reach |= reaches(pattern, info, true);
    return in_reach && !is_loader(info);
}

bool *choice_select(struct choice *choice, struct binary *module, bool by_default)
{
    if (!choice_reaches(choice, binary_info(module), by_default))
        return NULL;

    struct candidates candidates = {.module = module,
                                    .linked_runtimes = linked_runtimes_find(module)};
    candidates.count = binary_functions(module, &candidates.functions);
    candidates.names = memory_zeroed(candidates.count, sizeof(char *));
    bool *chosen = memory_zeroed(candidates.count, sizeof(bool));
    for (size_t i = 0; !choice->include.count && i < candidates.count; i++)
        chosen[i] = !is_runtime_function(&candidates, i);
    apply(&choice->include, &candidates, chosen, true);
    apply(&choice->exclude, &candidates, chosen, false);
    for (size_t i = 0; i < candidates.count; i++)
        free(candidates.names[i]);
    free(candidates.names);

    if (memchr(chosen, true, candidates.count))
        return chosen;
    free(chosen);
    return NULL;
}

bool choice_names(const struct choice *choice, struct binary *module, size_t function)
{
    const struct function *functions;
    binary_functions(module, &functions);
    const char *symbol = functions[function].symbol;
    char name[BINARY_NAME_MAX] = "";
    VECTOR_EACH (pattern, &choice->include) {
        const char *glob = pattern->function;
        if (!strcmp(glob, "*") || !reaches(pattern, binary_info(module), true))
            continue;
        if (!*name)
            binary_function_name(module, function, name);
        if (glob_matches(glob, !strpbrk(glob, "*?[\\"), name, true) ||
            (symbol && !strcasecmp(glob, symbol)))
            return true;
    }
    return false;
}
