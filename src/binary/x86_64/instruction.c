#include "binary/x86_64/instruction.h"

#include <Zydis/Zydis.h>

#define RESYNC_BYTES 48

static const ZydisDecoder *decoder_get(void)
{
    static ZydisDecoder decoder;
    static bool ready;
    if (!ready) {
        ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
        ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, ZYAN_TRUE);
        ready = true;
    }
    return &decoder;
}

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return FLOW_JUMP;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_IRETQ:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_END;
    default:
        return decoded->raw.imm[0].is_relative ? FLOW_BRANCH : FLOW_ON;
    }
}

static void read_operand(const ZydisDecodedInstruction *decoded, struct instruction *out)
{
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    bool legacy = decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_LEGACY;
    bool vex = decoded->encoding == ZYDIS_INSTRUCTION_ENCODING_VEX; // whose bits are inverted
    unsigned high_base = (legacy ? raw->rex.B : !(vex && raw->vex.B)) << 3;
    bool high_index = legacy ? raw->rex.X : !(vex && raw->vex.X);
    out->modrm_at = raw->modrm.offset;
    out->reg = (uint8_t)(raw->modrm.reg | (legacy && raw->rex.R) << 3);
    out->displacement = raw->disp.value;
    if (raw->modrm.mod == 3) {
        out->rm = (uint8_t)(raw->modrm.rm | high_base);
    } else if (raw->modrm.mod == 0 && raw->modrm.rm == REGISTER_RBP && raw->disp.size) {
        out->rip_at = raw->disp.offset;
        out->target = instruction_end(out) + (uint64_t)raw->disp.value;
        out->is_immovable |= decoded->address_width != 64;
    } else if (raw->modrm.rm != REGISTER_RSP) {
        out->base = (uint8_t)(raw->modrm.rm | high_base);
    } else if (raw->sib.index == REGISTER_RSP && !high_index &&
               (raw->modrm.mod || raw->sib.base != REGISTER_RBP)) {
        out->base = (uint8_t)(raw->sib.base | high_base);
    }
}

// An emulated call pushes before it reads its operand, so that must not lie below the stack
// pointer.
static bool call_is_movable(const ZydisDecodedInstruction *decoded, const struct instruction *call)
{
    const ZydisDecodedInstructionRaw *raw = &decoded->raw;
    if (!call->modrm_at)
        return true;
    bool near = raw->modrm.reg == 2;
    bool from_stack = raw->modrm.mod != 3 && raw->modrm.rm == REGISTER_RSP &&
                      raw->sib.base == REGISTER_RSP && !raw->rex.B;
    if (from_stack)
        return near && call->base == REGISTER_RSP && call->displacement >= 0 &&
               call->displacement < INT32_MAX - 8 && call->modrm_at < 8;
    return near && call->rm != REGISTER_RSP;
}

bool instruction_decode(const uint8_t *bytes, size_t size, uint64_t address,
                        struct instruction *out)
{
    ZydisDecodedInstruction decoded;
    if (ZYAN_FAILED(ZydisDecoderDecodeInstruction(decoder_get(), NULL, bytes, size, &decoded)))
        return false;
    bool one_byte_map = decoded.opcode_map == ZYDIS_OPCODE_MAP_DEFAULT;
    *out = (struct instruction){.address = address,
                                .bytes = bytes,
                                .immediate = decoded.raw.imm[0].value.s,
                                .flow = flow_of(&decoded),
                                .size = decoded.length,
                                .opcode = one_byte_map ? decoded.opcode : 0x0f,
                                .base = REGISTER_NONE,
                                .reg = REGISTER_NONE,
                                .rm = REGISTER_NONE,
                                .is_padding = decoded.mnemonic == ZYDIS_MNEMONIC_NOP ||
                                              decoded.mnemonic == ZYDIS_MNEMONIC_INT3};
    if (decoded.raw.modrm.offset)
        read_operand(&decoded, out);
    if (decoded.raw.imm[0].is_relative) {
        out->branch_bytes = decoded.raw.imm[0].size / 8;
        out->target = instruction_end(out) + (uint64_t)out->immediate;
    }
    // Intel and AMD disagree on what an operand-size prefix does to a branch, unless REX.W is set.
    if (out->flow != FLOW_ON && out->flow != FLOW_END && !decoded.raw.rex.W)
        out->is_immovable |= memchr(bytes, 0x66, decoded.raw.prefix_count) != NULL;
    if (out->flow == FLOW_CALL)
        out->is_immovable |= !call_is_movable(&decoded, out);
    return true;
}

bool instruction_at(const struct code_range *code, uint64_t address, struct instruction *out)
{
    return address >= code->address && address < code->end &&
           instruction_decode(code_bytes(code, address), code->end - address, address, out);
}

// One of any 15 bytes starts an instruction. Decoding from each of them soon leads to one place,
// which therefore starts an instruction too. This saves decoding a long function from its start.
static uint64_t resynchronise(const struct code_range *code, uint64_t known, uint64_t address)
{
    if (address - known < 3 * RESYNC_BYTES)
        return known;
    uint32_t starts = (1u << INSTRUCTION_MAX_BYTES) - 1; // bit 0 stands for `at`
    for (uint64_t at = address - RESYNC_BYTES; starts && at <= address; at++, starts >>= 1) {
        struct instruction instruction;
        if (starts == 1)
            return at;
        if (starts & 1 && instruction_at(code, at, &instruction))
            starts |= 1u << instruction.size;
    }
    return known;
}

bool instruction_holding(const struct code_range *code, uint64_t known, uint64_t address,
                         struct instruction *out)
{
    for (uint64_t at = resynchronise(code, known, address); instruction_at(code, at, out);
         at += out->size)
        if (address < instruction_end(out))
            return true;
    return false;
}
