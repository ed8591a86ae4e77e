#include "monitor/attach/found.h"

#include "monitor/attach/interrupted.h"
#include "monitor/modules.h"
#include "monitor/names.h"
#include "monitor/planner.h"
#include "monitor/procfs.h"
#include "monitor/stream.h"
#include "protocol/x86_64/visit.h"

#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>

#define USUAL_STACK_BYTES ((uint64_t)8 << 20)
#define MOST_STACK_BYTES ((uint64_t)64 << 30)
#define SHOWN_FRAMES 48 // the innermost and the outermost half of them

void found_init(struct found *found, struct target *target, struct process *process)
{
    *found = (struct found){target, .process = process};
    uint32_t used = (uint32_t)target_word(target, target->door.thunks_used);
    used = used < target->place.thunk_count ? used : target->place.thunk_count;
    WEFT_SCOPED(memory_drop) struct planted_thunk *slots = memory_zeroed(used + 1, sizeof *slots);
    target_read(target, target->place.slots, slots, used * sizeof *slots);
    for (uint32_t i = 1; i < used; i++)
        if (slots[i].return_address && !slots[i].unused[0])
            map_put(&found->thunks, slots[i].return_address, i);
}

void found_fini(struct found *found)
{
    VECTOR_EACH (thread, &found->threads) {
        walk_fini(&thread->walk);
        vector_fini(&thread->calls);
    }
    vector_fini(&found->threads);
    map_fini(&found->thunks);
    map_fini(&found->apis);
}

bool found_walk(struct found *found, const struct halt *halt)
{
    bool is_warm = true;
    VECTOR_EACH (thread, &halt->threads) {
        vector_push(&found->threads,
                    (struct found_thread){*thread, .walk = walk_thread(found->target, thread)});
        is_warm &= !vector_last(&found->threads)->walk.cold;
    }
    return is_warm;
}

void found_warm(const struct found *found)
{
    VECTOR_EACH (thread, &found->threads)
        walk_warm(thread->walk.cold);
}

static uint64_t function_start(const struct walk_frame *frame)
{
    const struct target_module *module = frame->module;
    ptrdiff_t index =
        module ? binary_function_at(module->binary, frame->address - module->bias) : -1;
    const struct function *functions;
    return index >= 0 && binary_functions(module->binary, &functions)
               ? module->bias + functions[index].address
               : 0;
}

// What is patched in at this address, or NULL.
static const struct stub_request *request_at(const struct process *process, uint64_t entry)
{
    const struct module *module = modules_find(process, entry);
    const struct module_plan *plan = module ? module->plan : NULL;
    size_t index = plan ? map_get(&plan->request_by_address, entry - module->bias) : 0;
    return index && !plan->requests.items[index - 1].refusal ? &plan->requests.items[index - 1]
                                                             : NULL;
}

// OpenMP's entry points that wait, and the constructs that they stand for.
static const char *construct_of(const char *symbol)
{
    static const char *const pairs[][2] = {
        {"GOMP_barrier", "omp barrier"},
        {"__kmpc_barrier", "omp barrier"},
        {"__kmpc_cancel_barrier", "omp barrier"},
        {"GOMP_loop_end", "omp implicit barrier"},
        {"GOMP_sections_end", "omp implicit barrier"},
        {"GOMP_parallel_end", "omp implicit barrier"},
        {"__kmpc_end_reduce", "omp implicit barrier"},
        {"GOMP_critical_start", "omp critical"},
        {"GOMP_critical_name_start", "omp critical"},
        {"__kmpc_critical", "omp critical"},
        {"GOMP_ordered_start", "omp ordered"},
        {"__kmpc_ordered", "omp ordered"},
        {"GOMP_taskwait", "omp taskwait"},
        {"__kmpc_omp_taskwait", "omp taskwait"},
        {"GOMP_taskgroup_end", "omp taskgroup"},
        {"__kmpc_end_taskgroup", "omp taskgroup"},
    };
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        if (!strncmp(symbol, pairs[i][0], strlen(pairs[i][0])) && !strstr(symbol, "_nowait"))
            return pairs[i][1];
    return NULL;
}

