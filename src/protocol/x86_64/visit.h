// A visit: the monitor borrows a thread of the program's to call one function. The thread's
// registers wait in a frame on its stack, so it goes on by itself if the monitor dies. Assembly
// includes this too.
#pragma once

#define VISIT_SECTION "weft_visit"
#define VISIT_SYMBOL "weft_agent_visit"

// What a visit ends with, unless it is a pointer.
#define VISIT_FAILED 0
#define VISIT_DONE 1
#define VISIT_BUSY 2 // a lock was taken; try again
#define VISIT_NO_MEMORY 3

#define VISIT_FUNCTION 0
#define VISIT_TRY_LOCK 8
#define VISIT_UNLOCK 16
#define VISIT_LOCK 24
#define VISIT_FIND_ERRNO 32
#define VISIT_EXPLAIN 40
#define VISIT_TO_ERROR 48
#define VISIT_BLOCKED 56
#define VISIT_MASK 64
#define VISIT_RESULT 72
#define VISIT_REASON 80
#define VISIT_IS_OVER 88
#define VISIT_LINGER 96
#define VISIT_REGISTERS 112
#define VISIT_TEXT 272

// The section starts with a jump, and then the offsets at which a thread begins and ends lingering.
#define VISIT_LINGERS_FROM_AT 2
#define VISIT_LINGERS_TO_AT 4

// A transfer that a stop cut short goes on at this symbol, with a struct sequel on the stack.
#define SEQUEL_SYMBOL "weft_agent_sequel"
#define SEQUEL_RETURN_AT 56
#define SEQUEL_BYTES (120 + 16 * SEQUEL_PIECES + 128)
#define SEQUEL_PIECES 16

// A thread that waits here to be switched on holds nothing of the agent's.
#define NAP_SYMBOL "weft_agent_nap"
#define NAP_BYTES 16

#define THUNK_RETURN_AT 14 // where the call in a thunk returns

#ifndef __ASSEMBLER__
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

struct visit_frame {                  // the text follows it
    uint64_t function;                // (text, RTLD_NOW)
    uint64_t try_lock, unlock, lock;  // the loader's, which is held for the call
    uint64_t find_errno, explain;     // __errno_location and dlerror
    int64_t to_error;                 // from errno to the C library's pending dlerror
    uint64_t blocked, mask;           // signals: meanwhile, and afterwards
    uint64_t result, reason, is_over; // `reason` is dlerror's, after VISIT_FAILED
    struct timespec linger;           // for the monitor to put the registers back
    uint64_t r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi;
    uint64_t rip, cs, flags, rsp, ss;
};

_Static_assert(offsetof(struct visit_frame, result) == VISIT_RESULT, "the offsets above");
_Static_assert(offsetof(struct visit_frame, r15) == VISIT_REGISTERS, "the offsets above");
_Static_assert(sizeof(struct visit_frame) == VISIT_TEXT, "the offsets above");

// The slot of a thunk that only catches the return of a call which was under way.
struct planted_thunk {
    uint64_t return_address, unused[3];
};

struct sequel {
    uint64_t done, rsi, rdx, r10, r8, r9, flags, rip;
    struct msghdr message;
    struct iovec pieces[SEQUEL_PIECES];
    uint8_t red_zone[128];
};

_Static_assert(sizeof(struct sequel) == SEQUEL_BYTES, "the offsets above");
#endif
