// What a call is, by its name alone.
#include "import/builder.h"

#include <fnmatch.h>

// The first row that matches counts.
static const struct {
    const char *glob;
    enum region_model model;
    enum thread_state state;
} calls[] = {
    {"MPI_@(Comm_@(rank|size|group|compare|test_inter|remote_*|[gs]et_*)|Type_*|Group_*|Op_*|Info*|"
     "Get_@(count|elements|address|processor_name|*version)*|Cart_@(coords|rank|shift|get)|"
     "Dims_create|Wti*|Init*|Finalized|Query_thread|Is_thread_main|Err*|Pack*|Unpack*|"
     "Reduce_local|Buffer_attach|Alloc_mem|Free_mem|File_seek)",
     MODEL_MPI, STATE_OVERHEAD},
    {"MPI_File_*", MODEL_MPI, STATE_IO},
    {"MPI_*", MODEL_MPI, STATE_SYNC},
    {"shmem_*", MODEL_SHMEM, STATE_SYNC},
    {"ARMCI_*", MODEL_ARMCI, STATE_SYNC},
    {"gaspi_*", MODEL_GASPI, STATE_SYNC},
    {"omp_@(set|test)_?(nest_)lock", MODEL_OPENMP, STATE_SYNC},
    {"omp_@(init|unset|destroy)_?(nest_)lock*", MODEL_OPENMP, STATE_OVERHEAD},
    {"pthread_@(*join*|*_?(rd|wr|timed|timedrd|timedwr)lock|*wait)", MODEL_PTHREAD, STATE_SYNC},
    {"sem_?(timed|clock)wait", MODEL_PTHREAD, STATE_SYNC},
    {"pthread_create", MODEL_PTHREAD, STATE_OVERHEAD},
    {"@(pthread|sem)_*", MODEL_PTHREAD, STATE_RUNNING},
};

struct def_region import_region_of_call(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        if (!fnmatch(calls[i].glob, name, FNM_EXTMATCH))
            return (struct def_region){name, .role = ROLE_CALL, .model = calls[i].model,
                                       .state = calls[i].state};
    return (struct def_region){name, .role = ROLE_FUNCTION};
}