// A lock's call has one region for when it waits and one for when it does not. Returns the API plus
// one, or 0.
static uint32_t find_api(struct found *found, uint32_t hook, const struct user_regs_struct *regs)
{
    const struct monitor *monitor = found->target->monitor;
    const char *name = monitor->hooks.items[hook].symbol;
    bool waits = interrupted_restarts(regs);
    if (!strcmp(name, "syscall") && regs->orig_rax != SYS_futex)
        return 0;
    name = !strcmp(name, "syscall") ? "futex" : name;
    name +=
        !strncmp(name, "PMPI_", 5) || !strncmp(name, "pshmem_", 7) || !strncmp(name, "PARMCI_", 7);
    const char *construct = construct_of(name);
    name = construct ? construct : name;
    uint64_t key = 2 * hook + waits, best = map_get(&found->apis, key);
    for (uint32_t i = 0; !map_get(&found->apis, key) && i < monitor->apis.count; i++) {
        const struct api *api = &monitor->apis.items[i];
        if ((api->role != ROLE_CALL && !construct) || api->naming == API_NAMED ||
            strcmp(api->name, name) != 0 || api->group == GROUP_MUTEX_WAIT)
            continue;
        const struct api *other = best ? &monitor->apis.items[best - 1] : NULL;
        if (!other ||
            ((api->state != STATE_RUNNING) == waits && (other->state != STATE_RUNNING) != waits))
            best = i + 1;
    }
    map_put(&found->apis, key, best);
    return (uint32_t)best;
}

// The functions that have a probe, and inside the last of them the outermost call into a runtime.
static void choose_calls(struct found *found, struct found_thread *thread)
{
    const struct monitor *monitor = found->target->monitor;
    const struct walk_frame *frames = thread->walk.frames.items;
    struct open_call wrapped = {0};
    for (size_t i = thread->walk.frames.count; i--;) {
        const struct walk_frame *frame = &frames[i];
        uint64_t entry = frame->slot ? function_start(frame) : 0;
        if (!entry || (frame->was_interrupted && frame->pc == entry)) // its probe is yet to come
            continue;
        // A parallel body or a task need not have a probe.
        if (wrapped.api && wrapped.frame + 1 < thread->walk.frames.count &&
            monitor->apis.items[wrapped.api - 1].model == MODEL_OPENMP &&
            frame->module == frames[wrapped.frame + 1].module &&
            frame->module != frames[wrapped.frame].module)
            wrapped.api = 0;
        const struct stub_request *request = request_at(found->process, entry);
        if (!request && frame->return_address && i + 1 < thread->walk.frames.count &&
            frames[i + 1].module != frame->module) {
            request = request_at(found->process, walk_callee(found->target, frame));
            request = request && request->kind == STUB_WRAPPER ? request : NULL;
        }
        if (request && request->kind == STUB_PROBE && !request->untimed) {
            vector_push(&thread->calls, (struct open_call){i, .function = request->id});
            wrapped.api = 0;
        } else if (request && request->kind == STUB_WRAPPER && !wrapped.api) {
            wrapped =
                (struct open_call){i, .api = find_api(found, request->id, &thread->halted.regs)};
        }
    }
    if (wrapped.api--)
        vector_push(&thread->calls, wrapped);
}

// Whether the call's return will be seen.
static bool plant_thunk(struct found *found, const struct walk_frame *frame)
{
    const struct target *target = found->target;
    const struct agent_place *place = &target->place;
    if (frame->returns_to_thunk || !target_module_at(target, frame->return_address))
        return frame->returns_to_thunk;
    uint32_t index = (uint32_t)map_get(&found->thunks, frame->return_address);
    if (!index) {
        index = (uint32_t)target_word(target, target->door.thunks_used);
        if (index >= place->thunk_count ||
            !target_write(target, target->door.thunks_used, &(uint32_t){index + 1}, sizeof index) ||
            !target_write(target, place->slots + (uint64_t)index * place->stride,
                          &frame->return_address, sizeof frame->return_address))
            return false;
        map_put(&found->thunks, frame->return_address, index);
    }
    uint64_t thunk = place->thunks + (uint64_t)index * place->stride + THUNK_RETURN_AT;
    return target_write(target, frame->slot, &thunk, sizeof thunk);
}

