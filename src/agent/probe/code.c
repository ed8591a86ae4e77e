#include "agent/probe/code.h"

#include "agent/system.h"
#include "base/hash.h"

#include <linux/futex.h>
#include <linux/mman.h>

#define REACH ((uintptr_t)0x7fff0000)
#define LOWEST_ADDRESS ((uintptr_t)1 << 20)
#define WRITABLE_CODE (PROT_READ | PROT_WRITE | PROT_EXEC)

static void *try_mapping(uintptr_t hint, uintptr_t start, uintptr_t end, size_t bytes)
{
    void *pages = system_address(
        SYSCALL(mmap, hint, bytes, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS | (hint ? MAP_FIXED_NOREPLACE : 0), -1, 0));
    uintptr_t at = (uintptr_t)pages;
    if (!pages || (at < start ? end - at : at + bytes - start) < REACH)
        return pages;
    SYSCALL(munmap, pages, bytes);
    return NULL;
}

void *code_allocate_near(uintptr_t start, uintptr_t end, size_t bytes)
{
    // The kernel's own choice suits a library. Failing that, go below the module, since the heap
    // grows above a program. One at a fixed low address leaves only the far end of its reach.
    void *pages = try_mapping(0, start, end, bytes);
    for (uintptr_t gap = bytes; !pages && gap < REACH && start > gap + LOWEST_ADDRESS;
         gap += gap / 4 + SYSTEM_PAGE_BYTES)
        pages = try_mapping(page_floor(start - gap), start, end, bytes);
    for (uintptr_t gap = bytes + SYSTEM_PAGE_BYTES; !pages && gap < REACH - (end - start);
         gap += gap / 4 + SYSTEM_PAGE_BYTES)
        pages = try_mapping(page_floor(start + REACH - gap), start, end, bytes);
    return pages;
}

static int protection_of(const Elf64_Phdr *segment)
{
    return PROT_READ | PROT_EXEC | (segment->p_flags & PF_W ? PROT_WRITE : 0);
}

// Code stays executable throughout, so a system that refuses the change leaves it as it was.
static bool protect_code(struct code_module module, bool writable)
{
    bool done = true;
    for (size_t i = 0; i < module.header_count; i++) {
        const Elf64_Phdr *segment = &module.headers[i];
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
            continue;
        uintptr_t start = page_floor(module.bias + segment->p_vaddr);
        uintptr_t end = page_ceiling(module.bias + segment->p_vaddr + segment->p_memsz);
        done &= !SYSCALL(mprotect, start, end - start,
                         writable ? WRITABLE_CODE : protection_of(segment));
    }
    return done;
}

// One call copies a run of pages for less than a fault on each would cost.
static void populate_runs(const struct poke *pokes, size_t count)
{
    for (size_t i = 0; i < count;) {
        uintptr_t start = page_floor(pokes[i].address), end = start;
        for (; i < count && page_floor(pokes[i].address) <= end; i++)
            end = page_ceiling(pokes[i].address + pokes[i].size);
        SYSCALL(madvise, start, end - start, MADV_POPULATE_WRITE);
    }
}

enum patch_outcome code_patch(struct code_module module, const struct poke *pokes, size_t count)
{
    enum patch_outcome outcome = protect_code(module, true) ? PATCH_DONE : PATCH_FORBIDDEN;
    if (outcome == PATCH_DONE)
        populate_runs(pokes, count);
    for (size_t i = 0; i < count && outcome == PATCH_DONE; i++)
        if (memcmp((void *)pokes[i].address, pokes[i].before, pokes[i].size) != 0)
            outcome = PATCH_MISMATCH;
    for (size_t i = 0; i < count && outcome == PATCH_DONE; i++)
        for (size_t at = 0; at < pokes[i].size; at++)
            ((volatile uint8_t *)pokes[i].address)[at] = pokes[i].after[at];
    protect_code(module, false);
    return outcome;
}

// Has the kernel OR zero into the word. A program that made its own code writable keeps it so.
static bool is_writable(uintptr_t page)
{
    return SYSCALL(futex, page, FUTEX_WAKE_OP_PRIVATE, 0, 0, page,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

bool code_open(struct code_opening *opening, uintptr_t address, size_t size)
{
    if (address >= opening->start && address + size <= opening->end)
        return true;
    code_close(opening);
    uintptr_t start = page_floor(address), end = page_ceiling(address + size);
    bool was_writable = is_writable(start);
    if (was_writable ? !is_writable(end - SYSTEM_PAGE_BYTES)
                     : SYSCALL(mprotect, start, end - start, WRITABLE_CODE) != 0)
        return false;
    *opening = (struct code_opening){start, end, was_writable};
    return true;
}

void code_close(struct code_opening *opening)
{
    if (opening->end && !opening->was_writable)
        SYSCALL(mprotect, opening->start, opening->end - opening->start, PROT_READ | PROT_EXEC);
    *opening = (struct code_opening){0};
}

bool code_poke_live(struct code_opening *opening, const struct poke *poke)
{
    extern char __libc_single_threaded __attribute__((weak));
    void *code = (void *)poke->address;
    if (memcmp(code, poke->before, poke->size) != 0)
        return !memcmp(code, poke->after, poke->size);
    bool alone = &__libc_single_threaded && __libc_single_threaded;
    if (!(poke_is_atomic(poke) || alone) || !code_open(opening, poke->address, poke->size))
        return false;
    if (!poke_is_atomic(poke)) {
        memcpy(code, poke->after, poke->size);
        return true;
    }
    uintptr_t last_word = (poke->address | (POKE_LINE_BYTES - 1)) - 7;
    uintptr_t word = poke->address < last_word ? poke->address : last_word;
    uint64_t bytes = *(volatile uint64_t *)word;
    memcpy((char *)&bytes + (poke->address - word), poke->after, poke->size);
    atomic_exchange((_Atomic uint64_t *)word, bytes);
    return true;
}

_Atomic uintptr_t code_claimed[1 << CLAIMED_BITS];
static unsigned claimed_count;

static _Atomic uintptr_t *claim_of(uintptr_t page)
{
    size_t index = hash_bits(page, CLAIMED_BITS);
    while (code_claimed[index] && code_claimed[index] != page)
        index = (index + 1) % (1 << CLAIMED_BITS);
    return &code_claimed[index];
}

bool code_is_claimed(uintptr_t address)
{
    return claimed_count && *claim_of(page_floor(address));
}

bool code_claim_page(uintptr_t address)
{
    if (code_is_claimed(address))
        return true;
    if (claimed_count == 1 << (CLAIMED_BITS - 1))
        return false;
    void *page = system_address(SYSCALL(mmap, address, SYSTEM_PAGE_BYTES, PROT_READ | PROT_EXEC,
                                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0));
    if (page && (uintptr_t)page != address) // before Linux 4.17 the address is only a hint
        SYSCALL(munmap, page, SYSTEM_PAGE_BYTES);
    if ((uintptr_t)page != address)
        return false;
    *claim_of(address) = address;
    claimed_count++;
    return true;
}
