// Turns the measured times into the reported ones, thread by thread.
//
// Time moves from each region to the untraced functions that its samples show. Then Weft's own cost
// comes out, as counts times prices and never below zero, and goes to the tool state. Everything
// is in ticks.
#include "analysis/pass.h"

#define UNNOTICED_PERIODS 3 // what can run with no sample in it, 1 time in 20
#define CLEARING_SAMPLES 10 // so many, none in an untraced call, show that a region makes none
#define SAMPLED_COVERAGE 0.5

struct account { // a thread; the first stands for all whose rows were folded
    double function_calls, other_calls, records, counted_calls;
    double running, shared, samples, elapsed, user,
        hot; // `running` is self time, `shared` its part
    double states[STATE_LIMIT], outside, measured;
    double traced_priced, traced_taken; // for calls and records
    double counting_taken, counting_room;
    uint64_t removed[STATE_LIMIT], idle_lent, outside_lost;
    uint64_t first_limit; // 1 + the time
    bool may_hide_calls;
};

struct cell {                  // a region on a thread, or the time outside any
    struct total_profile *row; // NULL for the latter
    struct account *account;
    const struct total_probing *probing;
    const struct total_owners *owners;
    struct correction *out;
    const struct subject *subject;
    uint64_t state;
    double self, own, borrowed; // as measured; what is left of that; what is left of its samples'
    double traced, counting;    // taken out
    bool exposed;               // its own time may hold untraced calls
};

struct books {
    struct analysis *analysis;
    struct tick_prices price;
    struct account *accounts;
    struct correction *outside_corrections; // by account
    size_t account_count;
    VECTOR(struct cell) cells;
};

struct tick_prices tick_prices_of(const struct analysis *analysis)
{
    const struct def_price *price = vector_last(&analysis->defs->prices);
    double ticks = 1e-12 / analysis->tick_s;
    return (struct tick_prices){(double)price->inside_ps * ticks, (double)price->outside_ps * ticks,
                                (double)price->counted_ps * ticks, (double)price->event_ps * ticks,
                                (double)price->sample_ps * ticks};
}

static struct account *account_of(const struct books *books, uint64_t thread)
{
    const struct tables *tables = &books->analysis->corrected;
    const struct total_threads *row = TABLE_FIND(tables, threads, thread, 0);
    if (!thread || !row || row->folded)
        return books->accounts;
    return &books->accounts[row - TABLE_ROWS(tables, threads) + 1];
}

static double take(double *from, double wanted)
{
    double taken = fmax(fmin(*from, wanted), 0);
    *from -= taken;
    return taken;
}

static void note_limits(struct books *books)
{
    const struct analysis *analysis = books->analysis;
    const struct defs *defs = analysis->defs;
    // By process. Process 0 has the threads past the limit, and takes what any other does.
    WEFT_SCOPED(memory_drop) uint64_t *first = memory_zeroed(defs->processes.count, sizeof *first);
    WEFT_SCOPED(memory_drop) bool *dark = memory_zeroed(defs->processes.count, sizeof *dark);
    MAP_EACH (limit, &analysis->limits) {
        const struct def_probe *probe = &defs->probes.items[limit->value];
        const uint64_t processes[] = {probe->process, 0};
        for (size_t i = 0; i < COUNT_OF(processes); i++) {
            if (defs->regions.items[probe->region].role != ROLE_FUNCTION)
                continue;
            if (!first[processes[i]] || probe->limited < first[processes[i]])
                first[processes[i]] = probe->limited + 1;
            dark[processes[i]] |=
                probe->turns_ticks || probe->out_ticks || analysis->scope->cuts_threads;
        }
    }
    TABLE_EACH (thread, &analysis->corrected, threads) {
        struct account *account = account_of(books, thread->thread);
        uint64_t process =
            account == books->accounts ? 0 : defs->threads.items[thread->thread].process;
        account->first_limit = first[process];
        account->may_hide_calls = dark[process];
        const uint64_t states[] = STATES_OF(thread);
        for (size_t state = 0; state < STATE_LIMIT; state++) {
            account->states[state] += (double)states[state];
            account->measured += (double)states[state];
        }
        account->outside += (double)thread->outside;
    }
}

