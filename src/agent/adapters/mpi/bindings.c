// Fortran's bindings call the C functions, so each call is seen there, once. To find the program's
// call site, the wrapper steps out through the bindings' frames by their unwind rules. Wrapping the
// bindings too would double the catalogue, and add to every Fortran call.
#include "agent/adapters/mpi/abi.h"
#include "agent/process/modules.h"
#include "agent/process/unwind_rule.h"

#define MOST_FRAMES 8

// The bindings ask for a communicator's size to convert other calls' arrays. These are the
// functions that ask it for the program.
static uintptr_t size_entries[3];
#define SIZE_ENTRY(in, symbol, index) \
    HOOK_ROW(in, symbol, NULL, (void **)&size_entries[index], .kind = HOOK_IMPORT)

#ifdef OPEN_MPI
RUNTIME(openmpi_f, .marker = "ompi_init_f", .opaque = 1);
RUNTIME(openmpi_f08, .marker = "pmpi_init_f08_", .opaque = 1);
SIZE_ENTRY(openmpi_f, ompi_comm_size_f, 0);
#define IS_BINDING(address) \
    (holds(&runtime_openmpi_f, address) || holds(&runtime_openmpi_f08, address))
#else
RUNTIME(mpich_f, .marker = "mpirinitf_", .opaque = 1);
SIZE_ENTRY(mpich_f, pmpi_comm_size_, 0);
SIZE_ENTRY(mpich_f, mpi_comm_size_f08_, 1);
SIZE_ENTRY(mpich_f, pmpir_comm_size_f08_, 2);
#define IS_BINDING(address) holds(&runtime_mpich_f, address)
#endif

#define LIBRARY MPI_JOIN(runtime_, MPI_ABI)
extern struct runtime LIBRARY __attribute__((visibility("hidden")));

extern struct api mpi_api_Comm_size __attribute__((visibility("hidden")));

_Atomic uintptr_t mpi_known_sites[MPI_KNOWN_SITES];
static struct handles rules; // by return address

// A runtime that is linked into the program is not opaque, as its code cannot be told apart.
static inline bool holds(const struct runtime *part, uintptr_t address)
{
    return address - part->start < part->end - part->start && part->opaque;
}

bool mpi_is_binding(uintptr_t address)
{
    return IS_BINDING(address);
}

// Its `function` is 0 if the frame cannot be stepped out of.
static const struct unwind_rule *rule_at(uintptr_t return_address)
{
    struct unwind_rule *rule = handles_get(&rules, return_address);
    if (rule)
        return rule;
    rule = heap_take(sizeof *rule);
    if (rule && !unwind_rule_find(modules_unwind_header(return_address), return_address - 1, rule))
        rule->function = 0;
    handles_put(&rules, return_address, rule);
    return rule;
}

static bool asks_size_for_program(uintptr_t function)
{
    return function == size_entries[0] || function == size_entries[1] ||
           function == size_entries[2];
}

uintptr_t mpi_program_site(struct caller caller, const struct api *api)
{
    uintptr_t site = caller.return_address;
    if (!IS_BINDING(site)) {
        if (holds(&LIBRARY, site)) // inside a call that has no wrapper
            return 0;
        atomic_store_explicit(&mpi_known_sites[site % MPI_KNOWN_SITES], site, memory_order_relaxed);
        return site;
    }
    struct cpu_frame frame = cpu_frame_of_caller(caller.frame);
    for (unsigned depth = 0; depth < MOST_FRAMES && IS_BINDING(frame.pc); depth++) {
        const struct unwind_rule *rule = rule_at(frame.pc);
        if (!rule || !rule->function)
            break;
        if (!depth && api == &mpi_api_Comm_size && !asks_size_for_program(rule->function))
            return 0;
        unwind_rule_step(rule, &frame);
    }
    return frame.pc;
}

__attribute__((noinline)) uintptr_t mpi_site_beyond_binding(void)
{
    struct cpu_frame frame = cpu_frame_of_caller(cpu_call_frame());
    for (unsigned depth = 0; address_in_agent(frame.pc) || IS_BINDING(frame.pc); depth++) {
        const struct unwind_rule *rule = rule_at(frame.pc);
        if (!rule || !rule->function || thunk_holds(frame.pc) || depth == 2 * MOST_FRAMES)
            return 0;
        unwind_rule_step(rule, &frame);
    }
    return frame.pc;
}
