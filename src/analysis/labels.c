// Makes the subjects' labels tell them apart, and places the ones that have no symbol.
#include "analysis/pass.h"

#include <inttypes.h>
#include <xxhash.h>

enum detail { // in the order in which they are tried
    DETAIL_MODULE,
    DETAIL_FILE,
    DETAIL_ADDRESS,
    DETAIL_LIMIT
};

static const char *detail_text(struct report *report, const struct subject *subject,
                               enum detail detail)
{
    const struct location *at = &subject->row.at;
    bool is_function = subject->region->role == ROLE_FUNCTION;
    if (detail == DETAIL_MODULE)
        return is_function ? at->module : NULL;
    if (detail == DETAIL_FILE)
        return is_function && at->file ? basename(at->file) : NULL;
    if (!at->module)
        return NULL;
    return report_printf(report, "%s%s0x%" PRIx64, is_function ? at->module : "",
                         is_function ? "+" : "", at->address);
}

static uint64_t label_key(const struct subject *subject, const char *detail)
{
    return XXH3_64bits_withSeed(subject->row.label, strlen(subject->row.label),
                                detail ? XXH3_64bits(detail, strlen(detail)) : 0);
}

static void count_key(struct map *counts, uint64_t key)
{
    map_put(counts, key, map_get(counts, key) + 1);
}

static void tell_namesakes_apart(struct analysis *analysis)
{
    struct report *report = analysis->report;
    struct map plain = {0}, detailed = {0};
    VECTOR_EACH (subject, &analysis->subjects)
        if (subject->seen)
            count_key(&plain, label_key(subject, NULL));
    VECTOR_EACH (subject, &analysis->subjects)
        if (subject->seen && map_get(&plain, label_key(subject, NULL)) > 1)
            for (enum detail detail = 0; detail < DETAIL_LIMIT; detail++)
                count_key(&detailed, label_key(subject, detail_text(report, subject, detail)));

    VECTOR_EACH (subject, &analysis->subjects) {
        if (!subject->seen || map_get(&plain, label_key(subject, NULL)) < 2)
            continue;
        for (enum detail detail = 0; detail < DETAIL_LIMIT; detail++) {
            const char *text = detail_text(report, subject, detail);
            if (!text || map_get(&detailed, label_key(subject, text)) > 1)
                continue;
            struct function_row *row = &subject->row;
            row->label = report_printf(report, "%s (%s)", row->label, text);
            if (row->at.label)
                row->at.label = report_printf(report, "%s (%s)", row->at.label, text);
            break;
        }
    }
    map_fini(&plain);
    map_fini(&detailed);
}

// Such a function is called MODULE+0xADDRESS, or is an outlined body like Clang's ".omp_outlined.".
static bool lacks_symbol(const struct function_row *row)
{
    const struct location *at = &row->at;
    if (at->function && *at->function == '.')
        return true;
    size_t length = at->module ? strlen(at->module) : 0;
    return length && at->function && !strncmp(at->function, at->module, length) &&
           !strncmp(at->function + length, "+0x", 3);
}

struct ancestry {
    const char *named; // the nearest function on the path that has a symbol
    uint64_t total;
};

// In a stripped library, the exported function above a hot spot is all that says what it does.
static void find_named_callers(struct analysis *analysis)
{
    const struct total_paths *paths = TABLE_ROWS(analysis->whole, paths);
    size_t count = TABLE_COUNT(analysis->whole, paths);
    struct ancestry *ancestry = memory_zeroed(count + 1, sizeof *ancestry);
    uint64_t *heaviest = memory_zeroed(analysis->subjects.count, sizeof *heaviest);
    for (size_t number = count; number; number--) {
        ancestry[number].total += paths[number - 1].self;
        ancestry[paths[number - 1].parent].total += ancestry[number].total;
    }
    for (size_t number = 1; number <= count; number++) {
        const struct total_paths *path = &paths[number - 1];
        uint32_t id = analysis->subject_ids[path->region];
        struct subject *subject = &analysis->subjects.items[id];
        struct ancestry *here = &ancestry[number];
        here->named = ancestry[path->parent].named;
        if (!lacks_symbol(&subject->row)) {
            if (id && subject->region->role == ROLE_FUNCTION)
                here->named = subject->row.name;
            else if (subject->region->role >= ROLE_PARALLEL && subject->row.at.function)
                here->named = subject->row.at.function; // a worker has no caller, a task any
        } else if (here->named && here->total >= heaviest[id]) {
            heaviest[id] = here->total;
            subject->row.under = here->named;
        }
    }
    free(heaviest);
    free(ancestry);
}

void pass_labels(struct analysis *analysis)
{
    tell_namesakes_apart(analysis);
    find_named_callers(analysis);
    // Beside a named caller, the module would only make a construct's label too long to read.
    VECTOR_EACH (subject, &analysis->subjects)
        if (subject->row.under && subject->region->role >= ROLE_PARALLEL)
            subject->row.label = subject->row.at.label = report_printf(
                analysis->report, "%s at 0x%" PRIx64, subject->row.name, subject->row.at.address);
}
