// Keeps probes out of sight of code that looks at the stack, and tells the monitor where a catch or
// a longjmp lands, so that abandoned calls end then and not at the next probe.
#include "agent/adapter.h"
#include "agent/caller.h"
#include "agent/probe/code.h"
#include "agent/probe/probe.h"
#include "agent/process/modules.h"
#include "agent/tasks.h"

#include <dlfcn.h>
#include <link.h>

// The loader finds RUNPATH and the namespace from these functions' return address. dlsym gets the
// same care in adapters/pthread/relay.c.
WATCHER(libc, dlopen, probe_show_caller);
WATCHER(libc, dlmopen, probe_show_caller);

static void record_landing(uintptr_t frame)
{
    exchange_land(frame);
    union raw_slot slot = raw_event(cpu_cycles(), RAW_LANDING, 0, frame);
    if (counters_on)
        counters_put(&slot, 1, &slot);
    else
        cpu_ring_put(&slot, 1);
}

// Some runtimes switch between tasks this way. longjmp and _longjmp are the same function.
static TASK_API(api_longjmp, "longjmp", TASK_SWITCH);

#define WRAP_JUMP(name)                                                                      \
    GROUP_WRAPPER(GROUP_TASK_SWITCH, libc, void, name, (const uint64_t *to, int value))      \
    {                                                                                        \
        exchange_land(cpu_jump_frame(to));                                                   \
        task_switch(TASK_CALL(api_longjmp), TASK_OP_JUMP, cpu_jump_frame(to), CALL_FRAME()); \
        real_##name(to, value);                                                              \
    }
WRAP_JUMP(siglongjmp)
WRAP_JUMP(__longjmp_chk)

RUNTIME(cxx, .marker = "__cxa_begin_catch");

static void watch_catch(struct call *call)
{
    record_landing((uintptr_t)&call->return_address);
}
WATCHER(cxx, __cxa_begin_catch, watch_catch);

#ifdef DLFO_STRUCT_HAS_EH_DBASE
// libgcc asks this for the unwind table of each address.
WRAPPER(libc, int, _dl_find_object, (void *address, struct dl_find_object *found))
{
    int result = real__dl_find_object(address, found);
    void *rules = result ? probe_describe_stub((uintptr_t)address) : NULL;
    if (!rules || real__dl_find_object(&runtime_cxx, found))
        return result;
    found->dlfo_map_start = address;
    found->dlfo_map_end = (char *)address + DESCRIBED_BYTES;
    found->dlfo_eh_frame = rules;
    return 0;
}
#endif

RUNTIME(libunwind, .marker = "unw_backtrace");

typedef int module_visitor(struct dl_phdr_info *module, size_t size, void *data);

// libunwind.so.8 searches the modules instead, with data that starts with the address it wants.
WRAPPER(libc, int, dl_iterate_phdr, (module_visitor * visit, void *data))
{
    uintptr_t site = CALL_SITE();
    bool unwinds = data && site >= runtime_libunwind.start && site < runtime_libunwind.end;
    uintptr_t address = unwinds ? *(const uintptr_t *)data : 0;
    uintptr_t rules = address ? (uintptr_t)probe_describe_stub(address) : 0;
    if (!rules)
        return real_dl_iterate_phdr(visit, data);
    const ElfW(Phdr) headers[] = {
        {.p_type = PT_LOAD, .p_vaddr = address, .p_memsz = DESCRIBED_BYTES},
        {.p_type = PT_LOAD, .p_vaddr = rules, .p_filesz = STUB_RULES_MAX_BYTES},
        {.p_type = PT_GNU_EH_FRAME, .p_vaddr = rules},
    };
    struct dl_phdr_info module = {.dlpi_name = "", .dlpi_phdr = headers, .dlpi_phnum = 3};
    return visit(&module, sizeof module, data);
}

typedef int frame_visitor(void *context, void *argument);

struct walk {
    frame_visitor *visit;
    void *argument;
    uintptr_t (*address_of)(void *context);
};

static bool is_wefts(uintptr_t address)
{
    return address_in_agent(address) || modules_find_stubs(address) || code_is_claimed(address);
}

static int visit_program_frames(void *context, void *argument)
{
    const struct walk *walk = argument;
    if (is_wefts(walk->address_of(context)))
        return 0; // _URC_NO_REASON
    return walk->visit(context, walk->argument);
}

// backtrace() and Rust's backtraces come through here too. A program may have two unwinders: the
// shared libgcc, which alone has the marker below, and one of its own.
#define FILTER_BACKTRACES(id)                                                     \
    static int (*id##_backtrace)(frame_visitor *, void *);                        \
    static uintptr_t (*id##_address_of)(void *);                                  \
    static int id##_filter(frame_visitor *visit, void *argument)                  \
    {                                                                             \
        struct walk walk = {visit, argument, id##_address_of};                    \
        return walk.address_of ? id##_backtrace(visit_program_frames, &walk)      \
                               : id##_backtrace(visit, argument);                 \
    }                                                                             \
    static struct hook id##_hooks[] CATALOG_ROW(hooks) = {                        \
        {"_Unwind_Backtrace", #id, (void *)id##_filter, (void **)&id##_backtrace, \
         .kind = HOOK_WRAPPER},                                                   \
        {"_Unwind_GetIP", #id, NULL, (void **)&id##_address_of, .kind = HOOK_IMPORT}}

RUNTIME(libgcc, .marker = "__emutls_get_address");
FILTER_BACKTRACES(libgcc);
RUNTIME(unwinder, .marker = "_Unwind_Backtrace", .veto = "__emutls_get_address");
FILTER_BACKTRACES(unwinder);

// libunwind.so.8 brings a backtrace() of its own, which is this function.
WRAPPER(libunwind, int, unw_backtrace, (void **frames, int capacity))
{
    // Up to every other frame is a thunk's. A long list is sifted in place, to spare the stack.
    enum {
        SHORT_LIST = 128
    };
    bool is_short = capacity > 0 && capacity <= SHORT_LIST;
    void *spare[is_short ? 2 * capacity + 2 : 1];
    void **all = is_short ? spare : frames;
    int count = real_unw_backtrace(all, is_short ? 2 * capacity + 2 : capacity), kept = 0;
    for (int i = 0; i < count && kept < capacity; i++)
        if (!is_wefts((uintptr_t)all[i]))
            frames[kept++] = all[i];
    return kept;
}
