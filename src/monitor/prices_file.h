// Keeps calibrated prices between runs, for one CPU model, kernel and build of Weft.
#pragma once

#include "binary/cache_folder.h"
#include "monitor/prices.h"

#define PRICES_MAX_AGE_S ((uint64_t)7 * 24 * 3600)

struct dated_prices {
    struct prices prices;
    uint64_t unix_s; // when the probes were first calibrated
    uint64_t trials; // that the probes' prices are the mean of
};

// Whether a real machine could have these prices. An emulator may not.
bool prices_are_plausible(const struct prices *prices);

// Moves each price that part of the way to the other.
void prices_blend(struct prices *prices, const struct prices *other, double part);

void prices_encode(const struct dated_prices *dated, struct cache_key key, struct buffer *out);
// False, with `out` as it was, for bytes that are damaged, absurd, stale or for another key.
bool prices_decode(struct cursor in, struct cache_key key, uint64_t now_unix_s,
                   struct dated_prices *out);

struct cache_key prices_key(const char *agent_path);
bool prices_load(struct cache_key key, struct dated_prices *out);
void prices_store(struct cache_key key, const struct dated_prices *dated);
