// Any library that has MPI's interface and none of the ABIs that this build knows.
#include "agent/adapter.h"

RUNTIME(MPI, .marker = "PMPI_Init", .model = MODEL_MPI, .is_unknown = 1);
