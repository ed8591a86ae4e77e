// The few HTTP requests that the page makes. The bytes are untrusted.
#pragma once

#include "base/bytes.h"

#define REQUEST_MAX_BYTES ((size_t)32 << 10) // cookies of other programs on localhost come along
#define REQUEST_MAX_RUNS 256

enum request_verdict {
    ASKED_INCOMPLETE, // more bytes are needed
    ASKED_PAGE,
    ASKED_SCENE,
    ASKED_MALFORMED,
    ASKED_NOT_GET,
    ASKED_FORBIDDEN, // the token is wrong, or the host is not this machine
    ASKED_NOT_FOUND,
};

struct request { // for a scene: /TOKEN/scene/BEGIN-END/FIRST-LAST,FIRST-LAST...
    uint64_t begin, end;
    size_t run_count;
    struct {
        uint64_t first, last; // tracks, by their place on the page
    } runs[REQUEST_MAX_RUNS];
};

// Any verdict but the first is final: further bytes do not change it.
enum request_verdict request_parse(const void *bytes, size_t size, const char *token,
                                   struct request *out);