// The frames above a selected region are outside the selection.
static uint64_t stacked_ticks(const struct analysis *analysis, const struct total_owners *owners)
{
    bool has_above = subject_of(analysis, owners->region)->limited && !analysis->scope->regions;
    return owners->stacked + (has_above ? owners->above : 0);
}

static void add_cell(struct books *books, struct total_profile *row, uint64_t thread,
                     struct correction *out)
{
    static const struct total_probing no_probing;
    static const struct total_owners no_owners;
    const struct analysis *analysis = books->analysis;
    uint64_t region = row ? row->region : 0;
    const struct def_region *def = &analysis->defs->regions.items[region];
    const struct total_probing *probing = TABLE_FIND(analysis->measured, probing, thread, region);
    const struct total_owners *owners = TABLE_FIND(analysis->measured, owners, thread, region);
    struct account *account = account_of(books, thread);
    struct cell cell = {.row = row,
                        .account = account,
                        .probing = probing ? probing : &no_probing,
                        .owners = owners ? owners : &no_owners,
                        .out = out,
                        .subject = subject_of(analysis, region),
                        .state = def->state < STATE_LIMIT ? def->state : STATE_RUNNING,
                        .self = row ? (double)row->self : account->outside};
    if (cell.state == STATE_TOOL)
        return;
    cell.own = fmax(cell.self - (double)cell.owners->lent, 0);
    cell.borrowed = (double)cell.owners->borrowed;
    out->lent = cell.self - cell.own;
    out->borrowed = cell.borrowed;
    out->summed_doubt = row ? (double)row->self_doubt : 0;
    vector_push(&books->cells, cell);

    account->records += (double)cell.probing->records;
    account->samples += (double)cell.owners->samples;
    account->elapsed += (double)cell.owners->elapsed;
    account->user += (double)cell.owners->user;
    account->hot += (double)cell.owners->hot;
    if (cell.state == STATE_RUNNING) {
        account->running += cell.self;
        account->shared += (double)cell.owners->shared;
    } else if (cell.state == STATE_IDLE) {
        account->running += out->lent;
        account->shared += out->lent;
    }
    if (!row)
        return;
    *(def->role == ROLE_FUNCTION ? &account->function_calls : &account->other_calls) +=
        (double)row->calls;
    account->counted_calls += (double)row->untraced;
    account->may_hide_calls |= def->role == ROLE_FUNCTION && row->untraced;
}

static void open_books(struct books *books)
{
    struct analysis *analysis = books->analysis;
    struct tables *tables = &analysis->corrected;
    TABLE_EACH (owners, analysis->measured, owners)
        if (owners->region && (owners->borrowed_samples || stacked_ticks(analysis, owners)))
            tables_row(tables, TABLE_profile, owners->thread, owners->region);
    size_t rows = TABLE_COUNT(tables, profile);
    analysis->corrections = memory_zeroed(rows, sizeof *analysis->corrections);
    books->account_count = TABLE_COUNT(tables, threads) + 1;
    books->accounts = memory_zeroed(books->account_count, sizeof *books->accounts);
    books->outside_corrections = memory_zeroed(books->account_count, sizeof(struct correction));
    note_limits(books);
    for (size_t i = 0; i < rows; i++) {
        struct total_profile *row = &TABLE_ROWS(tables, profile)[i];
        analysis->corrections[i].unseen = counts_of_row(analysis, row);
        add_cell(books, row, row->thread, &analysis->corrections[i]);
    }
    add_cell(books, NULL, 0, books->outside_corrections);
    TABLE_EACH (thread, tables, threads) {
        ptrdiff_t number = account_of(books, thread->thread) - books->accounts;
        if (number)
            add_cell(books, NULL, thread->thread, &books->outside_corrections[number]);
    }
}

