// The agent's side of weft/annotate.h.
#include "agent/adapter.h"
#include "agent/adapters/annotate/tasks.h"
#include "agent/allowance.h"

#define WEFT_DISABLE // only the constants
#include "agent/late.h"
#include "weft/annotate.h"

#include <elf.h>
#include <string.h>

#define DEPTH_LIMIT 16
#define UNTRACED_BIT (1u << 31)

static API(api_annotation, "annotation", ROLE_ANNOTATION, MODEL_PROGRAM, STATE_RUNNING, API_NAMED);

// The thread's open regions, so that an end is traced only if its begin was. Regions beyond the
// limit are counted in `depth` and always traced.
static AGENT_TLS struct {
    uint32_t depth : 24, attachment : 8; // texts have other ids in each recording
    uint32_t texts[DEPTH_LIMIT];
} regions;

// 0 for no name at all.
static uint32_t name_intern(const char *name, size_t length)
{
    if (!name)
        return 0;
    if (length == WEFT_TERMINATED)
        for (length = 0; length < TEXT_MAX_BYTES && name[length];)
            length++;
    return length ? text_intern(name, length) : 0;
}

// A hot region is sampled only while it has a tally to itself, so that counts by name stay exact.
static bool region_admit(uint32_t text)
{
    uint64_t object = raw_object(TALLY_SITE, text);
    struct tally *tally = allowance_ask(&api_annotation, object);
    if (!tally || tally->key != tally_key(api_id(&api_annotation), object))
        return true;
    tally_count(tally);
    return false;
}

static void region_begin(uint32_t text)
{
    uint32_t depth = regions.depth++;
    bool traced = depth >= DEPTH_LIMIT || region_admit(text);
    if (depth < DEPTH_LIMIT)
        regions.texts[depth] = traced ? text : text | UNTRACED_BIT;
    if (!traced)
        return;
    struct emit e;
    emit_begin(&e);
    emit_open(&e, &api_annotation, text, 0);
    emit_commit(&e);
}

// Forgets the innermost region of this text, or of any if it is 0. False if it was not traced.
static bool region_forget(uint32_t text)
{
    uint32_t depth = regions.depth;
    if (depth > DEPTH_LIMIT) {
        regions.depth = depth - 1;
        return true;
    }
    for (uint32_t i = depth; i--;) {
        uint32_t found = regions.texts[i];
        if (text && (found & ~UNTRACED_BIT) != text)
            continue;
        for (; i + 1 < depth; i++)
            regions.texts[i] = regions.texts[i + 1];
        regions.depth = depth - 1;
        return !(found & UNTRACED_BIT);
    }
    return true;
}

static void region_end(uint32_t text)
{
    if (!region_forget(text))
        return;
    struct emit e;
    emit_begin(&e);
    emit_close(&e, &api_annotation, text);
    emit_commit(&e);
}

static void value_record(uint32_t text, uint64_t bits)
{
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, VALUE, text, bits);
    emit_commit(&e);
}

static uint64_t annotate(uint32_t operation, const char *name, size_t length, uint64_t bits)
{
    if (regions.attachment != (uint8_t)agent_attachment()) {
        regions.attachment = (uint8_t)agent_attachment();
        regions.depth = 0;
    }
    switch (operation) {
    case WEFT_OP_BEGIN:
        region_begin(name_intern(name, length));
        break;
    case WEFT_OP_END:
        region_end(name_intern(name, length));
        break;
    case WEFT_OP_VALUE:
        value_record(name_intern(name, length), bits);
        break;
    case WEFT_OP_START:
    case WEFT_OP_STOP:
        agent_switch_measuring(operation == WEFT_OP_START);
        break;
    case WEFT_OP_TASK_CREATE ... WEFT_OP_TASK_BLOCK:
        annotate_task(operation, bits, name_intern(name, length), CALLER());
        break;
    default:
        break;
    }
    return 0;
}

// For languages that cannot make the note: they look this up with dlsym.
AGENT_EXPORT weft_entry weft_annotate_v1 __attribute__((alias("annotate")));

struct module {
    uintptr_t bias;
    const Elf64_Phdr *headers;
    size_t count;
};

static bool module_maps(const struct module *module, uint64_t address, uint64_t size, uint32_t flag)
{
    for (size_t i = 0; i < module->count; i++) {
        const Elf64_Phdr *load = &module->headers[i];
        if (load->p_type == PT_LOAD && load->p_flags & flag && size <= load->p_memsz &&
            address - load->p_vaddr <= load->p_memsz - size)
            return true;
    }
    return false;
}

static uint64_t align_up(uint64_t value, uint64_t alignment)
{
    return (value + alignment - 1) & -alignment;
}

static void notes_connect(const struct module *module, const Elf64_Phdr *segment)
{
    uint64_t alignment = segment->p_align == 8 ? 8 : 4;
    uint64_t end = segment->p_vaddr + segment->p_memsz;
    for (uint64_t at = segment->p_vaddr, next; at + sizeof(Elf64_Nhdr) <= end; at = next) {
        const Elf64_Nhdr *note = (const Elf64_Nhdr *)(module->bias + at);
        uint64_t data = align_up(at + sizeof *note + note->n_namesz, alignment);
        next = align_up(data + note->n_descsz, alignment);
        if (data + note->n_descsz > end)
            return;
        if (note->n_type != WEFT_NOTE_ENTRY || note->n_namesz != sizeof WEFT_NOTE_NAME ||
            note->n_descsz != sizeof(int32_t) ||
            memcmp(note + 1, WEFT_NOTE_NAME, sizeof WEFT_NOTE_NAME) != 0)
            continue;
        uint64_t pointer = data + *(const int32_t *)(module->bias + data);
        if (module_maps(module, pointer, sizeof(weft_entry *), PF_W))
            *(weft_entry *volatile *)(module->bias + pointer) = annotate;
    }
}

static void module_connect(uintptr_t bias, const void *headers, size_t count)
{
    struct module module = {bias, headers, count};
    for (size_t i = 0; i < count; i++) {
        const Elf64_Phdr *segment = &module.headers[i];
        if (segment->p_type == PT_NOTE &&
            module_maps(&module, segment->p_vaddr, segment->p_memsz, PF_R))
            notes_connect(&module, segment);
    }
}

ON_MODULE(module_connect);
