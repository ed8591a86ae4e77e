// Asks everything of a file that may be damaged, and aborts if an answer breaks a promise.
// The fuzz target shares this with the tests.
#pragma once

#include "base/memory.h"
#include "binary/controls.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static inline void exercise_require(bool holds)
{
    if (!holds)
        abort();
}

static inline void exercise_plan(struct binary *binary, const struct function *functions,
                                 size_t count)
{
    struct stub_request *requests = memory_zeroed(count, sizeof *requests);
    for (uint32_t i = 0; i < count; i++)
        requests[i] =
            (struct stub_request){.address = functions[i].address, .kind = i % 3, .id = i};
    struct plan *plan = plan_new(binary, requests, count);
    struct plan_shape shape = plan_shape(plan);
    uint8_t *image = memory_zeroed(shape.image_bytes, 1);
    struct poke *pokes = memory_zeroed(shape.poke_count, sizeof *pokes);
    plan_place(plan, (struct plan_place){0, 1 << 30}, image, pokes);
    const struct binary_info *info = binary_info(binary);
    uint64_t free_from = info->code_start;
    for (size_t i = 0; i < shape.poke_count; i++) {
        exercise_require(pokes[i].address >= free_from);
        free_from = pokes[i].address + pokes[i].size;
    }
    exercise_require(free_from <= info->code_end);
    for (size_t i = 0; i < count; i++) {
        struct probe_place probe = {binary, plan, {0, 1 << 30}, i};
        struct controls controls;
        struct gate gates[GATE_MAX_CHOICES];
        if (requests[i].refusal)
            continue;
        exercise_require(
            controls_make(probe, (struct cell_setup){.address = 0}, &controls) ||
            controls_make(probe, (struct cell_setup){.address = CELL_BYTES}, &controls));
        controls_find_gates(probe, gates);
        for (size_t left = controls_find_taps(probe, gates); left--;)
            controls_make_tap(probe, &gates[left], (struct cell_setup){0}, controls.cells[0]);
    }
    free(pokes);
    free(image);
    plan_free(plan);
    free(requests);
}

// Returns whether the file opened.
static inline bool exercise_file(const uint8_t *bytes, size_t size)
{
    int fd = memfd_create("damaged", 0);
    exercise_require(write(fd, bytes, size) == (ssize_t)size);
    struct binary *binary;
    struct weft_error err;
    if (!binary_open(fd, "damaged", &binary, &err))
        return false;
    const struct function *functions;
    size_t count = binary_functions(binary, &functions);
    char name[BINARY_NAME_MAX];
    for (size_t i = 0; i < count; i++) {
        exercise_require(!i ||
                         functions[i - 1].address + functions[i - 1].size <= functions[i].address);
        exercise_require(binary_function_at(binary, functions[i].address) == (ptrdiff_t)i);
        binary_function_name(binary, i, name);
        exercise_require(*name);
        binary_enclosing_name(binary, i, name);
        exercise_require(binary_function_line(binary, i).file &&
                         binary_line_at(binary, functions[i].address).file);
    }
    binary_variable_name(binary, binary_find_symbol(binary, "table") + 12, true, name);
    exercise_plan(binary, functions, count);
    binary_free(binary);
    return true;
}
