#include "binary/x86_64/stubs.h"

#include "binary/sorted.h"
#include "binary/x86_64/relocate.h"

enum {
    BLOCK_BYTES = 16, // stubs are aligned to it
    SLOT_BYTES = 8,
    WRAPPER_BODY_AT = 6,
    JUMP = 0xe9,
    SHORT_JUMP = 0xeb,
    TRAP = 0xcc,
};

struct written {
    uint32_t start, body, end;
    uint32_t first_row; // of the body
    bool loops, calls;
    bool keeps_jump; // its original instructions could no longer run
};

struct moved_branch {
    uint64_t target;
    uint32_t displacement_at, region;
};

struct writer {
    struct plan *plan;
    const struct sites *sites;
    const struct layout *layout;
    struct written *written; // by region
    VECTOR(struct moved_branch) branches;
};

static void align(struct buffer *code)
{
    while (code->count % BLOCK_BYTES)
        vector_push(code, TRAP);
}

static void write_head(struct plan *plan, const struct stub *stub, uint64_t entry)
{
    static const uint8_t wrapper[WRAPPER_BODY_AT] = {0xff, 0x25}; // jmp [slot]
    // clang-format off
    static const uint8_t tagged[STUB_BODY_AT] = {
        0x48, 0x8d, 0x64, 0x24, 0x80,             // lea rsp, [rsp-128]
        0x50,                                     // push rax
        0x48, 0x8d, 0x05, 10, 0, 0, 0,            // lea rax, [resume]
        0xff, 0x25, 0, 0, 0, 0,                   // jmp [slot]
        0, 0, 0, 0,                               // the tag
        0x48, 0x8d, 0xa4, 0x24, 136, 0, 0, 0,     // resume: lea rsp, [rsp+136]
    };
    // clang-format on
    uint32_t start = (uint32_t)plan->code.count;
    if (stub->head == HEAD_WRAPPER) {
        relocate_add_row(plan, STUB_ROW_PLAIN, entry);
        buffer_append(&plan->code, wrapper, sizeof wrapper);
        relocate_aim_at_image(plan, start + 2, stub->slot * SLOT_BYTES);
    } else if (stub->head == HEAD_TAGGED) {
        uint32_t tag_at = start + STUB_RESUME_AT + STUB_TAG_FROM_RESUME;
        relocate_add_row(plan, STUB_ROW_PROLOGUE, entry);
        buffer_append(&plan->code, tagged, sizeof tagged);
        relocate_aim_at_image(plan, tag_at - 4, stub->slot * SLOT_BYTES);
        memcpy(plan->code.items + tag_at, &stub->tag, sizeof stub->tag);
        if (stub->outcome)
            stub->outcome->tag_at = tag_at;
    }
}

static void write_body(struct writer *writer, uint32_t index)
{
    struct plan *plan = writer->plan;
    uint64_t entry = writer->layout->regions.items[index].address;
    uint64_t end = writer->sites->of_region[index].moved_end;
    const struct code_range *code = layout_code_at(writer->layout, entry);
    struct instruction instruction = {0};
    for (uint64_t at = entry; at < end && instruction_at(code, at, &instruction);
         at += instruction.size) {
        uint32_t displacement_at = relocate_instruction(plan, &instruction);
        writer->written[index].calls |= instruction.flow == FLOW_CALL;
        if (!displacement_at)
            continue;
        writer->written[index].loops |=
            instruction.target - entry < end - entry && instruction.flow != FLOW_CALL;
        if (instruction.target == entry && instruction.flow != FLOW_CALL)
            relocate_aim_at_image(plan, displacement_at, writer->written[index].body);
        else
            vector_push(&writer->branches,
                        (struct moved_branch){instruction.target, displacement_at, index});
    }
    if (instruction_falls_through(&instruction) && instruction.flow != FLOW_CALL)
        relocate_aim_at_module(plan, relocate_jump(plan, end), end);
}

// The region whose moved instructions hold the address, or NO_INDEX.
static uint32_t mover_of(const struct writer *writer, uint64_t address)
{
    size_t count = count_below(&writer->layout->regions, address + 1);
    return count && address < writer->sites->of_region[count - 1].moved_end ? (uint32_t)count - 1
                                                                            : NO_INDEX;
}

// The copy of a moved instruction starts at the first row of the body that stands for it.
static uint32_t copy_of(const struct writer *writer, uint64_t address)
{
    const struct plan *plan = writer->plan;
    const struct written *written = &writer->written[mover_of(writer, address)];
    for (size_t i = written->first_row; i < plan->rows.count; i++)
        if (plan->rows.items[i].origin == (int32_t)address)
            return plan->rows.items[i].offset;
    return written->body;
}

