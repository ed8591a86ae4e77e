// What this build and this machine allow.
#include "cli/doctor.h"

#include "analysis/results.h"
#include "base/memory.h"
#include "base/text.h"
#include "monitor/agent_file.h"
#include "monitor/machine.h"

#include <cpuid.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <gnu/libc-version.h>
#include <linux/perf_event.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define OLDEST_GLIBC "2.35" // for _dl_find_object and rseq

enum check_verdict {
    VERDICT_OK,
    VERDICT_LIMITED,
    VERDICT_FAILED, // weft run cannot measure
};

json_t *doctor_string(const char *text)
{
    WEFT_SCOPED(memory_drop) char *printable = text_printable(text);
    return json_string(printable);
}

void doctor_agent_init(struct doctor_agent *agent)
{
    *agent = (struct doctor_agent){0};
    WEFT_SCOPED(memory_drop) char *path = NULL;
    if (!agent_locate(&path, &agent->problem) ||
        !binary_open(open(path, O_RDONLY | O_CLOEXEC), path, &agent->file, &agent->problem))
        return;
    size_t size;
    agent->runtimes = binary_section(agent->file, "weft_runtimes", &size);
    agent->runtime_count = size / sizeof *agent->runtimes;
    agent->hooks = binary_section(agent->file, "weft_hooks", &size);
    agent->hook_count = size / sizeof *agent->hooks;
}

void doctor_agent_fini(struct doctor_agent *agent)
{
    binary_free(agent->file);
}

size_t doctor_agent_hooks(const struct doctor_agent *agent, const struct runtime *runtime)
{
    size_t count = 0;
    for (size_t i = 0; i < agent->hook_count; i++)
        count += agent->hooks[i].kind != HOOK_IMPORT && agent->hooks[i].kind != HOOK_ORDER &&
                 !strncmp(agent->hooks[i].runtime, runtime->name, sizeof runtime->name);
    return count;
}

void doctor_add_model(json_t *models, const struct runtime *runtime)
{
    if (!model_communicates(runtime->model))
        return;
    const char *word = model_word(runtime->model);
    size_t at = 0;
    int order = 1;
    while (at < json_array_size(models) &&
           (order = strcmp(word, json_string_value(json_array_get(models, at)))) > 0)
        at++;
    if (order)
        json_array_insert_new(models, at, json_string(word));
}

// Takes over `text`.
static void add_check(json_t *checks, const char *name, enum check_verdict verdict, char *text)
{
    static const char *const words[] = {"ok", "limited", "failed"};
    json_array_append_new(checks, json_pack("{ss ss so}", "name", name, "status", words[verdict],
                                            "text", doctor_string(text)));
    free(text);
}

static void read_setting(const char *path, char *line, size_t size)
{
    machine_read_line(path, line, size);
    if (!*line)
        snprintf(line, size, "unknown");
}

static void check_cpu(json_t *checks)
{
    char name[MACHINE_CPU_NAME_BYTES];
    machine_cpu_name(name);
    const char *brand = name + strspn(name, " ");
    size_t length = strlen(brand);
    while (length && brand[length - 1] == ' ')
        length--;
    add_check(checks, "cpu", VERDICT_OK,
              memory_printf("x86-64, %ld online: %.*s", sysconf(_SC_NPROCESSORS_ONLN), (int)length,
                            brand));
}

static void check_clock(json_t *checks)
{
    unsigned unused, power = 0;
    __get_cpuid(0x80000007, &unused, &unused, &unused, &power);
    bool invariant = power >> 8 & 1;
    char source[64];
    read_setting("/sys/devices/system/clocksource/clocksource0/current_clocksource", source,
                 sizeof source);
    // A hypervisor may hide the flag, but the kernel uses the TSC only after testing it.
    bool trusted = invariant || !strcmp(source, "tsc");
    add_check(checks, "clock", trusted ? VERDICT_OK : VERDICT_LIMITED,
              memory_printf("the TSC is %s; the kernel's clock source is %s%s",
                            invariant ? "invariant" : "not declared invariant", source,
                            trusted ? "" : ". Times are wrong if its rate changes"));
}

