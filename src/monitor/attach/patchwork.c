#include "monitor/attach/patchwork.h"

#include "base/parallel.h"
#include "binary/image.h"
#include "binary/sorted.h"
#include "monitor/attach/interrupted.h"
#include "monitor/attach/walk.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <unistd.h>

#define PAGE_BYTES ((uint64_t)SESSION_PAGE_BYTES)
#define MAX_TABLE_ROWS (1u << 24)
#define MAX_MOVED_BYTES 256 // from a poke to the last instruction that moves with it
#define JUMP_BYTES 5
#define SHORT_JUMP_BYTES 2
#define SHARE_BYTES (1u << 20) // that are worth a thread
#define CALL_OPCODE 0xe8
#define PAGE_IS_IN_USE (UINT64_C(3) << 62) // in /proc/PID/pagemap: present, or swapped out
#define PAGE_IS_THE_FILES (UINT64_C(1) << 61)

// NULL if it cannot be read.
static void *read_table(const struct target *target, uint64_t address, uint64_t count,
                        size_t row_bytes)
{
    void *rows = count <= MAX_TABLE_ROWS ? memory_resize(NULL, count + 1, row_bytes) : NULL;
    if (rows && target_read(target, address, rows, count * row_bytes))
        return rows;
    free(rows);
    return NULL;
}

static struct kept_image *read_images(const struct target *target, size_t *count)
{
    *count = (uint32_t)target_word(target, target->door_at + offsetof(struct door, image_limit));
    struct kept_image *images =
        *count <= DOOR_IMAGES ? read_table(target, target->door.images, *count, sizeof *images)
                              : NULL;
    *count = images ? *count : 0;
    return images;
}

static bool pokes_are_sound(const struct patched_module *module)
{
    for (size_t i = 0; i < module->image.poke_count; i++)
        if (module->pokes[i].size > POKE_MAX_BYTES || module->pokes[i].address > RAW_WORD_MASK ||
            (i &&
             module->pokes[i].address < module->pokes[i - 1].address + module->pokes[i - 1].size))
            return false;
    return true;
}

static void read_modules(struct patchwork *work, struct target *target)
{
    *work = (struct patchwork){.target = target, .claimed = patchwork_read_claimed(target)};
    size_t count;
    WEFT_SCOPED(memory_drop) struct kept_image *images = read_images(target, &count);
    for (const struct kept_image *image = images; image < images + count; image++) {
        struct patched_module module = {.image = *image};
        if (image->dynamic && image->in_use)
            module.pokes = read_table(target, image->pokes, image->poke_count, sizeof(struct poke));
        if (module.pokes && pokes_are_sound(&module))
            vector_push(&work->modules, module);
        else
            free(module.pokes);
    }
}

void patchwork_fini(struct patchwork *work)
{
    VECTOR_EACH (module, &work->modules)
        free(module->pokes);
    vector_fini(&work->modules);
    vector_fini(&work->spans);
    buffer_fini(&work->bytes);
    map_fini(&work->claimed);
}

// Returns its bytes as they are now, or NULL.
static uint8_t *add_span(struct patchwork *work, uint64_t dynamic, uint64_t start, uint64_t end)
{
    struct span span = {start, dynamic, work->bytes.count, end - start, TURN_USUAL};
    vector_reserve(&work->bytes, span.at + span.size);
    if (!target_read(work->target, start, work->bytes.items + span.at, span.size))
        return NULL;
    work->bytes.count += span.size;
    vector_push(&work->spans, span);
    return work->bytes.items + span.at;
}

// On the way in. A short jump comes after its island, and a branch is led away from a function's
// first bytes before they change.
static enum turn turn_of(const struct poke *poke)
{
    uint64_t page = poke->address / PAGE_BYTES, end = poke->address + poke->size;
    int32_t distance;
    memcpy(&distance, poke->before, sizeof distance);
    if (poke->size == sizeof distance && (end + distance) / PAGE_BYTES != page)
        return TURN_EARLY;
    return poke->size == SHORT_JUMP_BYTES && (end + (int8_t)poke->after[1]) / PAGE_BYTES != page
               ? TURN_LATE
               : TURN_USUAL;
}

