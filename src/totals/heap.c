// Allocations are drawn independently, so a sum over the recorded ones, each times its weight, is
// unbiased, and so is the sum of w(w - 1) times their squares for its variance (Horvitz and
// Thompson). A free takes back exactly what its allocation added.
#include "totals/heap.h"

#include "totals/estimate.h"

#include <math.h>

#define MAX_ACCOUNTS (1u << 16) // of each kind, in one process
#define ERRORS_IN_95 1.96
// Three intervals of bytes go unrecorded in 5% of runs, and no sample then hints at them.
#define MISSED_INTERVALS 3
#define LEAST_WINDOWS 5 // fewer say too little about their own scatter

enum kind {
    BY_OWNER,
    BY_SITE,
    BY_PATH,
    BY_PROCESS, // which has one account
    KIND_LIMIT
};

struct amount {
    struct estimate blocks, bytes;
};

struct flow {               // of blocks or of bytes, while the hooks take turns
    double in_window, rate; // the latest window's, for each tick
    struct estimate unseen;
    double doubt; // a bound on the error that all windows share
};

struct account {
    uint64_t key;
    struct amount allocated, in_use;
    uint64_t usual_bytes; // of every recorded block, or else 0
    struct estimate peak;
    struct estimate at_peak; // of its process, if `peaks_seen` is up to date; else it is `in_use`
    uint64_t peaks_seen;
    uint64_t recorded, live, unfollowed;
    uint64_t held, most_held; // the bytes of the live recorded blocks themselves
    uint64_t turnover;        // frees of blocks that stand for others
    struct flow block_flow, byte_flow;
    bool is_flowing;
};

struct process_books {
    struct {
        VECTOR(struct account) all;
        struct map numbers;       // by key, from 1
        VECTOR(uint32_t) flowing; // the indexes of those with anything in their flows
    } kinds[KIND_LIMIT];
    uint64_t peaks; // how often it has reached a new one
    uint64_t recorded_bytes;
    struct record_HEAP_UNRECORDED unrecorded;
    bool has_unrecorded;
    uint64_t most_shift, flags;
    bool takes_turns;
    uint64_t windows;
    unsigned window_shift;              // of the latest block in a window
    double window_ticks, gap_intervals; // the gaps' ticks, each times its window's 2^shift
};

struct heap_books {
    const struct defs *defs;
    VECTOR(struct process_books *) processes; // by id; NULL unless live
    struct tables closed;
};

struct heap_books *heap_books_new(const struct defs *defs)
{
    struct heap_books *books = NEW(struct heap_books);
    books->defs = defs;
    return books;
}

static void process_free(struct process_books *process)
{
    for (enum kind kind = 0; process && kind < KIND_LIMIT; kind++) {
        vector_fini(&process->kinds[kind].all);
        map_fini(&process->kinds[kind].numbers);
        vector_fini(&process->kinds[kind].flowing);
    }
    free(process);
}

void heap_books_free(struct heap_books *books)
{
    if (!books)
        return;
    VECTOR_EACH (process, &books->processes)
        process_free(*process);
    vector_fini(&books->processes);
    tables_fini(&books->closed);
    free(books);
}

static struct process_books *process_of(struct heap_books *books, uint32_t id)
{
    vector_extend(&books->processes, (size_t)id + 1);
    if (!books->processes.items[id]) {
        books->processes.items[id] = NEW(struct process_books);
        vector_extend(&books->processes.items[id]->kinds[BY_PROCESS].all, 1);
    }
    return books->processes.items[id];
}

static struct account *whole_of(const struct process_books *process)
{
    return process->kinds[BY_PROCESS].all.items;
}

// No account is ever dropped, so a free finds the one that its allocation did.
static struct account *account_of(struct process_books *process, enum kind kind, uint64_t key)
{
    size_t number = map_get(&process->kinds[kind].numbers, key);
    if (!number && key && process->kinds[kind].all.count >= MAX_ACCOUNTS)
        return account_of(process, kind, 0);
    if (!number) {
        vector_push(&process->kinds[kind].all, (struct account){.key = key});
        number = process->kinds[kind].all.count;
        map_put(&process->kinds[kind].numbers, key, number);
    }
    return &process->kinds[kind].all.items[number - 1];
}

