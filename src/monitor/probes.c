#include "monitor/probes.h"

#include "monitor/charges.h"
#include "monitor/planner.h"
#include "totals/shape.h"

#include <math.h>

#define MAX_SWITCH_ROWS (1u << 18)
#define FEW_ACCOUNTS 64
#define TRANSFER_EVENTS 3.0 // an entry, a record and a return

static enum hook_group group_of(const struct monitor *monitor, uint32_t region)
{
    return monitor->defs.regions.items[region].group;
}

static void add_groups(struct probes *probes)
{
    while (probes->all.count < GROUP_LIMIT)
        vector_push(&probes->all, (struct probe){.worst = probes->all.count ? PROBE_TURNS : 0});
}

static struct region_use *use_of(const struct monitor *monitor, struct probes *probes,
                                 uint32_t region)
{
    vector_extend(&probes->uses, monitor->region_origins.count);
    return &probes->uses.items[region];
}

static struct probe *function_probe(struct monitor *monitor, struct probes *probes, uint32_t region)
{
    struct region_use *use = use_of(monitor, probes, region);
    if (!use->probe) {
        struct region_origin origin = monitor->region_origins.items[region];
        bool named = choice_names(&monitor->options->choice, origin.file->binary, origin.function);
        vector_push(&probes->all, (struct probe){region, .worst = PROBE_TURNS, .named = named});
        use->probe = probes->all.count;
    }
    return &probes->all.items[use->probe - 1];
}

void probes_skip_silence(struct process *process, uint64_t now)
{
    struct probes *probes = &process->probes;
    if (now <= probes->skipped_until)
        return;
    probes->lost_ticks += process->silent ? (double)(now - probes->skipped_until) : 0;
    probes->skipped_until = now;
}

static void update_row(struct monitor *monitor, const struct process *process,
                       struct account *account, uint64_t now)
{
    const struct probes *probes = &process->probes;
    struct def_probe *row = &monitor->defs.probes.items[account->row];
    uint64_t ticks = now > account->since ? now - account->since : 0;
    account->since += ticks;
    struct estimate estimate = account->estimate;
    uint64_t seen = account->seen_in_turns;
    if (account->state == PROBE_COUNTED) {
        row->counted_ticks += ticks;
    } else if (account->state == PROBE_OUT) {
        row->out_ticks += ticks;
    } else if (account->state == PROBE_TURNS) {
        seen += account->seen - account->spell_mark;
        // Until its first window, a forked child has nothing to go by.
        account->blind_ticks += ticks;
        bool known = estimate_end(&estimate, probes_progress(probes, now));
        row->turns_ticks += known ? account->blind_ticks : 0;
        row->out_ticks -= account->blind_reported;
        account->blind_reported = account->blind_ticks = known ? 0 : account->blind_ticks;
        row->out_ticks += account->blind_reported;
    }
    row->windows = estimate.windows;
    struct correction by = ruler_correction(&probes->rulers[account->probe < GROUP_LIMIT]);
    row->unseen_calls = whole_number(by.factor * (estimate.calls - (double)seen));
    row->scatter_calls = whole_number(by.factor * estimate_scatter(&estimate));
    row->doubt_calls = whole_number(by.factor * estimate_doubt(&estimate, by.trust, by.doubt));
}

static void add_row(struct monitor *monitor, const struct process *process, struct account *account,
                    uint64_t limited)
{
    struct def_probe row = {process->def, account->region, account->state, .limited = limited};
    account->row = defs_add(&monitor->defs, DEFS_PROBE, &row);
}

// `rate` and `lasted` are as for estimate_begin().
static void account_move(struct monitor *monitor, struct process *process, struct account *account,
                         enum probe_state state, uint64_t now, double rate, double lasted)
{
    struct defs *defs = &monitor->defs;
    if (state == account->state)
        return;
    if (!account->row)
        add_row(monitor, process, account, account->state == PROBE_TRACED ? now : account->since);
    update_row(monitor, process, account, now);
    double progress = probes_progress(&process->probes, now);
    if (account->state == PROBE_TURNS) {
        estimate_end(&account->estimate, progress);
        account->seen_in_turns += account->seen - account->spell_mark;
    } else if (state == PROBE_TURNS) {
        estimate_begin(&account->estimate, progress, rate, lasted);
        account->spell_mark = account->mark = account->seen;
    }
    account->state = state;
    account->blind_ticks = account->blind_reported = 0;
    defs->probes.items[account->row].state = state;
    defs->probes.items[account->row].changes++;
    defs_touch(defs, DEFS_PROBE, account->row);
    const struct def_run *run = defs_run(defs);
    if (!run->totals_only && !run->events_until && defs->switches.count < MAX_SWITCH_ROWS)
        defs_add(defs, DEFS_SWITCH, &(struct def_switch){account->row, now, state});
}

