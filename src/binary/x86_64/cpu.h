#pragma once

#include <elf.h>

#define CPU_ELF_MACHINE EM_X86_64
#define CPU_RELATIVE_RELOCATION R_X86_64_RELATIVE

// DWARF's numbers for the stack and frame pointers.
#define CPU_DWARF_SP 7
#define CPU_DWARF_FP 6
// On entry the return address is on top of the stack, this far below the frame's address.
#define CPU_RETURN_BYTES 8

#define CPU_NOP 0x90
