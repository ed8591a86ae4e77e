#include "monitor/levers.h"

#include "monitor/gates.h"
#include "monitor/planner.h"

#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#define HOST_REACH (UINT64_C(1) << 29) // leaves a module of 1 GiB within a jump's reach
#define KEPT_ORDERS 4096               // for a child, which asks straight after the fork

static struct module *module_of(const struct process *process, const struct lever *lever)
{
    VECTOR_EACH (module, &process->modules)
        if (module->loaded_at_step == lever->loaded_at_step && !module->unloaded_at_step)
            return module;
    return NULL;
}

static struct probe_place place_of(const struct module *module, const struct lever *lever)
{
    return (struct probe_place){
        module->file->binary, module->plan->plan, {module->bias, module->image}, lever->request};
}

uint32_t lever_add(struct process *process, const struct module *module, uint32_t request)
{
    vector_push(&process->levers.all, (struct lever){module->slot, module->loaded_at_step, request,
                                                     .wants_open = true, .is_set = true});
    return process->levers.all.count - 1;
}

static struct logged_order new_order(struct levers *levers, uint32_t index, enum order_kind kind)
{
    struct lever *lever = &levers->all.items[index];
    struct logged_order logged;
    memset(&logged, 0, sizeof logged); // the padding too: it is sent to another process
    logged.order.slot = lever->slot;
    logged.order.loaded_at_step = lever->loaded_at_step;
    logged.order.kind = kind;
    logged.lever = index;
    lever->pending++;
    return logged;
}

static void order_poke(struct levers *levers, uint32_t index, struct poke poke)
{
    struct logged_order logged = new_order(levers, index, ORDER_POKE);
    logged.order.poke = poke;
    logged.sequence = levers->staged_pokes.count;
    vector_push(&levers->staged_pokes, logged);
}

// The next free place for a cell; its address is 0 if there is none.
static struct cell_setup next_cell(const struct process *process, const struct module *module,
                                   uint32_t counter)
{
    bool has_room = module && module->cells_bytes + CONTROLS_MAX_CELLS * CELL_BYTES <=
                                  module->plan->cells_bytes;
    return (struct cell_setup){has_room ? module->image - module->cells_bytes - CELL_BYTES : 0,
                               counter, process->agent.self_offset, process->agent.thunks};
}

static void order_cell(struct levers *levers, uint32_t index, uint64_t address, const uint8_t *code)
{
    struct logged_order logged = new_order(levers, index, ORDER_CELL);
    logged.order.address = address;
    memcpy(logged.order.cell, code, CELL_BYTES);
    vector_push(&levers->log, logged);
}

static void order_pages(struct levers *levers, uint32_t index, const uint64_t pages[2])
{
    for (size_t i = 0; i < 2 && pages[i]; i++) {
        struct logged_order logged = new_order(levers, index, ORDER_PAGE);
        logged.order.address = pages[i];
        vector_push(&levers->log, logged);
    }
}

static void make_cell(struct process *process, uint32_t index, uint32_t counter)
{
    struct levers *levers = &process->levers;
    struct lever *lever = &levers->all.items[index];
    struct module *module = module_of(process, lever);
    struct cell_setup setup;
    struct controls controls;
    do {
        setup = next_cell(process, module, counter);
        lever->stuck = !setup.address;
        if (lever->stuck) {
            lever->kind = GATE_NEVER;
            levers->has_news = true;
            return;
        }
        module->cells_bytes += CELL_BYTES;
    } while (!controls_make(place_of(module, lever), setup, &controls));

    lever->counter = counter;
    lever->cell = setup.address;
    lever->retrace = controls.retrace;
    lever->restore = controls.restore;
    lever->shunt = controls.shunt;
    lever->is_dear = controls.is_dear;
    module->cells_bytes += (controls.cell_count - 1) * CELL_BYTES;
    for (size_t i = 0; i < controls.cell_count; i++)
        order_cell(levers, index, setup.address - i * CELL_BYTES, controls.cells[i]);
    lever->way = lever->wanted_way = controls.cell_count > 1 ? FORK_WRAP : 0;
    order_poke(levers, index, controls.to_cell);
}

