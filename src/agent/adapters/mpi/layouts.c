// Where the data of a derived datatype lies, from the calls that made it. Only the memory monitor
// asks.
#include "agent/adapters/mpi/rma.h"

#include "agent/stripes.h"

#define MOST_STRIPES (1u << 20)
#define MOST_NESTING 32

MPI_IMPORT(int, Type_get_envelope, (MPI_Datatype, int *, int *, int *, int *));
MPI_IMPORT(int, Type_get_contents,
           (MPI_Datatype, int, int, int, int *, MPI_Aint *, MPI_Datatype *));
#if MPI_VERSION >= 4
// The older pair fails on a type that was made with large counts.
MPI_IMPORT(int, Type_get_envelope_c,
           (MPI_Datatype, MPI_Count *, MPI_Count *, MPI_Count *, MPI_Count *, int *));
MPI_IMPORT(int, Type_get_contents_c,
           (MPI_Datatype, MPI_Count, MPI_Count, MPI_Count, MPI_Count, int *, MPI_Aint *,
            MPI_Count *, MPI_Datatype *));
#endif

struct recipe {
    int combiner;
    MPI_Count integers, addresses, larges, types;
    // The first three kinds of argument in a row, which is their order in the call that made it.
    int64_t *numbers;
    MPI_Datatype *parts;
};

struct gathering {
    struct stripes stripes;
    struct layout *layout;
    size_t capacity;
};

static bool read_envelope(MPI_Datatype type, struct recipe *out)
{
    *out = (struct recipe){0};
#if MPI_VERSION >= 4
    if (real_PMPI_Type_get_envelope_c && real_PMPI_Type_get_contents_c)
        return !real_PMPI_Type_get_envelope_c(type, &out->integers, &out->addresses, &out->larges,
                                              &out->types, &out->combiner);
#endif
    int integers, addresses, types;
    if (!real_PMPI_Type_get_envelope || !real_PMPI_Type_get_contents ||
        real_PMPI_Type_get_envelope(type, &integers, &addresses, &types, &out->combiner))
        return false;
    *out = (struct recipe){out->combiner, integers, addresses, .types = types};
    return true;
}

static int ask_contents(MPI_Datatype type, const struct recipe *recipe, int *integers)
{
    MPI_Aint *addresses = (MPI_Aint *)recipe->numbers + recipe->integers;
#if MPI_VERSION >= 4
    if (real_PMPI_Type_get_envelope_c && real_PMPI_Type_get_contents_c)
        return real_PMPI_Type_get_contents_c(
            type, recipe->integers, recipe->addresses, recipe->larges, recipe->types, integers,
            addresses, (MPI_Count *)addresses + recipe->addresses, recipe->parts);
#endif
    return real_PMPI_Type_get_contents(type, (int)recipe->integers, (int)recipe->addresses,
                                       (int)recipe->types, integers, addresses, recipe->parts);
}

static bool read_contents(MPI_Datatype type, struct recipe *recipe)
{
    size_t numbers = (size_t)(recipe->integers + recipe->addresses + recipe->larges);
    size_t words = numbers + (size_t)recipe->types;
    recipe->numbers = heap_take(words * sizeof(int64_t) + (size_t)recipe->integers * sizeof(int));
    if (!recipe->numbers)
        return false;
    recipe->parts = (MPI_Datatype *)(recipe->numbers + numbers);
    int *integers = (int *)(recipe->numbers + words);
    if (ask_contents(type, recipe, integers) != MPI_SUCCESS) {
        heap_give(recipe->numbers);
        return false;
    }
    for (MPI_Count i = 0; i < recipe->integers; i++)
        recipe->numbers[i] = integers[i];
    return true;
}

static bool is_predefined(int combiner)
{
    return combiner == MPI_COMBINER_NAMED || combiner == MPI_COMBINER_F90_REAL ||
           combiner == MPI_COMBINER_F90_COMPLEX || combiner == MPI_COMBINER_F90_INTEGER;
}

static void recipe_fini(struct recipe *recipe)
{
    struct recipe part;
    for (MPI_Count i = 0; i < recipe->types; i++)
        if (read_envelope(recipe->parts[i], &part) && !is_predefined(part.combiner))
            mpi_datatype_give_back(&recipe->parts[i]);
    heap_give(recipe->numbers);
}

