// Reads .eh_frame: which code each FDE covers, and where its rows keep the return address.
//
// libdw answers for one address at a time, by running the FDE from its start. Planning needs every
// row of every function, so this follows the few rules that it needs in one pass.
#pragma once

#include "binary/elf_file.h"

struct frame_rules {
    int64_t cfa_offset;
    uint32_t cfa_register; // or CFA_BY_EXPRESSION
    enum {
        RETURN_IN_SLOT, // where the call put it
        RETURN_UNDEFINED,
        RETURN_ELSEWHERE,
    } return_rule;
    int64_t saved_fp_offset; // from the CFA to the caller's frame pointer; 0 if it is not saved
};
#define CFA_BY_EXPRESSION UINT32_MAX

struct cie {
    uint64_t code_factor, return_column;
    int64_t data_factor;
    uint8_t address_encoding, lsda_encoding;
    bool augmented, signal_frame;
    struct frame_rules initial;
};

struct fde {
    uint64_t start, end;
    uint64_t lsda; // the table of landing pads, or 0
    const uint8_t *program;
    uint32_t program_size, cie;
};

struct unwind_table {
    VECTOR(struct cie) cies;
    VECTOR(struct fde) fdes; // in the file's order
};

// Damaged entries are left out.
void unwind_table_init(struct unwind_table *table, const struct elf_file *file);
void unwind_table_fini(struct unwind_table *table);

#define UNWIND_MAX_REMEMBERED 8

struct unwind_rows {
    uint64_t start, end; // of the current row
    struct frame_rules rules;
    // Private:
    const struct cie *cie;
    struct cursor program;
    uint64_t limit;
    struct frame_rules remembered[UNWIND_MAX_REMEMBERED];
    size_t depth;
};

void unwind_rows_init(struct unwind_rows *rows, const struct unwind_table *table,
                      const struct fde *fde);
// Moves to the next row. A program that cannot be followed ends in a row of RETURN_ELSEWHERE.
bool unwind_rows_next(struct unwind_rows *rows);

// Whether the stack is as a call leaves it.
bool frame_rules_at_entry(const struct frame_rules *rules);

void unwind_landing_pads(const struct elf_file *file, const struct fde *fde,
                         void (*visit)(void *context, uint64_t address), void *context);
