// The load or store that a thread was making when it was interrupted.
//
// An interrupt lets the oldest instruction finish, so the one that held the thread up lies just
// before the pc, and the registers are those that it left. A rule says how its address follows from
// them. It is worked out once for each pc.
#pragma once

#include "binary/binary.h"

#define ACCESS_REGISTERS 16
#define ACCESS_MOST_TERMS 4

struct access_registers {
    uint64_t general[ACCESS_REGISTERS]; // in the order of their encodings
    uint64_t thread_pointer;            // 0 if it is not known
    uint64_t bias;                      // of the module
};

enum access_part {
    ACCESS_WHOLE,
    ACCESS_LOW_HALF,
    ACCESS_SIGNED_HALF,
};

struct access_term {
    int64_t factor;
    uint8_t number; // of the register
    uint8_t part;   // an enum access_part
};

struct access_rule {
    uint64_t instruction; // its address
    uint16_t size;        // 0 if there is no access
    bool writes, is_atomic;
    bool has_address; // false if a register that it needs is overwritten beyond recovery
    bool is_thread_local;
    bool is_spinning; // the pc is in a loop that waits, and writes nothing there
    uint8_t term_count;
    int64_t bias_factor;
    uint64_t constant;
    struct access_term terms[ACCESS_MOST_TERMS];
};

enum access_cause {
    ACCESS_TIMER, // the instruction before the pc, or failing that the one at it
    ACCESS_TRAP,  // a watchpoint's, which only an instruction that has run can cause
};

struct access_code {
    const uint8_t *bytes;
    uint64_t address, end;
};

// For a function's code, which holds the pc. Implicit accesses to the stack, prefetches and
// gathers have no rule.
struct access_rule access_rule_in(struct access_code function, uint64_t pc,
                                  enum access_cause cause);
// The same for a pc in the file.
struct access_rule binary_access_rule(struct binary *binary, uint64_t pc, enum access_cause cause);

bool access_address(const struct access_rule *rule, const struct access_registers *registers,
                    uint64_t *address);
