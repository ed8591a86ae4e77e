// Finds the bytes that could be a restored function's gate.
//
// The first byte of the function is one, but its landing may be somewhere that is taken. A later
// one of the moved instructions does as well if the landing can take back what ran before it, since
// the cell then runs them all again.
#include "binary/controls.h"
#include "binary/internal.h"
#include "binary/plan_data.h"
#include "binary/sorted.h"
#include "binary/x86_64/instruction.h"

enum {
    JUMP = 0xe9,
    JUMP_SIZE = 5,
    PUSH = 0x50,
    REX_W = 0x48,
    CALL = 0xe8,
    RETARGETS = 4,
    TAP_REACH_BYTES = 96,
    LOOP_SEARCH_BYTES = 2048,
};

struct search {
    struct probe_place probe;
    struct code_range code; // from the entry on
    struct gate next;       // with the depth so far
    uint32_t read;          // registers, a bit each
    struct gate *found;
    size_t count;
};

static bool is_rex(uint8_t byte)
{
    return (byte & 0xf0) == 0x40;
}

// Other patches come and go, so no gate may rely on bytes that one of them covers.
static bool bytes_are_stable(const struct search *search, uint64_t end)
{
    const struct planned_poke *last = last_up_to(&search->probe.plan->pokes, end - 1);
    return end <= search->code.end && last && last->address == search->code.address;
}

// The open gate is a jump of `size` bytes at `start`.
static void add_gate(struct search *search, uint64_t start, unsigned size, unsigned changed_at,
                     uint8_t value)
{
    if (search->count == GATE_MAX_CHOICES || !bytes_are_stable(search, start + size))
        return;
    struct gate gate = search->next;
    gate.opening = (struct poke){start + search->probe.place.bias, (uint8_t)size, {0}, {0}};
    memcpy(gate.opening.before, code_bytes(&search->code, start), size);
    memcpy(gate.opening.after, gate.opening.before, size);
    gate.opening.after[changed_at] = value;
    gate.landing = gate.opening.address + size + (uint64_t)load_32(gate.opening.after + size - 4);
    search->found[search->count++] = gate;
}

static void add_gates_at(struct search *search, const struct instruction *instruction)
{
    const uint8_t *bytes = instruction->bytes;
    if (bytes[0] == JUMP || (bytes[0] == CALL && search->next.taps)) {
        for (unsigned i = 1; i <= RETARGETS; i++)
            add_gate(search, instruction->address, JUMP_SIZE, JUMP_SIZE - 1,
                     (uint8_t)(bytes[JUMP_SIZE - 1] + 0x31 * i));
        return;
    }
    add_gate(search, instruction->address, JUMP_SIZE, 0, JUMP);
    if (is_rex(bytes[0])) // which a jump ignores
        add_gate(search, instruction->address, JUMP_SIZE + 1, 1, JUMP);
}

// A bit for each register that may form the address of the memory operand.
static uint32_t address_registers(const struct instruction *instruction, uint8_t rex)
{
    if (instruction->rip_at)
        return 0;
    if (instruction->base != REGISTER_NONE)
        return 1u << instruction->base;
    uint8_t sib = instruction->bytes[instruction->modrm_at + 1];
    return 1u << ((sib & 7) | (rex & 1) << 3) | 1u << ((sib >> 3 & 7) | (rex & 2) << 2);
}

// A move needs no undoing if running it again gives the same. An unwinder that finds a thread in
// the landing relies on no saved register having changed.
static bool pass_move(struct search *search, unsigned destination, uint32_t sources)
{
    search->read |= sources;
    return destination != REGISTER_RSP && !(search->read >> destination & 1);
}

static bool pass_lowering(struct search *search, unsigned bytes)
{
    bytes += search->next.depth;
    search->next.depth = (uint8_t)bytes;
    return bytes <= INT8_MAX;
}

// False if what the instruction does cannot be taken back.
static bool pass(struct search *search, const struct instruction *instruction)
{
    static const uint8_t branch_marker[] = {0xf3, 0x0f, 0x1e, 0xfa};
    const uint8_t *bytes = instruction->bytes;
    if (instruction->size == sizeof branch_marker && !memcmp(bytes, branch_marker, 4))
        return true;
    uint8_t rex = is_rex(bytes[0]) ? bytes[0] : 0, opcode = bytes[rex != 0];
    unsigned named = (opcode & 7) | (rex & 1) << 3;
    bool registers = instruction->rm != REGISTER_NONE;
    if ((opcode & ~7) == PUSH) {
        search->read |= 1u << named;
        return pass_lowering(search, 8);
    }
    if ((opcode & ~7) == 0xb8)
        return pass_move(search, named, 0);
    if (opcode == 0x89 && registers)
        return pass_move(search, instruction->rm, 1u << instruction->reg);
    if (opcode == 0x8b || opcode == 0x8d)
        return pass_move(search, instruction->reg,
                         registers ? 1u << instruction->rm : address_registers(instruction, rex));
    if (rex == REX_W && opcode == 0x83 && bytes[2] == 0xec) // sub rsp, N
        return pass_lowering(search, bytes[3]);
    return false;
}

