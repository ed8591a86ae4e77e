// Paraver's objects. Each job is an application whose tasks are its ranks. The other processes make
// one more, and so do the rows of user-level threads. Each thread has a CPU of its own.
#include "base/text.h"
#include "format/members.h"
#include "output/paraver/sheet.h"

#include <inttypes.h>
#include <time.h>
#include <xxhash.h>

#define OBJECT_LIMIT_IN_PARAVER 65535 // of tasks, and of rows

enum application_kind {
    OF_JOB,
    OF_PROCESSES,
    OF_TASKS,
};

struct seat {
    uint64_t kind, job, place, id; // in the order of sorting
};

static const struct def_process *process_of(const struct sheet *sheet, uint32_t id)
{
    return &sheet->defs->processes.items[sheet->tracks.all.items[id].process];
}

static struct seat seat_of(const struct sheet *sheet, uint32_t id)
{
    const struct def_process *process = process_of(sheet, id);
    uint64_t own = sheet->tracks.all.items[id].process;
    if (id >= sheet->defs->threads.count)
        return (struct seat){OF_TASKS, 0, process->ranks ? process->rank << 32 | own : own, id};
    return process->ranks ? (struct seat){OF_JOB, process->job, process->rank, id}
                          : (struct seat){OF_PROCESSES, 0, own, id};
}

static int compare_rows(const void *left, const void *right, void *sheet)
{
    struct seat a = seat_of(sheet, *(const uint32_t *)left);
    struct seat b = seat_of(sheet, *(const uint32_t *)right);
    const uint64_t first[] = {a.kind, a.job, a.place, a.id},
                   second[] = {b.kind, b.job, b.place, b.id};
    for (size_t i = 0; i < COUNT_OF(first); i++)
        if (first[i] != second[i])
            return first[i] < second[i] ? -1 : 1;
    return 0;
}

static uint32_t node_of(struct sheet *sheet, struct map *nodes, uint32_t id)
{
    const char *host = process_of(sheet, id)->host;
    host = *host ? host : defs_run(sheet->defs)->host;
    uint64_t key = XXH3_64bits(host, strlen(host));
    if (!map_get(nodes, key)) {
        vector_push(&sheet->hosts, host);
        vector_push(&sheet->cpus, 0);
        map_put(nodes, key, sheet->hosts.count);
    }
    return (uint32_t)map_get(nodes, key);
}

static void make_groups(struct sheet *sheet)
{
    WEFT_SCOPED(map_fini) struct map nodes = {0};
    struct seat last = {0};
    uint32_t task = 0;
    for (uint32_t at = 0; at < sheet->order.count; at++) {
        uint32_t id = sheet->order.items[at];
        struct seat seat = seat_of(sheet, id);
        if (!at || seat.kind != last.kind || seat.job != last.job) {
            sheet->applications++;
            task = 0;
        }
        if (!task || seat.place != last.place)
            vector_push(&sheet->groups, (struct group){at, 0, ++task, sheet->applications,
                                                       node_of(sheet, &nodes, id)});
        struct group *group = vector_last(&sheet->groups);
        group->count++;
        if (seat.kind != OF_TASKS)
            sheet->rows[id].cpu = ++sheet->cpus.items[group->node - 1];
        last = seat;
    }
}

// CPUs are numbered through all nodes.
static void name_places(struct sheet *sheet)
{
    WEFT_SCOPED(memory_drop) uint32_t *before = memory_zeroed(sheet->cpus.count, sizeof *before);
    for (size_t node = 0; node < sheet->cpus.count; node++) {
        sheet->cpus.items[node] += !sheet->cpus.items[node];
        before[node] = node ? before[node - 1] + sheet->cpus.items[node - 1] : 0;
    }
    VECTOR_EACH (group, &sheet->groups)
        for (uint32_t i = 0; i < group->count; i++) {
            struct row *row = &sheet->rows[sheet->order.items[group->first + i]];
            row->place_size = (uint8_t)snprintf(row->place, sizeof row->place, ":%u:%u:%u:%u:",
                                                row->cpu ? before[group->node - 1] + row->cpu : 0,
                                                group->application, group->task, i + 1);
        }
}

bool sheet_lay_out(struct sheet *sheet)
{
    for (uint32_t id = 1; id < sheet->tracks.all.count; id++)
        if (sheet->rows[id].events)
            vector_push(&sheet->order, id);
    if (!sheet->order.count) {
        export_refuse_empty(&sheet->tracks.choice, sheet->err);
        return false;
    }
    qsort_r(sheet->order.items, sheet->order.count, sizeof *sheet->order.items, compare_rows,
            sheet);
    make_groups(sheet);
    name_places(sheet);
    if (sheet->order.count > OBJECT_LIMIT_IN_PARAVER)
        vector_push(&sheet->job->remarks,
                    memory_printf("Paraver opens over %d rows only if it was built with "
                                  "--enable-extended-objects",
                                  OBJECT_LIMIT_IN_PARAVER));
    return true;
}

static uint32_t first_row(const struct sheet *sheet, const struct group *group)
{
    return sheet->order.items[group->first];
}