// What a communication runtime calls in there is its own business, as it is inside a wrapper. One
// of an earlier recording may still be saying so.
static void mark_exchange(const struct target *target, const struct found_thread *thread,
                          uint64_t frame)
{
    uint64_t base = thread->halted.regs.fs_base, at = base + target->door.exchange_frame_at;
    if (!base || target_word(target, base) != base)
        return;
    uint64_t before = target_word(target, at);
    if (door_is_found_frame(before) || (frame && before <= 1))
        target_write(target, at, &(uint64_t){frame ? frame | DOOR_FOUND_FRAME : 0}, sizeof frame);
}

static bool has_communication(const struct found *found)
{
    const struct monitor *monitor = found->target->monitor;
    VECTOR_EACH (module, &found->process->modules)
        for (size_t i = 0; i < monitor->runtimes.count; i++)
            if (module->runtimes >> i & 1 && model_communicates(monitor->runtimes.items[i].model))
                return true;
    return false;
}

// As in agent/process/threads.c, but going by where the thread started.
static void find_start(const struct found *found, struct found_thread *thread)
{
    static const char *const makers[] = {"libgomp", "libomp",     "libiomp", "libstdc++",
                                         "libc++",  "libqthread", "libabt",  "libjvm"};
    size_t i = thread->walk.is_whole ? thread->walk.frames.count : 0;
    while (i && thread->walk.frames.items[i - 1].module == found->target->libc)
        i--;
    const struct walk_frame *start = i ? &thread->walk.frames.items[i - 1] : NULL;
    if (!start || !start->module || thread->halted.tid == found->process->pid)
        return;
    const struct binary_info *info = binary_info(start->module->binary);
    thread->entry = function_start(start);
    thread->is_helper = choice_is_runtime(info) && !found->target->monitor->options->heap &&
                        has_communication(found);
    for (size_t k = 0; k < COUNT_OF(makers); k++)
        thread->is_helper &= strncmp(info->name, makers[k], strlen(makers[k])) != 0;
}

static void find_stack(const struct target *target, struct found_thread *thread)
{
    uint64_t high = thread->halted.regs.fs_base; // glibc puts the descriptor at the top
    const struct mapping *stack = target_mapping_at(target, high);
    thread->stack_high = high;
    thread->stack_low = stack ? stack->start : high - USUAL_STACK_BYTES;
    // The only thread of a forked child may be on another thread's stack.
    if (thread->halted.tid != target->pid ||
        (stack && stack == target_mapping_at(target, thread->halted.regs.rsp) &&
         thread->walk.is_whole))
        return;
    struct rlimit limit = {USUAL_STACK_BYTES, 0};
    prlimit(target->pid, RLIMIT_STACK, NULL, &limit);
    VECTOR_EACH (mapping, &target->mappings)
        if (!strcmp(mapping->path, "[stack]"))
            thread->stack_high = mapping->end;
    thread->stack_low = thread->stack_high -
                        (limit.rlim_cur < MOST_STACK_BYTES ? limit.rlim_cur : MOST_STACK_BYTES);
}

// An earlier recording's ring is made to look full, so that the thread comes by the agent for a
// new one. That is safe only now, when no write to it is under way.
static void prepare_state(const struct target *target, const struct found_thread *thread)
{
    static const uint8_t zeroes[offsetof(struct ring, briefs)];
    const struct door *door = &target->door;
    uint64_t base = thread->halted.regs.fs_base, self_at = base + target->place.self_offset;
    if (!base || target_word(target, base) != base)
        return;
    target_write(target, base + door->stack_low_at, &thread->stack_low, sizeof(uint64_t));
    target_write(target, base + door->stack_high_at, &thread->stack_high, sizeof(uint64_t));
    uint64_t self = target_word(target, self_at), ring = target_word(target, self + door->ring_at);
    if (ring) {
        target_write(target, ring, zeroes, sizeof zeroes);
        target_write(target, ring + offsetof(struct ring, counts), zeroes, CELL_COUNTERS);
    } else if (thread->is_helper || self == door->lost_thread) {
        target_write(target, self_at, &door->lost_thread, sizeof self);
        target_write(target, base + door->exchange_frame_at, &(uint64_t){UINT64_MAX}, sizeof self);
    } else if (self != door->blank_thread) { // a fork has wiped its place
        target_write(target, self_at, &door->blank_thread, sizeof self);
    }
}