static void plan_own_turns(struct patchwork *work, const struct patched_module *module)
{
    for (const struct poke *poke = module->pokes; poke < module->pokes + module->image.poke_count;
         poke++) {
        enum turn turn = turn_of(poke);
        uint8_t *bytes = turn == TURN_USUAL ? NULL
                                            : add_span(work, module->image.dynamic, poke->address,
                                                       poke->address + poke->size);
        if (!bytes)
            continue;
        memcpy(bytes, work->goes_in ? poke->after : poke->before, poke->size);
        vector_last(&work->spans)->turn = work->goes_in ? turn : -turn;
    }
}

static enum patch_outcome plan_module(struct patchwork *work, const struct patched_module *module)
{
    const struct poke *pokes = module->pokes;
    for (size_t first = 0, end; first < module->image.poke_count; first = end) {
        for (end = first + 1; end < module->image.poke_count &&
                              pokes[end].address - pokes[end - 1].address < PAGE_BYTES &&
                              pokes[end].address - pokes[first].address < SHARE_BYTES / 4;)
            end++;
        uint64_t start = pokes[first].address, stop = pokes[end - 1].address + pokes[end - 1].size;
        uint8_t *bytes = add_span(work, module->image.dynamic, start, stop);
        for (size_t i = first; i < end; i++)
            if (!bytes ||
                memcmp(bytes + (pokes[i].address - start), pokes[i].before, pokes[i].size) != 0)
                return PATCH_MISMATCH;
        for (size_t i = first; i < end; i++)
            if (turn_of(&pokes[i]) != TURN_LATE)
                memcpy(bytes + (pokes[i].address - start), pokes[i].after, pokes[i].size);
    }
    plan_own_turns(work, module);
    return PATCH_DONE;
}

static bool is_listed(const struct loader_view *loader, uint64_t dynamic)
{
    VECTOR_EACH (module, &loader->listed)
        if (module->dynamic == dynamic)
            return true;
    return false;
}

void patchwork_plan_in(struct patchwork *work, struct target *target)
{
    read_modules(work, target);
    work->goes_in = true;
    VECTOR_EACH (module, &work->modules) {
        size_t spans = work->spans.count;
        enum patch_outcome outcome = plan_module(work, module);
        if (outcome == PATCH_DONE)
            continue;
        work->spans.count = spans;
        module->image.poke_count = 0;
        module->failure = outcome;
    }
}

// What is loaded later is listed after the loader and the C library.
static bool came_with_program(const struct target *target, uint64_t dynamic)
{
    VECTOR_EACH (module, &target->modules)
        if (module->dynamic == dynamic)
            return module <= target->loader || module <= target->libc;
    return false;
}

// Writes back the byte that is there.
void patchwork_copy_pages(const struct patchwork *work)
{
    uint64_t last = 0;
    VECTOR_EACH (module, &work->modules) {
        if (!came_with_program(work->target, module->image.dynamic))
            continue;
        for (const struct poke *poke = module->pokes;
             poke < module->pokes + module->image.poke_count; poke++)
            if (poke->address / PAGE_BYTES != last) {
                target_write(work->target, poke->address, poke->before, 1);
                last = poke->address / PAGE_BYTES;
            }
    }
}

struct map patchwork_read_claimed(const struct target *target)
{
    size_t count = target->door.claimed_bytes / sizeof(uint64_t);
    WEFT_SCOPED(memory_drop)
    uint64_t *table = read_table(target, target->door.claimed, count, sizeof *table);
    struct map pages = {0};
    for (size_t i = 0; table && i < count; i++)
        if (table[i])
            map_put(&pages, table[i], 1);
    return pages;
}

static uint64_t jump_target(uint64_t address, const uint8_t *code)
{
    int32_t distance;
    memcpy(&distance, code + 1, sizeof distance);
    return address + JUMP_BYTES + distance;
}

// No poke names a gate, but nothing else leads to a page of landings.
static bool is_gate(const struct patchwork *work, const struct map *claimed, uint64_t address)
{
    // The byte is a jump's opcode, or the last of a jump or a call that was there already.
    for (uint64_t start = address - (JUMP_BYTES - 1); start <= address; start += JUMP_BYTES - 1) {
        uint8_t code[JUMP_BYTES];
        if (target_read(work->target, start, code, sizeof code) &&
            (code[0] == CELL_JUMP || code[0] == CALL_OPCODE) &&
            map_get(claimed, jump_target(start, code) & -PAGE_BYTES))
            return true;
    }
    return false;
}

