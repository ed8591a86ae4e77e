// The sizes of the datatypes that the program has used. A wrapper wants one after its real call, by
// when another thread may have freed the type, and even have been given its handle again.
#include "agent/adapters/mpi/late.h"
#include "agent/adapters/mpi/rma.h"
#include "agent/link.h"

struct handles mpi_datatypes;
static struct handles freed; // the last type that had each handle
_Atomic uint64_t mpi_era;
AGENT_TLS uint64_t mpi_call_era;

MPI_IMPORT(int, Type_size_x, (MPI_Datatype, MPI_Count *));
MPI_IMPORT(int, Type_get_extent_x, (MPI_Datatype, MPI_Count *, MPI_Count *));
MPI_IMPORT(int, Type_get_true_extent_x, (MPI_Datatype, MPI_Count *, MPI_Count *));

#ifdef OPEN_MPI
MPI_IMPORT(MPI_Datatype, Type_f2c, (MPI_Fint));
#define NO_DATATYPE real_PMPI_Type_f2c(0)
#else
#define NO_DATATYPE MPI_DATATYPE_NULL
#endif

void mpi_datatype_measure(MPI_Datatype type, struct datatype *out)
{
    MPI_Count size = 0, bound = 0, extent = 0, first = 0, true_extent = 0;
    real_PMPI_Type_size_x(type, &size);
    real_PMPI_Type_get_extent_x(type, &bound, &extent);
    real_PMPI_Type_get_true_extent_x(type, &first, &true_extent);
    *out = (struct datatype){
        size > 0 ? (uint64_t)size : 0, mpi_era, extent, first, true_extent, .layout = NULL};
}

static const struct datatype *learn(MPI_Datatype type)
{
    static const struct datatype unknown;
    struct datatype *known = type && type != NO_DATATYPE ? heap_take(sizeof *known) : NULL;
    if (!known)
        return &unknown;
    mpi_datatype_measure(type, known);
    // Later, the handle may be gone.
    if (books.is_threaded && (link_state.session->places_accesses || !agent_budget_ppm()))
        mpi_datatype_lay_out(type, known);
    // If another thread has just done the same, it may be using its copy, so that one is left.
    handles_put(&mpi_datatypes, MPI_KEY(type), known);
    return known;
}

const struct datatype *mpi_datatype_find(MPI_Datatype type)
{
    const struct datatype *known = handles_get(&mpi_datatypes, MPI_KEY(type));
    const struct datatype *gone = handles_get(&freed, MPI_KEY(type));
    if (gone && gone->era > mpi_call_era)
        return gone;
    return known ? known : learn(type);
}

// These have no regions: bindings and the library call them for their own ends.

static int learn_early(int result, const MPI_Datatype *type)
{
    if (result == MPI_SUCCESS && books.is_threaded && type &&
        !handles_get(&mpi_datatypes, MPI_KEY(*type)))
        learn(*type);
    return result;
}

MPI_WRAPPER(Type_commit, NONE, (MPI_Datatype * type))
{
    return learn_early(real_PMPI_Type_commit(type), type);
}

MPI_WRAPPER(Type_dup, NONE, (MPI_Datatype type, MPI_Datatype *made))
{
    return learn_early(real_PMPI_Type_dup(type, made), made);
}

// The handle is forgotten first, since another thread may be given it before the call returns.
MPI_WRAPPER(Type_free, NONE, (MPI_Datatype * type))
{
    struct datatype *known = type ? handles_get(&mpi_datatypes, MPI_KEY(*type)) : NULL;
    if (known) {
        known->era = ++mpi_era;
        struct datatype *earlier = handles_put(&freed, MPI_KEY(*type), known);
        handles_put(&mpi_datatypes, MPI_KEY(*type), NULL);
        if (earlier &&
            earlier != known) { // it is the same if two threads free two references at once
            heap_give(earlier->layout);
            heap_give(earlier);
        }
    }
    return real_PMPI_Type_free(type);
}

void mpi_datatype_give_back(MPI_Datatype *type)
{
    if (real_PMPI_Type_free)
        real_PMPI_Type_free(type);
}

void mpi_datatypes_forget(void)
{
    handles_clear(&mpi_datatypes, heap_give);
    handles_clear(&freed, heap_give);
}