static double period_of(const struct account *account)
{
    return ratio(account->elapsed, account->samples);
}

// The totals do not say of which kind a region's callees were, so they are priced as its thread's.
static double mean_price(const struct account *account, double function_price, double other_price)
{
    return ratio(account->function_calls * function_price + account->other_calls * other_price,
                 account->function_calls + account->other_calls);
}

static bool ran_after_a_limit(const struct cell *cell)
{
    const struct account *account = cell->account;
    return account->first_limit && account->may_hide_calls &&
           (!cell->row || cell->row->last_open >= account->first_limit);
}

// How much of a region's own time may be that of untraced functions, with no sample to show it.
static void weigh_exposure(struct cell *cell)
{
    const struct account *account = cell->account;
    const struct total_owners *owners = cell->owners;
    struct correction *out = cell->out;
    bool runs_code = cell->state == STATE_RUNNING && cell->subject->region->role != ROLE_CALL;
    bool may = runs_code && ran_after_a_limit(cell);
    bool known = owners->lent_samples || (may && cell->subject->calls_limited);
    bool sampled = ratio(account->shared, account->running) >= SAMPLED_COVERAGE;
    double unnoticed = UNNOTICED_PERIODS * period_of(account);
    double unshared = fmin(fmax(cell->self - (double)owners->shared, 0), cell->own);
    // A limited function was traced many times first, which showed whom it calls.
    may &= !cell->subject->limited;
    cell->exposed = known || may;
    if (runs_code && (known || (may && !sampled)))
        *(sampled && unshared <= unnoticed ? &out->self_doubt : &out->excess) += unshared;
    if (owners->lent_samples)
        out->self_variance += owners->lent_variance + pow(period_of(account), 2);
    else if (known ? owners->samples > 0 : may && sampled && owners->samples < CLEARING_SAMPLES)
        out->self_doubt += fmin(cell->own, unnoticed);
}

// Samples in Weft's own code show what the prices leave out: counted calls, above all. They are
// believed where the figure rests on samples anyway, or where chance cannot explain them.
static void take_priced(const struct books *books, struct cell *cell)
{
    const struct tick_prices *price = &books->price;
    const struct total_owners *owners = cell->owners;
    struct account *account = cell->account;
    double inside = cell->subject->region->role == ROLE_FUNCTION ? price->inside : price->event;
    double priced =
        (cell->row ? (double)cell->row->calls * inside : 0) +
        (double)cell->probing->callees * mean_price(account, price->outside, price->event) +
        (double)cell->probing->records * price->event;
    cell->traced = take(&cell->own, priced);
    account->traced_priced += priced;
    account->traced_taken += cell->traced;

    double tool = (double)owners->tool, chance = 2 * sqrt(tool * period_of(account));
    if (owners->lent_samples || tool - chance > priced) {
        cell->counting = take(&cell->own, tool - priced);
        cell->out->self_variance += cell->counting * period_of(account);
        account->counting_taken += cell->counting;
    }
    take(&cell->own, ((double)owners->samples - (double)owners->lent_samples) * price->sample);
    take(&cell->borrowed, (double)owners->borrowed_samples * price->sample);
}

