#include "monitor/requests.h"

#include "monitor/drain.h"
#include "monitor/files.h"
#include "monitor/memory/loads.h"
#include "monitor/modules.h"
#include "monitor/order/order.h"
#include "monitor/process.h"
#include "monitor/procfs.h"
#include "monitor/program.h"
#include "monitor/variables.h"

#include <errno.h>
#include <signal.h>

#define MAX_RUNTIMES 64 // one bit each
#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

#define TAKE_ROWS(rows, wanted, in)                                \
    ((rows)->items = take_rows(in, wanted, sizeof *(rows)->items), \
     (rows)->count = (rows)->items ? (wanted) : 0)

// A row's alignment is its size.
static void *take_rows(struct cursor *in, size_t count, size_t row_bytes)
{
    const uint8_t *bytes = cursor_bytes(in, count * row_bytes);
    void *rows = bytes && count ? aligned_alloc(row_bytes, count * row_bytes) : NULL;
    return rows ? memcpy(rows, bytes, count * row_bytes) : NULL;
}

static void take_catalog(struct monitor *monitor, struct catalog_request counts,
                         const uint8_t *data)
{
    if (monitor->runtimes.count || counts.runtimes > MAX_RUNTIMES)
        return;
    struct cursor in = cursor_over(data, CHANNEL_DATA_BYTES);
    TAKE_ROWS(&monitor->runtimes, counts.runtimes, &in);
    TAKE_ROWS(&monitor->hooks, counts.hooks, &in);
    TAKE_ROWS(&monitor->apis, counts.apis, &in);
    VECTOR_EACH (runtime, &monitor->runtimes) {
        TERMINATE(runtime->name);
        TERMINATE(runtime->marker);
        TERMINATE(runtime->veto);
        if (runtime->for_heap && !heap_is_hooked(monitor))
            runtime->marker[0] = '\0';
    }
    VECTOR_EACH (hook, &monitor->hooks) {
        TERMINATE(hook->symbol);
        TERMINATE(hook->runtime);
        hook->group %= GROUP_LIMIT;
    }
    VECTOR_EACH (api, &monitor->apis) {
        TERMINATE(api->name);
        api->role %= ROLE_LIMIT;
        api->model %= MODEL_LIMIT;
        api->state %= STATE_LIMIT;
        api->group %= GROUP_LIMIT;
    }
    monitor->shared.session->catalog_known = 1;
}

void requests_read_catalog(struct monitor *monitor)
{
    static const char *const sections[] = {"weft_runtimes", "weft_hooks", "weft_apis"};
    struct binary *agent = files_agent(monitor);
    size_t sizes[COUNT_OF(sections)] = {0};
    WEFT_SCOPED(buffer_fini) struct buffer rows = {0};
    for (size_t i = 0; agent && i < COUNT_OF(sections); i++) {
        const void *bytes = binary_section(agent, sections[i], &sizes[i]);
        buffer_append(&rows, bytes, sizes[i]);
    }
    vector_extend(&rows, CHANNEL_DATA_BYTES);
    take_catalog(monitor,
                 (struct catalog_request){sizes[0] / sizeof(struct runtime),
                                          sizes[1] / sizeof(struct hook),
                                          sizes[2] / sizeof(struct api)},
                 rows.items);
}

static void answer_stranger(struct monitor *monitor, uint32_t unit, struct channel *channel,
                            uint32_t kind, const union request *request)
{
    if (kind == REQUEST_CATALOG) {
        take_catalog(monitor, request->catalog, channel->data);
    } else if (kind == REQUEST_HELLO && (int)request->hello.pid > 0) {
        struct process *process = process_hello(monitor, unit, channel, &request->hello);
        monitor->units.items[unit].process = process;
        channel->reply.hello = (struct hello_reply){process->serial, process->def != 0};
    }
}

