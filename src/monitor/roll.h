// The roll: a hidden folder in a recording's, through which the processes of one job, on any host,
// learn who has joined and who is done. It goes when they all are.
//
// It rests only on making and renaming files, which network file systems do atomically; their
// locks cannot be relied on.
#pragma once

#include "base/bytes.h"

#define ROLL_MEMBER_BYTES 96

struct roll_count {
    uint32_t ranks;  // members that joined as a rank, by roll_name_rank()
    uint32_t joined; // all members
    uint32_t open;   // those whose part is still open
};

char *roll_path(const char *folder, uint64_t job);
// The folder that holds this roll.
char *roll_folder(const char *roll);
// Whether this entry of a recording's folder is a roll.
bool roll_is_name(const char *name);
void roll_remove(const char *roll);

// Makes the empty file `name` in the roll. Of all who try, one succeeds; the others get EEXIST.
bool roll_claim(const char *roll, const char *name);
void roll_release(const char *roll, const char *name);
bool roll_has(const char *roll, const char *name);

// A reader sees the whole file or none. One that is there already stays.
bool roll_store(const char *roll, const char *name, const struct buffer *bytes);
bool roll_load(const char *roll, const char *name, struct buffer *bytes);

// A member signs in by claiming its name, and is signed out when its part is closed.
void roll_name_rank(uint32_t rank, char member[ROLL_MEMBER_BYTES]);
void roll_name_self(char member[ROLL_MEMBER_BYTES]);
void roll_sign_out(const char *roll, const char *member);
// False if the roll has gone.
bool roll_count(const char *roll, struct roll_count *count);
