// Probes that the user has switched on or off. They change state as the governor's do, so the
// recording knows for how long each one's calls went unseen.
#include "monitor/control.h"

#include "monitor/planner.h"

size_t pins_count(struct monitor *monitor, const struct pin_rule *rule)
{
    WEFT_SCOPED(map_fini) struct map found = {0}; // a file can have several plans
    VECTOR_EACH (file, &monitor->files)
        VECTOR_EACH (plan, &(*file)->plans)
            VECTOR_EACH (request, &(*plan)->requests)
                if (request->kind == STUB_PROBE && !request->refusal &&
                    choice_names(&rule->choice, (*file)->binary,
                                 request->id - (*file)->first_function))
                    map_put(&found, request->id, 1);
    return found.count;
}

static enum pin pin_of(const struct monitor *monitor, const struct probe *probe)
{
    struct region_origin origin = monitor->region_origins.items[probe->region];
    for (size_t i = monitor->control.rules.count; i--;) {
        const struct pin_rule *rule = &monitor->control.rules.items[i];
        if (choice_names(&rule->choice, origin.file->binary, origin.function))
            return rule->pin;
    }
    return PIN_NONE;
}

static void enforce(struct monitor *monitor, struct process *process, struct probe *probe,
                    uint64_t now)
{
    if (probe->leaving || (probe->state == PROBE_OUT && !probe->is_parked))
        return;
    if (probe->pin == PIN_OFF) {
        if (probe->state == PROBE_TRACED && probe->worst > PROBE_TRACED)
            probe_change(monitor, process, probe, PROBE_COUNTED, false, now);
        if (probe->state == PROBE_COUNTED && probe->worst > PROBE_COUNTED)
            probe_change(monitor, process, probe, PROBE_TURNS, true, now);
        else if (probe->state == PROBE_TURNS)
            probe_park(monitor, process, probe, now);
        return;
    }
    if (probe->is_parked || (probe->pin == PIN_ON && probe->state == PROBE_TURNS))
        probe_change(monitor, process, probe, PROBE_COUNTED, false, now);
    probe->is_parked = false;
    if (probe->pin != PIN_ON)
        return;
    if (probe->state > probe->best)
        probe_change(monitor, process, probe, probe->best, false, now);
    probe->worst = probe->best;
}

void pins_enforce(struct monitor *monitor)
{
    VECTOR_EACH (each, &monitor->living) {
        struct process *process = *each;
        struct probes *probes = &process->probes;
        if (!process->def || process->window.is_open)
            continue;
        for (; process->pins_known < probes->all.count; process->pins_known++) {
            struct probe *probe = &probes->all.items[process->pins_known];
            enum pin pin = probe->region ? pin_of(monitor, probe) : PIN_NONE;
            if (probe->pin == PIN_ON && pin != PIN_ON)
                probe->worst = PROBE_TURNS;
            probe->demotions = pin == probe->pin ? probe->demotions : 0;
            probe->pin = pin;
        }
        uint64_t now = clock_ticks(monitor->clock);
        VECTOR_EACH (probe, &probes->all)
            if (probe->pin || probe->is_parked)
                enforce(monitor, process, probe, now);
    }
}