static struct account *account_of(struct monitor *monitor, struct process *process, uint32_t region,
                                  uint32_t index)
{
    struct probes *probes = &process->probes;
    struct region_use *use = use_of(monitor, probes, region);
    if (!use->account) {
        vector_push(&probes->accounts, (struct account){.region = region, .probe = index});
        use->account = probes->accounts.count;
        const struct probe *probe = &probes->all.items[index];
        if (!probe->region) // it may first be seen in a window of its group's
            account_move(monitor, process, vector_last(&probes->accounts), probe->state,
                         probe->changed_at, 0, 0);
    }
    return &probes->accounts.items[use->account - 1];
}

static void add_calls(struct monitor *monitor, struct process *process, uint32_t region,
                      uint64_t calls)
{
    enum hook_group group = group_of(monitor, region);
    struct probe *probe = &process->probes.all.items[group];
    account_of(monitor, process, region, group)->seen += calls;
    probe->seen_calls += (double)calls;
    probe->calls += probe->state == PROBE_TRACED ? (double)calls : 0;
}

void probes_add_tallied(struct monitor *monitor, struct process *process, uint32_t region,
                        uint64_t calls, double cost)
{
    add_groups(&process->probes);
    process->probes.all.items[group_of(monitor, region)].seen_cost += cost;
    if (group_of(monitor, region))
        add_calls(monitor, process, region, calls);
}

// A communication runtime's transfers on files are traced whatever the thread's allowance, so only
// their group's turns can limit them.
static void charge_transfers(struct monitor *monitor, struct process *process, uint32_t region,
                             uint32_t calls)
{
    const struct def_region *def = &monitor->defs.regions.items[region];
    if (def->state != STATE_IO || !model_communicates(def->model))
        return;
    const struct governor *governor = &monitor->governor;
    double ticks = calls * TRANSFER_EVENTS * governor->prices.event_ns * governor->ticks_per_ns;
    process->probes.all.items[def->group].seen_cost += ticks;
    if (!probes_group_takes_turns(&process->probes, def->group))
        charge_credit(monitor, process, PROBE_COUNTED, ticks);
}

size_t probes_add_events(struct monitor *monitor, struct process *process,
                         const struct event_batch *batch)
{
    struct probes *probes = &process->probes;
    add_groups(probes);
    struct region_use *uses = use_of(monitor, probes, 0);
    uint32_t called[STACK_BATCH_EVENTS];
    size_t count = 0, wanted = 0;
    for (const struct event *event = batch->events; event < batch->events + batch->count; event++)
        if ((event->kind == EVENT_ENTER || event->kind == EVENT_CALL) && !uses[event->id].traced++)
            called[count++] = event->id;

    for (const uint32_t *region = called; region < called + count; region++) {
        uint32_t calls = uses[*region].traced;
        uses[*region].traced = 0;
        if (group_of(monitor, *region)) {
            add_calls(monitor, process, *region, calls);
            charge_transfers(monitor, process, *region, calls);
        }
        if (!monitor->region_origins.items[*region].file)
            continue;
        struct probe *probe = function_probe(monitor, probes, *region);
        probe->calls += calls;
        wanted += probe->state == PROBE_TRACED ? calls : 0;
    }
    return wanted;
}

void probes_add_sample(struct probes *probes, uint32_t region)
{
    uint32_t probe = region < probes->uses.count ? probes->uses.items[region].probe : 0;
    probes->samples++;
    if (probe)
        probes->all.items[probe - 1].samples++;
}

bool probes_were_limited(const struct probes *probes, uint32_t region)
{
    uint32_t probe = region < probes->uses.count ? probes->uses.items[region].probe : 0;
    return probe && probes->all.items[probe - 1].account;
}

bool probes_are_limited(const struct probes *probes, uint32_t region)
{
    uint32_t probe = region < probes->uses.count ? probes->uses.items[region].probe : 0;
    return probe && probes->all.items[probe - 1].state != PROBE_TRACED;
}

static bool is_lever_of(const struct monitor *monitor, const struct stub_request *request,
                        enum hook_group group)
{
    return request->kind == STUB_WRAPPER && !request->refusal &&
           monitor->hooks.items[request->id].group == group;
}

static void find_levers(struct monitor *monitor, struct process *process, struct probe *probe)
{
    struct region_origin origin = monitor->region_origins.items[probe->region];
    enum hook_group group = (enum hook_group)(probe - process->probes.all.items);
    probe->first_lever = process->levers.all.count;
    VECTOR_EACH (module, &process->modules) {
        const struct module_plan *plan = module->unloaded_at_step ? NULL : module->plan;
        if (plan && probe->region && module->file == origin.file) {
            const struct function *functions;
            binary_functions(origin.file->binary, &functions);
            size_t request = map_get(&plan->request_by_address, functions[origin.function].address);
            if (request && !plan->requests.items[request - 1].refusal)
                lever_add(process, module, request - 1);
        } else if (plan && !probe->region && module->runtimes) {
            VECTOR_EACH (request, &plan->requests)
                if (is_lever_of(monitor, request, group))
                    lever_add(process, module, request - plan->requests.items);
        }
    }
    probe->lever_count = process->levers.all.count - probe->first_lever;
}

