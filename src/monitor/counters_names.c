// Events' names, through libpfm4.
#include "monitor/counters_list.h"

#include <ctype.h>
#include <dlfcn.h>
#include <perfmon/pfmlib.h>
#include <string.h>

#define SUGGESTIONS 3

// As in perfmon/pfmlib_perf_event.h, which cannot be included: it brings its own copy of the
// kernel's header.
struct encoding_request {
    struct perf_event_attr *event;
    char **full_name;
    size_t size;
    int index, cpu, flags, padding;
};

// perf's usual names. libpfm4 knows these and their aliases.
static const struct {
    const char *name, *meaning;
} generics[] = {
    {"task-clock", "CPU time"},
    {"cpu-clock", "CPU time, by the CPU's own timer"},
    {"page-faults", "page faults of both kinds"},
    {"minor-faults", "page faults that needed no I/O"},
    {"major-faults", "page faults that needed I/O"},
    {"context-switches", "times that the thread blocked or was preempted"},
    {"cpu-migrations", "moves to another CPU"},
    {"cgroup-switches", "switches to a task of another cgroup"},
    {"cycles", "CPU cycles"},
    {"ref-cycles", "cycles at a fixed frequency"},
    {"bus-cycles", "bus cycles"},
    {"instructions", "retired instructions"},
    {"stalled-cycles-frontend", "cycles with no instruction issued"},
    {"stalled-cycles-backend", "cycles with no instruction retired"},
    {"branches", "retired branches"},
    {"branch-misses", "mispredicted branches"},
    {"cache-references", "cache accesses, as a rule of the last level"},
    {"cache-misses", "those that missed"},
    {"L1-dcache-loads", "loads from the first-level data cache"},
    {"L1-dcache-load-misses", "those that missed"},
    {"L1-icache-loads", "loads from the first-level instruction cache"},
    {"L1-icache-load-misses", "those that missed"},
    {"LLC-loads", "loads from the last-level cache"},
    {"LLC-load-misses", "those that missed"},
    {"dTLB-loads", "look-ups in the data TLB"},
    {"dTLB-load-misses", "those that missed"},
    {"iTLB-loads", "look-ups in the instruction TLB"},
    {"iTLB-load-misses", "those that missed"},
};

#define PFM_LIBRARY "libpfm.so.4"
// clang-format off
#define PFM_FUNCTIONS(EACH)                                                        \
    EACH(initialize) EACH(strerror) EACH(get_os_event_encoding) EACH(get_pmu_info) \
    EACH(get_event_next) EACH(get_event_info) EACH(get_event_attr_info)
// clang-format on

#define MEMBER(name) __typeof__(pfm_##name) *name; // NOLINT(bugprone-macro-parentheses)
static struct {
    bool loaded;
    PFM_FUNCTIONS(MEMBER)
} pfm;
#undef MEMBER

// Not linked, because relocating its tables would add milliseconds to every run.
static bool load_library(struct weft_error *err)
{
    if (pfm.loaded)
        return true;
    void *library = dlopen(PFM_LIBRARY, RTLD_NOW | RTLD_LOCAL);
    bool whole = library;
#define FIND(name) whole = whole && (pfm.name = dlsym(library, "pfm_" #name));
    PFM_FUNCTIONS(FIND)
#undef FIND
    pfm.loaded = whole;
    return whole ||
           weft_fail(err, WEFT_ERR_UNSUPPORTED, "events are named by libpfm4: %s", dlerror());
}

static int encode(const char *name, int default_modes, struct perf_event_attr *event)
{
    *event = (struct perf_event_attr){0};
    struct encoding_request request = {.event = event, .size = sizeof request};
    int status = pfm.initialize();
    return status == PFM_SUCCESS
               ? pfm.get_os_event_encoding(name, default_modes, PFM_OS_PERF_EVENT, &request)
               : status;
}

static bool same_event(const struct perf_event_attr *a, const struct perf_event_attr *b)
{
    return a->type == b->type && a->config == b->config && a->config1 == b->config1 &&
           a->config2 == b->config2;
}

static const char *generic_name(const struct perf_event_attr *event)
{
    struct perf_event_attr known;
    for (size_t i = 0; i < COUNT_OF(generics); i++)
        if (encode(generics[i].name, PFM_PLM3, &known) == PFM_SUCCESS && same_event(event, &known))
            return generics[i].name;
    return NULL;
}

