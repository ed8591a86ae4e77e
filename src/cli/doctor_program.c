// What Weft could measure of a program. It only reads files: the program is never run.
#include "cli/doctor.h"

#include "binary/libraries.h"
#include "binary/plan.h"
#include "monitor/choice.h"
#include "monitor/program.h"
#include "monitor/runtimes.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SCRIPT_LINE_BYTES = 256, // all that the kernel reads
    MAX_SCRIPTS = 5,         // that may each be the interpreter of the last
};

static char *look_up(const char *name, struct weft_error *err)
{
    if (strchr(name, '/'))
        return memory_text(name);
    const char *folders = getenv("PATH");
    WEFT_SCOPED(memory_drop) char *list = memory_text(folders ? folders : "/bin:/usr/bin");
    for (char *rest = list, *folder; (folder = strsep(&rest, ":"));) {
        char *path = memory_printf("%s/%s", *folder ? folder : ".", name);
        struct stat status;
        if (!stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK))
            return path;
        free(path);
    }
    error_set(err, WEFT_ERR_USAGE, "'%s' is not on the PATH%s", name,
              access(name, F_OK) ? "" : "; put ./ before it for the file here");
    return NULL;
}

// The program that a "#!" line starts, looking through env.
static const char *interpreter_in(char *line)
{
    char *rest;
    line[strcspn(line, "\n")] = '\0';
    const char *first = strtok_r(line + 2, " \t", &rest);
    if (!first || strcmp(basename(first), "env") != 0)
        return first;
    for (const char *word; (word = strtok_r(NULL, " \t", &rest));)
        if (*word != '-' && !strchr(word, '='))
            return word;
    return first;
}