// Lists the members that the file has, and returns how many communicators that made.
static size_t list_communicators(const struct sheet *sheet, FILE *out)
{
    WEFT_SCOPED(map_fini) struct map places = {0}; // by job and rank: 1 + the index of its group
    VECTOR_EACH (group, &sheet->groups) {
        struct seat seat = seat_of(sheet, first_row(sheet, group));
        if (seat.kind == OF_JOB)
            map_put(&places, XXH3_64bits(&seat.job, 2 * sizeof seat.job),
                    (uint64_t)(group - sheet->groups.items) + 1);
    }
    struct id_list members = {0};
    size_t total = 0;
    for (size_t id = 1; id < sheet->defs->communicators.count; id++) {
        const struct def_communicator *def = &sheet->defs->communicators.items[id];
        bool is_world = def->kind == COMMUNICATOR_WORLD && def->model == MODEL_MPI;
        if ((!sheet->used_communicators[id] && !is_world) ||
            !members_parse(def->members, def->size, &members))
            continue;
        size_t kept = 0;
        const struct group *group = NULL;
        VECTOR_EACH (member, &members) {
            const uint64_t key[] = {def->job, *member};
            uint64_t place = map_get(&places, XXH3_64bits(key, sizeof key));
            if (place) {
                group = &sheet->groups.items[place - 1];
                members.items[kept++] = group->task;
            }
        }
        if (!group)
            continue;
        fprintf(out, "c:%u:%zu:%zu", group->application, id, kept);
        for (size_t i = 0; i < kept; i++)
            fprintf(out, ":%u", members.items[i]);
        fputc('\n', out);
        total++;
    }
    vector_fini(&members);
    return total;
}

static void write_applications(const struct sheet *sheet, FILE *out)
{
    const struct group *end = sheet->groups.items + sheet->groups.count;
    for (const struct group *first = sheet->groups.items, *next; first < end; first = next) {
        for (next = first; next < end && next->application == first->application;)
            next++;
        fprintf(out, ":%td", next - first);
        for (const struct group *group = first; group < next; group++)
            fprintf(out, "%c%u:%u", group == first ? '(' : ',', group->count, group->node);
        fputc(')', out);
    }
}

void sheet_write_header(const struct sheet *sheet, FILE *out)
{
    WEFT_SCOPED(memory_drop) char *listed = NULL;
    size_t listed_size = 0;
    FILE *list = open_memstream(&listed, &listed_size);
    if (!list) {
        error_set_errno(sheet->err, "cannot list the communicators");
        return;
    }
    size_t communicators = list_communicators(sheet, list);
    fclose(list);

    time_t started = (time_t)(defs_run(sheet->defs)->started_unix_ns / 1000000000);
    struct tm date = {0};
    char text[32];
    localtime_r(&started, &date);
    strftime(text, sizeof text, "%d/%m/%Y at %H:%M", &date);
    fprintf(out, "#Paraver (%s):%" PRIu64 "_ns:%zu", text, sheet->end_ns, sheet->cpus.count);
    VECTOR_EACH (count, &sheet->cpus)
        fprintf(out, "%c%u", count == sheet->cpus.items ? '(' : ',', *count);
    fprintf(out, "):%u", sheet->applications);
    write_applications(sheet, out);
    fprintf(out, ",%zu\n", communicators);
    fwrite(listed, 1, listed_size, out);
}

static void write_name(FILE *out, const char *name)
{
    if (*name)
        fputc(' ', out);
    text_print(out, name);
    fputc('\n', out);
}

static void write_process(const struct sheet *sheet, FILE *out, uint32_t id)
{
    const struct def_process *process = process_of(sheet, id);
    fprintf(out, process->ranks ? "rank %" PRIu64 : "process %" PRIu64,
            process->ranks ? process->rank : process->pid);
}

// Each name begins with words of Weft's, so that none can pass for a heading.
static void write_rows(const struct sheet *sheet, FILE *out)
{
    bool has_many = sheet->groups.items[0].count < sheet->job->threads ||
                    process_of(sheet, sheet->order.items[0])->ranks;
    fprintf(out, "\nLEVEL THREAD SIZE %zu\n", sheet->order.count);
    VECTOR_EACH (id, &sheet->order) {
        if (has_many) {
            write_process(sheet, out, *id);
            fputc(' ', out);
        }
        if (*id < sheet->defs->threads.count) {
            fprintf(out, "thread %" PRIu64, sheet->defs->threads.items[*id].number);
            write_name(out, sheet->defs->threads.items[*id].name);
        } else {
            WEFT_SCOPED(memory_drop) char *name = tracks_describe(&sheet->tracks, *id);
            fputs("task", out);
            write_name(out, name);
        }
    }
}

void sheet_write_names(const struct sheet *sheet, FILE *out)
{
    size_t cpus = 0;
    VECTOR_EACH (count, &sheet->cpus)
        cpus += *count;
    fprintf(out, "LEVEL CPU SIZE %zu\n", cpus);
    for (size_t node = 0; node < sheet->cpus.count; node++)
        for (uint32_t cpu = 1; cpu <= sheet->cpus.items[node]; cpu++) {
            fprintf(out, "%u.", cpu);
            text_print(out, sheet->hosts.items[node]);
            fputc('\n', out);
        }
    fprintf(out, "\nLEVEL NODE SIZE %zu\n", sheet->hosts.count);
    VECTOR_EACH (host, &sheet->hosts) {
        text_print(out, **host ? *host : "unknown");
        fputc('\n', out);
    }
    fprintf(out, "\nLEVEL APPL SIZE %u\n", sheet->applications);
    VECTOR_EACH (group, &sheet->groups) {
        enum application_kind kind = seat_of(sheet, first_row(sheet, group)).kind;
        if (group->task > 1)
            continue;
        fputs(kind == OF_TASKS ? "user-level threads" : kind == OF_JOB ? "job" : "program", out);
        write_name(out, kind == OF_TASKS ? "" : process_of(sheet, first_row(sheet, group))->name);
    }
    fprintf(out, "\nLEVEL TASK SIZE %zu\n", sheet->groups.count);
    VECTOR_EACH (group, &sheet->groups) {
        write_process(sheet, out, first_row(sheet, group));
        write_name(out, process_of(sheet, first_row(sheet, group))->name);
    }
    write_rows(sheet, out);
}
