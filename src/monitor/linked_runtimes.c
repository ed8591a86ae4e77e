#include "monitor/linked_runtimes.h"

#include "base/error.h"

#include <fnmatch.h>

#define GLOBS(...) ((const char *const[]){__VA_ARGS__, NULL})

// Some of these names are common, so they count only beside their runtime's marker.
static const struct {
    const char *marker;
    const char *const *globs;
} runtimes[] = {
    {"MPIR_Err_create_code",
     GLOBS("PMPI_*", "MPI[A-Z]*_*", "MPL_*", "ADIO*", "PMI_*", "PMIU_*", "yaks[aiu]*", "pmpi_*")},
    {"ompi_mpi_init", GLOBS("PMPI_*", "ompi_*", "opal_*", "orte_*", "mca_*")},
    {"PARMCI_Init",
     GLOBS("ARMCI*", "PARMCI_*", "armci_*", "parmci_*", "gmr_*", "ctree_*", "comex_*")},
    {"pnga_initialize",
     GLOBS("pnga_*", "wnga_*", "NGA_*", "GA_*", "nga_*", "ga_*_", "gai_*", "ngai_*", "snga_*",
           "GAsizeof", "GAI_DGEMM", "GET_BLOCK*", "ga_init_nbhandle", "ga_f2cstring",
           "ga_c2fstring", "ga_f2c_*", "f2c_*", "MA_*", "MAi_*", "ma_set_sizes*", "balloc_after*",
           "get_armci_nbhandle", "get_next_tag", "calc_maplen", "copy_map*", "ddb", "ddb_*",
           "dd_ev", "dd_lk", "dd_su")},
    {"_gfortran_caf_get_communicator",
     GLOBS("_gfortran_caf_*", "mutex_lock", "mutex_unlock", "finalize_internal",
           "terminate_internal", "sync_images_internal*", "internal_co_reduce*", "selectType",
           "get_MPI_datatype*", "get_data.*", "put_data.*", "get_for_ref*", "send_for_ref*",
           "convert_type*", "copy_to_self*", "copy_char_to_self*", "assign_char?_from_char?",
           "redux_*_adapter", "caf_runtime_error", "caf_internal_error*", "error_stop_str")},
    {"pgaspi_proc_init",
     GLOBS("pgaspi_*", "_gaspi_*", "gaspi_sn_*", "gaspi_delay", "tcp_dev_*", "tcp_virt_dev",
           "insert_ringbuffer", "remove_ringbuffer", "op[MS]*GASPI")},
    {"gasneti_segmentInit",
     GLOBS("gasnet[ceit]_*", "_gasnet*", "gex_*", "AM_[A-Z][a-z]*", "_AM_*", "AMMPI_*", "AMUDP_*",
           "AMX_*", "ampshm_*", "do_pshmnet_barrier", "sendPacket", "autotune_op",
           "make_tree_type_str_helper", "bootstrap[A-Z]*")},
    {"ABTD_ythread_func_wrapper",
     GLOBS("ABT_*", "ABT[DIU]_*", "thread_root_func", "thread_main_sched_func",
           "xstream_context_thread_func", "xstream_launch_root_ythread", "ythread_create*",
           "task_create.*", "thread_join_*", "sched_run", "pool_p*_shared", "pool_p*_private",
           "pool_is_empty")},
    {"qt_swapctxt", GLOBS("qthread_*", "qt_*", "qloop*", "qqloop*", "hazardous_*")},
    // Its signal handler must find doMalloc and doFree at their own addresses.
    {"uInvokeStub",
     GLOBS("_ZN3UPP*", "_ZNK3UPP*", "_Z[1-9][0-9]u[A-Z]*", "_Z9uThis*", "_ZN[1-9]u[A-Z]*",
           "_ZN[1-9][0-9]u[A-Z]*", "_ZN[KV][1-9]u[A-Z]*", "_ZN[KV][1-9][0-9]u[A-Z]*",
           "_ZZN[1-9]u[A-Z]*", "uInvokeStub", "uDebug*", "_ZL8doMalloc*", "_ZL6doFree*",
           "_ZL14manager_extend*", "_ZL14errno_location*", "_Z15heapManager*",
           "_ZNSt13basic_filebuf*", "malloc*", "calloc", "realloc*", "free", "memalign",
           "pthread_*", "__cxa_get_globals*", "dl_iterate_phdr")},
};

unsigned linked_runtimes_find(struct binary *module)
{
    unsigned found = 0;
    for (unsigned i = 0; i < COUNT_OF(runtimes); i++)
        if (binary_find_symbol(module, runtimes[i].marker))
            found |= 1u << i;
    return found;
}

bool linked_runtimes_own(unsigned found, const char *symbol)
{
    for (unsigned i = 0; found >> i; i++)
        for (const char *const *glob = runtimes[i].globs; found >> i & 1 && *glob; glob++)
            if (**glob == *symbol && !fnmatch(*glob, symbol, 0))
                return true;
    return false;
}
