// Raw events: what a thread writes into its ring. Assembly includes this too.
//
// An event is one 16-byte slot, and some kinds are followed by slots of two plain words. Raw
// events only observe. The monitor turns them into the nested events of format/event.h.
#pragma once

#define RAW_SLOT_BYTES 16
#define RAW_KIND_SHIFT 24 // a tag is kind << RAW_KIND_SHIFT | id

// `word` is the stack pointer at the function's entry, so it points at the return address.
#define RAW_ENTER 0   // id: the function
#define RAW_LEAVE 1   // closes whatever was entered at this stack pointer
#define RAW_TAIL 2    // RAW_ENTER by a jump from a function that was entered at this stack pointer
#define RAW_UNTIMED 3 // a call whose return will not be seen
#define RAW_LANDING 4 // a catch or a longjmp goes on in a frame that would make calls at `word`
#define RAW_API_ENTER 5   // id: the API
#define RAW_SITED_ENTER 6 // the same for an API_SITED one; + {site, 0}

// Regions that are tied to no stack frame.
#define RAW_OPEN 7  // id: the API; + {site, body}. A named API has its text id as the site.
#define RAW_CLOSE 8 // id: the API; word: a named API's text id. Closes the innermost such region.

#define RAW_OPEN_EARLIER 1     // the word of a RAW_OPEN whose region began before the recording
#define RAW_OPEN_EARLIER_END 2 // of one that opens nothing, and follows the records of that region

#define RAW_RECORD 9 // id: an enum event_kind; word: the number of fields; + the fields

#define RAW_THREAD_BEGIN 10  // word: tid; + {stack low, stack high} {handle, creation} {entry, 0}
#define RAW_THREAD_NAME 11   // word: the thread's handle; + 16 bytes of name
#define RAW_THREAD_ENDING 12 // destructors may still run
#define RAW_FORK 13          // word: a token that the child will present
#define RAW_EXIT 14          // word: the exit status
#define RAW_PAUSE 15         // Weft held the thread for `word` cycles up to now; id: cost_source
#define RAW_NOTE 16          // id: 1 if something went unmeasured; word: a text id
#define RAW_SIGNAL_STACK 17  // + {low, high}
#define RAW_BRIEF 18 // id: a sum of the ring's; word: 1 if it now ends; + that struct brief_sum

// See protocol/exchange.h.
#define RAW_DEFINE 19  // id: an enum definition; + its words
#define RAW_CALLS 20   // a polling loop has ended; id: a call_sum; + {calls, cycles} {span, ago}
#define RAW_TRAFFIC 21 // + a struct traffic_sum for which the table had no room

#define RAW_TASK 22  // see protocol/tasks.h
#define RAW_HEAP 24  // see protocol/heap.h
#define RAW_TOUCH 31 // see protocol/touches.h

#ifndef __ASSEMBLER__
#include "format/vocabulary.h"

#include <stdint.h>

#define RAW_ID_MASK ((1u << RAW_KIND_SHIFT) - 1)
#define RAW_WORD_BITS 48
#define RAW_WORD_MASK ((UINT64_C(1) << RAW_WORD_BITS) - 1)

union raw_slot {
    struct {
        uint32_t cycles_low;
        uint32_t tag;
        uint64_t word; // bits 48 to 63 are bits 32 to 47 of the cycle count
    };
    uint64_t words[2];
};

static inline union raw_slot raw_event(uint64_t cycles, unsigned kind, uint32_t id, uint64_t word)
{
    return (union raw_slot){.cycles_low = (uint32_t)cycles,
                            .tag = kind << RAW_KIND_SHIFT | id,
                            .word = (word & RAW_WORD_MASK) | cycles >> 32 << RAW_WORD_BITS};
}

// The value of a FIELD_OBJECT field. It takes 53 bits at most.
static inline uint64_t raw_object(enum object_type type, uintptr_t address)
{
    return (uint64_t)type << RAW_WORD_BITS | (address & RAW_WORD_MASK);
}
#endif