#define EACH_LEVER(index, probe)                \
    for (uint32_t index = (probe)->first_lever; \
         index < (probe)->first_lever + (probe)->lever_count; index++)

struct lever_survey {
    size_t pending, stuck, gone, taps, dear, kinds[GATE_NEVER + 1];
};

static struct lever_survey survey(const struct process *process, const struct probe *probe)
{
    struct lever_survey found = {0};
    EACH_LEVER (index, probe) {
        const struct lever *lever = &process->levers.all.items[index];
        found.pending += lever->pending;
        found.stuck += lever->stuck;
        found.gone += lever->gone;
        found.taps += lever->tap != 0;
        found.dear += lever->is_dear && !lever->tap;
        found.kinds[lever->kind]++;
    }
    return found;
}

static void take_traits(struct probe *probe, struct lever_survey levers)
{
    probe->best = levers.taps ? PROBE_COUNTED : PROBE_TRACED;
    probe->is_dear = probe->region && levers.dear;
    probe->is_shunted = probe->region && levers.kinds[GATE_SHUNT];
}

static void move(struct monitor *monitor, struct process *process, struct probe *probe,
                 enum probe_state state, uint64_t now, double lasted)
{
    struct probes *probes = &process->probes;
    uint32_t index = probe - probes->all.items;
    probes_skip_silence(process, now);
    if (!probe->region)
        gaps_note_group(process, index, probe->state, state, now);
    probes->in_turns += (state == PROBE_TURNS) - (probe->state == PROBE_TURNS);
    probe->state = state;
    probe->changed_at = now;
    probe->window_rate = probe->rate;
    if (probe->region) {
        account_move(monitor, process, &probes->accounts.items[probe->account - 1], state, now,
                     probe->rate, lasted);
        return;
    }
    double seen = 0;
    VECTOR_EACH (account, &probes->accounts)
        seen += account->probe == index ? (double)account->seen : 0;
    VECTOR_EACH (account, &probes->accounts)
        if (account->probe == index && account->region)
            account_move(monitor, process, account, state, now,
                         probe->rate * (double)account->seen / fmax(seen, 1), lasted);
}

void probe_change(struct monitor *monitor, struct process *process, struct probe *probe,
                  enum probe_state state, bool may_shunt, uint64_t now)
{
    struct probes *probes = &process->probes;
    if (!probe->lever_count)
        find_levers(monitor, process, probe);
    if (!probe->lever_count || (!probe->account && probes->accounts.count >= RING_COUNTERS)) {
        probe->worst = probe->state;
        return;
    }
    if (probe->region && !probe->account)
        probe->account = account_of(monitor, process, probe->region, probe - probes->all.items) -
                         probes->accounts.items + 1;
    if (!probe->account) { // a group's hooks share a counter, which is no region's
        vector_push(&probes->accounts, (struct account){0});
        probe->account = probes->accounts.count;
    }
    if (!probe->region && state == PROBE_TRACED)
        process->channel->comebacks[probe - probes->all.items]++;
    probe->demotions += state > probe->state && probe->demotions < UINT8_MAX;
    EACH_LEVER (lever, probe) {
        if (state == PROBE_TURNS)
            lever_take_out(process, lever, probe->account - 1, may_shunt || !probe->region);
        else if (state == PROBE_COUNTED)
            lever_count(process, lever, probe->account - 1);
        else
            lever_trace(process, lever);
    }
    take_traits(probe, survey(process, probe));
    probe->leaving = state == PROBE_TURNS;
    if (!probe->leaving)
        move(monitor, process, probe, state, now, 0);
}

void probe_park(struct monitor *monitor, struct process *process, struct probe *probe, uint64_t now)
{
    probe->is_parked = true;
    move(monitor, process, probe, PROBE_OUT, now, 0);
}

void probe_steer(struct process *process, const struct probe *probe, enum fork_way way)
{
    EACH_LEVER (lever, probe)
        lever_steer(process, lever, way);
}

void probe_swing(struct process *process, const struct probe *probe, bool open)
{
    EACH_LEVER (lever, probe)
        lever_swing(process, lever, open);
}

bool probe_is_set(const struct process *process, const struct probe *probe)
{
    EACH_LEVER (index, probe) {
        const struct lever *lever = &process->levers.all.items[index];
        if (!lever->is_set && !lever->gone && lever->kind != GATE_NEVER)
            return false;
    }
    return true;
}

