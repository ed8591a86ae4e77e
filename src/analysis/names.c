// What things are called in a report.
#include "analysis/pass.h"

#include <inttypes.h>

static const char *const role_words[ROLE_LIMIT] = {
    "function", "call",    "annotation", "state",   "parallel", "loop",     "sections", "single",
    "master",   "barrier", "critical",   "ordered", "task",     "taskwait", "taskloop",
};
static const char *const model_words[MODEL_LIMIT] = {
    "program", "weft", "posix", "pthread", "openmp", "mpi",  "shmem",
    "armci",   "ga",   "caf",   "gaspi",   "gasnet", "tasks"};
static const char *const state_words[STATE_LIMIT] = {"running", "sync",     "io",  "sleep",
                                                     "idle",    "overhead", "tool"};
static const char *const object_words[OBJECT_LIMIT] = {
    "object", "mutex",      "rwlock",   "spinlock", "condition",  "barrier", "semaphore",
    "futex",  "omp_lock",   "critical", "ordered",  "atomic",     "channel", "task",
    "timer",  "descriptor", "other",    "future",   "full_empty", "accept",  "dependence",
};
static const char *const level_words[] = {"info", "missing", "lost"};

#define WORD_FOR(words, number) \
    ((number) < COUNT_OF(words) && (words)[number] ? (words)[number] : "unknown")

const char *model_word(uint64_t model)
{
    return WORD_FOR(model_words, model);
}

const char *object_word(uint64_t type)
{
    return WORD_FOR(object_words, type);
}

const char *report_keep(struct report *report, char *text)
{
    vector_push(&report->strings, text);
    return text;
}

void report_note(struct report *report, enum note_level level, const char *text)
{
    vector_push(&report->notes, (struct note_row){WORD_FOR(level_words, level), text, level});
}

int compare_texts(const char *a, const char *b)
{
    return strcmp(a ? a : "", b ? b : "");
}

struct location location_of(const struct defs *defs, uint64_t id)
{
    const struct def_site *site = &defs->sites.items[id];
    return (struct location){.function = text_or_null(site->function),
                             .module = text_or_null(defs->modules.items[site->module].name),
                             .file = text_or_null(site->file),
                             .address = site->address,
                             .line = site->line};
}

const char *state_word(enum thread_state state)
{
    return state_words[state];
}

static const char *location_label(struct report *report, const struct location *at)
{
    const char *function = at->function ? at->function : at->module;
    if (!function)
        return NULL;
    if (at->file && at->line)
        return report_printf(report, "%s (%s:%" PRIu64 ")", function, basename(at->file), at->line);
    return function;
}

struct location location_labelled(struct report *report, const struct defs *defs, uint64_t site)
{
    struct location at = location_of(defs, site);
    at.label = location_label(report, &at);
    return at;
}

struct location location_of_call(struct report *report, const struct defs *defs, uint64_t site,
                                 bool has_namesakes)
{
    struct location at = location_labelled(report, defs, site);
    if (at.module && !at.line && (!at.function || strstr(at.function, "+0x")))
        at.label = report_printf(report, "%s+0x%" PRIx64, at.module, at.address);
    else if (at.label && !at.line && has_namesakes)
        at.label = report_printf(report, "%s (0x%" PRIx64 ")", at.label, at.address);
    return at;
}

struct thread_name thread_name_in(const struct defs *defs, const struct roster *roster, uint64_t id)
{
    const struct def_thread *thread = &defs->threads.items[id];
    if (!id)
        return (struct thread_name){UNKNOWN, UNKNOWN, NULL, {UNKNOWN, UNKNOWN}};
    return (struct thread_name){(int64_t)defs->processes.items[thread->process].pid,
                                (int64_t)thread->number, text_or_null(thread->name),
                                roster_name(roster, thread->process)};
}

struct thread_name thread_name_of(const struct analysis *analysis, uint64_t id)
{
    return thread_name_in(analysis->defs, &analysis->roster, id);
}

const char *thread_in_words(struct report *report, struct thread_name id, bool has_peers)
{
    const char *home =
        id.of.rank < 0  ? report_printf(report, "process %" PRId64, id.pid)
        : id.of.job < 0 ? report_printf(report, "rank %" PRId64, id.of.rank)
                        : report_printf(report, "rank %" PRId64 ":%" PRId64, id.of.job, id.of.rank);
    if (id.of.rank < 0 && report->run.processes < 2)
        return report_printf(report, "thread %" PRId64, id.number);
    return id.number || has_peers
               ? report_printf(report, "thread %" PRId64 " of %s", id.number, home)
               : home;
}

struct object_name object_name_of(const struct analysis *analysis, uint64_t id, uint64_t type)
{
    const struct def_object *object = &analysis->defs->objects.items[id];
    struct object_name name = {
        .name = text_or_null(object->name),
        .type = WORD_FOR(object_words, type),
        .pid = object->process ? (int64_t)analysis->defs->processes.items[object->process].pid
                               : UNKNOWN,
        .address = object->address,
        .of = roster_name(&analysis->roster, object->process),
    };
    if (name.name)
        name.label = name.name;
    else if (name.address)
        name.label = report_printf(analysis->report, "0x%" PRIx64, name.address);
    else
        name.label = "(others)";
    return name;
}

void region_describe(struct report *report, const struct defs *defs, uint64_t id,
                     struct function_row *row)
{
    const struct def_region *region = &defs->regions.items[id];
    row->name = row->label = text_or_null(region->name) ? region->name : "(no name)";
    row->kind = WORD_FOR(role_words, region->role);
    row->model = model_word(region->model);
    row->communicates = model_communicates(region->model);

    row->state_id = region->state < STATE_LIMIT ? region->state : STATE_RUNNING;
    // The rows of a runtime call from several sites are merged, so that no one site is true of it.
    bool is_construct = region->role >= ROLE_PARALLEL;
    row->at = location_of(defs, is_construct || region->role == ROLE_FUNCTION ? region->site : 0);
    row->at.label = is_construct ? location_label(report, &row->at) : NULL;
    if (row->at.label)
        row->label = report_printf(report, "%s in %s", row->name, row->at.label);
}
