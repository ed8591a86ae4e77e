// Why a function cannot be patched. docs/probes.md explains each reason.
#pragma once

#define REFUSALS(ROW)                                                         \
    ROW(NOT_A_FUNCTION, "not the start of a function")                        \
    ROW(DUPLICATE, "already patched for another purpose")                     \
    ROW(TOO_LARGE, "the module spans more than 1 GiB")                        \
    ROW(ENTRY_POINT, "the entry point of a program or thread")                \
    ROW(SIGNAL_TRAMPOLINE, "a signal trampoline")                             \
    ROW(INSIDE_FRAME, "not entered by an ordinary call")                      \
    ROW(GO, "Go code")                                                        \
    ROW(MANAGED, "code of a managed runtime")                                 \
    ROW(THUNK, "a compiler's thunk with a calling convention of its own")     \
    ROW(DATA, "holds data or unknown instructions")                           \
    ROW(TEXT_RELOCATION, "the loader rewrites its first bytes")               \
    ROW(IMMOVABLE, "starts with an instruction that cannot be moved")         \
    ROW(EARLY_CALL, "a call returns into its first bytes, with no room near") \
    ROW(TOO_SHORT, "too short for a jump, with no room near")                 \
    ROW(BRANCHED_INTO, "other code jumps into its first bytes")

enum refusal {
    REFUSAL_NONE,
#define REFUSAL_ENUM(name, text) REFUSAL_##name,
    REFUSALS(REFUSAL_ENUM) REFUSAL_COUNT
#undef REFUSAL_ENUM
};
