// Builds a cell, and the pokes that lead into it and past it.
#include "binary/controls.h"
#include "binary/internal.h"
#include "binary/plan_data.h"
#include "binary/x86_64/instruction.h"
#include "protocol/raw.h"

enum {
    JUMP = 0xe9,
    JUMP_SIZE = 5,
    SHORT_JUMP = 0xeb,
    BODY_ROOM = CELL_SLOWLY_AT - CELL_BODY_AT,
};

struct draft {
    uint8_t *bytes;
    uint64_t address;
};

// Fills in the displacement that ends at `end`.
static void aim(struct draft cell, unsigned end, uint64_t target)
{
    uint32_t displacement = (uint32_t)(target - (cell.address + end));
    memcpy(cell.bytes + end - sizeof displacement, &displacement, sizeof displacement);
}

static void put_jump(struct draft cell, unsigned at, uint64_t target)
{
    cell.bytes[at] = JUMP;
    aim(cell, at + JUMP_SIZE, target);
}

// A copy saves a jump, which is a quarter of the cost of counting. An emulated call has data among
// its instructions, and stays where it is.
static bool copy_body(struct draft cell, struct probe_place probe, const struct outcome *outcome)
{
    if (outcome->body_bytes > BODY_ROOM || outcome->untimed || outcome->loops || outcome->stays ||
        outcome->calls)
        return false;
    const uint8_t *body = probe.plan->code.items + outcome->body;
    uint8_t copy[BODY_ROOM];
    memcpy(copy, body, outcome->body_bytes);
    struct instruction instruction;
    for (unsigned at = 0; at < outcome->body_bytes; at += instruction.size) {
        if (!instruction_decode(body + at, outcome->body_bytes - at, at, &instruction))
            return false;
        if (instruction.branch_bytes != 4 && !instruction.rip_at)
            continue;
        // The plan's code leads to the module as if both lay at address zero.
        unsigned field = at + (instruction.rip_at ? instruction.rip_at : instruction.size - 4u);
        uint32_t moved = (uint32_t)load_32(body + field) +
                         (uint32_t)(probe.place.bias + outcome->body - cell.address - CELL_BODY_AT);
        memcpy(copy + field, &moved, sizeof moved);
    }
    memcpy(cell.bytes + CELL_BODY_AT, copy, outcome->body_bytes);
    return true;
}

static void put_guard(struct draft cell, uint64_t thunks)
{
    // clang-format off
    static const uint8_t test[] = {
        0x48, 0xb8, 0, 0, 0, 0, 0, 0, 0, 0,                   // mov rax, -thunks
        0x48, 0x03, 0x84, 0x24, STUB_RED_ZONE + 16, 0, 0, 0,  // add rax, [the return address]
        0x48, 0xc1, 0xe8, CELL_THUNKS_BITS,                   // shr rax, CELL_THUNKS_BITS
        0x74, CELL_SELF_END - CELL_SELF_AT + 2,               // jz slowly
    };
    // clang-format on
    _Static_assert(CELL_GUARD_AT + sizeof test + CELL_SELF_END - CELL_SELF_AT + 2 == CELL_SLOWLY_AT,
                   "the guard fills the room after a jump to the body");
    uint64_t negated = -thunks;
    uint8_t *out = mempcpy(cell.bytes + CELL_GUARD_AT, test, sizeof test);
    memcpy(cell.bytes + CELL_GUARD_AT + 2, &negated, sizeof negated);
    out = mempcpy(out, cell.bytes + CELL_SELF_AT, CELL_SELF_END - CELL_SELF_AT);
    out[0] = cell.bytes[CELL_SELF_AT] = SHORT_JUMP;
    out[1] = (uint8_t)(CELL_SELF_END - CELL_SLOWLY_AT);
    cell.bytes[CELL_SELF_AT + 1] = CELL_GUARD_AT - CELL_SELF_AT - 2;
}

static void put_counting(struct draft cell, struct cell_setup setup, uint64_t image)
{
    // clang-format off
    static const uint8_t slowly[CELL_TRACED_AT - CELL_SLOWLY_AT] = {
        0x58, 0x04, 0x7f, 0x9e,                               // pop rax; add al, 127; sahf
        0x48, 0x8d, 0x05, 10, 0, 0, 0,                        // lea rax, [resume]
        0xff, 0x25, 0, 0, 0, 0,                               // jmp [slot]
        0, 0, 0, 0,                                           // the tag
        0x48, 0x8d, 0xa4, 0x24, 136, 0, 0, 0,                 // resume: lea rsp, [rsp+136]
        SHORT_JUMP, (uint8_t)(CELL_BODY_AT - CELL_TRACED_AT), // jmp body
    };
    // clang-format on
    unsigned tag_at = CELL_RESUME_AT + STUB_TAG_FROM_RESUME;
    uint32_t tag = (uint32_t)STUB_TAG_COUNT << RAW_KIND_SHIFT | setup.counter;
    cell_write_head(cell.bytes, setup.self_offset, setup.counter, CELL_SLOWLY_AT);
    memcpy(cell.bytes + CELL_SLOWLY_AT, slowly, sizeof slowly);
    aim(cell, tag_at, image + STUB_SLOT_SLOW * sizeof(uint64_t));
    memcpy(cell.bytes + tag_at, &tag, sizeof tag);
}

