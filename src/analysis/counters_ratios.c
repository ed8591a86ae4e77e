// The figures that are derived from counters.
#include "analysis/counters.h"

// Of several rows with one name, the first that has its inputs is used.
static const struct {
    const char *name;
    enum metric_unit unit;
    const char *above, *below;
} ratios[] = {
    {"IPC", UNIT_OF_RATIO, "instructions", "cycles"},
    {"frontend-stalls", UNIT_OF_FRACTION, "stalled-cycles-frontend", "cycles"},
    {"backend-stalls", UNIT_OF_FRACTION, "stalled-cycles-backend", "cycles"},
    {"branch-miss-rate", UNIT_OF_FRACTION, "branch-misses", "branches"},
    {"cache-miss-rate", UNIT_OF_FRACTION, "cache-misses", "cache-references"},
    {"L1d-miss-rate", UNIT_OF_FRACTION, "L1-dcache-load-misses", "L1-dcache-loads"},
    {"L1i-miss-rate", UNIT_OF_FRACTION, "L1-icache-load-misses", "L1-icache-loads"},
    {"LLC-miss-rate", UNIT_OF_FRACTION, "LLC-load-misses", "LLC-loads"},
    {"dTLB-miss-rate", UNIT_OF_FRACTION, "dTLB-load-misses", "dTLB-loads"},
    {"iTLB-miss-rate", UNIT_OF_FRACTION, "iTLB-load-misses", "iTLB-loads"},
    {"CPU-utilisation", UNIT_OF_FRACTION, "task-clock", RATIO_ELAPSED},
    {"CPU-utilisation", UNIT_OF_FRACTION, "cpu-clock", RATIO_ELAPSED},
    {"faults/s", UNIT_OF_RATE, "page-faults", RATIO_ELAPSED},
    {"minor-faults/s", UNIT_OF_RATE, "minor-faults", RATIO_ELAPSED},
    {"major-faults/s", UNIT_OF_RATE, "major-faults", RATIO_ELAPSED},
    {"switches/s", UNIT_OF_RATE, "context-switches", RATIO_ELAPSED},
    {"migrations/s", UNIT_OF_RATE, "cpu-migrations", RATIO_ELAPSED},
};
_Static_assert(COUNT_OF(ratios) <= MAX_RATIOS, "callers make room for all");

// Two events must have been counted in the same modes.
static bool find_inputs(size_t row, const struct metric_input *inputs, size_t count,
                        struct ratio *out)
{
    for (size_t above = 0; above < count; above++)
        for (size_t below = 0; below < count; below++) {
            const struct metric_input *a = &inputs[above], *b = &inputs[below];
            if (!strcmp(a->generic, ratios[row].above) && !strcmp(b->generic, ratios[row].below) &&
                (a->modes == b->modes || !b->modes)) {
                *out = (struct ratio){ratios[row].name, ratios[row].unit, above, below};
                return true;
            }
        }
    return false;
}

size_t counters_find_ratios(const struct metric_input *inputs, size_t count,
                            struct ratio out[MAX_RATIOS])
{
    size_t found = 0;
    for (size_t row = 0; row < COUNT_OF(ratios); row++)
        if (!found || strcmp(out[found - 1].name, ratios[row].name) != 0)
            found += find_inputs(row, inputs, count, &out[found]);
    return found;
}