// They are about to change, so each keeps what it had at the peak.
static void open_accounts(const struct defs *defs, struct process_books *process,
                          struct heap_block block, struct account *out[KIND_LIMIT])
{
    out[BY_OWNER] = account_of(process, BY_OWNER, (uint64_t)block.thread << 32 | block.entry);
    out[BY_SITE] = account_of(process, BY_SITE, defs->frames.items[block.path].site << 32);
    out[BY_PATH] = account_of(process, BY_PATH, (uint64_t)block.path << 32);
    out[BY_PROCESS] = whole_of(process);
    for (size_t i = 0; i < KIND_LIMIT; i++) {
        if (out[i]->peaks_seen != process->peaks)
            out[i]->at_peak = out[i]->in_use.bytes;
        out[i]->peaks_seen = process->peaks;
    }
}

// Whole numbers of bytes add up without rounding.
static struct amount amount_of(struct heap_block block)
{
    double bytes = (double)block.bytes, weight = heap_weight(block.bytes, block.shift);
    double spread = weight * (weight - 1);
    return (struct amount){{weight, spread},
                           {weight > 1 ? round(weight * bytes) : bytes, spread * bytes * bytes}};
}

static void amount_add(struct amount *sum, struct amount part, double sign)
{
    sum->blocks.sum += sign * part.blocks.sum;
    sum->blocks.variance += sign * part.blocks.variance;
    sum->bytes.sum += sign * part.bytes.sum;
    sum->bytes.variance += sign * part.bytes.variance;
}

static uint64_t whole_bytes(double bytes)
{
    return bytes > 0 ? (uint64_t)(bytes < 0x1p62 ? bytes + 0.5 : 0x1p62) : 0;
}

// The standard error that stands for blocks of which none was drawn.
static double missed_bytes(const struct process_books *process)
{
    return process->most_shift
               ? MISSED_INTERVALS * (double)(UINT64_C(1) << process->most_shift) / ERRORS_IN_95
               : 0;
}

// What a block weighs in a draw. Where sizes differ, those that were never drawn may be tiny.
static double draw_bytes(const struct account *account)
{
    return (double)account->usual_bytes + HEAP_DRAW_BYTES;
}

static struct heap_level level_of(const struct process_books *process)
{
    struct estimate bytes = whole_of(process)->in_use.bytes;
    double missed = missed_bytes(process), variance = bytes.variance + missed * missed;
    return (struct heap_level){whole_bytes(bytes.sum),
                               variance > 0 ? whole_bytes(ERRORS_IN_95 * sqrt(variance)) : 0};
}

struct heap_level heap_books_allocate(struct heap_books *books, uint32_t id,
                                      struct heap_block block, bool is_followed)
{
    struct process_books *process = process_of(books, id);
    struct account *accounts[KIND_LIMIT];
    struct amount amount = amount_of(block);
    open_accounts(books->defs, process, block, accounts);
    process->recorded_bytes += block.bytes;
    if (process->takes_turns)
        process->window_shift = block.shift < HEAP_MOST_SHIFT ? block.shift : HEAP_MOST_SHIFT;
    process->peaks += is_followed && whole_of(process)->in_use.bytes.sum + amount.bytes.sum >
                                         whole_of(process)->peak.sum;
    for (size_t i = 0; i < KIND_LIMIT; i++) {
        struct account *account = accounts[i];
        account->usual_bytes =
            !account->recorded || block.bytes == account->usual_bytes ? block.bytes : 0;
        account->recorded++;
        account->unfollowed += !is_followed;
        account->live += is_followed;
        account->held += is_followed ? block.bytes : 0;
        account->most_held =
            account->held > account->most_held ? account->held : account->most_held;
        amount_add(&account->allocated, amount, 1);
        amount_add(&account->in_use, amount, is_followed);
        if (account->in_use.bytes.sum > account->peak.sum)
            account->peak = account->in_use.bytes;
        if (!process->takes_turns)
            continue;
        account->block_flow.in_window += amount.blocks.sum;
        account->byte_flow.in_window += amount.bytes.sum;
        if (!account->is_flowing)
            vector_push(&process->kinds[i].flowing,
                        (uint32_t)(account - process->kinds[i].all.items));
        account->is_flowing = true;
    }
    return level_of(process);
}

