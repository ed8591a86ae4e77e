// State Threads switches through a longjmp of its own. It is written in assembly, so its bytes are
// the same in every build, and they also vouch for where a context keeps its stack pointer.
#include "binary/cpu.h"
#include "binary/layout.h"

#include <string.h>

static const char restore[] = "\x48\x8b\x1f\x48\x8b\x6f\x08\x4c\x8b\x67\x10" // load rbx, rbp, r12
                              "\x4c\x8b\x6f\x18\x4c\x8b\x77\x20\x4c\x8b\x7f\x28" // r13 to r15
                              "\x85\xf6\xb8\x01\x00\x00\x00\x0f\x44\xf0\x89\xf0" // the result
                              "\x48\x8b\x57\x38\x48\x8b\x67\x30\xff\xe2"; // load rsp and jump

bool cpu_find_nameless(struct binary *binary, const struct layout *layout, struct function *found)
{
    if (!binary_find_symbol(binary, "st_thread_create"))
        return false;
    VECTOR_EACH (code, &layout->code) {
        const uint8_t *at =
            memmem(code->bytes, code->end - code->address, restore, sizeof restore - 1);
        if (at) {
            *found = (struct function){code->address + (uint64_t)(at - code->bytes),
                                       sizeof restore - 1, "_st_md_cxt_restore"};
            return true;
        }
    }
    return false;
}
