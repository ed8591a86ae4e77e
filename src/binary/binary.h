// An ELF file: its functions, symbols and source lines. Addresses are the file's own, without the
// load bias. The file is untrusted, and each part of it is read when first needed.
#pragma once

#include "base/error.h"

#include <stddef.h>
#include <stdint.h>

struct binary;

struct binary_info {
    const char *path;
    const char *name;     // the soname, or else the file's name
    const char *build_id; // in hex; "" when it has none
    const char *const *needed;
    size_t needed_count;
    uint64_t start, end;           // of all loaded segments
    uint64_t code_start, code_end; // of the executable ones
    uint64_t unwind_header;        // PT_GNU_EH_FRAME, or 0
    bool native;                   // 64-bit code for this CPU; nothing else is read otherwise
    bool dynamic;                  // started by a loader
    const char *interpreter;       // that loader, or ""
    bool go;
    uint64_t entry;              // where a program starts
    const char *rpath, *runpath; // or ""
};

struct stat;

struct function {
    uint64_t address, size;
    const char *symbol; // as in the file; NULL when only the unwind table knows the function
};

struct source_line {
    const char *file; // "" when unknown; valid while the binary is open
    unsigned line;
};

// Takes over `fd`, even on failure. `path` names the file and locates its debug file.
bool binary_open(int fd, const char *path, struct binary **out, struct weft_error *err);
void binary_free(struct binary *binary);
// Says that nobody will write over the file, so that it need not be copied.
void binary_trust_file(struct binary *binary);
const struct binary_info *binary_info(const struct binary *binary);
// Whether it was opened from this file, and the file has not changed since.
bool binary_is_file(const struct binary *binary, const struct stat *status);

// The address of a function or variable that the file defines (the default version), or 0. It is
// quick for a stripped library and never opens a debug file. Indirect functions are not found.
uint64_t binary_find_symbol(struct binary *binary, const char *symbol);

// Whether the file needs the symbol from another.
bool binary_imports(const struct binary *binary, const char *symbol);

// Sorted by address, from the symbol tables, a separate debug file and the unwind table. Cold
// parts of functions and PLT entries are not functions.
size_t binary_functions(struct binary *binary, const struct function **out);
// The index of the function that holds the address (or whose cold part does), or -1.
ptrdiff_t binary_function_at(struct binary *binary, uint64_t address);
// Whether its frame may be a page or more, as with alloca.
bool binary_function_has_large_frame(struct binary *binary, size_t index);

#define BINARY_NAME_MAX 1024

// Demangled and without an argument list, or else "libfoo.so+0x1a40".
void binary_function_name(struct binary *binary, size_t index, char name[BINARY_NAME_MAX]);
// The same, but for an outlined body of a parallel construct it names the enclosing function.
// False when the name does not tell.
bool binary_enclosing_name(struct binary *binary, size_t index, char name[BINARY_NAME_MAX]);
// The global or static variable at the address, as "locks[3]", "queue.lock" or "queue+0x28".
// Fields and indices need the debug information.
bool binary_variable_name(struct binary *binary, uint64_t address, bool with_fields,
                          char name[BINARY_NAME_MAX]);
// The extent of that variable. False if there is none; then it is the gap that the address is in.
bool binary_variable_extent(struct binary *binary, uint64_t address, uint64_t *start,
                            uint64_t *end);

// The size of its elements if it is an array, or else 0.
uint64_t binary_variable_element_bytes(struct binary *binary, uint64_t address);
// The bytes that a text such as "grid.cells[3]" stands for. If only the variable itself is there,
// this fails with WEFT_ERR_USAGE and says why; if not even that, `err->code` is WEFT_OK.
bool binary_variable_find(struct binary *binary, const char *text, uint64_t *address,
                          uint64_t *bytes, struct weft_error *err);

// The size of each thread's copy of the file's thread-local variables, with its padding.
uint64_t binary_thread_local_bytes(const struct binary *binary);
// The one that lies `offset` bytes into that copy, and its extent there.
bool binary_thread_local_at(struct binary *binary, uint64_t offset, uint64_t *start, uint64_t *end,
                            char name[BINARY_NAME_MAX]);

// The line of the instruction at the address. For code inlined from a system header, such as
// std::mutex::lock, it is the line of the program's own call.
struct source_line binary_line_at(struct binary *binary, uint64_t address);
// The file that the instruction itself comes from, even if that is a system header; "" if unknown.
const char *binary_file_at(struct binary *binary, uint64_t address);
// Where a function is declared.
struct source_line binary_function_line(struct binary *binary, size_t index);

// True for code that was compiled without unwind tables but is otherwise ordinary, so that a
// missing FDE does not suggest a runtime that inspects its return addresses.
bool binary_lacks_unwind_tables(struct binary *binary);

// Where the file's names and lines come from. This looks for the debug file.
struct binary_sources {
    bool symbols;           // a full symbol table, not only the exported names
    bool lines;             // DWARF
    const char *debug_file; // the separate one, or ""
};
struct binary_sources binary_sources(struct binary *binary);

// The bytes of a section, valid while the binary is open. NULL when it has no such section.
const void *binary_section(const struct binary *binary, const char *name, size_t *size);

struct stack_copy {
    uint64_t address, size;
    const uint8_t *bytes;
};

struct frame_registers {
    uint64_t pc, sp, fp;
};

enum caller_step {
    CALLER_FOUND,
    CALLER_NONE,    // this is a thread's outermost frame
    CALLER_UNKNOWN, // the code has no plain unwind rules, or the copy of the stack ends
};

// Turns a frame's registers into its caller's. `address` is the instruction that the frame is at.
enum caller_step binary_find_caller(struct binary *binary, uint64_t address,
                                    const struct stack_copy *stack, struct frame_registers *frame);
