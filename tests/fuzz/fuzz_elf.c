// Reads and plans an arbitrary file. seeds/elf holds the library of unit/binary/test_damage.c, with
// and without its symbols and DWARF.
#include "binary/exercise.h"

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    exercise_file(bytes, size);
    return 0;
}