static void gather(struct stripes *stripes, struct stripe stripe)
{
    struct gathering *gathering = (struct gathering *)stripes;
    struct layout *old = gathering->layout;
    size_t count = old ? old->count : 0;
    if (count == gathering->capacity && !stripes->is_vague) {
        gathering->capacity = count ? 4 * count : 4;
        gathering->layout = count < MOST_STRIPES
                                ? heap_take(sizeof *old + gathering->capacity * sizeof stripe)
                                : NULL;
        if (gathering->layout && old)
            memcpy(gathering->layout, old, sizeof *old + count * sizeof stripe);
        heap_give(old);
    }
    if (gathering->layout) {
        gathering->layout->stripes[gathering->layout->count++] = stripe;
    } else {
        stripes->is_vague = true;
        stripes->room = 0;
    }
}

static struct layout *lay_out(MPI_Datatype type, const struct datatype *measures, unsigned nesting);

struct element {
    struct datatype measures;
    struct layout *layout;
};

static struct element element_of(struct stripes *out, MPI_Datatype type, unsigned nesting)
{
    struct element element = {0};
    mpi_datatype_measure(type, &element.measures);
    if (element.measures.size && !(element.layout = lay_out(type, &element.measures, nesting + 1)))
        out->is_vague = true;
    return element;
}

static void add_grid(struct stripes *out, int64_t offset, const struct element *element,
                     const struct level *levels, size_t depth)
{
    if (element->layout)
        stripes_add_grid(out, offset, element->layout->stripes, element->layout->count, levels,
                         depth);
}

static void add_block(struct stripes *out, int64_t offset, const struct element *element,
                      int64_t length)
{
    add_grid(out, offset, element, &(struct level){(uint64_t)length, element->measures.extent}, 1);
}

static void add_subarray(struct stripes *out, const struct recipe *recipe,
                         const struct element *element)
{
    int64_t depth = recipe->numbers[0], offset = 0, stride = element->measures.extent;
    const int64_t *sizes = recipe->numbers + (recipe->larges ? 2 : 1);
    bool first_is_inner = recipe->numbers[recipe->larges ? 1 : 1 + 3 * depth] == MPI_ORDER_FORTRAN;
    struct level levels[STRIPES_MOST_LEVELS];
    if (depth > STRIPES_MOST_LEVELS) {
        out->is_vague = true;
        return;
    }
    for (int64_t level = 0; level < depth; level++) {
        int64_t i = first_is_inner ? level : depth - 1 - level;
        levels[level] = (struct level){(uint64_t)sizes[depth + i], stride};
        offset += sizes[2 * depth + i] * stride;
        stride *= sizes[i];
    }
    add_grid(out, offset, element, levels, (size_t)depth);
}

struct share { // of one dimension of a distributed array: blocks, of which the last may be cut
    int64_t first, block, period, size, stride;
};

// The last share is the outermost.
static void add_shares(struct stripes *out, int64_t offset, const struct element *element,
                       const struct share *shares, int64_t depth)
{
    const struct share *share = &shares[depth - 1];
    for (int64_t from = share->first; from < share->size && out->room; from += share->period) {
        int64_t length = share->block < share->size - from ? share->block : share->size - from;
        if (depth == 1)
            add_block(out, offset + from * share->stride, element, length);
        for (int64_t i = from; depth > 1 && i < from + length; i++)
            add_shares(out, offset + i * share->stride, element, shares, depth - 1);
    }
}

static void add_distributed(struct stripes *out, const struct recipe *recipe,
                            const struct element *element)
{
    int64_t rank = recipe->numbers[1], depth = recipe->numbers[2];
    const int64_t *kinds = recipe->numbers + 3 + (recipe->larges ? 0 : depth);
    const int64_t *blocks = kinds + depth, *grid = blocks + depth;
    const int64_t *sizes = recipe->numbers + (recipe->larges ? recipe->integers : 3);
    struct share shares[STRIPES_MOST_LEVELS];
    if (depth < 1 || depth > STRIPES_MOST_LEVELS) {
        out->is_vague = true;
        return;
    }
    for (int64_t i = depth - 1; i >= 0; rank /= grid[i--]) { // ranks are always in C's order
        int64_t block = blocks[i];
        if (kinds[i] == MPI_DISTRIBUTE_NONE || block == MPI_DISTRIBUTE_DFLT_DARG)
            block = kinds[i] == MPI_DISTRIBUTE_CYCLIC ? 1 : (sizes[i] + grid[i] - 1) / grid[i];
        shares[grid[depth] == MPI_ORDER_FORTRAN ? i : depth - 1 - i] =
            (struct share){rank % grid[i] * block, block, block * grid[i], .size = sizes[i]};
    }
    for (int64_t level = 0, stride = element->measures.extent; level < depth; level++) {
        shares[level].stride = stride;
        stride *= shares[level].size;
    }
    add_shares(out, 0, element, shares, depth);
}

