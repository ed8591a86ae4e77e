// A sample holds only the top of the stack. The stream's open regions give the traced functions
// beyond that, so a stack that is cut short lacks only untraced ones.
#include "monitor/sample_events.h"

#include "monitor/files.h"
#include "monitor/memory/loads.h"
#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/planner.h"
#include "monitor/search/search.h"

#include <math.h>
#include <sys/uio.h>

struct binary *sample_agent_at(struct monitor *monitor, const struct process *process,
                               uint64_t address)
{
    struct binary *agent = files_agent(monitor);
    return agent && address - process->agent.bias < binary_info(agent)->code_end ? agent : NULL;
}

static bool is_in_stubs(const struct process *process, uint64_t address)
{
    VECTOR_EACH (module, &process->modules)
        if (module->plan && module->plan->plan && !module->unloaded_at_step &&
            address - (module->image - module->cells_bytes) <
                module->cells_bytes + plan_shape(module->plan->plan).image_bytes)
            return true;
    return landings_state(&process->levers.landings, address, 1) == PAGE_MAPPED;
}

uint64_t sample_true_return(struct process *process, uint64_t address)
{
    const struct agent_place *agent = &process->agent;
    uint64_t index = agent->stride ? (address - agent->thunks) / agent->stride : UINT64_MAX;
    if (index >= agent->thunk_count)
        return address;
    uint64_t found = map_get(&process->thunk_returns, index);
    struct iovec here = {&found, sizeof found};
    struct iovec there = {(void *)(agent->slots + index * agent->stride), sizeof found};
    if (!found && process_vm_readv(process->pid, &here, 1, &there, 1, 0) > 0 && found)
        map_put(&process->thunk_returns, index, found);
    return found;
}

static void add_function(struct walk *walk, uint32_t region, uint64_t address)
{
    for (size_t i = 0; i < walk->count; i++)
        if (walk->functions[i] == region)
            return;
    walk->addresses[walk->count] = address;
    if (region)
        walk->functions[walk->count++] = region;
}

void sample_unwind(struct monitor *monitor, struct process *process,
                   const struct timer_sample *sample, bool in_traced_call, struct walk *walk)
{
    struct frame_registers frame = sample->registers;
    enum caller_step step = CALLER_FOUND;
    for (size_t depth = 0; step == CALLER_FOUND && depth < WALK_MAX_FRAMES; depth++) {
        // A caller is inside its call instruction, not after it.
        uint64_t address = depth ? sample_true_return(process, frame.pc) - 1 : frame.pc;
        const struct module *module = modules_find_sampled(monitor, process, address);
        struct binary *agent = module ? NULL : sample_agent_at(monitor, process, address);
        if (depth && !walk->call && !in_traced_call) {
            walk->call = (uint32_t)map_get(&process->summed_calls, address + 1);
            add_function(walk, walk->call, address);
        }
        if (module) {
            address -= module->bias;
            add_function(walk, names_function_at(monitor, module->file, address),
                         address + module->bias);
            walk->starts_in_function |= !depth && walk->count;
            step = binary_find_caller(module->file->binary, address, &sample->stack, &frame);
        } else if (agent) {
            step = binary_find_caller(agent, address - process->agent.bias, &sample->stack, &frame);
        } else {
            step = CALLER_UNKNOWN;
        }
    }
    walk->whole = step == CALLER_NONE;
}

// How many of the walk's functions, from the innermost, lie inside the innermost traced one.
static size_t count_inside_traced(const struct monitor *monitor, const struct stream *stream,
                                  const struct walk *walk)
{
    const struct frame *open = vector_last(&stream->stack.open);
    while (open->region && !monitor->region_origins.items[open->region].file)
        open--;
    size_t count = 0;
    while (count < walk->count && walk->functions[count] != open->region)
        count++;
    return count;
}

void sample_put_events(struct monitor *monitor, struct stream *stream,
                       const struct timer_sample *sample, uint64_t time)
{
    struct process *process = stream->process;
    uint64_t pc = sample->registers.pc;
    const struct module *module = modules_find_sampled(monitor, process, pc);
    struct walk walk = {.whole = true};
    uint32_t function = 0, site = 0;
    // pthread_spin_lock's loop is so short that part of it has moved into its stub.
    struct def_region open = monitor->defs.regions.items[vector_last(&stream->stack.open)->region];
    bool waits = open.state == STATE_SYNC;
    bool in_stubs = !module && !waits && is_in_stubs(process, pc);
    bool is_wefts = in_stubs || (!module && sample_agent_at(monitor, process, pc));
    if (is_wefts) {
        function = names_pause(monitor);
    } else {
        sample_unwind(monitor, process, sample, model_communicates(open.model), &walk);
        search_take_sample(monitor, stream, &walk);
        function = module ? names_function_at(monitor, module->file, pc - module->bias) : 0;
        site = function ? names_line_site(monitor, module->file, pc - module->bias) : 0;
        // In a runtime the thread may be in a wait, whose beginning it has yet to write.
        if (!module || !module->runtimes || module == process->modules.items)
            stack_advance(&stream->stack, time);
    }

    loads_take_sample(monitor, stream, sample, is_wefts);
    tasks_sample(monitor, stream, sample->registers.sp, time, walk.functions, walk.count);
    probes_add_sample(&process->probes, function);
    size_t inside = count_inside_traced(monitor, stream, &walk);
    for (size_t i = 0; i < walk.count; i++) {
        uint64_t fields[] = {walk.functions[i],
                             i < inside &&
                                 (walk.functions[i] == walk.call ||
                                  probes_were_limited(&process->probes, walk.functions[i]))};
        if (walk.functions[i] != function)
            stack_put_record(&stream->stack, EVENT_SAMPLE_CALLER, fields, COUNT_OF(fields));
    }
    const struct governor *governor = &monitor->governor;
    double ticks = governor->ticks_per_ns * (double)stream->sampler.period_ns;
    process->governor.cells_sampled += in_stubs ? ticks * process->governor.cell_reach : 0;
    uint64_t fields[] = {function,
                         site,
                         whole_number(ticks),
                         !walk.whole,
                         whole_number(ticks * fmax(stream->sampler.stretch, 1)),
                         inside && probes_were_limited(&process->probes, function)};
    stack_put_record(&stream->stack, EVENT_SAMPLE, fields, COUNT_OF(fields));
    ledger_charge(&stream->ledger, COST_SAMPLES,
                  governor->ticks_per_ns * governor->prices.sample_ns);
}