// Adds the scripts on the way to `scripts`.
static bool open_program(const char *name, json_t *scripts, struct binary **out,
                         struct weft_error *err)
{
    char line[SCRIPT_LINE_BYTES + 1];
    while (json_array_size(scripts) <= MAX_SCRIPTS) {
        WEFT_SCOPED(memory_drop) char *path = look_up(name, err);
        if (!path)
            return false;
        WEFT_SCOPED(memory_drop) char *real = realpath(path, NULL); // as $ORIGIN will be
        int fd = real ? open(real, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
        if (fd < 0)
            return weft_fail_errno(err, "cannot open %s", path);
        memset(line, 0, sizeof line);
        if (pread(fd, line, SCRIPT_LINE_BYTES, 0) < 2 || strncmp(line, "#!", 2) != 0)
            return binary_open(fd, real, out, err);
        close(fd);
        json_array_append_new(scripts, doctor_string(path));
        name = interpreter_in(line);
        if (!name)
            return weft_fail(err, WEFT_ERR_CORRUPT, "%s names no interpreter after #!", path);
    }
    return weft_fail(err, WEFT_ERR_UNSUPPORTED, "more than %d scripts interpret one another",
                     MAX_SCRIPTS);
}

static json_t *describe_function(struct binary *binary, size_t index, uint64_t address)
{
    char name[BINARY_NAME_MAX];
    binary_function_name(binary, index, name);
    return json_pack("{so sI}", "name", doctor_string(name), "address", (json_int_t)address);
}

static void add_refusal(json_t *by_reason, const char *reason, json_t *function)
{
    if (!json_object_get(by_reason, reason))
        json_object_set_new(by_reason, reason, json_array());
    json_array_append_new(json_object_get(by_reason, reason), function);
}

// Plans a probe for every function, as `--functions '*'` would.
static void try_probes(json_t *module, struct binary *binary)
{
    const struct function *functions;
    size_t count = binary_functions(binary, &functions), probed = 0;
    struct stub_request *requests = memory_zeroed(count, sizeof *requests);
    for (size_t i = 0; i < count; i++)
        requests[i] = (struct stub_request){.address = functions[i].address, .kind = STUB_PROBE};
    plan_free(plan_new(binary, requests, count));

    json_t *by_reason = json_object(), *untimed = json_array(), *refusals = json_array(), *list;
    for (size_t i = 0; i < count; i++) {
        probed += !requests[i].refusal;
        if (requests[i].refusal)
            add_refusal(by_reason, requests[i].refusal,
                        describe_function(binary, i, requests[i].address));
        else if (requests[i].untimed)
            json_array_append_new(untimed, describe_function(binary, i, requests[i].address));
    }
    const char *reason;
    json_object_foreach (by_reason, reason, list)
        json_array_append_new(refusals, json_pack("{ss sO}", "reason", reason, "functions", list));
    json_object_update_new(module,
                           json_pack("{sI sI so so}", "functions", (json_int_t)count, "can_probe",
                                     (json_int_t)probed, "untimed", untimed, "refusals", refusals));
    if (count)
        json_object_set_new(module, "share", json_real((double)probed / (double)count));
    json_decref(by_reason);
    free(requests);
}

static json_t *describe_module(struct binary *binary, const struct binary *program)
{
    const struct binary_info *info = binary_info(binary);
    bool by_default = !choice_is_launcher(basename(binary_info(program)->path)) &&
                      choice_by_default(info, binary_info(program), binary == program);
    struct binary_sources sources = binary_sources(binary);
    json_t *module = json_pack("{so so ss sb sb sb}", "name", doctor_string(info->name), "path",
                               doctor_string(info->path), "build_id", info->build_id, "default",
                               by_default, "symbols", sources.symbols, "lines", sources.lines);
    if (*sources.debug_file)
        json_object_set_new(module, "debug_file", doctor_string(sources.debug_file));
    try_probes(module, binary);
    return module;
}

static void add_runtimes(json_t *program, const struct libraries *libraries,
                         const struct doctor_agent *agent)
{
    json_t *known = json_array(), *unknown = json_array(), *models = json_array();
    uint64_t taken = 0;
    VECTOR_EACH (library, libraries) {
        if (!library->binary)
            continue;
        uint64_t found = runtimes_in(library->binary, agent->runtimes, agent->runtime_count, false);
        for (size_t i = 0; i < agent->runtime_count && i < RUNTIMES_MOST; i++) {
            const struct runtime *runtime = &agent->runtimes[i];
            if (!((found & ~taken) >> i & 1) ||
                !(runtime->is_unknown || doctor_agent_hooks(agent, runtime)))
                continue;
            json_array_append_new(runtime->is_unknown ? unknown : known,
                                  json_pack("{so so}", "runtime", doctor_string(runtime->name),
                                            "module",
                                            doctor_string(binary_info(library->binary)->name)));
            doctor_add_model(models, runtime);
        }
        taken |= found;
    }
    json_object_update_new(program, json_pack("{so so so}", "runtimes", known, "unknown_runtimes",
                                              unknown, "models", models));
}

static json_t *describe_program(const struct binary_info *info, json_t *scripts)
{
    WEFT_SCOPED(descriptor_drop) int fd = open(info->path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    bool setuid = !fstat(fd, &status) && status.st_mode & (S_ISUID | S_ISGID);
    bool is_static = info->native && !info->dynamic && !info->needed_count;
    const char *obstacle = program_obstacle(fd, info->path, info);
    return json_pack("{so so sb sb sb sb sb sb ss*}", "path", doctor_string(info->path), "scripts",
                     scripts, "native", info->native, "static", is_static, "setuid", setuid, "go",
                     info->go, "launcher", choice_is_launcher(basename(info->path)), "measurable",
                     !obstacle, "obstacle", obstacle);
}

json_t *doctor_check_program(const char *name, const struct doctor_agent *agent,
                             struct weft_error *err)
{
    json_t *scripts = json_array();
    struct binary *program;
    if (!open_program(name, scripts, &program, err)) {
        if (json_array_size(scripts))
            error_prefix(err, "the interpreter of %s", name);
        json_decref(scripts);
        return NULL;
    }
    WEFT_SCOPED(libraries_fini) struct libraries libraries;
    libraries_init(&libraries, program);
    json_t *result = describe_program(binary_info(program), scripts);
    json_t *modules = json_array(), *missing = json_array();
    VECTOR_EACH (library, &libraries) {
        if (!library->binary)
            json_array_append_new(missing, doctor_string(library->wanted));
        else if (binary_info(library->binary)->native)
            json_array_append_new(modules, describe_module(library->binary, program));
    }
    add_runtimes(result, &libraries, agent);
    json_object_update_new(result, json_pack("{so so}", "missing", missing, "modules", modules));
    return result;
}
