// The events that open and close each region, and the state that a thread is in there.
#include "output/paraver/sheet.h"

#include <xxhash.h>

#define FIRST_NEW_CALL 1000 // the value of the first call that Extrae does not have
#define NAME_BYTES 64

static uint32_t add_phrase(struct sheet *sheet, const struct pairs *pairs)
{
    size_t size = (size_t)(pairs->end - pairs->text);
    vector_push(&sheet->phrases, (struct phrase){(uint32_t)sheet->pool.count, (uint32_t)size});
    buffer_append(&sheet->pool, pairs->text, size);
    vector_reserve(&sheet->pool, sheet->pool.count + BRAID_SLACK_BYTES);
    return (uint32_t)sheet->phrases.count - 1;
}

void sheet_prepare_regions(struct sheet *sheet)
{
    const struct defs *defs = sheet->defs;
    struct pairs none;
    pairs_clear(&none);
    add_phrase(sheet, &none);
    VECTOR_EACH (region, &defs->regions)
        sheet->has_lines |= region->role == ROLE_FUNCTION && defs->sites.items[region->site].line;
}

static void cut_out(char *name, const char *part)
{
    char *at = strstr(name, part);
    if (at)
        memmove(at, at + strlen(part), strlen(at + strlen(part)) + 1);
}

// Extrae has one value for a call and its variants.
static void name_plainly(const char *name, char plain[NAME_BYTES])
{
    snprintf(plain, NAME_BYTES, "%s", strcmp(name, "MPI_Init_thread") ? name : "MPI_Init");
    size_t length = strlen(plain);
    if (length > 2 && (!strcmp(plain + length - 2, "_c") || !strcmp(plain + length - 2, "64")))
        plain[length - 2] = 0;
    if (strncmp(plain, "pthread_", strlen("pthread_")) != 0)
        return;
    static const char *const variants[] = {"try", "timed", "clock", "_np"};
    for (size_t i = 0; i < COUNT_OF(variants); i++)
        cut_out(plain, variants[i]);
}

static uint32_t call_value(struct sheet *sheet, uint32_t type, const char *name, const char *plain)
{
    uint32_t value = prv_call_value(type, plain);
    name = value ? prv_call_name(type, value) : name;
    uint64_t key = XXH3_64bits_withSeed(name, strlen(name), type);
    if (!map_get(&sheet->call_values, key)) {
        value = value ? value : FIRST_NEW_CALL + (uint32_t)sheet->calls.count;
        vector_push(&sheet->calls, (struct call_label){type, value, name});
        map_put(&sheet->call_values, key, value);
    }
    return (uint32_t)map_get(&sheet->call_values, key);
}

static enum prv_state plain_state(const struct def_region *region)
{
    static const enum prv_state states[STATE_LIMIT] = {
        [STATE_RUNNING] = PRV_RUNNING, [STATE_SYNC] = PRV_SYNCHRONISING,
        [STATE_IO] = PRV_IO,           [STATE_SLEEP] = PRV_BLOCKED,
        [STATE_IDLE] = PRV_IDLE,       [STATE_OVERHEAD] = PRV_SCHEDULING,
        [STATE_TOOL] = PRV_OVERHEAD,
    };
    bool schedules = region->model == MODEL_OPENMP || region->model == MODEL_PTHREAD ||
                     region->model == MODEL_TASKS;
    if (region->state == STATE_OVERHEAD && !schedules)
        return PRV_OTHERS;
    if (region->state == STATE_SYNC && model_communicates(region->model))
        return PRV_ONE_SIDED;
    return states[region->state];
}

struct description {
    struct pairs enter, leave;
    enum prv_state state;
    uint32_t type;
};

static void add_both(struct description *out, uint32_t type, uint64_t value)
{
    pairs_add(&out->enter, type, value);
    pairs_add(&out->leave, type, 0);
}