static void put_slot_jump(struct draft cell, unsigned at, struct probe_place probe)
{
    const struct outcome *outcome = &probe.plan->outcomes.items[probe.request];
    memcpy(cell.bytes + at, (const uint8_t[]){0xff, 0x25}, 2);
    aim(cell, at + 6, probe.place.image + outcome->slot * sizeof(uint64_t));
}

static void write_cell(struct draft cell, struct probe_place probe, struct cell_setup setup)
{
    const struct outcome *outcome = &probe.plan->outcomes.items[probe.request];
    uint64_t body = probe.place.image + outcome->body;
    memset(cell.bytes, CELL_TRAP, CELL_BYTES);
    put_counting(cell, setup, probe.place.image);
    if (!copy_body(cell, probe, outcome))
        put_jump(cell, CELL_BODY_AT, body);
    if (outcome->untimed)
        put_guard(cell, setup.thunks);
    put_jump(cell, CELL_TRACED_AT, body - STUB_BODY_AT + STUB_PUSHED_AT);
}

static void write_cells(struct probe_place probe, struct cell_setup setup, struct controls *out)
{
    struct draft cells[CONTROLS_MAX_CELLS];
    bool is_tagged = probe.plan->outcomes.items[probe.request].tag_at;
    out->cell_count = is_tagged ? 1 : CONTROLS_MAX_CELLS;
    for (size_t i = 0; i < CONTROLS_MAX_CELLS; i++) {
        cells[i] = (struct draft){out->cells[i], setup.address - i * CELL_BYTES};
        write_cell(cells[i], probe, setup);
        if (is_tagged)
            return;
    }
    memset(cells[0].bytes, CELL_TRAP, CELL_BODY_AT);
    memcpy(cells[0].bytes, (const uint8_t[]){SHORT_JUMP, FORK_WRAP}, 2);
    put_slot_jump(cells[0], 2 + FORK_WRAP, probe);
    put_jump(cells[0], 2 + FORK_COUNT, cells[1].address);
    put_jump(cells[0], 2 + FORK_COUNT_AND_WRAP, cells[2].address);
    put_slot_jump(cells[2], CELL_BODY_AT, probe);
}

static struct poke jump_from(uint64_t address, const uint8_t *before, uint64_t target)
{
    struct poke poke = {address, JUMP_SIZE, {0}, {0}};
    memcpy(poke.before, before, JUMP_SIZE);
    put_jump((struct draft){poke.after, address}, 0, target);
    return poke;
}

bool controls_make(struct probe_place probe, struct cell_setup setup, struct controls *out)
{
    const struct outcome *outcome = &probe.plan->outcomes.items[probe.request];
    struct poke entry = plan_place_poke(&outcome->entry, probe.place);
    memset(out, 0, sizeof *out);
    bool direct = entry.size == JUMP_SIZE && poke_is_atomic(&entry);
    out->to_cell = direct ? jump_from(entry.address, entry.after, setup.address)
                          : jump_from(probe.place.image + outcome->stub,
                                      probe.plan->code.items + outcome->stub, setup.address);
    out->shunt = jump_from(out->to_cell.address, out->to_cell.after, setup.address + CELL_BODY_AT);
    if (memcmp(out->shunt.before + 2, out->shunt.after + 2, JUMP_SIZE - 2) != 0)
        return false;

    out->is_dear = outcome->calls;
    write_cells(probe, setup, out);
    if (outcome->tag_at)
        out->retrace =
            (struct poke){setup.address + CELL_SWITCH_AT, 1, {CELL_COUNTS}, {CELL_TRACES}};
    if (outcome->untimed) // it must go on being kept from seeing a thunk
        out->shunt.size = 0;
    else if (!outcome->stays)
        out->restore = poke_reversed(entry);
    if (direct)
        memcpy(out->restore.before, out->to_cell.after, JUMP_SIZE);
    return true;
}

void controls_make_tap(struct probe_place probe, const struct gate *gate, struct cell_setup setup,
                       uint8_t out[CELL_BYTES])
{
    struct draft cell = {out, setup.address};
    uint64_t origin = gate->opening.address;
    struct cursor code = elf_file_at(&probe.binary->file, origin - probe.place.bias);
    size_t size = cursor_left(&code);
    struct instruction instruction;
    instruction_decode(cursor_bytes(&code, size), size, origin, &instruction);
    memset(out, CELL_TRAP, CELL_BYTES);
    put_counting(cell, setup, probe.place.image);

    unsigned end = CELL_BODY_AT + instruction.size;
    if (instruction.flow == FLOW_BRANCH) {
        uint8_t condition = instruction.bytes[instruction.branch_bytes == 4] & 0xf;
        end = CELL_BODY_AT + 6;
        memcpy(out + CELL_BODY_AT, (const uint8_t[]){0x0f, 0x80 | condition}, 2);
        aim(cell, end, instruction.target);
    } else if (instruction.branch_bytes) { // a call has been made by now, to the landing
        origin = instruction.target;
        end = CELL_BODY_AT + JUMP_SIZE;
        put_jump(cell, CELL_BODY_AT, origin);
    } else {
        memcpy(out + CELL_BODY_AT, instruction.bytes, instruction.size);
        if (instruction.rip_at)
            aim(cell, CELL_BODY_AT + instruction.rip_at + 4,
                instruction.target - (instruction.size - instruction.rip_at - 4u));
    }
    put_jump(cell, end, instruction_end(&instruction));
    put_jump(cell, CELL_TRACED_AT, origin);
    out[CELL_TRACED_AT] = CELL_TAP_MARK;
}
