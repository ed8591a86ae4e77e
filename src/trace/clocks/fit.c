// Two steps, each on the graph. The estimate takes the middle of what the messages allow, fits a
// line to it, and tries again with less play around that line. It leaves out messages that no
// steady clock explains. The second step bends the estimate as little as all messages demand.
//
// Moving single receives, as a controlled logical clock does, was rejected. It makes a time depend
// on all that came before, so a window could not be read alone.
#include "trace/clocks/fit.h"

#include "trace/clocks/graph.h"

#include <math.h>

#define MOST_DRIFT 1e-3  // NTP slews a clock by up to half of this
#define USUAL_DRIFT 1e-4 // of an undisciplined crystal
#define LEAST_PLAY 1e-6  // a crystal's wander with its temperature
#define LADDER_STEPS 5   // of a quarter each, from MOST_DRIFT to LEAST_PLAY
#define JUMP_PLAY 1e7    // enough for a clock that jumps
#define DROP_ROUNDS 40

struct line {
    double at_first, slope, slope_error; // the error is INFINITY if it has no bounds on both sides
};

struct fitting {
    struct graph graph;
    struct rate_limits *limits;
    struct line *lines;
    double *upper, *lower; // by node: what is possible, with each root at 0
    double *values;
};

static bool is_root(const struct fitting *fitting, size_t clock)
{
    return fitting->graph.roots[clock] == clock;
}

static bool find_bounds(struct fitting *fitting, bool drop, double *upper, double *lower)
{
    struct graph *graph = &fitting->graph;
    for (size_t clock = 0; clock < graph->clock_count; clock++) {
        for (size_t node = graph->first[clock]; node < graph->first[clock + 1]; node++) {
            upper[node] = is_root(fitting, clock) ? 0 : INFINITY;
            lower[node] = -upper[node];
        }
    }
    return graph_solve(graph, fitting->limits, GRAPH_GREATEST, drop, upper) &&
           graph_solve(graph, fitting->limits, GRAPH_LEAST, drop, lower);
}

static double half_width(const struct fitting *fitting, size_t node)
{
    return fmax(fitting->upper[node] - fitting->lower[node], 0) / 2 + 1;
}

static double middle(const struct fitting *fitting, size_t node)
{
    return (fitting->upper[node] + fitting->lower[node]) / 2;
}

static double ticks_in(const struct graph *graph, size_t clock, size_t node)
{
    return (double)(graph->times[node] - graph->times[graph->first[clock]]);
}

// Least squares, weighted by how tightly each node is bounded.
static struct line fit_line(const struct fitting *fitting, size_t clock)
{
    const struct graph *graph = &fitting->graph;
    size_t first = graph->first[clock], end = graph->first[clock + 1], tightest = first;
    struct line line = {0, 0, INFINITY};
    if (is_root(fitting, clock) || !isfinite(half_width(fitting, first)))
        return line;
    double weights = 0, time = 0, value = 0, spread = 0, together = 0;
    for (size_t node = first; node < end; node++) {
        double weight = 1 / (half_width(fitting, node) * half_width(fitting, node));
        double time_off = ticks_in(graph, clock, node) - time;
        weights += weight;
        time += time_off * weight / weights;
        value += (middle(fitting, node) - value) * weight / weights;
        spread += weight * time_off * (ticks_in(graph, clock, node) - time);
        together += weight * time_off * (middle(fitting, node) - value);
        tightest = half_width(fitting, node) < half_width(fitting, tightest) ? node : tightest;
    }
    line.slope_error = 1;
    for (size_t node = first; node < end; node++) {
        double apart = fabs(ticks_in(graph, clock, node) - ticks_in(graph, clock, tightest));
        double widths = half_width(fitting, node) + half_width(fitting, tightest);
        if (widths < line.slope_error * apart)
            line.slope_error = widths / apart;
    }
    double slope = spread > 0 ? together / spread : 0;
    // Messages that are close together in time give a slope that is mostly noise.
    if (line.slope_error < USUAL_DRIFT || fabs(slope) > line.slope_error)
        line.slope = fmin(fmax(slope, -0.5), 0.5);
    line.at_first = value - line.slope * time;
    return line;
}

