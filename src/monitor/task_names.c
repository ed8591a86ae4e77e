// A library that is made of templates starts a task in a function of its own. The task is named
// after the first function on its stack that is not the library's, or after the lambda that the
// library's function was made for.
#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/state.h"

#include <inttypes.h>
#include <xxhash.h>

#define CONSTRUCT_SUFFIX " (omp task)"

// What the tasks from one place and one library function have turned out to run. It names those
// whose entry the budget has left untraced.
struct learnt_entry {
    struct task_label label;
    uint32_t region;
    uint32_t stand_in; // a text of its own, for those that had to be named before any was learnt
    bool varies;
};

bool task_names_is_library(const char *function)
{
    static const char *const prefixes[] = {
        "boost::",        "std::",    "__gnu_cxx::", "make_fcontext", "jump_fcontext",
        "ontop_fcontext", "qthread_", "qt_sinc_",    "qt_barrier_",   "qt_loop",
        "qloop",          "qqloop",   "UPP::",       "uCondLock::",   "uRWLock::"};
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        if (!strncmp(function, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

bool task_names_lies_in_library(struct monitor *monitor, uint32_t site)
{
    uint64_t key = site | UINT64_C(1) << 61, known = map_get(&monitor->task_entries, key);
    if (!known) {
        known = 1 + task_names_is_library(monitor->defs.sites.items[site].function);
        map_put(&monitor->task_entries, key, known);
    }
    return known - 1;
}

uint32_t task_names_user_site(const struct monitor *monitor, const struct stack *stack)
{
    enum {
        MOST_FRAMES = 16
    };
    for (size_t i = stack->open.count - 1; i && stack->open.count - i < MOST_FRAMES; i--) {
        uint32_t id = stack->open.items[i].region;
        if (monitor->region_origins.items[id].file && !monitor->region_origins.items[id].is_library)
            return (uint32_t)monitor->defs.regions.items[id].site;
    }
    return 0;
}

// The template argument that holds the first lambda, as in `main::{lambda()#1}`. Returns its
// length.
static size_t find_lambda(const char *name, const char **start)
{
    const char *mark = strstr(name, "{lambda("), *first = mark, *end = mark;
    if (!mark)
        return 0;
    for (int depth = 0; first > name; first--) {
        depth += (first[-1] == '>' || first[-1] == ')') - (first[-1] == '<' || first[-1] == '(');
        if (depth < 0 || (!depth && first[-1] == ' ' && strncmp(first, "const::", 7) != 0))
            break;
    }
    for (int depth = 0; *end && (end == mark || depth); end++)
        depth += (*end == '{') - (*end == '}');
    *start = first;
    return task_names_is_library(first) ? 0 : (size_t)(end - first);
}

// The class of the function object that a Boost fiber was given, whose call may have been inlined.
static char *name_functor(const char *name)
{
    static const char mark[] = "boost::fibers::worker_context<";
    const char *type = strstr(name, mark);
    if (!type)
        return NULL;
    type += strlen(mark);
    size_t length = strcspn(type, " &,<>(*");
    const char *rest = type + length + (strncmp(type + length, " const", 6) ? 0 : 6);
    rest += *rest == '&';
    if (!length || (*rest != ',' && *rest != '>') || task_names_is_library(type))
        return NULL;
    return memory_printf("%.*s::operator()", (int)length, type);
}

// Drops the parameters of the functions that a lambda lies in, as any function's name does.
static size_t drop_parameters(char *name)
{
    char *out = name;
    int braces = 0, brackets = 0;
    for (const char *at = name; *at; at++) {
        bool is_list = *at == '(' && at > name && at[-1] != ':' && !braces &&
                       !(out - name >= 8 && !strncmp(out - 8, "operator", 8));
        if (brackets || is_list) {
            brackets += (*at == '(') - (*at == ')');
            at += !brackets && !strncmp(at + 1, " const", 6) ? 6 : 0;
            continue;
        }
        braces += (*at == '{') - (*at == '}');
        *out++ = *at;
    }
    return (size_t)(out - name);
}

static uint32_t text_of(struct monitor *monitor, const char *text, size_t length)
{
    uint64_t key = XXH3_64bits(text, length) | UINT64_C(1) << 63; // apart from the agent's ids
    uint32_t id = (uint32_t)map_get(&monitor->texts, key);
    if (!id) {
        WEFT_SCOPED(memory_drop) char *copy = memory_printf("%.*s", (int)length, text);
        id = defs_add(&monitor->defs, DEFS_TEXT, &(struct def_text){copy});
        map_put(&monitor->texts, key, id);
    }
    return id;
}

uint32_t task_names_text(struct monitor *monitor, const char *text)
{
    return text_of(monitor, text, strlen(text));
}

// The text that a task is named by if it starts at this site; 0 for a library's.
static uint32_t entry_at(struct monitor *monitor, uint32_t site)
{
    uint64_t known = map_get(&monitor->task_entries, site);
    if (known)
        return (uint32_t)(known - 1);
    const char *name = monitor->defs.sites.items[site].function, *lambda;
    size_t length = strlen(name);
    WEFT_SCOPED(memory_drop) char *copy = NULL;
    bool is_library = task_names_is_library(name);
    if (is_library && (copy = name_functor(name))) {
        length = strlen(name = copy);
    } else if (is_library && (length = find_lambda(name, &lambda))) {
        name = copy = memory_printf("%.*s", (int)length, lambda);
        length = drop_parameters(copy);
    }
    uint32_t id = length ? text_of(monitor, name, length) : 0;
    map_put(&monitor->task_entries, site, (uint64_t)id + 1);
    return id;
}

static uint64_t construct_key(uint32_t site)
{
    return site | UINT64_C(1) << 62;
}

void task_names_add_line(struct monitor *monitor, uint32_t site)
{
    uint32_t id = (uint32_t)map_get(&monitor->task_entries, construct_key(site));
    const struct def_site *place = &monitor->defs.sites.items[site];
    if (!id || !place->line)
        return;
    WEFT_SCOPED(memory_drop)
    char *text = memory_printf("%s:%" PRIu64 CONSTRUCT_SUFFIX, place->function, place->line);
    monitor->defs.texts.items[id].text = defs_string(&monitor->defs, text);
    defs_touch(&monitor->defs, DEFS_TEXT, id);
}

uint32_t task_names_construct(struct monitor *monitor, uint32_t site)
{
    uint32_t id = (uint32_t)map_get(&monitor->task_entries, construct_key(site));
    if (id || !site)
        return id;
    WEFT_SCOPED(memory_drop)
    char *text = memory_printf("%s" CONSTRUCT_SUFFIX, monitor->defs.sites.items[site].function);
    id = defs_add(&monitor->defs, DEFS_TEXT, &(struct def_text){text});
    map_put(&monitor->task_entries, construct_key(site), id);
    task_names_add_line(monitor, site);
    return id;
}

static enum object_type type_named_in(const char *text, size_t length)
{
    static const struct {
        const char *word;
        enum object_type type;
    } words[] = {{"channel", OBJECT_CHANNEL},
                 {"condition_variable", OBJECT_CONDITION},
                 {"shared_state", OBJECT_CONDITION},
                 {"barrier", OBJECT_BARRIER},
                 {"mutex", OBJECT_MUTEX},
                 {"wait_queue", OBJECT_NONE},
                 {"qt_sinc_", OBJECT_BARRIER},
                 {"uSerial::accept", OBJECT_ACCEPT},
                 {"uSemaphore", OBJECT_SEMAPHORE},
                 {"uCondLock", OBJECT_CONDITION},
                 {"uRWLock", OBJECT_RWLOCK}};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (memmem(text, length, words[i].word, strlen(words[i].word)))
            return words[i].type;
    return OBJECT_OTHER;
}

enum object_type task_names_awaited(struct monitor *monitor, struct process *process,
                                    uint64_t address)
{
    uint32_t site = names_call_site(monitor, process, address);
    uint64_t key = site | UINT64_C(1) << 63, known = map_get(&monitor->task_entries, key);
    if (known)
        return (enum object_type)(known - 1);
    const char *name = site ? monitor->defs.sites.items[site].function : "";
    enum object_type type =
        task_names_is_library(name) ? type_named_in(name, strcspn(name, "<")) : OBJECT_OTHER;
    const struct module *module = type == OBJECT_OTHER ? modules_find(process, address) : NULL;
    if (module) { // the wait may be inlined from one of the library's headers
        const char *file = binary_file_at(module->file->binary, address - module->bias - 1);
        const char *header = strstr(file, "boost/fiber/");
        type = header ? type_named_in(header, strlen(header)) : type;
    }
    map_put(&monitor->task_entries, key, (uint64_t)type + 1);
    return type;
}

static uint64_t place_key(const struct task *task)
{
    return (uint64_t)task->site << 32 | task->start_site;
}

static struct learnt_entry *learnt_for(struct process *process, const struct task *task)
{
    return (struct learnt_entry *)map_get(&process->tasks.entries, place_key(task));
}

static struct learnt_entry *learn_about(struct process *process, const struct task *task)
{
    struct learnt_entry *learnt = learnt_for(process, task);
    if (!learnt) {
        learnt = NEW(struct learnt_entry);
        map_put(&process->tasks.entries, place_key(task), (uintptr_t)learnt);
    }
    return learnt;
}

static void word_stand_in(struct monitor *monitor, const struct learnt_entry *learnt, uint32_t site)
{
    struct defs *defs = &monitor->defs;
    WEFT_SCOPED(memory_drop)
    char *text = learnt->region && !learnt->varies
                     ? memory_text(defs->texts.items[learnt->label.entry].text)
                 : site ? memory_printf("(made in %s)", defs->sites.items[site].function)
                        : memory_text("");
    defs->texts.items[learnt->stand_in].text = defs_string(defs, text);
    defs_touch(defs, DEFS_TEXT, learnt->stand_in);
}

void task_names_start(struct monitor *monitor, struct process *process, struct task *task,
                      uint64_t entry, uint64_t name)
{
    task->label = (struct task_label){.name = names_text(monitor, name)};
    if (entry)
        task->start_site = names_entry_site(monitor, process, entry);
    if (task->label.name && (task->traits & TASK_NAME_IS_ENTRY || !entry)) {
        task->label = (struct task_label){.entry = task->label.name};
    } else if (entry && task->start_site) {
        // In a stripped program, the library's function has no name to be told by.
        if (!(task->traits & TASK_WRAPPED) || task_names_lies_in_library(monitor, task->start_site))
            task->label.entry = entry_at(monitor, task->start_site);
        task->label.function = task->label.entry ? task->start_site : 0;
    }
}

static void take_label(struct task *task, struct task_label label)
{
    task->label.entry = label.entry;
    task->label.function = label.function;
}

bool task_names_offer(struct monitor *monitor, struct process *process, struct task *task,
                      uint32_t region)
{
    uint32_t site = (uint32_t)monitor->defs.regions.items[region].site;
    uint32_t entry = site == task->start_site ? 0 : entry_at(monitor, site);
    if (!entry)
        return false;
    struct learnt_entry *learnt = task->start_site ? learn_about(process, task) : NULL;
    // With the entry untraced, this function is one that it calls.
    if (learnt && learnt->region && !learnt->varies && learnt->region != region &&
        probes_are_limited(&process->probes, learnt->region)) {
        take_label(task, learnt->label);
        return true;
    }
    take_label(task, (struct task_label){.entry = entry, .function = site});
    if (!learnt || learnt->varies || learnt->label.entry == entry)
        return true;
    *learnt = (struct learnt_entry){task->label, region, learnt->stand_in, learnt->region != 0};
    if (learnt->stand_in)
        word_stand_in(monitor, learnt, task->site);
    return true;
}

void task_names_settle(struct monitor *monitor, struct process *process, struct task *task)
{
    if (task->label.entry)
        return;
    struct learnt_entry *learnt = task->start_site ? learn_about(process, task) : NULL;
    if (learnt && learnt->region && !learnt->varies) {
        take_label(task, learnt->label);
    } else if (task->label.name || !learnt) {
        task->label.entry = task->label.name;
    } else if (entry_at(monitor, task->start_site)) {
        take_label(task,
                   (struct task_label){entry_at(monitor, task->start_site), task->start_site, 0});
    } else {
        if (!learnt->stand_in) {
            learnt->stand_in = defs_add(&monitor->defs, DEFS_TEXT, &(struct def_text){0});
            word_stand_in(monitor, learnt, task->site);
        }
        task->label.entry = learnt->stand_in;
    }
}

void task_names_fini(struct tasks *tasks)
{
    MAP_EACH (entry, &tasks->entries)
        free((struct learnt_entry *)entry->value);
    map_fini(&tasks->entries);
}