struct heap_level heap_books_release(struct heap_books *books, uint32_t id, struct heap_block block)
{
    struct process_books *process = process_of(books, id);
    struct account *accounts[KIND_LIMIT];
    struct amount amount = amount_of(block);
    open_accounts(books->defs, process, block, accounts);
    for (size_t i = 0; i < KIND_LIMIT; i++) {
        struct account *account = accounts[i];
        account->turnover += amount.blocks.variance > 0;
        account->live -= account->live > 0;
        account->held -= account->held < block.bytes ? account->held : block.bytes;
        amount_add(&account->in_use, amount, -1);
        if (!account->live)
            account->in_use = (struct amount){0};
    }
    return level_of(process);
}

void heap_books_add_unrecorded(struct heap_books *books, uint32_t id,
                               const struct record_HEAP_UNRECORDED *sums)
{
    struct process_books *process = process_of(books, id);
    process->has_unrecorded = true;
    process->unrecorded.allocations += sums->allocations;
    process->unrecorded.bytes += sums->bytes;
    process->unrecorded.stray_frees += sums->stray_frees;
}

void heap_books_add_state(struct heap_books *books, uint32_t id,
                          const struct record_HEAP_STATE *state)
{
    struct process_books *process = process_of(books, id);
    uint64_t shift = state->shift < HEAP_MOST_SHIFT ? state->shift : HEAP_MOST_SHIFT;
    process->most_shift = shift > process->most_shift ? shift : process->most_shift;
    process->flags |= state->flags;
}

// Neighbouring windows differ by twice the variance of one about the local rate.
static void flow_turn(struct flow *flow, const struct record_HEAP_TURN *turn)
{
    double gap = (double)turn->gap;
    double rate = turn->open ? flow->in_window / (double)turn->open : flow->rate;
    double step = gap * (turn->open ? rate - flow->rate : rate);
    flow->unseen.sum += gap * rate;
    flow->doubt += gap * rate * (double)turn->doubt_ppm / 1e6;
    flow->unseen.variance += step * step / 2;
    flow->rate = rate;
    if (turn->open || !turn->gap)
        flow->in_window = 0;
}

void heap_books_add_turn(struct heap_books *books, uint32_t id, const struct record_HEAP_TURN *turn)
{
    struct process_books *process = process_of(books, id);
    process->takes_turns = true;
    process->window_ticks += (double)turn->open;
    process->windows += turn->open > 0;
    process->gap_intervals +=
        ldexp((double)turn->gap,
              (int)(process->window_shift ? process->window_shift : process->most_shift));
    for (enum kind kind = 0; kind < KIND_LIMIT; kind++) {
        size_t kept = 0;
        VECTOR_EACH (index, &process->kinds[kind].flowing) {
            struct account *account = &process->kinds[kind].all.items[*index];
            flow_turn(&account->block_flow, turn);
            flow_turn(&account->byte_flow, turn);
            account->is_flowing = account->block_flow.in_window + account->block_flow.rate > 0;
            if (account->is_flowing)
                process->kinds[kind].flowing.items[kept++] = *index;
        }
        process->kinds[kind].flowing.count = kept;
    }
}

static struct estimate unseen_of(const struct flow *flow, double missed)
{
    double doubt = flow->doubt / ERRORS_IN_95;
    return (struct estimate){flow->unseen.sum,
                             flow->unseen.variance + doubt * doubt + missed * missed};
}

static void add_unseen(const struct process_books *process, const struct account *account,
                       struct total_heap_processes *row)
{
    double missed =
        MISSED_INTERVALS / ERRORS_IN_95 * process->gap_intervals / fmax(process->window_ticks, 1);
    struct estimate bytes = unseen_of(&account->byte_flow, missed);
    struct estimate blocks = unseen_of(&account->block_flow, missed / draw_bytes(account));
    row->allocations += blocks.sum;
    row->allocations_variance += blocks.variance;
    row->bytes += bytes.sum;
    row->bytes_variance += bytes.variance;
}