static void fit_lines(struct fitting *fitting)
{
    for (size_t clock = 0; clock < fitting->graph.clock_count; clock++)
        fitting->lines[clock] = fit_line(fitting, clock);
}

// The play is never less than what the line's slope may be off by.
static void set_limits(struct fitting *fitting, double play)
{
    for (size_t clock = 0; clock < fitting->graph.clock_count; clock++) {
        const struct line *line = &fitting->lines[clock];
        double own = fmax(play, fmin(line->slope_error, USUAL_DRIFT));
        fitting->limits[clock] =
            (struct rate_limits){line->slope, is_root(fitting, clock) ? 0 : own};
    }
}

static void restore_edges(struct fitting *fitting)
{
    VECTOR_EACH (edge, &fitting->graph.edges)
        edge->dropped = false;
}

// Leaves the bounds and the lines, and returns their play. The least play that fits would make the
// bounds seem tighter than they are, so it goes two steps back from one that fails.
static double estimate(struct fitting *fitting)
{
    double play = MOST_DRIFT;
    for (int round = 0;; round++) {
        set_limits(fitting, play);
        if (find_bounds(fitting, true, fitting->upper, fitting->lower))
            break;
        if (round == DROP_ROUNDS)
            return NAN;
        play *= 1.25;
    }
    for (int step = 0; step < LADDER_STEPS; step++) {
        fit_lines(fitting);
        set_limits(fitting, play = fmax(play / 4, LEAST_PLAY));
        if (find_bounds(fitting, false, fitting->upper, fitting->lower))
            continue;
        play *= 4;
        do
            set_limits(fitting, play *= 4);
        while (!find_bounds(fitting, false, fitting->upper, fitting->lower) && play < JUMP_PLAY);
        if (play >= JUMP_PLAY)
            return NAN;
        break;
    }
    fit_lines(fitting);
    return play;
}

static double line_at(const struct fitting *fitting, size_t clock, size_t node)
{
    const struct line *line = &fitting->lines[clock];
    return line->at_first + line->slope * ticks_in(&fitting->graph, clock, node);
}

// A clock's line where that is possible, and else the middle of its bounds.
static void aim(struct fitting *fitting)
{
    const struct graph *graph = &fitting->graph;
    for (size_t clock = 0; clock < graph->clock_count; clock++) {
        size_t first = graph->first[clock], end = graph->first[clock + 1];
        bool fits = true;
        for (size_t node = first; node < end; node++) {
            double value = fitting->values[node] = line_at(fitting, clock, node);
            fits &= value >= fitting->lower[node] && value <= fitting->upper[node];
        }
        for (size_t node = first; !fits && node < end; node++)
            if (isfinite(middle(fitting, node)))
                fitting->values[node] = middle(fitting, node);
    }
}

// The mean of the nearest solutions above and below the values. Both keep the roots at 0.
static bool bend(struct fitting *fitting, double play, bool drop)
{
    size_t count = fitting->graph.node_count;
    WEFT_SCOPED(memory_drop) double *below = memory_zeroed(count, sizeof *below);
    WEFT_SCOPED(memory_drop) double *above = memory_zeroed(count, sizeof *above);
    set_limits(fitting, play);
    if (!find_bounds(fitting, drop, above, below))
        return false;
    for (size_t node = 0; node < count; node++)
        below[node] = above[node] = fmin(fmax(fitting->values[node], below[node]), above[node]);
    if (!graph_solve(&fitting->graph, fitting->limits, GRAPH_GREATEST, drop, below) ||
        !graph_solve(&fitting->graph, fitting->limits, GRAPH_LEAST, drop, above))
        return false;
    for (size_t node = 0; node < count; node++)
        fitting->values[node] = (below[node] + above[node]) / 2;
    return true;
}

static bool bend_least(struct fitting *fitting, double play)
{
    while (!bend(fitting, play, false)) {
        if (play >= JUMP_PLAY)
            return false;
        play = fmin(play * 8, JUMP_PLAY);
    }
    return true;
}

