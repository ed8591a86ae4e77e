// Diagnoses a run whose records the input chooses. fuzz_recording covers the bytes below them.
#include "analysis/garbled.h"

static void clean_up(void)
{
    remove_folder(NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static bool has_folder;
    if (!has_folder &&
        (!mkdtemp(folder) || atexit(clean_up) || setenv("CMOCKA_TEST_ABORT", "1", 1)))
        abort();
    has_folder = true;
    diagnose_garbled(data, size);
    return 0;
}
