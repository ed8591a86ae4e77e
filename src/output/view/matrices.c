// Who sent how much to whom: one matrix for each job, model and operation. Where one would have too
// many cells, neighbouring ranks share a row and a column.
#include "output/view/contents.h"

#define MOST_MATRICES 16
#define MOST_CELLS 65536 // over all matrices

struct cell {
    uint32_t from, to;
    struct volume volume;
};

struct matrix {
    const struct pair_row *model; // the first of its rows
    uint64_t ranks;
    unsigned shift;
    bool is_exact;
    VECTOR(struct cell) cells;
    struct map places;
};

struct matrices {
    VECTOR(struct matrix) all;
    size_t cell_count;
};

static bool same_text(const char *a, const char *b)
{
    return !strcmp(a ? a : "", b ? b : "");
}

static struct matrix *matrix_of(struct matrices *matrices, const struct pair_row *row)
{
    VECTOR_EACH (matrix, &matrices->all)
        if (matrix->model->job == row->job && same_text(matrix->model->model, row->model) &&
            same_text(matrix->model->op, row->op))
            return matrix;
    if (matrices->all.count == MOST_MATRICES)
        return NULL;
    vector_push(&matrices->all, (struct matrix){.model = row, .is_exact = true});
    return vector_last(&matrices->all);
}

static void add_cell(struct matrices *matrices, struct matrix *matrix, struct cell cell)
{
    uint64_t key = (uint64_t)cell.from << 32 | cell.to, place = map_get(&matrix->places, key);
    if (place) {
        volume_add(&matrix->cells.items[place - 1].volume, cell.volume.count, cell.volume.bytes);
        return;
    }
    vector_push(&matrix->cells, cell);
    map_put(&matrix->places, key, matrix->cells.count);
    matrices->cell_count++;
}

static void shrink_largest(struct matrices *matrices)
{
    struct matrix *largest = matrices->all.items;
    VECTOR_EACH (matrix, &matrices->all)
        largest = matrix->cells.count > largest->cells.count ? matrix : largest;
    struct matrix finer = *largest;
    *largest =
        (struct matrix){finer.model, finer.ranks, finer.shift + 1, .is_exact = finer.is_exact};
    matrices->cell_count -= finer.cells.count;
    VECTOR_EACH (cell, &finer.cells)
        add_cell(matrices, largest, (struct cell){cell->from / 2, cell->to / 2, cell->volume});
    vector_fini(&finer.cells);
    map_fini(&finer.places);
}

static void add_rows(struct matrices *matrices, const pair_rows *rows)
{
    VECTOR_EACH (row, rows) {
        struct matrix *matrix = row->inner || !row->volume.count ? NULL : matrix_of(matrices, row);
        if (!matrix)
            continue;
        matrix->is_exact &= row->exact && row->from >= 0 && row->to >= 0;
        if (row->from < 0 || row->to < 0)
            continue;
        uint64_t last = (uint64_t)(row->from > row->to ? row->from : row->to);
        matrix->ranks = last < matrix->ranks ? matrix->ranks : last + 1;
        add_cell(matrices, matrix,
                 (struct cell){(uint32_t)(row->from >> matrix->shift),
                               (uint32_t)(row->to >> matrix->shift), row->volume});
        while (matrices->cell_count > MOST_CELLS)
            shrink_largest(matrices);
    }
}

static json_t *pack_matrix(const struct matrix *matrix, struct packet *packet)
{
    size_t offset = packet->body.count;
    VECTOR_EACH (cell, &matrix->cells) {
        const uint64_t fields[] = {cell->from, cell->to, cell->volume.count, cell->volume.bytes};
        for (size_t i = 0; i < COUNT_OF(fields); i++)
            buffer_varint(&packet->body, fields[i]);
    }
    const struct pair_row *model = matrix->model;
    return json_pack("{sI so so so so sb so}", "job", (json_int_t)model->job, "model",
                     packet_text(model->model), "op", packet_text(model->op), "ranks",
                     packet_number(matrix->ranks), "bandSize",
                     packet_number(UINT64_C(1) << matrix->shift), "exact", matrix->is_exact,
                     "cells", packet_since(packet, offset));
}

void matrices_pack(const struct report *report, struct packet *packet)
{
    struct matrices matrices = {0};
    add_rows(&matrices, &report->communication.message_pairs);
    add_rows(&matrices, &report->communication.rma);
    json_t *list = json_array();
    VECTOR_EACH (matrix, &matrices.all) {
        if (matrix->cells.count)
            json_array_append_new(list, pack_matrix(matrix, packet));
        vector_fini(&matrix->cells);
        map_fini(&matrix->places);
    }
    vector_fini(&matrices.all);
    json_object_set_new(packet->head, "matrices", list);
}
