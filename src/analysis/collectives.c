// Collective operations by kind and communicator, and the files that ranks opened together.
#include "analysis/lapses.h"

static const char *const operation_words[COLLECTIVE_LIMIT] = {
    "barrier",
    "broadcast",
    "gather",
    "gatherv",
    "scatter",
    "scatterv",
    "allgather",
    "allgatherv",
    "alltoall",
    "alltoallv",
    "alltoallw",
    "allreduce",
    "reduce",
    "reduce_scatter",
    "scan",
    "exscan",
    "reduce_scatter_block",
    "create",
    "destroy",
    "allocate",
    "deallocate",
    "create_and_allocate",
    "destroy_and_deallocate",
    "neighbour_allgather",
    "neighbour_alltoall",
};

struct sums { // the untraced calls of one call site
    double ticks, operations;
    size_t row; // 1 + the one that they belong to, or SIZE_MAX for several
};

static int compare_collectives(const void *left, const void *right)
{
    const struct collective_row *a = left, *b = right;
    int sign = compare_numbers(a->inner, b->inner);
    sign = sign ? sign : compare_descending(a->total_s, b->total_s);
    sign = sign ? sign : strcmp(a->operation, b->operation);
    return sign ? sign : compare_numbers(a->communicator, b->communicator);
}

// Returns its number, from 1.
static size_t find_row(struct analysis *analysis, struct map *numbers,
                       const struct total_collectives *of)
{
    struct communication *out = &analysis->report->communication;
    struct shape shape = shape_of(of->shape);
    shape.on_window = false;
    uint64_t key = of->communicator << 32 | shape_key(shape);
    if (map_get(numbers, key))
        return map_get(numbers, key);
    const struct def_communicator *def = &analysis->defs->communicators.items[of->communicator];
    vector_push(
        &out->collectives,
        (struct collective_row){
            .operation =
                shape.operation < COLLECTIVE_LIMIT ? operation_words[shape.operation] : "unknown",
            .model = model_word(shape.model),
            .label = communicator_label(analysis, of->communicator),
            .communicator = of->communicator,
            .size = def->size,
            .job = of->communicator ? roster_job_name(&analysis->roster, def->job) : UNKNOWN,
            .inner = shape.inner,
            .exact = flow_is_exact(analysis, 0, FLOW_COLLECTIVES)});
    map_put(numbers, key, out->collectives.count);
    return out->collectives.count;
}

static void add_name(struct collective_row *row, const char *name)
{
    size_t at = 0;
    while (at < COUNT_OF(row->names) && row->names[at] && compare_texts(row->names[at], name))
        at++;
    if (at < COUNT_OF(row->names))
        row->names[at] = name;
    row->call = row->names[1] ? NULL : row->names[0];
}

// The untraced time of a call site that serves several communicators is shared out by their calls.
static void add_collectives(struct analysis *analysis)
{
    struct communication *out = &analysis->report->communication;
    WEFT_SCOPED(map_fini) struct map numbers = {0};
    WEFT_SCOPED(memory_drop)
    struct sums *sums = memory_zeroed(analysis->defs->regions.count, sizeof *sums);
    TABLE_EACH (row, analysis->totals, profile)
        sums[row->region].ticks += (double)row->summed;
    TABLE_EACH (row, analysis->totals, collectives) {
        size_t number = find_row(analysis, &numbers, row);
        struct sums *site = &sums[row->region];
        if (row->count <= row->traced)
            continue;
        site->operations += (double)(row->count - row->traced);
        site->row = !site->row || site->row == number ? number : SIZE_MAX;
    }
    TABLE_EACH (row, analysis->totals, collectives) {
        size_t number = find_row(analysis, &numbers, row);
        struct collective_row *sum = &out->collectives.items[number - 1];
        const struct sums *site = &sums[row->region];
        double untraced = row->count > row->traced ? (double)(row->count - row->traced) : 0;
        add_name(sum, subject_of(analysis, row->region)->row.name);
        sum->calls += row->count;
        sum->window_calls += shape_of(row->shape).on_window ? row->count : 0;
        sum->sent_bytes += row->sent;
        sum->received_bytes += row->received;
        sum->total_s += ((double)row->ticks + site->ticks * ratio(untraced, site->operations)) *
                        analysis->tick_s;
        if (!sum->exact)
            sum->accuracy = ACCURACY_AT_LEAST;
        else if (untraced > 0 && site->row != number)
            sum->accuracy = ACCURACY_ESTIMATE;
    }
    vector_sort(&out->collectives, compare_collectives);
}

static int compare_files(const void *left, const void *right)
{
    const struct file_row *a = left, *b = right;
    int sign = compare_descending(a->total_s, b->total_s);
    return sign ? sign : compare_texts(a->name, b->name);
}

static void add_files(struct analysis *analysis)
{
    WEFT_SCOPED(gaps_fini) struct gaps gaps = {0};
    gaps_init(&gaps, analysis);
    // A non-blocking transfer counts in the call that ends its request.
    uint32_t groups = 1u << GROUP_READ | 1u << GROUP_WRITE | 1u << GROUP_MESSAGE;
    bool exact = !analysis->scope->has_losses && !(gaps.any & groups);
    VECTOR_EACH (subject, &analysis->subjects)
        if (subject->region->state == STATE_IO && model_communicates(subject->region->model))
            exact &= !subject->cut && !subject->limited && !subject->row.figures.untraced_calls;
    TABLE_EACH (row, analysis->totals, files)
        vector_push(&analysis->report->communication.files,
                    (struct file_row){text_or_null(analysis->defs->texts.items[row->name].text),
                                      row->opens, row->reads, row->read_bytes, row->writes,
                                      row->written_bytes, seconds(analysis, row->ticks), exact});
    vector_sort(&analysis->report->communication.files, compare_files);
}

void pass_collectives(struct analysis *analysis)
{
    add_collectives(analysis);
    add_files(analysis);
}