static void settle(struct monitor *monitor, struct process *process, struct probe *probe,
                   uint64_t time)
{
    struct lever_survey levers = survey(process, probe);
    if (levers.pending || probe->state == PROBE_OUT)
        return;
    take_traits(probe, levers);
    bool leaving = probe->leaving;
    probe->leaving = false;
    if (levers.kinds[GATE_LOST]) {
        move(monitor, process, probe, PROBE_OUT, time, 0);
        monitor_note(monitor, NOTE_MISSING, "%s",
                     process->levers.memory_fd > 0
                         ? "some hot functions could not take turns, so their counts stop where "
                           "their probes came out"
                         : "this system does not let Weft write to /proc/PID/mem, so the hottest "
                           "functions and calls could not take turns, and their counts stop where "
                           "their probes came out");
    } else if (levers.kinds[GATE_NEVER] == probe->lever_count) {
        probe->worst = levers.stuck || !probe->region ? PROBE_TRACED : PROBE_COUNTED;
        if (probe->state > probe->worst)
            move(monitor, process, probe, probe->worst, time, 0);
        monitor_note(monitor, NOTE_INFO,
                     "some hot probes could not be taken out, so the run may have exceeded its "
                     "budget");
    } else if (leaving && probe->pin == PIN_OFF) {
        probe_park(monitor, process, probe, time);
    } else if (leaving) {
        move(monitor, process, probe, PROBE_TURNS, time, probe->recent / fmax(probe->rate, 1e-12));
        if (probe == &process->probes.all.items[GROUP_HEAP])
            heap_turns_begin(monitor, process, probes_progress(&process->probes, time));
    }
}

void probes_settle(struct monitor *monitor, struct process *process, uint64_t time)
{
    process->levers.has_news = false;
    VECTOR_EACH (probe, &process->probes.all)
        if (probe->lever_count)
            settle(monitor, process, probe, time);
}

void probes_report(struct monitor *monitor, struct process *process, uint64_t now, bool finally)
{
    probes_skip_silence(process, now);
    VECTOR_EACH (account, &process->probes.accounts) {
        if (!account->row && account->state == PROBE_COUNTED && account->seen)
            add_row(monitor, process, account, account->since);
        if (account->row)
            update_row(monitor, process, account, now);
        // A live report needs the estimates, and for how long a probe has been out.
        if (account->row && (finally || account->state >= PROBE_TURNS ||
                             process->probes.accounts.count <= FEW_ACCOUNTS))
            defs_touch(&monitor->defs, DEFS_PROBE, account->row);
    }
}

void probes_inherit(struct monitor *monitor, struct process *child, const struct process *parent,
                    uint64_t time)
{
    const struct probes *from = &parent->probes;
    struct probes *probes = &child->probes;
    probes->skipped_until = time;
    vector_extend(&probes->uses, from->uses.count);
    VECTOR_EACH (each, &from->all) {
        struct probe probe = *each;
        probe.changed_at = time;
        probe.calls = probe.recent = probe.samples = probe.demotions = 0;
        vector_push(&probes->all, probe);
        if (probe.region)
            probes->uses.items[probe.region].probe = probes->all.count;
        if (probe.state == PROBE_TURNS)
            probe_swing(child, &probe, false);
        if (!probe.region)
            gaps_note_group(child, probes->all.count - 1, PROBE_TRACED, probe.state, time);
    }
    probes->in_turns = from->in_turns;
    child->heap.turns.covered_until = (double)time;
    VECTOR_EACH (each, &from->accounts) {
        vector_push(&probes->accounts,
                    (struct account){.region = each->region, .probe = each->probe});
        if (!each->region)
            continue;
        probes->uses.items[each->region].account = probes->accounts.count;
        // A counted function needs a row only once it is called, and most children soon exec.
        struct account *account = vector_last(&probes->accounts);
        account->since = time;
        if (each->state == PROBE_COUNTED)
            account->state = PROBE_COUNTED;
        account_move(monitor, child, account, each->state, time, 0, -1);
    }
}

void probes_forget_unloaded(struct monitor *monitor, struct process *process, uint64_t now)
{
    VECTOR_EACH (probe, &process->probes.all) {
        if (!probe->lever_count || survey(process, probe).gone < probe->lever_count)
            continue;
        move(monitor, process, probe, PROBE_TRACED, now, 0);
        probe->lever_count = 0;
        probe->leaving = false;
        probe->worst = PROBE_TURNS;
        take_traits(probe, survey(process, probe));
    }
}

void probes_fini(struct probes *probes)
{
    vector_fini(&probes->all);
    vector_fini(&probes->accounts);
    vector_fini(&probes->uses);
}
