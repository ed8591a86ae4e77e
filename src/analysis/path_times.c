// Shares each subject's corrections out among its call paths, so that the tree adds up to the same
// time as the flat profile.
#include "analysis/pass.h"

struct sharing {
    const struct total_paths *paths; // from 1
    size_t count, subjects;
    struct path_times *times;
    double *weights; // by path
    double *amounts; // by subject
    double *taken;   // by path
};

static double *zeroes(size_t count)
{
    return memory_zeroed(count, sizeof(double));
}

// Takes each subject's amount from the self time of its paths, by their weights. What does not fit
// is taken from the time that is left, and what still does not stays in `amounts`.
static void share_out(struct sharing *sharing)
{
    memset(sharing->taken, 0, (sharing->count + 1) * sizeof *sharing->taken);
    for (int by_time = 0; by_time <= 1; by_time++) {
        WEFT_SCOPED(memory_drop) double *rates = zeroes(sharing->subjects);
        for (size_t i = 1; i <= sharing->count; i++) {
            if (by_time)
                sharing->weights[i] = sharing->times[i].self;
            rates[sharing->paths[i - 1].region] += sharing->weights[i];
        }
        for (size_t id = 0; id < sharing->subjects; id++)
            rates[id] = ratio(fmax(sharing->amounts[id], 0), rates[id]);
        for (size_t i = 1; i <= sharing->count; i++) {
            uint64_t id = sharing->paths[i - 1].region;
            double taken = fmin(sharing->weights[i] * rates[id], sharing->times[i].self);
            sharing->times[i].self -= taken;
            sharing->amounts[id] -= taken;
            sharing->taken[i] += taken;
        }
    }
}

// A subject's paths get the part of its amount that they have of its time. The rest of that time
// is in folded paths, whose subject is 0.
static void set_amounts(const struct analysis *analysis, struct sharing *sharing,
                        const double *in_paths, size_t member, bool after_moving)
{
    sharing->amounts[0] = 0;
    bool folded = in_paths[0] > 0;
    for (size_t id = 1; id < sharing->subjects; id++) {
        const struct path_amounts *all = &analysis->subjects.items[id].for_paths;
        double amount, whole = after_moving ? all->moved : all->measured;
        memcpy(&amount, (const char *)all + member, sizeof amount);
        sharing->amounts[id] = folded ? amount * fmin(ratio(in_paths[id], whole), 1) : amount;
        sharing->amounts[0] += amount - sharing->amounts[id];
    }
}

static double *time_in_paths(const struct sharing *sharing)
{
    double *sums = zeroes(sharing->subjects);
    for (size_t i = 1; i <= sharing->count; i++)
        sums[sharing->paths[i - 1].region] += sharing->times[i].self;
    return sums;
}

// Lent time flows down the tree to the paths that the samples name. So the total of a path that was
// traced throughout stays what it was.
static void move_sampled(const struct analysis *analysis, struct sharing *sharing)
{
    WEFT_SCOPED(memory_drop) double *in_paths = time_in_paths(sharing);
    set_amounts(analysis, sharing, in_paths, offsetof(struct path_amounts, lent), false);
    WEFT_SCOPED(memory_drop) double *flows = zeroes(sharing->count + 1); // elapsed time, from above
    for (size_t i = sharing->count; i; i--) {
        const struct total_paths *path = &sharing->paths[i - 1];
        sharing->weights[i] = (double)path->self * ratio((double)path->lent, (double)path->sampled);
        flows[i] = fmax(flows[i] + (double)path->borrowed - (double)path->lent, 0);
        flows[path->parent] += flows[i];
    }
    share_out(sharing);
    WEFT_SCOPED(memory_drop) double *rates = zeroes(sharing->count + 1);
    rates[0] = ratio(analysis->outside_lent, flows[0]);
    for (size_t i = 1; i <= sharing->count; i++) {
        const struct total_paths *path = &sharing->paths[i - 1];
        struct path_times *times = &sharing->times[i];
        times->inflow = flows[i] * rates[path->parent];
        times->lent = path->lent ? sharing->taken[i] : 0;
        rates[i] = ratio(times->inflow + times->lent, flows[i] + (double)path->lent);
        times->borrowed = (double)path->borrowed * rates[i];
        times->self += times->borrowed + sharing->taken[i] - times->lent;
    }
}

static void add_taken(struct sharing *sharing)
{
    for (size_t i = 1; i <= sharing->count; i++)
        sharing->times[i].removed += sharing->taken[i];
}

// The samples may give a subject's paths less than its flat row has. Then the paths that rest on
// samples make up for it, so that the sums still hold.
static void take_rest(struct sharing *sharing, double rest)
{
    double room = 0;
    for (size_t i = 1; i <= sharing->count; i++)
        room += sharing->times[i].borrowed > 0 ? sharing->times[i].self : 0;
    for (size_t i = 1; i <= sharing->count; i++) {
        struct path_times *times = &sharing->times[i];
        double taken = times->borrowed > 0 ? times->self * fmin(ratio(rest, room), 1) : 0;
        times->self -= taken;
        times->removed += taken;
    }
}

static double sum_of(const double *values, size_t count)
{
    double sum = 0;
    while (count--)
        sum += fmax(values[count], 0);
    return sum;
}

static void take_cost(const struct analysis *analysis, struct sharing *sharing)
{
    struct tick_prices price = tick_prices_of(analysis);
    WEFT_SCOPED(memory_drop) double *in_paths = time_in_paths(sharing);
    set_amounts(analysis, sharing, in_paths, offsetof(struct path_amounts, traced), true);
    memset(sharing->weights, 0, (sharing->count + 1) * sizeof *sharing->weights);
    for (size_t i = 1; i <= sharing->count; i++) {
        const struct total_paths *path = &sharing->paths[i - 1];
        sharing->weights[i] += (double)path->calls * price.inside;
        sharing->weights[path->parent] +=
            (double)path->calls * price.outside + (double)path->untimed * price.event;
    }
    share_out(sharing);
    add_taken(sharing);
    double rest = sum_of(sharing->amounts, sharing->subjects);

    set_amounts(analysis, sharing, in_paths, offsetof(struct path_amounts, diffuse), true);
    for (size_t i = 1; i <= sharing->count; i++)
        sharing->weights[i] = sharing->times[i].self;
    share_out(sharing);
    add_taken(sharing);
    take_rest(sharing, rest + sum_of(sharing->amounts, sharing->subjects));
}

struct path_times *corrections_of_paths(const struct analysis *analysis)
{
    size_t count = TABLE_COUNT(&analysis->by_subject, paths);
    struct sharing sharing = {.paths = TABLE_ROWS(&analysis->by_subject, paths),
                              .count = count,
                              .subjects = analysis->subjects.count,
                              .times = memory_zeroed(count + 1, sizeof *sharing.times),
                              .weights = zeroes(count + 1),
                              .amounts = zeroes(analysis->subjects.count),
                              .taken = zeroes(count + 1)};
    for (size_t i = 1; i <= count; i++)
        sharing.times[i].self = (double)sharing.paths[i - 1].self;
    move_sampled(analysis, &sharing);
    take_cost(analysis, &sharing);
    free(sharing.weights);
    free(sharing.amounts);
    free(sharing.taken);
    return sharing.times;
}