static void check_libc(json_t *checks)
{
    const char *version = gnu_get_libc_version();
    bool recent = strverscmp(version, OLDEST_GLIBC) >= 0;
    add_check(
        checks, "glibc", recent ? VERDICT_OK : VERDICT_FAILED,
        memory_printf("%s%s", version, recent ? "" : "; Weft needs " OLDEST_GLIBC " or later"));
    const unsigned *rseq_size = dlsym(RTLD_DEFAULT, "__rseq_size");
    bool rseq = rseq_size && *rseq_size;
    add_check(checks, "rseq", rseq ? VERDICT_OK : VERDICT_LIMITED,
              memory_text(rseq ? "restartable sequences are registered"
                               : "restartable sequences are off, so a call in a signal "
                                 "handler can be missed"));
}

// Does to a private mapping of Weft's own file what the agent does to a program's code.
static void check_patching(json_t *checks)
{
    WEFT_SCOPED(descriptor_drop) int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
    void *code = fd < 0 ? MAP_FAILED : mmap(NULL, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0);
    if (code != MAP_FAILED && !mprotect(code, 1, PROT_READ | PROT_WRITE | PROT_EXEC))
        add_check(checks, "patching", VERDICT_OK, memory_text("code can be made writable"));
    else
        add_check(checks, "patching", VERDICT_FAILED,
                  memory_printf("code cannot be made writable: %s", strerror(errno)));
    if (code != MAP_FAILED)
        munmap(code, 1);
}

// Returns 0 or an errno. The event counts this process only, and is never enabled.
static int try_event(uint32_t type, uint64_t config)
{
    struct perf_event_attr event = {.type = type,
                                    .size = sizeof event,
                                    .config = config,
                                    .disabled = 1,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1};
    WEFT_SCOPED(descriptor_drop) int fd = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, 0);
    return fd < 0 ? errno : 0;
}

static void check_perf(json_t *checks)
{
    int failure = try_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK);
    if (failure) {
        char level[16];
        read_setting("/proc/sys/kernel/perf_event_paranoid", level, sizeof level);
        add_check(checks, "perf", VERDICT_LIMITED,
                  memory_printf("perf_event_open: %s (kernel.perf_event_paranoid is %s). Weft "
                                "still holds its budget, but functions that are too hot to trace "
                                "get no time of their own, and there are no source lines for "
                                "time, and no --counters",
                                strerror(failure), level));
        return;
    }
    bool hardware = !try_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS);
    add_check(checks, "perf", VERDICT_OK,
              memory_printf("perf_event_open works, %s hardware counters",
                            hardware ? "with" : "without"));
}

static json_t *list_adapters(const struct doctor_agent *agent, json_t *models)
{
    json_t *adapters = json_array();
    for (size_t i = 0; i < agent->runtime_count; i++) {
        const struct runtime *runtime = &agent->runtimes[i];
        int hooks = (int)doctor_agent_hooks(agent, runtime);
        if (!hooks || runtime->timing == RUNTIME_IF_LATE)
            continue;
        json_array_append_new(adapters,
                              json_pack("{so ss* si}", "runtime", doctor_string(runtime->name),
                                        "model", runtime->model ? model_word(runtime->model) : NULL,
                                        "hooks", hooks));
        doctor_add_model(models, runtime);
    }
    return adapters;
}

json_t *doctor_check_machine(const struct doctor_agent *agent)
{
    json_t *checks = json_array();
    check_cpu(checks);
    check_clock(checks);
    check_libc(checks);
    add_check(checks, "agent", agent->file ? VERDICT_OK : VERDICT_FAILED,
              memory_text(agent->file ? binary_info(agent->file)->path : agent->problem.text));
    check_patching(checks);
    check_perf(checks);
    bool ready = true;
    for (size_t i = 0; i < json_array_size(checks); i++)
        ready &= strcmp(json_string_value(json_object_get(json_array_get(checks, i), "status")),
                        "failed") != 0;
    json_t *models = json_array();
    return json_pack("{ss sb so so so}", "version", WEFT_VERSION, "ready", ready, "checks", checks,
                     "adapters", list_adapters(agent, models), "models", models);
}