static void unset(struct levers *levers, struct lever *lever)
{
    if (!lever->is_listed)
        vector_push(&levers->unset, (uint32_t)(lever - levers->all.items));
    lever->is_listed = true;
    lever->is_set = false;
}

void lever_swing(struct process *process, uint32_t index, bool open)
{
    struct lever *lever = &process->levers.all.items[index];
    if (lever->wants_open != open || !lever->is_set)
        unset(&process->levers, lever);
    lever->wants_open = open;
}

void lever_steer(struct process *process, uint32_t index, enum fork_way way)
{
    struct lever *lever = &process->levers.all.items[index];
    if (lever->wanted_way && lever->wanted_way != way) {
        lever->wanted_way = way;
        unset(&process->levers, lever);
    }
}

void lever_count(struct process *process, uint32_t index, uint32_t counter)
{
    struct lever *lever = &process->levers.all.items[index];
    if (!lever->cell)
        make_cell(process, index, counter);
    else if (lever->traces)
        order_poke(&process->levers, index, poke_reversed(lever->retrace));
    lever->traces = false;
    lever_swing(process, index, true);
}

void lever_trace(struct process *process, uint32_t index)
{
    struct lever *lever = &process->levers.all.items[index];
    if (lever->retrace.size && !lever->traces)
        order_poke(&process->levers, index, lever->retrace);
    lever->traces = lever->retrace.size;
    lever_steer(process, index, FORK_WRAP);
    lever_swing(process, index, true);
}

static void use_shunt(struct levers *levers, struct lever *lever)
{
    lever->kind = lever->shunt.size && levers->memory_fd > 0 ? GATE_SHUNT : GATE_NEVER;
    lever->gate.opening = poke_reversed(lever->shunt);
    lever->tap = 0;
    unset(levers, lever);
}

// A function that has a tap is never traced again, but a dear one's estimate would be the worse.
static bool order_true_gate(struct process *process, uint32_t index)
{
    struct levers *levers = &process->levers;
    struct lever *lever = &levers->all.items[index];
    struct module *module = module_of(process, lever);
    struct probe_place place = place_of(module, lever);
    struct cell_setup tap = next_cell(process, module, lever->counter);
    struct gate gates[2 * GATE_MAX_CHOICES];
    size_t count = controls_find_gates(place, gates);
    count += tap.address ? controls_find_taps(place, gates + count) : 0;
    struct landing_wish wish = {lever->cell, tap.address, lever->is_dear};
    uint64_t pages[2];
    const struct gate *gate = landings_choose(process, gates, count, wish, pages);
    if (!gate)
        return false;
    lever->gate = *gate;
    order_pages(levers, index, pages);
    if (gate->taps) {
        uint8_t code[CELL_BYTES];
        controls_make_tap(place, gate, tap, code);
        order_cell(levers, index, tap.address, code);
        module->cells_bytes += CELL_BYTES;
        lever->tap = tap.address;
    }
    return true;
}

void lever_take_out(struct process *process, uint32_t index, uint32_t counter, bool may_shunt)
{
    struct levers *levers = &process->levers;
    struct lever *lever = &levers->all.items[index];
    if (!lever->cell)
        make_cell(process, index, counter);
    levers->has_news = true;
    lever_swing(process, index, false);
    if (lever->kind != GATE_NOT_YET)
        return;
    bool can_swing = levers->memory_fd > 0;
    if (lever->stuck || lever->gone || !lever->shunt.size) {
        lever->kind = GATE_NEVER;
    } else if (lever->restore.size && can_swing && order_true_gate(process, index)) {
        lever->kind = GATE_TRUE;
        lever->is_set = true; // the restored bytes are the closed gate
        order_poke(levers, index, lever->restore);
    } else if (can_swing && (may_shunt || !lever->restore.size)) {
        use_shunt(levers, lever);
    } else {
        lever->kind = GATE_LOST;
        order_poke(levers, index, lever->restore.size ? lever->restore : lever->shunt);
    }
}

