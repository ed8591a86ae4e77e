#pragma once

// Keeps a function's own frame, and its calls of the allocator.
#ifdef __clang__
#define APART __attribute__((noinline))
#else
#define APART __attribute__((noipa))
#endif
