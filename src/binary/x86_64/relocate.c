#include "binary/x86_64/relocate.h"

#define EMIT(plan, ...)                                          \
    buffer_append(&(plan)->code, (const uint8_t[]){__VA_ARGS__}, \
                  sizeof((const uint8_t[]){__VA_ARGS__}))

enum {
    MODRM_REG = 0x38,
    MODRM_JUMP = 4 << 3, // with opcode 0xff
};

static uint32_t here(const struct plan *plan)
{
    return (uint32_t)plan->code.count;
}

static void store_32(struct plan *plan, uint32_t offset, uint64_t value)
{
    uint32_t low = (uint32_t)value;
    memcpy(plan->code.items + offset, &low, sizeof low);
}

static uint32_t emit_32(struct plan *plan, uint64_t value)
{
    uint32_t low = (uint32_t)value;
    buffer_append(&plan->code, &low, sizeof low);
    return here(plan) - sizeof low;
}

void relocate_add_row(struct plan *plan, enum stub_row_shape shape, uint64_t origin)
{
    vector_push(&plan->rows, (struct stub_row){here(plan), shape, (int32_t)origin});
}

void relocate_aim_at_image(struct plan *plan, uint32_t displacement_at, uint32_t offset)
{
    store_32(plan, displacement_at, offset - (displacement_at + 4));
}

void relocate_aim_at_module(struct plan *plan, uint32_t displacement_at, uint64_t address)
{
    store_32(plan, displacement_at, address - (displacement_at + 4));
    vector_push(&plan->displacements, displacement_at);
}

uint32_t relocate_jump(struct plan *plan, uint64_t origin)
{
    relocate_add_row(plan, STUB_ROW_PLAIN, origin);
    EMIT(plan, 0xe9);
    return emit_32(plan, 0);
}

static void copy(struct plan *plan, const struct instruction *instruction)
{
    uint32_t start = here(plan);
    buffer_append(&plan->code, instruction->bytes, instruction->size);
    if (instruction->rip_at) {
        unsigned trailing = instruction->size - instruction->rip_at - 4u; // an immediate
        relocate_aim_at_module(plan, start + instruction->rip_at, instruction->target - trailing);
    }
}

// Turns an indirect call into a jump through the same operand, after one more push.
static void jump_like(struct plan *plan, const struct instruction *call)
{
    if (call->base == REGISTER_RSP) {
        buffer_append(&plan->code, call->bytes, call->modrm_at);
        EMIT(plan, 0x84 | MODRM_JUMP, 0x24);
        emit_32(plan, (uint64_t)call->displacement + 8);
        return;
    }
    uint32_t modrm_at = here(plan) + call->modrm_at;
    copy(plan, call);
    plan->code.items[modrm_at] = (plan->code.items[modrm_at] & ~MODRM_REG) | MODRM_JUMP;
}

// The callee must see the original return address: exceptions and dlopen depend on it.
//
// A bare push would leave the CPU's return predictor one entry short, and every outer return would
// then be mispredicted. So a real call comes first. It jumps over the address that replaces its
// own.
static uint32_t emulate_call(struct plan *plan, const struct instruction *call)
{
    uint64_t return_address = instruction_end(call);
    EMIT(plan, 0xe8, 1 + sizeof return_address, 0, 0, 0, 0xcc); // the int3 stops speculation
    uint32_t literal = here(plan);
    vector_push(&plan->addresses, literal);
    buffer_append(&plan->code, &return_address, sizeof return_address);

    relocate_add_row(plan, STUB_ROW_PUSHED, call->address);
    EMIT(plan, 0x48, 0x8d, 0x64, 0x24, 0x08); // lea rsp, [rsp+8]
    relocate_add_row(plan, STUB_ROW_PLAIN, call->address);
    EMIT(plan, 0xff, 0x35); // push [literal]
    relocate_aim_at_image(plan, emit_32(plan, 0), literal);
    relocate_add_row(plan, STUB_ROW_PUSHED, call->address);
    if (!call->branch_bytes) {
        jump_like(plan, call);
        return 0;
    }
    EMIT(plan, 0xe9);
    return emit_32(plan, 0);
}

static uint32_t widen(struct plan *plan, const struct instruction *branch)
{
    if (branch->flow == FLOW_JUMP) {
        EMIT(plan, 0xe9);
    } else if ((branch->opcode & 0xf0) == 0x70) {
        EMIT(plan, 0x0f, branch->opcode + 0x10);
    } else {
        // loop and jrcxz have no long form: taken, they skip a short jump over a long one.
        buffer_append(&plan->code, branch->bytes, branch->size - 1u);
        EMIT(plan, 2, 0xeb, 5, 0xe9);
    }
    return emit_32(plan, 0);
}

uint32_t relocate_instruction(struct plan *plan, const struct instruction *instruction)
{
    relocate_add_row(plan, STUB_ROW_PLAIN, instruction->address);
    if (instruction->flow == FLOW_CALL)
        return emulate_call(plan, instruction);
    if (instruction->branch_bytes == 1)
        return widen(plan, instruction);
    copy(plan, instruction);
    return instruction->branch_bytes ? here(plan) - 4 : 0;
}
