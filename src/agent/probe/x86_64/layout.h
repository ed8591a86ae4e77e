// What the assembly and the C beside it agree on.
#pragma once

// A thunk and its slot have the same size, so one offset finds both.
#define THUNK_BYTES 32
#define THUNK_COUNT 131072
#define THUNK_BUCKET_BITS 15
#define THUNK_HASH 0x9e3779b1

#define SLOT_RETURN 0
#define SLOT_BODY 8
#define SLOT_RESUME 16
#define SLOT_NEXT 24

#define CURSOR_OFFSET 0
#define CURSOR_BLOCK_END 8
