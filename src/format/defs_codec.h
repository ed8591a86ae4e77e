// Definitions to and from CHUNK_DEFS chunks.
#pragma once

#include "format/block.h"
#include "format/chunk.h"
#include "format/schema.h"

// A longer string is cut to this length when it is stored.
#define DEFS_MAX_STRING_BYTES (1u << 20)

#define DEFS_ALL_TABLES UINT32_MAX
#define DEFS_TABLE_BIT(table) (1u << (table))

// Each appends whole chunks: of the rows that defs_take_changes() gives, or of every row of some
// tables.
void defs_encode_changes(struct defs *defs, struct packer *packer, struct buffer *out);
void defs_encode_tables(const struct defs *defs, uint32_t table_bits, struct packer *packer,
                        struct buffer *out);

// Takes one row, whose strings last only for the call and whose ids and enums are unchecked.
// Returns false to refuse the row and the rest of its chunk.
typedef bool defs_receiver(void *state, enum defs_table table, uint32_t id, const void *row);

enum decode_result defs_decode(struct cursor payload, struct packer *packer, defs_receiver *receive,
                               void *state);
