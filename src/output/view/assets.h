// The code and the styles of viewer/, which its embed.cmake turns into C.
#pragma once

#include <stddef.h>

struct asset {
    const unsigned char *bytes;
    size_t size;
    unsigned char sha256[32];
};

extern const struct asset asset_script, asset_style;
