// A trace that Weft exported has each of its records beside Extrae's events, and its definitions in
// the .pcf, so reading it back loses nothing. After PRV_OWN_COMMENT, those lines are:
//
//   1 trace RECORDS END_NS   once: the form's version, and which .prv they belong to
//   row THREAD               for each row in order: its thread's id, or 0 for a row of tasks
//   def TABLE COLUMN...      for each definition in order. A string follows a ' and has %XX for
//                            blanks and for bytes that are not printable ASCII.
#pragma once

#include "base/error.h"

#define OWN_HEAD "1 trace "
#define OWN_ROW "row "
#define OWN_DEFINITION "def "

struct source;
struct lines;

// Sets `*is_own` if the .pcf has the definitions for this very .prv, which has been scanned.
bool own_recognise(struct source *source, const struct lines *lines, bool *is_own);
// The second pass for such a trace.
bool own_restore(struct source *source, struct weft_error *err);