// The greatest of n noisy readings lies up to sqrt(2 ln n) standard errors above the truth.
static double peak_error(const struct account *account, double missed)
{
    double readings = (double)account->turnover + 1;
    double errors = fmax(sqrt(2 * log(readings)), ERRORS_IN_95);
    return sqrt(errors * errors * fmax(account->peak.variance, 0) + pow(ERRORS_IN_95 * missed, 2));
}

static struct total_heap_processes row_of(const struct process_books *process,
                                          const struct account *account)
{
    struct amount allocated = account->allocated, left = account->in_use;
    struct estimate at_peak = account->peaks_seen == process->peaks ? account->at_peak : left.bytes;
    double bytes = missed_bytes(process), blocks = bytes / draw_bytes(account);
    if (process->has_unrecorded) {
        bytes = fmin(bytes, (double)process->unrecorded.bytes / ERRORS_IN_95);
        blocks = fmin(blocks, (double)process->unrecorded.allocations / ERRORS_IN_95);
    }
    bool is_stopped = process->flags & HEAP_STOPPED;
    double peak = account->peak.sum, error = ceil(peak_error(account, bytes));
    if (is_stopped) { // its peak is a lower bound: what the draws leave beyond doubt
        left = (struct amount){0};
        peak = fmax(peak - peak_error(account, 0), (double)account->most_held);
        error = 0;
    }
    return (struct total_heap_processes){
        .process = account->key >> 32,
        .unused = (uint32_t)account->key,
        .allocations = allocated.blocks.sum,
        .allocations_variance = allocated.blocks.variance + blocks * blocks,
        .bytes = allocated.bytes.sum,
        .bytes_variance = allocated.bytes.variance + bytes * bytes,
        .left_blocks = left.blocks.sum,
        .left_blocks_variance = fmax(left.blocks.variance, 0) + blocks * blocks,
        .left_bytes = left.bytes.sum,
        .left_bytes_variance = fmax(left.bytes.variance, 0) + bytes * bytes,
        .at_peak = at_peak.sum,
        .at_peak_variance = fmax(at_peak.variance, 0) + bytes * bytes,
        .peak_error = whole_bytes(error),
        .peak = whole_bytes(peak),
        .recorded = account->recorded,
        .unfollowed = account->unfollowed,
        .processes = 1,
        .stopped = is_stopped,
        .blind = is_stopped && process->windows < LEAST_WINDOWS,
        .partial = !!(process->flags & HEAP_PARTIAL),
    };
}

static void store_process(const struct process_books *process, uint64_t id, struct tables *out)
{
    static const enum table_id tables[BY_PROCESS] = {TABLE_heap_owners, TABLE_heap_sites,
                                                     TABLE_heap_paths};
    for (enum kind kind = 0; kind < BY_PROCESS; kind++) {
        VECTOR_EACH (account, &process->kinds[kind].all) {
            struct total_heap_processes row = row_of(process, account);
            add_unseen(process, account, &row);
            tables_add(out, tables[kind], &row); // the others have its first columns
        }
    }
    struct total_heap_processes row = row_of(process, whole_of(process));
    row.process = id;
    row.stray_frees = process->unrecorded.stray_frees;
    row.interval = process->most_shift ? UINT64_C(1) << process->most_shift : 0;
    if (process->has_unrecorded) {
        row.allocations = (double)row.recorded + (double)process->unrecorded.allocations;
        row.bytes = (double)process->recorded_bytes + (double)process->unrecorded.bytes;
        row.allocations_variance = row.bytes_variance = 0;
    }
    add_unseen(process, whole_of(process), &row);
    if (row.allocations > 0 || row.stray_frees || row.stopped)
        tables_add(out, TABLE_heap_processes, &row);
}

void heap_books_close(struct heap_books *books, uint32_t id)
{
    if (id >= books->processes.count || !books->processes.items[id])
        return;
    store_process(books->processes.items[id], id, &books->closed);
    process_free(books->processes.items[id]);
    books->processes.items[id] = NULL;
}

void heap_books_store(const struct heap_books *books, struct tables *out)
{
    tables_merge(out, &books->closed);
    for (size_t id = 0; id < books->processes.count; id++)
        if (books->processes.items[id])
            store_process(books->processes.items[id], id, out);
}
