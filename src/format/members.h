// The members of a communicator as its definition stores them: world ranks in the communicator's
// own order, as runs with commas between them. A run is "7", "0-63", "63-0" or "0-62/2",
// or "?3" for three processes from outside the world.
#pragma once

#include "base/bytes.h"
#include "format/defs.h"

struct member_run {
    uint32_t first, count;
    int32_t stride; // not 0, unless the count is 1
};

// Adds a run to the text, which stays NUL-terminated beyond its count. False, and nothing is added,
// unless all its ranks are below RANK_LIMIT. A `first` of PEER_NONE gives that many strangers.
bool members_append(struct buffer *text, struct member_run run);

// The world rank of each member, or PEER_NONE. False, and `out` is empty, if the text is malformed
// or has other than `size` members, or if that is over RANK_LIMIT.
bool members_parse(const char *text, uint64_t size, struct id_list *out);
