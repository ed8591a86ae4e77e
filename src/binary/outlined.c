// Before version 17, clang calls the body of every OpenMP construct ".omp_outlined." and a number,
// and its debug information has no parent for it either. The function that it came from is the one
// that passes it to the runtime, which lies close by.
#include "binary/outlined.h"

#include "binary/cpu.h"
#include "binary/internal.h"

#include <string.h>

#define REACH_BYTES (1u << 20)
#define MAX_NESTING 32

static bool is_nameless_body(const struct function *function)
{
    const char *symbol = function->symbol;
    return symbol &&
           (*symbol == '.' || !strncmp(symbol, "__omp_outlined", strlen("__omp_outlined")));
}

static bool refers_to(const struct binary *binary, const struct function *user, uint64_t target)
{
    struct cursor code = elf_file_at(&binary->file, user->address);
    size_t size = user->size < cursor_left(&code) ? user->size : cursor_left(&code);
    return cpu_refers_to(cursor_over(code.at, size), user->address, target);
}

// The nearest user comes first: any other had the construct inlined into it.
static ptrdiff_t user_of(struct binary *binary, size_t body)
{
    const struct function *functions;
    size_t count = binary_functions(binary, &functions);
    uint64_t target = functions[body].address;
    for (size_t i = body; i-- && target - functions[i].address <= REACH_BYTES + functions[i].size;)
        if (refers_to(binary, &functions[i], target))
            return (ptrdiff_t)i;
    for (size_t i = body + 1; i < count && functions[i].address - target <= REACH_BYTES; i++)
        if (refers_to(binary, &functions[i], target))
            return (ptrdiff_t)i;
    return -1;
}

ptrdiff_t outlined_origin(struct binary *binary, size_t index)
{
    const struct function *functions;
    ptrdiff_t at = index < binary_functions(binary, &functions) ? (ptrdiff_t)index : -1;
    for (unsigned depth = 0; at >= 0 && depth < MAX_NESTING; depth++) {
        if (!is_nameless_body(&functions[at]))
            return at;
        at = user_of(binary, (size_t)at);
    }
    return -1;
}