// A module with no stubs has no room for cells, but the C library is near and is never unloaded.
static struct module *find_host(const struct process *process, const struct module *module)
{
    VECTOR_EACH (host, &process->modules) {
        bool stays = host == module ||
                     (host->file && !strncmp(binary_info(host->file->binary)->name, "libc.so", 7));
        uint64_t start = module->bias + binary_info(module->file->binary)->start;
        if (stays && host->plan && !host->unloaded_at_step && host->plan->cells_bytes &&
            host->image - start + HOST_REACH < 2 * HOST_REACH)
            return host;
    }
    return NULL;
}

// Keeps the taps that write a jump's opcode, lie inside the function, and meet no other patch.
static size_t keep_plain_taps(const struct process *process, uint64_t end, struct gate *gates,
                              size_t count)
{
    size_t kept = 0;
    for (const struct gate *gate = gates; gate < gates + count; gate++) {
        const struct poke *opening = &gate->opening;
        uint8_t live[POKE_MAX_BYTES];
        if (memcmp(opening->before, opening->after, 2) != 0 &&
            opening->address + opening->size <= end &&
            pread(process->levers.memory_fd, live, opening->size, (off_t)opening->address) ==
                opening->size &&
            !memcmp(live, opening->before, opening->size))
            gates[kept++] = *gate;
    }
    return kept;
}

bool lever_add_tap(struct process *process, const struct module *module, size_t function,
                   uint32_t counter, uint32_t *index)
{
    struct levers *levers = &process->levers;
    struct binary *binary = module->file->binary;
    const struct function *functions;
    binary_functions(binary, &functions);
    struct stub_request request = {.address = functions[function].address, .kind = STUB_PROBE};
    struct module *host = find_host(process, module);
    struct cell_setup cell = next_cell(process, host, counter);
    if (!cell.address || levers->memory_fd <= 0 ||
        (module->plan && map_get(&module->plan->request_by_address, request.address)))
        return false;
    struct plan *plan = plan_new(binary, &request, 1);
    struct probe_place place = {binary, plan, {module->bias, host->image}, 0};
    struct gate gates[GATE_MAX_CHOICES];
    size_t count = request.refusal ? 0 : controls_find_taps(place, gates);
    count = keep_plain_taps(process, module->bias + request.address + functions[function].size,
                            gates, count);
    uint64_t pages[2];
    const struct gate *gate =
        landings_choose(process, gates, count, (struct landing_wish){0, cell.address, true}, pages);
    if (gate) {
        uint8_t code[CELL_BYTES];
        controls_make_tap(place, gate, cell, code);
        *index = lever_add(process, host, 0);
        order_pages(levers, *index, pages);
        order_cell(levers, *index, cell.address, code);
        host->cells_bytes += CELL_BYTES;
        // The orders are for the host, but the lever goes with the function's own module.
        struct lever *lever = &levers->all.items[*index];
        *lever =
            (struct lever){module->slot,       module->loaded_at_step, .pending = lever->pending,
                           .counter = counter, .tap = cell.address,    .gate = *gate,
                           .kind = GATE_TRUE,  .is_lent = true,        .is_set = true};
    }
    plan_free(plan);
    return gate;
}