// Whether it has only OpenMP's runtime on its stack, and so waits for a region.
static bool is_idle_worker(const struct found *found, const struct found_thread *thread)
{
    bool in_runtime = false;
    VECTOR_EACH (frame, &thread->walk.frames) {
        const char *name = frame->module ? binary_info(frame->module->binary)->name : "";
        bool is_runtimes = !strncmp(name, "libgomp", 7) || !strncmp(name, "libomp", 6) ||
                           !strncmp(name, "libiomp", 7);
        if (!is_runtimes && frame->module != found->target->libc &&
            frame->module != found->target->agent)
            return false;
        in_runtime |= is_runtimes;
    }
    return in_runtime && thread->walk.is_whole;
}

void found_prepare(struct found *found)
{
    VECTOR_EACH (thread, &found->threads) {
        find_stack(found->target, thread);
        find_start(found, thread);
        prepare_state(found->target, thread);
        if (!thread->is_helper && found->process->def && !is_idle_worker(found, thread))
            choose_calls(found, thread);
        uint64_t exchange_frame = 0;
        VECTOR_EACH (call, &thread->calls) {
            const struct walk_frame *frame = &thread->walk.frames.items[call->frame];
            if (plant_thunk(found, frame) && !call->function &&
                model_communicates(found->target->monitor->apis.items[call->api].model))
                exchange_frame = frame->slot;
        }
        mark_exchange(found->target, thread, exchange_frame);
    }
}

static const char *call_name(const struct found *found, const struct found_thread *thread,
                             size_t frame)
{
    const struct open_call *last = thread->calls.count ? vector_last(&thread->calls) : NULL;
    return last && !last->function && last->frame == frame
               ? found->target->monitor->apis.items[last->api].name
               : NULL;
}

// From main or the start routine down to the call into a runtime, if there is one.
static const char *describe_stack(const struct found *found, const struct found_thread *thread)
{
    const struct target *target = found->target;
    const struct walk_frame *frames = thread->walk.frames.items;
    size_t outer = thread->walk.frames.count, shown = 0;
    if (thread->walk.is_whole)
        for (outer--; outer > 1 && frames[outer - 1].module == target->libc;)
            outer--;
    WEFT_SCOPED(buffer_fini) struct buffer text = {0};
    buffer_append(&text, "...", thread->walk.is_whole ? 0 : 3);
    for (size_t i = outer; i--;) {
        char name[BINARY_NAME_MAX];
        const char *call = call_name(found, thread, i);
        walk_name(&frames[i], name);
        if (call)
            snprintf(name, sizeof name, "%s", call);
        bool is_skipped = shown++ >= SHOWN_FRAMES / 2 && i >= SHOWN_FRAMES / 2 && !call;
        if (is_skipped || !*name)
            strcpy(name, "...");
        if ((frames[i].module && frames[i].module == target->agent) ||
            (is_skipped && shown > SHOWN_FRAMES / 2 + 1))
            continue;
        buffer_append(&text, " > ", text.count ? 3 : 0);
        buffer_append(&text, name, strlen(name));
        if (call)
            break;
    }
    vector_push(&text, '\0');
    return defs_string(&target->monitor->defs, (char *)text.items);
}

// The agent closes it at the thread's next construct.
static void open_idle(struct monitor *monitor, struct stream *stream)
{
    for (uint32_t api = 0; api < monitor->apis.count; api++)
        if (monitor->apis.items[api].model == MODEL_OPENMP &&
            monitor->apis.items[api].state == STATE_IDLE)
            stack_resume_floating(&stream->stack, api,
                                  names_api(monitor, stream->process, api, 0, 0), 0);
}