// What the samples did not find of the counted calls' price is in the time that they gave to those
// calls, or else in the callers'.
static void take_counted(struct books *books)
{
    WEFT_SCOPED(memory_drop) double *owed = memory_zeroed(books->account_count, sizeof *owed);
    for (size_t i = 0; i < books->account_count; i++) {
        const struct account *account = &books->accounts[i];
        owed[i] = fmax(account->counted_calls * books->price.counted - account->counting_taken, 0);
    }
    WEFT_SCOPED(memory_drop) double *left = memory_zeroed(books->account_count, sizeof *left);
    VECTOR_EACH (cell, &books->cells) {
        struct account *account = cell->account;
        ptrdiff_t number = account - books->accounts;
        double calls = cell->row ? (double)cell->row->untraced : 0;
        double due = owed[number] * ratio(calls, account->counted_calls);
        double taken = take(&cell->borrowed, due);
        left[number] += due - taken;
        account->counting_taken += taken;
        cell->exposed |= cell->subject->calls_untraced && cell->state == STATE_RUNNING;
        account->counting_room += cell->exposed ? cell->own : 0;
    }
    VECTOR_EACH (cell, &books->cells) {
        struct account *account = cell->account;
        double share = cell->exposed ? ratio(cell->own, account->counting_room) : 0;
        double taken = take(&cell->own, left[account - books->accounts] * share);
        cell->counting += taken;
        account->counting_taken += taken;
    }
}

// Weft's cost inside a region's traced calls, with all that they called.
static double cost_inside(const struct books *books, const struct cell *cell)
{
    const struct tick_prices *price = &books->price;
    const struct account *account = cell->account;
    const struct total_probing *probing = cell->probing;
    // Each step ends a stretch of some region's self time. A callee's first is priced as its
    // inside, and any further two as one whole call.
    double below = fmax((double)probing->steps - (double)cell->row->calls -
                            (double)probing->callees - (double)probing->records,
                        0);
    double direct = fmin((double)probing->callees, below);
    double steps = 2 * (account->function_calls + account->other_calls) + account->records;
    double traced = direct * mean_price(account, price->inside, price->event) +
                    (below - direct) * ratio(account->traced_priced, steps);
    double counting_share = ratio((double)cell->owners->inner_hot, account->hot);
    if (!(account->hot > 0) && below > 0)
        counting_share = ratio((double)cell->row->total, account->measured);
    return cell->traced + traced * ratio(account->traced_taken, account->traced_priced) +
           (double)cell->owners->inner * price->sample +
           fmax(cell->counting, fmin(counting_share, 1) * account->counting_taken);
}

static void weigh_samples(const struct books *books, struct cell *cell)
{
    const struct account *account = cell->account;
    const struct total_owners *owners = cell->owners;
    struct correction *out = cell->out;
    double calls = (double)cell->row->untraced + out->unseen.calls;
    bool unseen = out->unseen.estimated || out->unseen.lacking;
    bool stacked = stacked_ticks(books->analysis, owners) != 0;
    bool is_function = cell->subject->region->role == ROLE_FUNCTION;
    if ((!is_function && !cell->subject->row.communicates) ||
        !(owners->borrowed_samples || stacked || (is_function && calls > 0) || unseen))
        return;
    double floor = pow(period_of(account), 2);
    out->self_variance += owners->borrowed_variance + floor;
    out->total_variance += owners->stacked_variance + floor;
    out->above = (double)(stacked_ticks(books->analysis, owners) - owners->stacked);
    out->samples = (double)owners->borrowed_samples;
    out->weight = fmax(calls, 1);
    out->covered = out->weight * fmin(ratio(account->shared, account->running), 1);
}

