#include "binary/x86_64/screening.h"

#include "binary/x86_64/instruction.h"

void screening_init(struct screening *screening, struct binary *binary, const struct layout *layout)
{
    *screening = (struct screening){.layout = layout,
                                    .entry_point = binary_info(binary)->entry,
                                    .go = binary_info(binary)->go,
                                    .hosts_runtime = layout_hosts_runtime(layout, binary),
                                    .ocaml = binary_find_symbol(binary, "caml_frametable") != 0};
}

static bool is_named_thunk(const char *symbol)
{
    static const char *const prefixes[] = {
        "__x86_indirect_",  "__x86_return_thunk", "__llvm_retpoline",
        "__llvm_lvi_thunk", "__morestack",        "__fentry__",
        "__xray_",          "_dl_runtime_",       "_dl_tlsdesc_",
    };
    for (size_t i = 0; symbol && *symbol == '_' && i < COUNT_OF(prefixes); i++)
        if (!strncmp(symbol, prefixes[i], strlen(prefixes[i])))
            return true;
    return false;
}

// A retpoline calls over a trap for speculation: "call 1f; 0: pause; lfence; jmp 0b; 1:".
static bool is_retpoline(const uint8_t *bytes, uint64_t size)
{
    return size > 7 && bytes[0] == 0xe8 && (uint32_t)load_32(bytes + 1) < size &&
           bytes[5] == 0xf3 && bytes[6] == 0x90;
}

// mov eax, 15 (rt_sigreturn); syscall. Unwinders know it by these bytes.
static bool is_sigreturn(const uint8_t *bytes, uint64_t size)
{
    static const uint8_t code[] = {0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05};
    return size >= sizeof code && !memcmp(bytes, code, sizeof code);
}

// Without an FDE, only a symbol's type says that this is code.
static bool decodes(const struct code_range *code, const struct region *region)
{
    struct instruction instruction;
    for (uint64_t at = region->address; at < region->end; at += instruction.size) {
        if (!instruction_at(code, at, &instruction) || instruction_end(&instruction) > region->end)
            return false;
        if (region->open_ended && !instruction_falls_through(&instruction))
            return true;
    }
    return true;
}

enum refusal screening_check(const struct screening *screening, const struct region *region)
{
    const struct layout *layout = screening->layout;
    const struct code_range *code = layout_code_at(layout, region->address);
    const uint8_t *bytes = code_bytes(code, region->address);
    uint64_t size = region->end - region->address;
    if (region->is_part)
        return REFUSAL_NOT_A_FUNCTION;
    if (region->address == screening->entry_point)
        return REFUSAL_ENTRY_POINT;
    if (is_sigreturn(bytes, size))
        return REFUSAL_SIGNAL_TRAMPOLINE;
    if (is_named_thunk(region->symbol) || is_retpoline(bytes, size))
        return REFUSAL_THUNK;
    // OCaml's code has FDEs, but its collector finds frames by their return addresses.
    if (screening->ocaml && (!region->symbol || !strncmp(region->symbol, "caml", 4)))
        return REFUSAL_MANAGED;

    struct frame_rules rules;
    if (!layout_first_rules(layout, region, &rules)) {
        if (screening->hosts_runtime)
            return screening->go ? REFUSAL_GO : REFUSAL_MANAGED;
        return decodes(code, region) ? REFUSAL_NONE : REFUSAL_DATA;
    }
    if (layout->unwind.cies.items[layout->unwind.fdes.items[region->fde].cie].signal_frame)
        return REFUSAL_SIGNAL_TRAMPOLINE;
    if (rules.return_rule == RETURN_UNDEFINED)
        return REFUSAL_ENTRY_POINT;
    return frame_rules_at_entry(&rules) ? REFUSAL_NONE : REFUSAL_INSIDE_FRAME;
}
