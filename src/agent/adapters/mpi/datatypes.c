// The sizes of the datatypes that the program has used, kept until it frees them.
#include "agent/adapters/mpi/abi.h"

struct handles mpi_datatypes;

MPI_IMPORT(int, Type_size_x, (MPI_Datatype, MPI_Count *));
MPI_IMPORT(int, Type_get_extent_x, (MPI_Datatype, MPI_Count *, MPI_Count *));
MPI_IMPORT(int, Type_get_true_extent_x, (MPI_Datatype, MPI_Count *, MPI_Count *));

#ifdef OPEN_MPI
MPI_IMPORT(MPI_Datatype, Type_f2c, (MPI_Fint));
#define NO_DATATYPE real_PMPI_Type_f2c(0)
#else
#define NO_DATATYPE MPI_DATATYPE_NULL
#endif

const struct datatype *mpi_datatype_learn(MPI_Datatype type)
{
    static const struct datatype unknown;
    struct datatype *known = type && type != NO_DATATYPE ? heap_take(sizeof *known) : NULL;
    if (!known)
        return &unknown;
    MPI_Count size = 0, bound = 0, extent = 0, first = 0, true_extent = 0;
    real_PMPI_Type_size_x(type, &size);
    real_PMPI_Type_get_extent_x(type, &bound, &extent);
    real_PMPI_Type_get_true_extent_x(type, &first, &true_extent);
    *known = (struct datatype){size > 0 ? (uint64_t)size : 0, extent, first, true_extent};
    // If another thread has just done the same, it may be using its copy, so that one is left.
    handles_put(&mpi_datatypes, MPI_KEY(type), known);
    return known;
}

// It has no region: bindings and the library call it for their own ends. The handle is forgotten
// first, since another thread may be given it before the call returns.
MPI_WRAPPER(Type_free, NONE, (MPI_Datatype * type))
{
    if (type && handles_get(&mpi_datatypes, MPI_KEY(*type)))
        heap_give(handles_put(&mpi_datatypes, MPI_KEY(*type), NULL));
    return real_PMPI_Type_free(type);
}