static void close_cell(const struct books *books, struct cell *cell)
{
    struct account *account = cell->account;
    struct correction *out = cell->out;
    uint64_t kept = ticks_from(cell->own), borrowed = ticks_from(cell->borrowed);
    double own_removed = cell->self - out->lent - (double)kept;
    double borrowed_removed = out->borrowed - (double)borrowed;
    out->self_removed = own_removed + borrowed_removed;
    out->traced_removed = cell->traced;
    out->excess = fmin(out->excess, cell->own);
    account->removed[cell->state] += ticks_from(own_removed);
    account->removed[STATE_RUNNING] += ticks_from(borrowed_removed);
    account->idle_lent += cell->state == STATE_IDLE ? ticks_from(out->lent) : 0;
    if (!cell->row) {
        account->outside_lost = ticks_from(cell->self - (double)kept);
        books->analysis->outside_lent += out->lent;
        return;
    }
    struct total_profile *row = cell->row;
    weigh_samples(books, cell);
    double period = ratio(account->user, account->samples);
    out->user = (double)cell->owners->user;
    out->user_variance = (out->user + period) * period;
    double stacked = (double)stacked_ticks(books->analysis, cell->owners),
           total = (double)row->total;
    double sampling = fmin(ratio(books->price.sample, period_of(account)), 1);
    out->total_removed = take(&total, fmax(cost_inside(books, cell), own_removed));
    row->overlap = ticks_from((double)row->overlap * ratio(total, (double)row->total));
    out->total_removed +=
        take(&stacked,
             fmax(stacked * sampling, borrowed_removed * fmin(ratio(stacked, out->borrowed), 1)));
    row->self = kept + borrowed;
    if (out->total_removed > 0 || stacked > 0)
        row->total = ticks_from(fmax(total + stacked, (double)row->self));
}

static void move_ticks(uint64_t *from, uint64_t *to, double ticks)
{
    uint64_t moved = ticks_from(fmin(ticks, (double)*from));
    moved = moved < *from ? moved : *from;
    *from -= moved;
    *to += moved;
}

// Folded threads share an account, and each gets its part.
static void correct_threads(const struct books *books)
{
    struct tables *tables = &books->analysis->corrected;
    for (size_t i = 0; i < TABLE_COUNT(tables, threads); i++) {
        struct total_threads *thread = &TABLE_ROWS(tables, threads)[i];
        const struct account *account = account_of(books, thread->thread);
        const uint64_t before[] = STATES_OF(thread);
        uint64_t states[] = STATES_OF(thread), lost = 0;
        double whole = ratio((double)before[STATE_IDLE], account->states[STATE_IDLE]);
        move_ticks(&states[STATE_IDLE], &states[STATE_RUNNING], (double)account->idle_lent * whole);
        for (size_t state = 0; state < STATE_TOOL; state++) {
            double share = account == books->accounts
                               ? ratio((double)before[state], account->states[state])
                               : 1;
            move_ticks(&states[state], &states[STATE_TOOL],
                       (double)account->removed[state] * share);
        }
        move_ticks(&thread->outside, &lost,
                   (double)account->outside_lost *
                       ratio((double)thread->outside, account->outside));
        struct total_threads corrected = {STATES_FROM(states)};
        memcpy(&thread->running, &corrected.running, sizeof states);
    }
}

void correction_add(struct correction *sum, const struct correction *more, double share)
{
    sum->lent += share * more->lent;
    sum->borrowed += share * more->borrowed;
    sum->self_removed += share * more->self_removed;
    sum->traced_removed += share * more->traced_removed;
    sum->total_removed += share * more->total_removed;
    sum->self_variance += share * more->self_variance;
    sum->total_variance += share * more->total_variance;
    sum->self_doubt += share * more->self_doubt;
    sum->summed_doubt += share * more->summed_doubt;
    sum->excess += share * more->excess;
    sum->samples += share * more->samples;
    sum->user += share * more->user;
    sum->user_variance += share * more->user_variance;
    sum->above += share * more->above;
    sum->weight += share * more->weight;
    sum->covered += share * more->covered;
    call_estimate_add(&sum->unseen, more->unseen);
}

void corrections_apply(struct analysis *analysis)
{
    tables_copy(&analysis->corrected, analysis->measured);
    analysis->totals = &analysis->corrected;
    struct books books = {.analysis = analysis, .price = tick_prices_of(analysis)};
    open_books(&books);
    VECTOR_EACH (cell, &books.cells) {
        weigh_exposure(cell);
        take_priced(&books, cell);
    }
    take_counted(&books);
    VECTOR_EACH (cell, &books.cells)
        close_cell(&books, cell);
    correct_threads(&books);
    corrections_pass_on(analysis);
    vector_fini(&books.cells);
    free(books.outside_corrections);
    free(books.accounts);
}
