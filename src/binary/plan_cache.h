// Keeps the plans of large modules between runs. Any failure only means planning again.
#pragma once

#include "binary/cache_folder.h"
#include "binary/plan_data.h"

// False when the plan is not worth keeping. The requests' ids are no part of the key.
bool plan_cache_key(struct binary *binary, bool with_debug_file,
                    const struct stub_request *requests, size_t count, struct cache_key *key);
// Fills an empty plan, or leaves it empty.
bool plan_cache_load(struct cache_key key, struct plan *plan);
void plan_cache_store(struct cache_key key, struct plan *plan);
