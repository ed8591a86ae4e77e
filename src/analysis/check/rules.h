// A file of temporal rules, parsed. docs/rules.md has the language.
#pragma once

#include "base/vector.h"

#include <stdint.h>

#define RULES_MAX_BYTES (1u << 20)
#define RULES_MAX 1000
#define RULE_MAX_PARTS 32 // alternatives of an event, or conditions of an alternative

enum verb {
    VERB_ENTER,
    VERB_LEAVE,
    VERB_LOCK,
    VERB_UNLOCK,
    VERB_WAIT,
    VERB_NOTIFY,
    VERB_SEND,
    VERB_RECEIVE,
    VERB_COLLECTIVE,
    VERB_PUT,
    VERB_GET,
    VERB_ATOMIC,
    VERB_READ,
    VERB_WRITE,
    VERB_VALUE,
    VERB_LIMIT
};

enum trait { // of an event
    TRAIT_THREAD,
    TRAIT_RANK,
    TRAIT_PEER,
    TRAIT_TAG,
    TRAIT_BYTES,
    TRAIT_OFFSET,
    TRAIT_DESCRIPTOR,
    TRAIT_VALUE,
    TRAIT_DURATION,
    TRAIT_NAME,
    TRAIT_PROCESS, // these two only follow `per`
    TRAIT_RUN,
    TRAIT_LIMIT
};

struct verb_row {
    const char *word;
    unsigned traits; // a bit for each, beside those that all events have
    bool needs_name;
};

extern const struct verb_row verb_rows[VERB_LIMIT];

enum condition_kind {
    CONDITION_IN,
    CONDITION_HOLDING,
    CONDITION_WHERE,
};

enum relation { // a bit for each result of a comparison that satisfies it
    RELATION_LESS = 1,
    RELATION_EQUAL = 2,
    RELATION_GREATER = 4,
};

struct condition {
    enum condition_kind kind;
    bool negated;
    char *glob;
    enum trait trait;
    unsigned relation;
    double number;
};

struct pattern {
    enum verb verb;
    char *glob; // NULL for any
    VECTOR(struct condition) conditions;
};

struct event_choice {
    VECTOR(struct pattern) patterns; // any of them
    char *text;                      // as it was typed
};

enum rule_form {
    FORM_NEVER,   // never SUBJECT
    FORM_BETWEEN, // never SUBJECT between OTHER and CLOSER
    FORM_BEFORE,  // OTHER always before SUBJECT
    FORM_FOLLOWS, // OTHER eventually follows SUBJECT
};

enum rule_side {
    SIDE_CLOSER,
    SIDE_SUBJECT,
    SIDE_OTHER,
    SIDE_LIMIT
};

struct rule {
    char *name, *text; // the name is "line N" unless it has one
    uint64_t line;
    enum rule_form form;
    struct event_choice sides[SIDE_LIMIT];
    double within_s; // INFINITY if it has no limit
    unsigned per;    // a bit for each trait that related events have in common
};

struct rules {
    VECTOR(struct rule) all;
};

// An error begins with "PATH:LINE:COLUMN: ". The rules are to be finished even after one.
bool rules_parse(const char *path, const void *bytes, size_t size, struct rules *out,
                 struct weft_error *err);
bool rules_load(const char *path, struct rules *out, struct weft_error *err); // "-" is stdin
void rules_fini(struct rules *rules);