bool counter_is_clock(const struct counter *counter)
{
    return counter->event.type == PERF_TYPE_SOFTWARE &&
           (counter->event.config == PERF_COUNT_SW_TASK_CLOCK ||
            counter->event.config == PERF_COUNT_SW_CPU_CLOCK);
}

// Visits the events of the CPU's cores, or else those of perf itself.
static void each_event(pfm_pmu_type_t type, void (*visit)(void *, const pfm_event_info_t *),
                       void *state)
{
    for (int id = PFM_PMU_NONE; id < PFM_PMU_MAX; id++) {
        pfm_pmu_info_t unit = {.size = sizeof unit};
        if (pfm.get_pmu_info(id, &unit) != PFM_SUCCESS || !unit.is_present || unit.type != type)
            continue;
        for (int index = unit.first_event; index >= 0; index = pfm.get_event_next(index)) {
            pfm_event_info_t event = {.size = sizeof event};
            if (pfm.get_event_info(index, PFM_OS_PERF_EVENT, &event) == PFM_SUCCESS)
                visit(state, &event);
        }
    }
}

static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

// The number of letters to insert, drop or change. `typed` is shorter than COUNTER_NAME_BYTES.
static size_t edit_distance(const char *typed, const char *known)
{
    size_t length = strlen(typed), row[COUNTER_NAME_BYTES];
    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *known; known++) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i <= length; i++) {
            size_t changed = diagonal + (fold(typed[i - 1]) != fold(*known));
            diagonal = row[i];
            size_t gap = 1 + (row[i] < row[i - 1] ? row[i] : row[i - 1]);
            row[i] = changed < gap ? changed : gap;
        }
    }
    return row[length];
}

struct nearest {
    const char *typed;
    size_t count;
    struct {
        const char *name;
        size_t distance;
    } best[SUGGESTIONS + 1];
};

static void consider(struct nearest *nearest, const char *name)
{
    size_t length = strlen(nearest->typed), limit = 1 + length / 4;
    size_t distance = edit_distance(nearest->typed, name);
    if (distance > limit && length > 2 && strcasestr(name, nearest->typed))
        distance = limit;
    for (size_t i = 0; i < nearest->count; i++)
        if (!strcasecmp(nearest->best[i].name, name))
            return;
    if (distance > limit)
        return;
    size_t at = nearest->count;
    for (; at && nearest->best[at - 1].distance > distance; at--)
        nearest->best[at] = nearest->best[at - 1];
    nearest->best[at].name = name;
    nearest->best[at].distance = distance;
    nearest->count += nearest->count < SUGGESTIONS;
}

static void consider_event(void *nearest, const pfm_event_info_t *event)
{
    consider(nearest, event->name);
}

static bool fail_unknown(const char *name, struct weft_error *err)
{
    char stem[COUNTER_NAME_BYTES], hint[256] = "";
    snprintf(stem, sizeof stem, "%.*s", (int)strcspn(name, ":"), name);
    struct nearest nearest = {.typed = stem};
    for (size_t i = 0; i < COUNT_OF(generics); i++)
        consider(&nearest, generics[i].name);
    if (!nearest.count) {
        each_event(PFM_PMU_TYPE_OS_GENERIC, consider_event, &nearest);
        each_event(PFM_PMU_TYPE_CORE, consider_event, &nearest);
    }
    for (size_t i = 0; i < nearest.count; i++) {
        size_t used = strlen(hint);
        snprintf(hint + used, sizeof hint - used, "%s%s%s", i ? " or " : " Did you mean ",
                 nearest.best[i].name, i + 1 == nearest.count ? "?" : "");
    }
    return weft_fail(err, WEFT_ERR_USAGE,
                     "no event is called '%s'.%s 'weft run --list-counters' shows what can be "
                     "counted here",
                     name, hint);
}

// perf writes both modes as :uk, and libpfm4 as :u:k.
static void split_modes(char *name, size_t size)
{
    char *last = strrchr(name, ':');
    if (last && (!strcasecmp(last, ":uk") || !strcasecmp(last, ":ku")))
        snprintf(last, size - (size_t)(last - name), ":u:k");
}

