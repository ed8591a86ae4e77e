#include "format/defs_codec.h"

// Small chunks limit what one damaged byte takes with it.
#define CHUNK_TARGET_BYTES 65536
#define UNPACKED_MAX_BYTES (32u << 20)
#define STORED_MAX_COLUMNS 255

enum stored_type {
    STORED_NUMBER,
    STORED_STRING,
};

struct defs_encoder {
    const struct defs *defs;
    struct packer *packer;
    struct buffer *out;
    struct buffer rows;
    enum defs_table table; // whose rows are being listed; 0 for none
    uint32_t last_id;
};

static void end_table(struct defs_encoder *encoder)
{
    if (encoder->table)
        buffer_varint(&encoder->rows, 0);
    encoder->table = 0;
}

static void end_chunk(struct defs_encoder *encoder)
{
    end_table(encoder);
    if (!encoder->rows.count)
        return;
    size_t start = chunk_begin(encoder->out);
    block_put(encoder->packer, encoder->out, &encoder->rows, PACK_BOUNDED);
    chunk_end(encoder->out, start, CHUNK_DEFS, 0);
    encoder->rows.count = 0;
}

static void begin_table(struct defs_encoder *encoder, enum defs_table table)
{
    const struct schema *schema = schema_of(table);
    end_table(encoder);
    buffer_varint(&encoder->rows, table);
    buffer_varint(&encoder->rows, 0); // flags
    buffer_varint(&encoder->rows, schema->column_count);
    for (size_t i = 0; i < schema->column_count; i++)
        buffer_varint(&encoder->rows,
                      schema->columns[i].type == COLUMN_STRING ? STORED_STRING : STORED_NUMBER);
    encoder->table = table;
    encoder->last_id = 0;
}

static void put_row(struct defs_encoder *encoder, enum defs_table table, uint32_t id)
{
    const struct schema *schema = schema_of(table);
    void *row = defs_row(encoder->defs, table, id);
    if (encoder->table != table)
        begin_table(encoder, table);
    buffer_varint(&encoder->rows, id - encoder->last_id);
    encoder->last_id = id;
    for (size_t i = 0; i < schema->column_count; i++) {
        const struct column *column = &schema->columns[i];
        if (column->type == COLUMN_STRING) {
            const char *text = *column_string(column, row);
            buffer_append(&encoder->rows, text, text ? strnlen(text, DEFS_MAX_STRING_BYTES) : 0);
            vector_push(&encoder->rows, 0);
        } else {
            buffer_varint(&encoder->rows, *column_number(column, row));
        }
    }
    if (encoder->rows.count >= CHUNK_TARGET_BYTES)
        end_chunk(encoder);
}

void defs_encode_changes(struct defs *defs, struct packer *packer, struct buffer *out)
{
    struct defs_encoder encoder = {.defs = defs, .packer = packer, .out = out};
    struct id_list ids = {0};
    for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++) {
        defs_take_changes(defs, table, &ids);
        VECTOR_EACH (id, &ids)
            put_row(&encoder, table, *id);
    }
    end_chunk(&encoder);
    buffer_fini(&encoder.rows);
    vector_fini(&ids);
}

void defs_encode_tables(const struct defs *defs, uint32_t table_bits, struct packer *packer,
                        struct buffer *out)
{
    struct defs_encoder encoder = {.defs = defs, .packer = packer, .out = out};
    for (enum defs_table table = DEFS_RUN; table < DEFS_TABLE_LIMIT; table++)
        if (table_bits & DEFS_TABLE_BIT(table))
            for (size_t id = 1, count = defs_count(defs, table); id < count; id++)
                put_row(&encoder, table, (uint32_t)id);
    end_chunk(&encoder);
    buffer_fini(&encoder.rows);
}

static const char *get_string(struct cursor *in)
{
    size_t length = strnlen((const char *)in->at, cursor_left(in));
    return (const char *)cursor_bytes(in, length + 1);
}

// Fills the columns that both sides know, steps over later ones, and leaves missing ones zero.
static void get_row(struct cursor *in, const uint8_t *types, size_t stored_columns,
                    const struct schema *schema, union def_row *row)
{
    memset(row, 0, sizeof *row);
    for (size_t i = 0; i < stored_columns; i++) {
        bool known = schema && i < schema->column_count;
        if (types[i] == STORED_STRING) {
            const char *text = get_string(in);
            if (known)
                *column_string(&schema->columns[i], row) = text;
        } else {
            uint64_t number = cursor_varint(in);
            if (known)
                *column_number(&schema->columns[i], row) = number;
        }
    }
}

static bool types_agree(const uint8_t *types, size_t stored_columns, const struct schema *schema)
{
    for (size_t i = 0; i < stored_columns; i++) {
        if (types[i] > STORED_STRING)
            return false;
        if (schema && i < schema->column_count &&
            (types[i] == STORED_STRING) != (schema->columns[i].type == COLUMN_STRING))
            return false;
    }
    return true;
}

static enum decode_result get_table(struct cursor *in, defs_receiver *receive, void *state)
{
    uint64_t table = cursor_varint(in), flags = cursor_varint(in), columns = cursor_varint(in);
    const uint8_t *types = cursor_bytes(in, columns);
    const struct schema *schema = schema_of(table);
    if (in->failed || !columns || columns > STORED_MAX_COLUMNS)
        return DECODE_DAMAGED;
    if (flags & FLAG_MUST_UNDERSTAND && (!schema || columns > schema->column_count))
        return DECODE_TOO_NEW;
    if (!types_agree(types, columns, schema))
        return DECODE_DAMAGED;
    for (uint64_t id = 0, step; (step = cursor_varint(in));) {
        union def_row row;
        get_row(in, types, columns, schema, &row);
        if (in->failed || step >= UINT32_MAX - id)
            return DECODE_DAMAGED;
        id += step;
        if (schema && !receive(state, (enum defs_table)table, (uint32_t)id, &row))
            return DECODE_DAMAGED;
    }
    return in->failed ? DECODE_DAMAGED : DECODE_OK;
}

enum decode_result defs_decode(struct cursor payload, struct packer *packer, defs_receiver *receive,
                               void *state)
{
    WEFT_SCOPED(buffer_fini) struct buffer scratch = {0};
    struct block block = block_get(&payload);
    struct cursor in;
    if (payload.failed || block.size > UNPACKED_MAX_BYTES ||
        !block_unpack(packer, &block, block_ratio_limit(&block), &scratch, &in))
        return DECODE_DAMAGED;
    enum decode_result result = DECODE_OK;
    while (result == DECODE_OK && cursor_left(&in))
        result = get_table(&in, receive, state);
    return result;
}
