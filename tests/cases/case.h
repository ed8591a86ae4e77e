// What every case needs. Include it first. README.md describes a case's opening comment.
#pragma once

#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <unistd.h>

// A function that is really called, under its own name. GCC may still use what it knows of the
// function's body in its callers, as it does in real programs.
#ifdef __clang__
#define KEEP_CALLS __attribute__((noinline))
#else
#define KEEP_CALLS __attribute__((noinline, noclone))
#endif
#ifdef __cplusplus
#define FN extern "C" KEEP_CALLS
#else
#define FN KEEP_CALLS
#endif

// Defines a function in assembly, with a symbol, a size and an unwind entry.
#define ASM_FN(name, body)                                                     \
    __asm__(".text\n.globl " #name "\n.type " #name ",@function\n" #name ":\n" \
            ".cfi_startproc\n" body "\n.cfi_endproc\n.size " #name ",.-" #name "\n")

#define CHECK(condition)   \
    ((condition) ? (void)0 \
                 : (dprintf(2, "line %d: not true: %s\n", __LINE__, #condition), _exit(1)))

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