static bool counter_parse(const char *name, struct counter *out, struct weft_error *err)
{
    *out = (struct counter){0};
    if (!load_library(err))
        return false;
    snprintf(out->name, sizeof out->name, "%s", name);
    split_modes(out->name, sizeof out->name);
    int status = encode(out->name, PFM_PLM0 | PFM_PLM3, &out->event);
    if (status == PFM_ERR_NOTFOUND)
        return fail_unknown(name, err);
    if (status != PFM_SUCCESS)
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' cannot be used: %s", name,
                         pfm.strerror(status));
    struct perf_event_attr by_default;
    encode(out->name, PFM_PLM3, &by_default);
    out->modes_given = by_default.exclude_kernel == out->event.exclude_kernel;
    out->generic = generic_name(&out->event);
    if (out->generic)
        snprintf(out->name, sizeof out->name, "%s%s", out->generic,
                 out->event.exclude_kernel ? ":u"
                 : out->event.exclude_user ? ":k"
                                           : "");
    return true;
}

static bool add_one(struct counter_list *list, const char *name, struct weft_error *err)
{
    struct counter counter;
    if (!counter_parse(name, &counter, err))
        return false;
    for (size_t i = 0; i < list->count; i++)
        if (!memcmp(&list->items[i].event, &counter.event, sizeof counter.event))
            return true;
    if (list->count == COUNTERS_MAX)
        return weft_fail(err, WEFT_ERR_USAGE, "'%s' is one too many: a run counts up to %d events",
                         name, COUNTERS_MAX);
    list->items[list->count++] = counter;
    return true;
}

bool counters_add(struct counter_list *list, const char *names, struct weft_error *err)
{
    static const char separators[] = ", \t\r\n";
    const char *at = names + strspn(names, separators);
    if (!*at)
        return weft_fail(err, WEFT_ERR_USAGE, "name some events, as in: page-faults,task-clock");
    while (*at) {
        size_t length = strcspn(at, separators);
        char name[COUNTER_NAME_BYTES - sizeof ":u"]; // which may be added
        if (length >= sizeof name)
            return weft_fail(err, WEFT_ERR_USAGE, "'%.20s...' is too long for an event's name", at);
        snprintf(name, sizeof name, "%.*s", (int)length, at);
        if (!add_one(list, name, err))
            return false;
        at += length + strspn(at + length, separators);
    }
    return true;
}

static void print_event(void *out, const pfm_event_info_t *event)
{
    fprintf(out, "  %-26s %.*s\n", event->name, (int)strcspn(event->desc, "\n"), event->desc);
    for (int i = 0; i < event->nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof mask};
        if (pfm.get_event_attr_info(event->idx, i, PFM_OS_PERF_EVENT, &mask) == PFM_SUCCESS &&
            mask.type == PFM_ATTR_UMASK)
            fprintf(out, "    %s:%s\n", event->name, mask.name);
    }
}

void counters_print_available(FILE *out)
{
    struct weft_error reasons[COUNT_OF(generics)] = {0};
    bool any = false, has_hardware = false;
    for (size_t i = 0; i < COUNT_OF(generics); i++) {
        struct counter counter;
        if (!counter_parse(generics[i].name, &counter, &reasons[i]) ||
            !counter_settle(&counter, &reasons[i]))
            continue;
        fprintf(out, "%s  %-26s %s\n", any ? "" : "Events that you can count here:\n", counter.name,
                generics[i].meaning);
        any = true;
        has_hardware |= counter.event.type != PERF_TYPE_SOFTWARE;
    }
    if (has_hardware) {
        fputs("\nThis CPU's own events, as libpfm4 names them:\n", out);
        each_event(PFM_PMU_TYPE_CORE, print_event, out);
    }
    for (size_t i = 0; i < COUNT_OF(generics); i++) {
        if (!reasons[i].code)
            continue;
        fprintf(out, "%sNot available, because %s:\n", any ? "\n" : "", reasons[i].text);
        any = true;
        for (size_t j = i; j < COUNT_OF(generics); j++)
            if (!strcmp(reasons[j].text, reasons[i].text)) {
                fprintf(out, "  %s\n", generics[j].name);
                reasons[j].code = WEFT_OK;
            }
    }
}
