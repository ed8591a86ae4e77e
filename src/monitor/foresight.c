#include "monitor/foresight.h"

#include "binary/libraries.h"
#include "binary/plan.h"
#include "monitor/program.h"

#include <sched.h>

struct watch {
    const struct monitor *monitor;
    uint32_t bell;
};

// Only for the default choice: a glob would remember that it had matched.
static void read_plan(struct binary *binary)
{
    WEFT_SCOPED(memory_drop) bool *chosen = choice_select(&(struct choice){0}, binary, true);
    const struct function *functions;
    size_t count = binary_functions(binary, &functions);
    VECTOR(struct stub_request) requests = {0};
    vector_reserve(&requests, count);
    for (size_t i = 0; chosen && i < count; i++)
        if (chosen[i])
            vector_push(&requests,
                        (struct stub_request){.address = functions[i].address, .kind = STUB_PROBE});
    plan_read_ahead(binary, requests.items, requests.count);
    vector_fini(&requests);
}

static bool read_latest(void *context, const struct libraries *so_far)
{
    const struct watch *watch = context;
    struct binary *binary = vector_last(so_far)->binary;
    const struct binary_info *info = binary_info(binary);
    bool by_default =
        choice_by_default(info, binary_info(so_far->items->binary), so_far->count == 1);
    binary_find_symbol(binary, ""); // brings in the tables in which runtimes are sought
    const struct function *functions;
    const struct choice *choice = &watch->monitor->options->choice;
    if (by_default && !choice->include.count && !choice->exclude.count)
        read_plan(binary);
    else if (choice_reaches(choice, info, by_default))
        binary_functions(binary, &functions);
    return watch->monitor->shared.session->bell == watch->bell;
}

// With one CPU the work would only be moved to where the ledger cannot time it.
static bool has_second_cpu(void)
{
    cpu_set_t cpus;
    return sched_getaffinity(0, sizeof cpus, &cpus) || CPU_COUNT(&cpus) > 1;
}

void foresight_read(struct monitor *monitor, const struct exec_request *command, uint32_t bell)
{
    char given[PATH_MAX], path[PATH_MAX];
    int fd = has_second_cpu() ? program_open(command, given) : -1;
    if (fd < 0 || !realpath(given, path) ||
        (choice_is_launcher(basename(path)) && !monitor->options->measure_launchers)) {
        descriptor_drop(&fd);
        return;
    }
    struct binary *program;
    struct weft_error reported_later;
    if (!binary_open(fd, path, &program, &reported_later))
        return;
    struct libraries libraries;
    libraries_init_while(&libraries, program, read_latest, &(struct watch){monitor, bell});
    VECTOR_EACH (library, &libraries)
        if (library->binary)
            vector_push(&monitor->foreseen, library->binary);
    vector_fini(&libraries);
}

struct binary *foresight_take(struct monitor *monitor, const char *path, const struct stat *status)
{
    VECTOR_EACH (each, &monitor->foreseen) {
        struct binary *binary = *each;
        if (binary_is_file(binary, status) && !strcmp(binary_info(binary)->path, path)) {
            *each = monitor->foreseen.items[--monitor->foreseen.count];
            return binary;
        }
    }
    return NULL;
}
