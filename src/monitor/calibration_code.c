#include "monitor/calibration_code.h"

#include "protocol/x86_64/cell.h"
#include "protocol/x86_64/stub.h"

#include <stdlib.h>
#include <sys/mman.h>

// Slots and counts, then functions and their callers, then stubs and cells: apart, as in a real
// module.
#define SLOTS_BYTES (12 << 10)
#define TEXT_BYTES (144 << 10)
#define IMAGE_BYTES (72 << 10)
#define ALL_BYTES (SLOTS_BYTES + TEXT_BYTES + IMAGE_BYTES)
#define DETOUR_BYTES 16
#define LINE_BYTES 64

enum {
    CALL = 0xe8,
    JUMP = 0xe9,
    RETURN = 0xc3
};

// The function is these two instructions and a return.
#define MOVED "\x48\x8d\x04\x7f\x48\x83\xc0\x01" // lea rax, [3*rdi]; add rax, 1

// What a cell finds through its thread's pointer. There is always fuel.
struct counting {
    int64_t record[LINE_BYTES / 8];
    int64_t counts[CELL_COUNTERS / 8 + TRIAL_SCATTERED];
};
static __thread struct counting *own;

struct pens {
    uint8_t *slots, *text, *image;
};

#define PUT(pen, literal) (*(pen) = mempcpy(*(pen), literal, sizeof(literal) - 1))

static void put_distance(uint8_t **pen, const uint8_t *target)
{
    int32_t distance = (int32_t)(target - (*pen + sizeof distance));
    *pen = mempcpy(*pen, &distance, sizeof distance);
}

static void put_branch(uint8_t **pen, uint8_t opcode, const uint8_t *target)
{
    *(*pen)++ = opcode;
    put_distance(pen, target);
}

static void align(uint8_t **pen, size_t to, size_t offset)
{
    *pen += (offset - (uintptr_t)*pen) % to;
}

static void put_stub_head(struct pens *pens)
{
    uint8_t **pen = &pens->image, *start = *pen;
    PUT(pen, "\x48\x8d\x64\x24\x80\x50\x48\x8d\x05");
    put_distance(pen, start + STUB_RESUME_AT);
    PUT(pen, "\xff\x25");
    put_distance(pen, pens->slots + STUB_SLOT_TRACED * sizeof(uintptr_t));
    _Static_assert(RAW_ENTER == 0 && STUB_RESUME_AT == 23 && STUB_BODY_AT == 31, "stub.h");
    PUT(pen, "\1\0\0\0\x48\x8d\xa4\x24\x88\0\0\0");
}

static uint8_t *put_function(struct pens *pens, enum trial_patch patch, uint32_t counter)
{
    uint8_t *entry = pens->text;
    PUT(&pens->text, MOVED);
    uint8_t *rest = pens->text;
    *pens->text++ = RETURN;
    if (patch == TRIAL_PLAIN)
        return entry;

    put_branch(&(uint8_t *){entry}, JUMP, pens->image);
    if (patch == TRIAL_TRACED)
        put_stub_head(pens);
    if (patch == TRIAL_COUNTED) {
        int32_t self_offset = (int32_t)((char *)&own - (char *)__builtin_thread_pointer());
        cell_write_head(pens->image, self_offset, counter, CELL_NO_FUEL_FROM);
        pens->image += CELL_BODY_AT;
    }
    PUT(&pens->image, MOVED);
    put_branch(&pens->image, JUMP, rest);
    return entry;
}

static trial_loop *put_loop(uint8_t **pen, uint8_t *const *functions, size_t count)
{
    uint8_t *start = *pen;
    PUT(pen, "\x53\x48\x89\xfb"); // push rbx; mov rbx, rdi
    uint8_t *top = *pen;
    for (size_t i = 0; i < count; i++) {
        PUT(pen, "\x48\x89\xc7"); // mov rdi, rax
        put_branch(pen, CALL, functions[i]);
    }
    PUT(pen, "\x48\xff\xcb\x0f\x85"); // dec rbx; jnz
    put_distance(pen, top);
    PUT(pen, "\x5b\xc3"); // pop rbx; ret
    return (trial_loop *)start;
}