static void begin_stream(struct found *found, const struct found_thread *thread, uint64_t time,
                         uint64_t stop_ticks)
{
    struct monitor *monitor = found->target->monitor;
    struct process *process = found->process;
    struct ring *blank = mmap(NULL, sizeof *blank, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (blank == MAP_FAILED)
        return;
    vector_push(&process->inherited, (struct frame){0});
    VECTOR_EACH (call, &thread->calls) {
        const struct walk_frame *frame = &thread->walk.frames.items[call->frame];
        uint32_t region = call->function
                              ? names_function(monitor, call->function)
                              : names_api(monitor, process, call->api, frame->return_address, 0);
        if (!region)
            continue;
        vector_push(&process->inherited, (struct frame){frame->slot, region, 0});
        monitor->defs.regions.items[region].already_open++;
        defs_touch(&monitor->defs, DEFS_REGION, region);
    }
    struct stream *stream = stream_new(process, blank, 0);
    vector_push(&process->streams, stream);
    const union raw_slot following[] = {{.words = {thread->stack_low, thread->stack_high}},
                                        {.words = {thread->halted.regs.fs_base}},
                                        {.words = {thread->entry}}};
    stream_begin_thread(monitor, stream, time, (uint32_t)thread->halted.tid, following);
    if (is_idle_worker(found, thread))
        open_idle(monitor, stream);
    sampler_start_late(stream);
    if (!interrupted_restarts(&thread->halted.regs))
        ledger_charge(&stream->ledger, COST_START_UP, (double)stop_ticks);
    WEFT_SCOPED(memory_drop) char *name = procfs_name(thread->halted.tid);
    struct def_thread *row = &monitor->defs.threads.items[stream->stack.thread];
    row->name = defs_string(&monitor->defs, name);
    row->found_in = describe_stack(found, thread);
    defs_touch(&monitor->defs, DEFS_THREAD, stream->stack.thread);
}

static int by_age(const void *left, const void *right, void *pid)
{
    // Ids come round again, so those below the process's own are the latest.
    uint32_t a = ((const struct found_thread *)left)->halted.tid - *(int *)pid;
    uint32_t b = ((const struct found_thread *)right)->halted.tid - *(int *)pid;
    return (a > b) - (a < b);
}

void found_begin_streams(struct found *found, uint64_t time, uint64_t stop_ticks)
{
    qsort_r(found->threads.items, found->threads.count, sizeof *found->threads.items, by_age,
            &found->process->pid);
    VECTOR_EACH (thread, &found->threads)
        if (!thread->is_helper && found->process->def)
            begin_stream(found, thread, time, stop_ticks);
}

struct target_module *found_remove_thunks(const struct target *target, const struct halt *halt)
{
    struct target_module *cold = NULL;
    VECTOR_EACH (thread, &halt->threads) {
        WEFT_SCOPED(walk_fini) struct walk walk = walk_thread(target, thread);
        cold = walk.cold ? walk.cold : cold;
        VECTOR_EACH (frame, &walk.frames)
            if (frame->returns_to_thunk && frame->return_address)
                target_write(target, frame->slot, &frame->return_address, sizeof(uint64_t));
    }
    return cold;
}

enum ring_owner found_take_ring(struct process *process, struct ring *ring, uint32_t unit)
{
    if (!ring->cursors[0].busy || ring->cursors[0].offset == -(int64_t)RING_BLOCK_BYTES)
        return RING_IS_BLANK;
    uint32_t tid = (uint32_t)ring->blocks[0][0].word;
    VECTOR_EACH (each, &process->streams) {
        struct stream *stream = *each;
        if (stream->unit || !tid || stream->tid != tid)
            continue;
        munmap(stream->ring, sizeof *stream->ring);
        stream->ring = ring;
        stream->unit = unit;
        return RING_IS_TAKEN;
    }
    return RING_IS_NEW;
}