static bool enforce(struct fitting *fitting, double play)
{
    WEFT_SCOPED(memory_drop) bool *suspect = memory_zeroed(fitting->graph.edges.count, 1);
    for (size_t i = 0; i < fitting->graph.edges.count; i++)
        suspect[i] = fitting->graph.edges.items[i].dropped;
    restore_edges(fitting);
    if (bend_least(fitting, play))
        return true;
    // No clock can explain them all, so some were wrongly paired.
    for (size_t i = 0; i < fitting->graph.edges.count; i++)
        fitting->graph.edges.items[i].dropped = suspect[i];
    bend_least(fitting, play);
    return false;
}

static struct fitted describe(const struct fitting *fitting, size_t clock)
{
    const struct graph *graph = &fitting->graph;
    const struct line *line = &fitting->lines[clock];
    size_t first = graph->first[clock], end = graph->first[clock + 1];
    struct fitted fitted = {graph->roots[clock], fitting->values[first], NAN, NAN, NAN, NAN};
    if (!isfinite(line->slope_error))
        return fitted;
    if (line->slope != 0 || line->slope_error < USUAL_DRIFT) {
        fitted.slope = line->slope;
        fitted.slope_error = line->slope_error;
    }
    // The first and the last node are no messages.
    for (size_t node = first + (end - first > 2); node < end - (end - first > 2); node++) {
        double value = fitting->values[node];
        fitted.wander = fmax(fitted.wander, fabs(value - line_at(fitting, clock, node)));
        fitted.uncertainty = fmax(fitted.uncertainty,
                                  fmax(fitting->upper[node] - value, value - fitting->lower[node]));
    }
    return fitted;
}

// The axis starts with the earliest clock. A straight stretch needs no knots inside.
static void make_warps(const struct fitting *fitting, struct warp *warps)
{
    const struct graph *graph = &fitting->graph;
    double origin = INFINITY;
    for (size_t clock = 0; clock < graph->clock_count; clock++) {
        size_t first = graph->first[clock];
        origin = fmin(origin, (double)graph->times[first] + round(fitting->values[first]));
    }
    for (size_t clock = 0; clock < graph->clock_count; clock++) {
        size_t first = graph->first[clock], end = graph->first[clock + 1];
        bool straight = true;
        for (size_t node = first; node < end; node++)
            straight &= fabs(fitting->values[node] - line_at(fitting, clock, node)) < 0.1;
        for (size_t node = first; node < end; node++)
            if (!straight || node == first || node == end - 1)
                warp_add(&warps[clock], graph->times[node],
                         ticks_within_limit((double)graph->times[node] - origin +
                                            round(fitting->values[node])));
    }
}

static void forget_estimate(struct fitting *fitting)
{
    for (size_t clock = 0; clock < fitting->graph.clock_count; clock++)
        fitting->lines[clock] = (struct line){0, 0, INFINITY};
    for (size_t node = 0; node < fitting->graph.node_count; node++) {
        fitting->upper[node] = INFINITY;
        fitting->lower[node] = -INFINITY;
    }
}

bool clocks_fit(const struct host_clock *clocks, size_t count, const struct precedences *evidence,
                struct warp *warps, struct fitted *fitted)
{
    struct fitting fitting = {.limits = memory_zeroed(count, sizeof *fitting.limits),
                              .lines = memory_zeroed(count, sizeof *fitting.lines)};
    graph_init(&fitting.graph, clocks, count, evidence);
    fitting.upper = memory_zeroed(fitting.graph.node_count, sizeof(double));
    fitting.lower = memory_zeroed(fitting.graph.node_count, sizeof(double));
    fitting.values = memory_zeroed(fitting.graph.node_count, sizeof(double));

    double play = estimate(&fitting);
    if (isnan(play)) {
        forget_estimate(&fitting);
        play = MOST_DRIFT;
    }
    aim(&fitting);
    bool consistent = enforce(&fitting, play);
    make_warps(&fitting, warps);
    for (size_t clock = 0; clock < count; clock++)
        fitted[clock] = describe(&fitting, clock);

    graph_fini(&fitting.graph);
    free(fitting.limits);
    free(fitting.lines);
    free(fitting.upper);
    free(fitting.lower);
    free(fitting.values);
    return consistent;
}