static struct search search_from(struct probe_place probe, struct gate *out)
{
    uint64_t entry = probe.plan->outcomes.items[probe.request].entry.address;
    struct cursor bytes = elf_file_at(&probe.binary->file, entry);
    size_t size = cursor_left(&bytes);
    return (struct search){
        probe, {entry, entry + size, cursor_bytes(&bytes, size), false}, .found = out};
}

size_t controls_find_gates(struct probe_place probe, struct gate out[GATE_MAX_CHOICES])
{
    const struct outcome *outcome = &probe.plan->outcomes.items[probe.request];
    struct search search = search_from(probe, out);
    uint64_t entry = search.code.address;
    // Restored, a loop among the moved instructions would come by the gate on every round.
    if (outcome->stays || outcome->loops)
        return 0;
    struct instruction instruction;
    for (uint64_t at = entry;
         at < entry + outcome->moved_bytes && instruction_at(&search.code, at, &instruction);
         at += instruction.size) {
        add_gates_at(&search, &instruction);
        if (!pass(&search, &instruction))
            break;
    }
    return search.count;
}

// Where the instructions end that every call runs once. A loop that this misses, from far into a
// large function or from its cold part, would be miscounted, and do no other harm.
static uint64_t end_of_first_block(const struct search *search)
{
    const struct function *functions;
    uint64_t entry = search->code.address;
    binary_functions(search->probe.binary, &functions);
    ptrdiff_t index = binary_function_at(search->probe.binary, entry);
    uint64_t size = index < 0 ? 0 : functions[index].size, end = entry + TAP_REACH_BYTES;
    end = entry + size < end ? entry + size : end;
    struct instruction instruction;
    for (uint64_t at = entry; at < entry + size && at < entry + LOOP_SEARCH_BYTES;
         at += instruction.size) {
        if (!instruction_at(&search->code, at, &instruction))
            return at < end ? at : end;
        if (instruction.flow != FLOW_ON && instruction_end(&instruction) < end)
            end = instruction_end(&instruction);
        if (instruction.branch_bytes && instruction.flow != FLOW_CALL &&
            instruction.target >= entry && instruction.target < end)
            end = instruction.target;
    }
    return end;
}

static bool can_tap(const struct instruction *instruction)
{
    const uint8_t *bytes = instruction->bytes;
    if (instruction->flow == FLOW_BRANCH)
        return (bytes[0] & 0xf0) == 0x70 || (bytes[0] == 0x0f && (bytes[1] & 0xf0) == 0x80);
    if (instruction->flow == FLOW_END)
        return bytes[0] == 0xc3;
    return !instruction->is_immovable && (instruction->flow != FLOW_CALL || bytes[0] == CALL);
}

size_t controls_find_taps(struct probe_place probe, struct gate out[GATE_MAX_CHOICES])
{
    const struct outcome *outcome = &probe.plan->outcomes.items[probe.request];
    if (outcome->stays || !outcome->tag_at)
        return 0;
    struct search search = search_from(probe, out);
    search.next.taps = true;
    uint64_t end = end_of_first_block(&search);
    struct instruction instruction;
    for (uint64_t at = search.code.address;
         at < end && instruction_at(&search.code, at, &instruction); at += instruction.size)
        if (can_tap(&instruction))
            add_gates_at(&search, &instruction);
    return search.count;
}

size_t controls_write_landing(const struct gate *gate, uint64_t cell,
                              uint8_t out[LANDING_MAX_BYTES])
{
    const uint8_t raise[LANDING_JUMP_AT] = {LANDING_RAISES, 0x8d, 0x64, 0x24, gate->depth};
    size_t at = gate->depth ? sizeof raise : 0;
    memcpy(out, raise, at);
    int64_t distance = (int64_t)(cell - (gate->landing + at + JUMP_SIZE));
    if (distance == (int32_t)distance) {
        out[at] = JUMP;
        memcpy(out + at + 1, &distance, sizeof(int32_t));
        return at + JUMP_SIZE;
    }
    static const uint8_t through_next_word[LANDING_WORD_AT] = {0xff, 0x25};
    memcpy(mempcpy(out + at, through_next_word, LANDING_WORD_AT), &cell, sizeof cell);
    return at + LANDING_WORD_AT + sizeof cell;
}