static void answer_exec(struct monitor *monitor, struct process *process, uint32_t kind,
                        const struct exec_request *request)
{
    struct channel *channel = process->channel;
    struct exec_reply *reply = &channel->reply.exec;
    reply->follow = false;
    reply->argument_bytes = 0;
    reply->wants_arguments = kind == REQUEST_EXEC && hosts_may_send(process, request->path);
    if (reply->wants_arguments)
        return;
    WEFT_SCOPED(buffer_fini) struct buffer changed = {0};
    if (kind == REQUEST_ARGUMENTS && request->argument_bytes <= CHANNEL_DATA_BYTES) {
        WEFT_SCOPED(buffer_fini) struct buffer text = {0};
        buffer_append(&text, channel->data, request->argument_bytes);
        WEFT_SCOPED(words_fini) struct words words = words_split((char *)text.items, text.count);
        if (hosts_send(monitor, process, request->path, words.items, &changed) &&
            changed.count <= CHANNEL_DATA_BYTES)
            reply->argument_bytes = changed.count;
    }
    // A remote shell is not followed: what it starts has another monitor.
    if (reply->argument_bytes)
        memcpy(channel->data, changed.items, changed.count);
    else
        program_inspect(monitor, request, reply);
    if ((int)request->pid > 0)
        process_expect(monitor, (int)request->pid, reply->follow);
}

static void answer(struct monitor *monitor, struct process *process, uint32_t kind,
                   union request *request)
{
    struct channel *channel = process->channel;
    switch (kind) {
    case REQUEST_LOAD:
        TERMINATE(request->load.names);
        for (uint32_t i = 0; i < request->load.count && i < CHANNEL_LOADS; i++) {
            const struct load_request *load = &request->load.modules[i];
            modules_load(monitor, process, load, request->load.names + load->name_at % PATH_MAX,
                         &channel->reply.loads[i]);
        }
        loads_after_load(monitor, process);
        break;
    case REQUEST_FETCH:
        modules_fetch(monitor, process, &request->fetch, channel->data);
        break;
    case REQUEST_PATCH_FAILED:
        modules_patch_failed(monitor, process, &request->failure);
        break;
    case REQUEST_UNLOAD:
        drain_process(monitor, process); // its events may name addresses in that module
        modules_unload(monitor, process, request->unloaded_slot);
        loads_after_load(monitor, process);
        break;
    case REQUEST_THREAD:
        if (process->def)
            drain_process(monitor, process);
        break;
    case REQUEST_EXEC:
    case REQUEST_ARGUMENTS:
        TERMINATE(request->exec.path);
        answer_exec(monitor, process, kind, &request->exec);
        break;
    case REQUEST_EXEC_FAILED:
        process_expect_nothing(monitor, (int)request->exec.pid);
        break;
    case REQUEST_SWITCH:
        process_switch(monitor, process, request->switch_on);
        break;
    case REQUEST_ORDER:
        order_answer(monitor, process, channel->data);
        break;
    case REQUEST_VARIABLE:
        channel->reply.variable = variables_find(process, request->variable_address);
        break;
    default:
        break;
    }
}

static bool is_channel(const struct monitor *monitor, uint32_t unit)
{
    const struct unit_use *use = &monitor->units.items[unit];
    if (use->memory)
        return !use->process || use->process->unit == unit;
    return monitor->shared.session->units[unit] % (1 << UNIT_KIND_BITS) == UNIT_CHANNEL;
}

bool requests_serve(struct monitor *monitor)
{
    bool any = false;
    process_find_rings(monitor);
    for (uint32_t unit = 1; unit < monitor->units.count; unit++) {
        if (!is_channel(monitor, unit))
            continue;
        struct unit_use *use = &monitor->units.items[unit];
        use->memory = use->memory ? use->memory : shared_map_unit(&monitor->shared, unit);
        struct channel *channel = use->memory;
        uint32_t asked = channel ? channel->asked : 0;
        if (!channel || asked == channel->answered)
            continue;
        struct process *process = use->process;
        union request request = channel->request;
        process_find_rings(monitor); // the request may concern a thread that has only just begun
        if (process)
            answer(monitor, process, channel->kind, &request);
        else
            answer_stranger(monitor, unit, channel, channel->kind, &request);
        channel->answered = asked;
        shared_wake(&channel->answered);
        any = true;
    }
    return any;
}

void requests_free_abandoned(struct monitor *monitor)
{
    for (uint32_t unit = 1; unit < monitor->units.count; unit++) {
        struct unit_use *use = &monitor->units.items[unit];
        int pid = (int)(monitor->shared.session->units[unit] >> UNIT_KIND_BITS);
        if (use->memory && !use->process && pid > 0 && kill(pid, 0) && errno == ESRCH) {
            shared_free_unit(&monitor->shared, unit, use->memory);
            use->memory = NULL;
        }
    }
}