// The agent makes a page writable once for all the pokes in it.
static int by_address_then_sequence(const void *left, const void *right)
{
    const struct logged_order *a = left, *b = right;
    if (a->order.poke.address != b->order.poke.address)
        return a->order.poke.address < b->order.poke.address ? -1 : 1;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

static struct logged_order *logged_at(const struct levers *levers, uint32_t number)
{
    return &levers->log.items[number - levers->log_first];
}

bool levers_commit(struct process *process)
{
    struct levers *levers = &process->levers;
    vector_sort(&levers->staged_pokes, by_address_then_sequence);
    VECTOR_EACH (logged, &levers->staged_pokes)
        vector_push(&levers->log, *logged);
    vector_fini(&levers->staged_pokes);
    landings_end_batch(&levers->landings);

    uint32_t end = levers->log_first + levers->log.count, before = levers->given;
    for (; levers->given != end && levers->given - levers->settled < CHANNEL_ORDERS;
         levers->given++)
        process->channel->orders[levers->given % CHANNEL_ORDERS] =
            logged_at(levers, levers->given)->order;
    if (levers->given != before)
        process->channel->orders_given = levers->given;
    if (levers->unset.count)
        gates_set(process);
    return !levers->unset.count;
}

static void settle(struct levers *levers, const struct logged_order *logged, bool failed)
{
    struct lever *lever = &levers->all.items[logged->lever];
    const struct order *order = &logged->order;
    lever->pending--;
    if (order->kind == ORDER_PAGE) {
        landings_settle(&levers->landings, order->address, !failed);
    } else if (failed && order->kind == ORDER_POKE && !lever->stuck && lever->restore.size &&
               !memcmp(order->poke.after, lever->restore.after, POKE_MAX_BYTES)) {
        lever->restore.size = 0;
        use_shunt(levers, lever);
    } else if (failed) {
        lever->stuck = true;
        lever->kind = GATE_NEVER;
    }
}

bool levers_settle(struct process *process)
{
    struct levers *levers = &process->levers;
    const struct channel *channel = process->channel;
    uint32_t taken = channel->orders_taken;
    if (taken == levers->settled || taken - levers->settled > levers->given - levers->settled)
        return false;
    for (; levers->settled != taken; levers->settled++)
        settle(levers, logged_at(levers, levers->settled),
               channel->orders[levers->settled % CHANNEL_ORDERS].failed);

    if (levers->settled - levers->log_first > 2 * KEPT_ORDERS) {
        uint32_t old = levers->settled - levers->log_first - KEPT_ORDERS;
        levers->log.count -= old;
        levers->log_first += old;
        memmove(levers->log.items, levers->log.items + old,
                levers->log.count * sizeof *levers->log.items);
    }
    return true;
}

void levers_open_memory(struct process *process)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/mem", process->pid);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    // Some kernels open the file and refuse to write code. Nothing ever runs this byte.
    uint8_t byte;
    off_t unused = (off_t)process->agent.thunks;
    if (fd >= 0 && (pread(fd, &byte, 1, unused) != 1 || pwrite(fd, &byte, 1, unused) != 1)) {
        close(fd);
        fd = -1;
    }
    process->levers.memory_fd = fd;
}

void levers_forget_module(struct process *process, const struct module *module)
{
    VECTOR_EACH (lever, &process->levers.all) {
        if (lever->gone || lever->loaded_at_step != module->loaded_at_step)
            continue;
        lever->gone = true;
        if (lever->kind == GATE_TRUE) // loaded again, it will need the same place
            landings_release(&process->levers.landings, &lever->gate, lever_target(lever));
    }
}

void levers_inherit(struct process *child, const struct process *parent, uint32_t orders_done)
{
    const struct levers *from = &parent->levers;
    struct levers *levers = &child->levers;
    uint32_t skipped = orders_done - from->log_first;
    landings_inherit(&levers->landings, &from->landings);
    VECTOR_EACH (lever, &from->all) {
        struct lever copy = *lever;
        copy.pending = 0;
        copy.landed = copy.is_listed = false;
        copy.way = 0;
        copy.wants_open &= !copy.is_lent;
        // Without the orders that it missed, nothing is known of the child's code.
        copy.gone = !module_of(child, lever) || skipped > from->log.count;
        if (levers->memory_fd < 0 && (copy.kind == GATE_TRUE || copy.kind == GATE_SHUNT))
            copy.kind = GATE_LOST;
        vector_push(&levers->all, copy);
        unset(levers, vector_last(&levers->all));
    }
    for (size_t i = skipped; i < from->log.count; i++) {
        const struct logged_order *logged = &from->log.items[i];
        vector_push(&levers->log, *logged);
        levers->all.items[logged->lever].pending++;
        if (logged->order.kind == ORDER_PAGE)
            map_put(&levers->landings.pages, logged->order.address, PAGE_ORDERED);
    }
}

void levers_fini(struct levers *levers)
{
    vector_fini(&levers->all);
    vector_fini(&levers->log);
    vector_fini(&levers->unset);
    landings_fini(&levers->landings);
}
