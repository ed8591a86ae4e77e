// Which of the agent's runtimes a file is.
#pragma once

#include "binary/binary.h"
#include "protocol/catalog.h"

#define RUNTIMES_MOST 64

// A bit for each row that it is.
uint64_t runtimes_in(struct binary *binary, const struct runtime *runtimes, size_t count,
                     bool is_late);