static trial_loop *put_tight(struct pens *pens, enum trial_patch patch, size_t placing)
{
    align(&pens->image, LINE_BYTES, 16 * (placing % 4));
    align(&pens->text, LINE_BYTES, 16 * (placing / 2));
    uint8_t *function = put_function(pens, patch, 0);
    pens->text += LINE_BYTES;
    align(&pens->text, LINE_BYTES, 12 + 24 * placing);
    return put_loop(&pens->text, &function, 1);
}

static trial_loop *put_scattered(struct pens *pens, enum trial_patch patch)
{
    uint8_t *functions[TRIAL_SCATTERED];
    unsigned seed = 1;
    for (uint32_t i = 0; i < TRIAL_SCATTERED; i++) {
        align(&pens->text, 16, 0);
        uint32_t place = (uint32_t)rand_r(&seed) % (i + 1);
        functions[i] = put_function(pens, patch, i);
        uint8_t *displaced = functions[place];
        functions[place] = functions[i];
        functions[i] = displaced;
        pens->text += 32; // the rest of a small function
    }
    return put_loop(&pens->text, functions, TRIAL_SCATTERED);
}

bool trial_code_init(struct trial_code *code, const struct trial_agent *agent)
{
    *code = (struct trial_code){0};
    uint8_t *memory = mmap(NULL, ALL_BYTES, PROT_READ | PROT_WRITE,
                           MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    if (memory == MAP_FAILED)
        return false;
    code->memory = memory;
    own = (struct counting *)(memory + SLOTS_BYTES - sizeof *own);
    own->record[CELL_TO_COUNTS / 8] = (char *)own->counts - (char *)own->record;
    own->counts[CELL_FUEL / 8] = INT64_MAX;
    memcpy(memory, agent->slots, sizeof agent->slots);

    struct pens pens = {memory, memory + SLOTS_BYTES, memory + SLOTS_BYTES + TEXT_BYTES};
    for (size_t i = 0; i < TRIAL_DETOURS; i++) {
        put_branch(&pens.text, JUMP, pens.image);
        PUT(&pens.image, "\xff\x25");
        put_distance(&pens.image, memory + sizeof agent->slots + i * sizeof(void *));
        align(&pens.text, DETOUR_BYTES, 0);
        align(&pens.image, DETOUR_BYTES, 0);
    }
    code->traced = (trial_function *)put_function(&pens, TRIAL_TRACED, 0);
    align(&pens.text, LINE_BYTES, 0);
    code->plain = (trial_function *)put_function(&pens, TRIAL_PLAIN, 0);
    for (size_t placing = 0; placing < TRIAL_PLACINGS; placing++)
        for (enum trial_patch patch = TRIAL_PLAIN; patch < TRIAL_TRACED; patch++)
            code->tight[placing][patch] = put_tight(&pens, patch, placing);
    code->scattered_plain = put_scattered(&pens, TRIAL_PLAIN);
    code->scattered_counted = put_scattered(&pens, TRIAL_COUNTED);
    return !mprotect(memory + SLOTS_BYTES, ALL_BYTES - SLOTS_BYTES, PROT_READ | PROT_EXEC);
}

void trial_code_fini(struct trial_code *code)
{
    if (code->memory)
        munmap(code->memory, ALL_BYTES);
}

void *trial_code_detour(struct trial_code *code, void *target)
{
    if (code->detours_used == TRIAL_DETOURS)
        return NULL;
    size_t index = code->detours_used++;
    ((void **)code->memory)[STUB_FIRST_WRAPPER_SLOT + index] = target;
    return code->memory + SLOTS_BYTES + index * DETOUR_BYTES;
}
