#include "binary/workshop.h"

#include "base/memory.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static char *folder;

int workshop_open(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    folder = memory_printf("%s/weft-binary-XXXXXX", parent && *parent == '/' ? parent : "/tmp");
    return !mkdtemp(folder) || chdir(folder) || setenv("XDG_CACHE_HOME", folder, 1) ||
           unsetenv("DEBUGINFOD_URLS");
}

int workshop_close(void **state)
{
    (void)state;
    workshop_run("cd / && rm -r '%s'", folder);
    free(folder);
    return 0;
}

void workshop_write(const char *name, const char *text)
{
    FILE *file = fopen(name, "w");
    assert_non_null(file);
    assert_true(fputs(text, file) >= 0);
    assert_int_equal(fclose(file), 0);
}

void workshop_run(const char *format, ...)
{
    char command[1024];
    va_list args;
    va_start(args, format);
    vsnprintf(command, sizeof command, format, args);
    va_end(args);
    if (system(command))
        fail_msg("failed: %s", command);
}

void workshop_need(const char *program)
{
    char command[256];
    snprintf(command, sizeof command, "%s --version >/dev/null 2>&1", program);
    if (system(command)) {
        print_message("%s is not installed\n", program);
        skip();
    }
}

struct binary *workshop_binary(const char *path)
{
    struct binary *binary = NULL;
    struct weft_error err;
    if (!binary_open(open(path, O_RDONLY), path, &binary, &err))
        fail_msg("%s", err.text);
    return binary;
}

ptrdiff_t workshop_find(struct binary *binary, const char *name)
{
    const struct function *functions;
    size_t count = binary_functions(binary, &functions);
    for (size_t i = 0; i < count; i++) {
        char found[BINARY_NAME_MAX];
        binary_function_name(binary, i, found);
        if (!strcmp(found, name))
            return (ptrdiff_t)i;
    }
    return -1;
}

uint32_t workshop_random(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33) % bound;
}