// For the combiners that take one type.
static void add_copies(struct stripes *out, const struct recipe *recipe, const struct element *of)
{
    const int64_t *numbers = recipe->numbers;
    int64_t extent = of->measures.extent;
    int combiner = recipe->combiner;
    if (combiner == MPI_COMBINER_DUP || combiner == MPI_COMBINER_RESIZED) {
        add_block(out, 0, of, 1);
    } else if (combiner == MPI_COMBINER_CONTIGUOUS) {
        add_block(out, 0, of, numbers[0]);
    } else if (combiner == MPI_COMBINER_VECTOR || combiner == MPI_COMBINER_HVECTOR) {
        const struct level levels[] = {
            {(uint64_t)numbers[1], extent},
            {(uint64_t)numbers[0], numbers[2] * (combiner == MPI_COMBINER_VECTOR ? extent : 1)}};
        add_grid(out, 0, of, levels, 2);
    } else if (combiner == MPI_COMBINER_INDEXED || combiner == MPI_COMBINER_HINDEXED) {
        int64_t unit = combiner == MPI_COMBINER_INDEXED ? extent : 1;
        for (int64_t i = 1; i <= numbers[0]; i++)
            add_block(out, numbers[numbers[0] + i] * unit, of, numbers[i]);
    } else if (combiner == MPI_COMBINER_INDEXED_BLOCK || combiner == MPI_COMBINER_HINDEXED_BLOCK) {
        int64_t unit = combiner == MPI_COMBINER_INDEXED_BLOCK ? extent : 1;
        for (int64_t i = 0; i < numbers[0]; i++)
            add_block(out, numbers[2 + i] * unit, of, numbers[1]);
    } else if (combiner == MPI_COMBINER_SUBARRAY) {
        add_subarray(out, recipe, of);
    } else if (combiner == MPI_COMBINER_DARRAY) {
        add_distributed(out, recipe, of);
    } else {
        out->is_vague = true;
    }
}

static void add_derived(struct stripes *out, MPI_Datatype type, struct recipe *recipe,
                        unsigned nesting)
{
    if (nesting > MOST_NESTING || !read_contents(type, recipe)) {
        out->is_vague = true;
        return;
    }
    for (MPI_Count i = 0; i < recipe->types && !out->is_vague; i++) {
        struct element element = element_of(out, recipe->parts[i], nesting);
        if (recipe->combiner == MPI_COMBINER_STRUCT)
            add_block(out, recipe->numbers[1 + recipe->types + i], &element,
                      recipe->numbers[1 + i]);
        else
            add_copies(out, recipe, &element);
        heap_give(element.layout);
    }
    recipe_fini(recipe);
}

static struct layout *lay_out(MPI_Datatype type, const struct datatype *measures, unsigned nesting)
{
    struct gathering gathering = {.stripes = {gather, .room = UINT64_MAX}};
    struct stripes *out = &gathering.stripes;
    struct recipe recipe;
    if (measures->size == (uint64_t)measures->true_extent) {
        stripes_add_piece(out, measures->first, measures->size);
    } else if (!read_envelope(type, &recipe)) {
        return NULL;
    } else if (is_predefined(recipe.combiner)) { // a pair such as MPI_SHORT_INT
        stripes_add_piece(out, 0, measures->size - sizeof(int));
        stripes_add_piece(out, measures->true_extent - (int64_t)sizeof(int), sizeof(int));
    } else {
        add_derived(out, type, &recipe, nesting);
    }
    if (out->last.count)
        gather(out, out->last);
    if (!out->is_vague)
        return gathering.layout;
    heap_give(gathering.layout);
    return NULL;
}

void mpi_datatype_lay_out(MPI_Datatype type, struct datatype *known)
{
    if (!known->is_laid_out && known->size)
        known->layout = lay_out(type, known, 0);
    known->is_laid_out = true;
}