struct poke_table {
    const struct poke *items;
    size_t count;
};

static struct poke_table pokes_of(const struct patched_module *module)
{
    return (struct poke_table){module->pokes, module->image.poke_count};
}

// What the program or a debugger has changed stays.
static void plan_page_out(struct patchwork *work, const struct map *claimed, uint64_t page)
{
    uint8_t now[PAGE_BYTES], wanted[PAGE_BYTES];
    if (!target_read(work->target, page, now, sizeof now))
        return;
    memcpy(wanted, now, sizeof now);
    uint64_t dynamic = 0;
    VECTOR_EACH (module, &work->modules) {
        struct poke_table pokes = pokes_of(module);
        for (size_t i = count_below(&pokes, page - POKE_MAX_BYTES);
             i < pokes.count && pokes.items[i].address < page + PAGE_BYTES; i++)
            for (size_t k = 0; k < pokes.items[i].size && turn_of(&pokes.items[i]) != TURN_EARLY;
                 k++)
                if (pokes.items[i].address + k - page < PAGE_BYTES) {
                    wanted[pokes.items[i].address + k - page] = pokes.items[i].before[k];
                    dynamic = module->image.dynamic;
                }
    }
    const struct target_module *module = target_module_at(work->target, page + PAGE_BYTES / 2);
    module = module ? module : target_module_at(work->target, page);
    struct cursor file = module && claimed->count
                             ? binary_bytes_at(module->binary, page - module->bias)
                             : (struct cursor){0};
    size_t size = cursor_left(&file) < PAGE_BYTES ? cursor_left(&file) : PAGE_BYTES;
    if (size && memcmp(wanted, file.at, size) != 0)
        for (size_t at = 0; at < size; at++)
            if (wanted[at] != file.at[at] && is_gate(work, claimed, page + at))
                wanted[at] = file.at[at];
    size_t first = 0, end = PAGE_BYTES;
    while (first < end && wanted[first] == now[first])
        first++;
    while (first < end && wanted[end - 1] == now[end - 1])
        end--;
    if (first == end)
        return;
    vector_push(&work->spans,
                (struct span){page + first, dynamic || !module ? dynamic : module->dynamic,
                              work->bytes.count, end - first, TURN_USUAL});
    buffer_append(&work->bytes, wanted + first, end - first);
}

// A page that was ever written is no longer the file's.
void patchwork_plan_out(struct patchwork *work, struct target *target)
{
    read_modules(work, target);
    char path[32];
    snprintf(path, sizeof path, "/proc/%d/pagemap", target->tid);
    WEFT_SCOPED(descriptor_drop) int fd = open(path, O_RDONLY | O_CLOEXEC);
    VECTOR_EACH (mapping, &target->mappings) {
        if (!mapping->executable || !mapping->inode || mapping->end <= mapping->start)
            continue;
        size_t count = (mapping->end - mapping->start) / PAGE_BYTES;
        WEFT_SCOPED(memory_drop) uint64_t *pages = memory_zeroed(count, sizeof *pages);
        ssize_t bytes = (ssize_t)(count * sizeof *pages);
        bool is_known =
            pread(fd, pages, bytes, (off_t)(mapping->start / PAGE_BYTES * sizeof *pages)) == bytes;
        for (size_t i = 0; i < count; i++)
            if (!is_known || (pages[i] & PAGE_IS_IN_USE && !(pages[i] & PAGE_IS_THE_FILES)))
                plan_page_out(work, &work->claimed, mapping->start + i * PAGE_BYTES);
    }
    VECTOR_EACH (module, &work->modules)
        plan_own_turns(work, module);
}

// The place in the stubs that stands for the instruction, if it has moved.
static uint64_t find_copy(const struct target *target, const struct kept_image *image, uint64_t pc)
{
    WEFT_SCOPED(memory_drop)
    struct stub_row *rows = read_table(target, image->rows, image->row_count, sizeof *rows);
    for (size_t i = 0; rows && i < image->row_count; i++)
        if (image->image + rows[i].origin == pc && rows[i].shape == STUB_ROW_PLAIN)
            return image->image + rows[i].offset;
    return pc;
}

