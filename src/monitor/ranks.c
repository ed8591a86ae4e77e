#include "monitor/ranks.h"

#include "format/members.h"
#include "monitor/memory/loads.h"
#include "monitor/modules.h"
#include "monitor/names.h"

#define MAX_ROWS (1u << 18)

static struct def_process *row_of(const struct monitor *monitor, const struct process *process)
{
    return &monitor->defs.processes.items[process->def];
}

// Every job's agents come to the same keys.
static uint64_t key_in_job(const struct monitor *monitor, const struct process *process,
                           uint64_t key)
{
    return key ^ row_of(monitor, process)->job * 0x9e3779b97f4a7c15u;
}

static uint32_t add_row(struct monitor *monitor, struct map *ids, enum defs_table table,
                        uint64_t key, const void *row)
{
    if (ids->count >= MAX_ROWS) {
        monitor_note(monitor, NOTE_MISSING,
                     "the run made more than %u communicators or windows; later ones are not told "
                     "apart, and their messages are not paired",
                     MAX_ROWS);
        return 0;
    }
    uint32_t id = defs_add(&monitor->defs, table, row);
    map_put(ids, key, id);
    return id;
}

uint32_t ranks_communicator(struct monitor *monitor, const struct process *process, uint64_t key)
{
    struct map *ids = &monitor->ranks.communicators;
    uint64_t own = key_in_job(monitor, process, key);
    uint32_t id = map_get(ids, own);
    return id || !key
               ? id
               : add_row(monitor, ids, DEFS_COMMUNICATOR, own,
                         &(struct def_communicator){own, .job = row_of(monitor, process)->job});
}

uint32_t ranks_window(struct monitor *monitor, const struct process *process, uint64_t key)
{
    struct map *ids = &monitor->ranks.windows;
    uint64_t own = key_in_job(monitor, process, key);
    uint32_t id = map_get(ids, own);
    return id || !key ? id
                      : add_row(monitor, ids, DEFS_WINDOW, own, &(struct def_window){.key = own});
}

static void define_rank(struct monitor *monitor, struct process *process, const uint64_t *words)
{
    struct def_process *row = row_of(monitor, process);
    if (process->has_own_rank || words[0] >= words[1] || words[1] > RANK_LIMIT)
        return;
    process->has_own_rank = true;
    row->rank = words[0];
    row->ranks = words[1];
    jobs_settle_rank(monitor, process);
    defs_touch(&monitor->defs, DEFS_PROCESS, process->def);
}

static void define_communicator(struct monitor *monitor, struct process *process,
                                const uint64_t *words)
{
    uint32_t id = ranks_communicator(monitor, process, words[0]);
    if (!id || monitor->defs.communicators.items[id].size || words[4] > RANK_LIMIT ||
        words[5] > words[4])
        return;
    uint32_t parent = ranks_communicator(monitor, process, words[1]);
    struct def_communicator *row = &monitor->defs.communicators.items[id];
    row->parent = parent;
    row->site = names_call_site(monitor, process, words[2]);
    row->model = (words[3] >> 8) % MODEL_LIMIT;
    row->kind = (uint8_t)words[3] % COMMUNICATOR_KIND_LIMIT;
    row->size = words[4];
    row->split = words[5];
    defs_touch(&monitor->defs, DEFS_COMMUNICATOR, id);
}

// Every member lists them all, so a run that is not the next one has been seen already.
static void define_members(struct monitor *monitor, struct process *process, const uint64_t *words)
{
    uint32_t id = ranks_communicator(monitor, process, words[0]);
    vector_extend(&monitor->ranks.listings, id + 1);
    struct listing *listing = &monitor->ranks.listings.items[id];
    struct def_communicator *row = &monitor->defs.communicators.items[id];
    struct member_run run = {(uint32_t)words[2], (uint32_t)words[3], (int32_t)words[4]};
    if (words[1] != listing->count || run.count > row->size - listing->count ||
        !members_append(&listing->text, run))
        return;
    listing->count += run.count;
    if (listing->count < row->size)
        return;
    row->members = defs_string(&monitor->defs, (const char *)listing->text.items);
    defs_touch(&monitor->defs, DEFS_COMMUNICATOR, id);
    buffer_fini(&listing->text);
}

static void define_window(struct monitor *monitor, struct process *process, const uint64_t *words)
{
    uint32_t id = ranks_window(monitor, process, words[0]);
    struct def_window *row = &monitor->defs.windows.items[id];
    if (!id || row->communicator)
        return;
    row->communicator = ranks_communicator(monitor, process, words[1]);
    row->site = names_call_site(monitor, process, words[2]);
    row->model = (words[3] >> 8) % MODEL_LIMIT;
    row->kind = (uint8_t)words[3] % RMA_WINDOW_KIND_LIMIT;
    defs_touch(&monitor->defs, DEFS_WINDOW, id);
}

static void set_name(struct monitor *monitor, const struct process *process, enum defs_table table,
                     uint32_t id, const char **name, const uint64_t *words)
{
    uint32_t text = names_text(monitor, words[1]);
    char variable[BINARY_NAME_MAX] = "";
    const struct module *module = words[2] && !**name ? modules_find(process, words[2]) : NULL;
    if (module &&
        !binary_variable_name(module->file->binary, words[2] - module->bias, false, variable))
        variable[0] = '\0';
    const char *given = text ? monitor->defs.texts.items[text].text : variable;
    if (id && *given && strcmp(given, *name) != 0) {
        *name = defs_string(&monitor->defs, given);
        defs_touch(&monitor->defs, table, id);
    }
}

void ranks_define(struct monitor *monitor, struct process *process, enum definition what,
                  const union raw_slot *following)
{
    uint64_t words[2 * DEFINITION_SLOTS];
    memcpy(words, following, sizeof words);
    struct defs *defs = &monitor->defs;
    uint32_t id;
    switch (what) {
    case DEFINE_RANK:
        define_rank(monitor, process, words);
        break;
    case DEFINE_COMMUNICATOR:
        define_communicator(monitor, process, words);
        break;
    case DEFINE_MEMBERS:
        define_members(monitor, process, words);
        break;
    case DEFINE_WINDOW:
        define_window(monitor, process, words);
        break;
    case DEFINE_COMMUNICATOR_NAME:
        id = ranks_communicator(monitor, process, words[0]);
        set_name(monitor, process, DEFS_COMMUNICATOR, id, &defs->communicators.items[id].name,
                 words);
        break;
    case DEFINE_WINDOW_NAME:
        id = ranks_window(monitor, process, words[0]);
        set_name(monitor, process, DEFS_WINDOW, id, &defs->windows.items[id].name, words);
        break;
    case DEFINE_WINDOW_PART:
        loads_place_window(monitor, process, ranks_window(monitor, process, words[0]), words[1],
                           words[2]);
        break;
    case DEFINE_HIDDEN:
        row_of(monitor, process)->hidden = words[0] < HIDDEN_TO_ANY ? words[0] : HIDDEN_TO_ANY;
        defs_touch(defs, DEFS_PROCESS, process->def);
        break;
    case DEFINE_ABORT:
        row_of(monitor, process)->aborted = 1;
        row_of(monitor, process)->abort_code = (uint32_t)words[0];
        defs_touch(defs, DEFS_PROCESS, process->def);
        break;
    }
}

void ranks_fini(struct ranks *ranks)
{
    map_fini(&ranks->communicators);
    map_fini(&ranks->windows);
    VECTOR_EACH (listing, &ranks->listings)
        buffer_fini(&listing->text);
    vector_fini(&ranks->listings);
}