static void aim_moved_branches(struct writer *writer)
{
    VECTOR_EACH (branch, &writer->branches) {
        uint32_t mover = mover_of(writer, branch->target);
        if (mover == NO_INDEX || branch->target == writer->layout->regions.items[mover].address) {
            relocate_aim_at_module(writer->plan, branch->displacement_at, branch->target);
            continue;
        }
        relocate_aim_at_image(writer->plan, branch->displacement_at,
                              copy_of(writer, branch->target));
        writer->written[branch->region].keeps_jump |= mover != branch->region;
    }
}

// A poke that ends in a displacement, of one byte within the module or of four into the image.
static struct planned_poke make_poke(const struct writer *writer, uint64_t address, uint8_t opcode,
                                     bool into_image, uint64_t target)
{
    uint8_t width = into_image ? 4 : 1;
    struct planned_poke poke = {address, (uint8_t)(width + !!opcode), {0}, {opcode}, into_image};
    memcpy(poke.before, code_bytes(layout_code_at(writer->layout, address), address), poke.size);
    uint64_t displacement = target - (address + poke.size);
    memcpy(poke.after + !!opcode, &displacement, width);
    return poke;
}

static void poke_detours(struct writer *writer)
{
    struct plan *plan = writer->plan;
    VECTOR_EACH (island, &writer->sites->islands) {
        uint32_t target = island->calls ? writer->written[mover_of(writer, island->target)].start
                                        : copy_of(writer, island->target);
        vector_push(&plan->pokes, make_poke(writer, island->address, JUMP, true, target));
    }
    VECTOR_EACH (redirect, &writer->sites->redirects) {
        const struct entrance *branch = &redirect->branch;
        if (mover_of(writer, branch->source) != NO_INDEX)
            continue; // its copy is aimed already
        uint64_t target = redirect->island ? redirect->island : copy_of(writer, branch->target);
        vector_push(&plan->pokes, make_poke(writer, branch->source_end - branch->branch_bytes, 0,
                                            !redirect->island, target));
    }
}

static void poke_entry(struct writer *writer, uint32_t index, struct outcome *outcome)
{
    struct plan *plan = writer->plan;
    const struct site *site = &writer->sites->of_region[index];
    const struct written *written = &writer->written[index];
    uint64_t entry = writer->layout->regions.items[index].address;
    struct planned_poke poke = site->island
                                   ? make_poke(writer, entry, SHORT_JUMP, false, site->island)
                                   : make_poke(writer, entry, JUMP, true, written->start);
    vector_push(&plan->pokes, poke);
    if (!outcome)
        return;
    outcome->entry = poke;
    outcome->stub = written->start;
    outcome->body = written->body;
    outcome->body_bytes = (uint16_t)(written->end - written->body);
    outcome->moved_bytes = (uint8_t)(site->moved_end - entry);
    outcome->stays = site->lent || written->keeps_jump;
    outcome->loops = written->loops;
    outcome->calls = written->calls;
}

void stubs_write(struct plan *plan, const struct sites *sites, const struct stub *stubs,
                 uint32_t slot_count)
{
    const struct layout *layout = sites->survey->layout;
    struct writer writer = {plan, sites, layout, NULL, {0}};
    writer.written = memory_zeroed(layout->regions.count, sizeof *writer.written);
    vector_extend(&plan->code, (size_t)slot_count * SLOT_BYTES);
    align(&plan->code);
    for (uint32_t i = 0; i < layout->regions.count; i++) {
        if (!sites->of_region[i].moved_end)
            continue;
        writer.written[i].start = (uint32_t)plan->code.count;
        write_head(plan, &stubs[i], layout->regions.items[i].address);
        writer.written[i].body = (uint32_t)plan->code.count;
        writer.written[i].first_row = (uint32_t)plan->rows.count;
        write_body(&writer, i);
        writer.written[i].end = (uint32_t)plan->code.count;
        align(&plan->code);
    }
    aim_moved_branches(&writer);
    for (uint32_t i = 0; i < layout->regions.count; i++)
        if (sites->of_region[i].moved_end)
            poke_entry(&writer, i, stubs[i].outcome);
    poke_detours(&writer);
    sort_by_address(&plan->pokes);
    vector_fini(&writer.branches);
    free(writer.written);
}