static uint64_t new_place(const struct patchwork *work, uint64_t pc)
{
    VECTOR_EACH (module, &work->modules) {
        struct poke_table pokes = pokes_of(module);
        const struct poke *poke = last_up_to(&pokes, pc);
        if (!poke || pc - poke->address > MAX_MOVED_BYTES)
            continue;
        if (work->goes_in)
            return find_copy(work->target, &module->image, pc);
        // It may be on an island, which is about to become padding again.
        uint8_t code[JUMP_BYTES];
        if (pc == poke->address && poke->size == JUMP_BYTES &&
            target_read(work->target, pc, code, sizeof code) && code[0] == CELL_JUMP &&
            memcmp(code, poke->before, sizeof code) != 0)
            return jump_target(pc, code);
    }
    return pc;
}

static void move_thread(const struct patchwork *work, struct halted *thread)
{
    uint64_t back = interrupted_restarts(&thread->regs) ? SYSCALL_BYTES : 0;
    uint64_t pc = new_place(work, thread->regs.rip - back) + back;
    if (pc != thread->regs.rip) {
        thread->regs.rip = pc;
        thread->actual = thread->regs;
        ptrace(PTRACE_SETREGS, thread->tid, 0, &thread->actual);
    }
    struct address_list saved = walk_find_saved_pcs(work->target, thread);
    VECTOR_EACH (address, &saved) {
        uint64_t before = target_word(work->target, *address), after = new_place(work, before);
        if (after != before)
            target_write(work->target, *address, &after, sizeof after);
    }
    vector_fini(&saved);
}

struct writing {
    const struct patchwork *work;
    const struct loader_view *loader;
    size_t shares;
    enum turn turn;
};

static void write_share(void *state, size_t share)
{
    const struct writing *writing = state;
    const struct patchwork *work = writing->work;
    uint64_t checked = 0;
    VECTOR_EACH (span, &work->spans) {
        if (span->turn != writing->turn ||
            span->at * writing->shares / work->bytes.count != share ||
            (span->dynamic != checked && !is_listed(writing->loader, span->dynamic)))
            continue;
        checked = span->dynamic;
        // The kernel copies a page's worth at a time, and those pieces must not part a jump.
        const uint8_t *bytes = work->bytes.items + span->at;
        size_t head = span->size > PAGE_BYTES ? -span->address % PAGE_BYTES : 0;
        if (head)
            target_write(work->target, span->address, bytes, head);
        target_write(work->target, span->address + head, bytes + head, span->size - head);
    }
}

void patchwork_write(const struct patchwork *work, struct halt *halt,
                     const struct loader_view *loader)
{
    VECTOR_EACH (thread, &halt->threads)
        move_thread(work, thread);
    write_share(&(struct writing){work, loader, 1, TURN_EARLY}, 0);
    // The program's CPUs are free just now.
    struct writing writing = {work, loader, work->bytes.count / SHARE_BYTES + 1, TURN_USUAL};
    parallel_run(writing.shares, write_share, &writing);
    write_share(&(struct writing){work, loader, 1, TURN_LATE}, 0);
}

uint64_t patchwork_origin(const struct target *target, uint64_t pc)
{
    if (!target->agent || target_module_at(target, pc))
        return pc;
    size_t count;
    WEFT_SCOPED(memory_drop) struct kept_image *images = read_images(target, &count);
    for (const struct kept_image *image = images; image < images + count; image++) {
        if (pc < image->image || pc >= image->rows)
            continue;
        WEFT_SCOPED(memory_drop)
        struct stub_row *rows = read_table(target, image->rows, image->row_count, sizeof *rows);
        for (size_t i = 0; rows && i < image->row_count; i++)
            if (image->image + rows[i].offset == pc && rows[i].shape != STUB_ROW_PUSHED)
                return image->image + rows[i].origin;
    }
    return pc;
}

bool patchwork_is_in_cell(const struct patchwork *work, uint64_t pc)
{
    VECTOR_EACH (module, &work->modules)
        if (pc >= module->image.start && pc < module->image.image)
            return true;
    return map_get(&work->claimed, pc & -PAGE_BYTES);
}