static void describe_call(struct sheet *sheet, const struct def_region *region,
                          struct description *out)
{
    char plain[NAME_BYTES];
    name_plainly(region->name, plain);
    uint32_t type = 0;
    if (region->model == MODEL_MPI || region->model == MODEL_SHMEM) {
        struct prv_call call = prv_call_of(plain);
        type = region->model == MODEL_MPI ? call.type : PRV_SHMEM_CALL;
        out->state = region->state == STATE_RUNNING ? PRV_RUNNING : call.state;
    } else if (region->model == MODEL_PTHREAD) {
        type = PRV_PTHREAD_CALL;
    } else if (region->model == MODEL_POSIX && region->state == STATE_IO) {
        type = PRV_IO_CALL;
    } else if (region->model == MODEL_OPENMP && !strcmp(plain, "omp next chunk")) {
        add_both(out, PRV_OMP_NEXT_CHUNK, 1);
    }
    out->type = type;
    if (type)
        add_both(out, type, call_value(sheet, type, region->name, plain));
    if (region->site) {
        pairs_add(&out->enter, PRV_CALLER + 1, mark_value(sheet->used_sites, region->site));
        pairs_add(&out->enter, PRV_CALLER_LINE + 1, region->site + 1);
    }
}

static void describe_construct(struct sheet *sheet, const struct def_region *region,
                               struct description *out)
{
    switch (region->role) {
    case ROLE_LOOP:
    case ROLE_SECTIONS:
    case ROLE_SINGLE:
    case ROLE_MASTER:
        add_both(out, PRV_OMP_WORKSHARE, PRV_SHARE_LOOP + region->role - ROLE_LOOP);
        break;
    case ROLE_BARRIER:
        add_both(out, strstr(region->name, "implicit") ? PRV_OMP_JOIN : PRV_OMP_BARRIER, 1);
        break;
    case ROLE_TASK:
        pairs_add_site(&out->enter, sheet, PRV_OMP_TASK, region->site);
        pairs_end_site(&out->leave, PRV_OMP_TASK);
        break;
    case ROLE_TASK_WAIT:
        if (strstr(region->name, "taskgroup"))
            add_both(out, PRV_OMP_TASKGROUP, 2);
        else
            add_both(out, strstr(region->name, "yield") ? PRV_OMP_TASKYIELD : PRV_OMP_TASKWAIT, 1);
        break;
    case ROLE_TASK_LOOP:
        add_both(out, PRV_OMP_TASKLOOP, 1);
        break;
    default: // teams and locks go by their records
        break;
    }
}

void sheet_describe_region(struct sheet *sheet, uint32_t id)
{
    const struct def_region *region = &sheet->defs->regions.items[id];
    struct description out = {.state = plain_state(region)};
    pairs_clear(&out.enter);
    pairs_clear(&out.leave);
    if (id && (region->role == ROLE_FUNCTION || region->role == ROLE_ANNOTATION)) {
        out.type = PRV_USER_FUNCTION;
        add_both(&out, PRV_USER_FUNCTION, id);
        if (sheet->has_lines)
            add_both(&out, PRV_USER_FUNCTION + PRV_LINE_AFTER_FUNCTION,
                     mark_value(sheet->used_sites, region->site));
    } else {
        add_both(&out, PRV_OWN_REGION, mark_value(sheet->used_regions, id));
        (region->role == ROLE_CALL ? describe_call : describe_construct)(sheet, region, &out);
    }
    sheet->looks[id] = (struct look){
        .enter = add_phrase(sheet, &out.enter),
        .leave = add_phrase(sheet, &out.leave),
        .type = out.type,
        .state = (uint8_t)out.state,
        .role = (uint8_t)region->role,
        .is_closing_barrier = region->role == ROLE_BARRIER && strstr(region->name, "implicit") &&
                              (region->group == GROUP_OMP_PARALLEL || region->group == GROUP_NONE),
    };
}
