// Writes a recording from what an importer reads. Whatever it is given, each thread's stream comes
// out whole: it begins and ends, its regions nest, and its time never goes back. What had to be
// mended is counted in a note. Memory grows with the definitions and with what is open at one time.
//
// An importer adds rows to builder_defs() with defs_add(), or through the helpers here, at any time
// before it uses their ids. It sets the run's `tool`, and whatever else it knows of the run. Ranks
// need `job` (1), `rank` and `ranks` before their first record. Times are ticks since the trace
// began. Give the threads' events about in the order of time, as a monitor would.
#pragma once

#include "format/defs.h"
#include "format/event.h"
#include "format/traffic.h"

struct builder;

// `folder` exists and is empty.
bool builder_open(const char *folder, struct builder **out, struct weft_error *err);
// Ends the threads that are left at their last events, and gives each process, and the run, the
// span of its threads unless it has a later end already.
bool builder_close(struct builder *builder, struct weft_error *err);
void builder_drop(struct builder **variable); // for WEFT_SCOPED, whether it was closed or not

struct defs *builder_defs(struct builder *builder);
// Once. Without it a tick is a nanosecond.
void builder_set_clock(struct builder *builder, uint64_t ticks_per_second);

// For a trace that has Weft's own definitions and records: the run, the processes and the sequences
// stay as they are given.
void builder_keep_as_given(struct builder *builder);

// Definitions (definitions.c). Each returns an id.

// The next thread of that process.
uint32_t builder_add_thread(struct builder *builder, uint32_t process, const char *name);
// `members` are world ranks, or PEER_NONE. It fills in the row's key, size and members.
uint32_t builder_add_communicator(struct builder *builder, struct def_communicator row,
                                  const uint32_t *members, size_t count);
// These give the same id for the same arguments. A site that says nothing is 0.
uint32_t builder_text(struct builder *builder, const char *text);
uint32_t builder_site(struct builder *builder, const char *function, const char *file,
                      uint64_t line);
uint32_t builder_region(struct builder *builder, struct def_region row);
uint32_t builder_object(struct builder *builder, struct def_object row);

// The role, model and state that Weft's own adapters give a call of this name, such as "MPI_Send"
// or "pthread_join" (calls.c). Any other name is a function of the program's.
struct def_region import_region_of_call(const char *name);

// Events. A thread begins with its first one. Ids must be defined.

void builder_enter(struct builder *builder, uint32_t thread, uint64_t time, uint32_t region);
// Closes the innermost open `region`, and cuts short those inside it. 0 stands for the innermost.
void builder_leave(struct builder *builder, uint32_t thread, uint64_t time, uint32_t region);
// An EVENT_ENTER, LEAVE, RESUME, SUSPEND or CALL.
void builder_step(struct builder *builder, uint32_t thread, uint64_t time, enum event_kind kind,
                  uint32_t region);
// Of its latest event.
uint64_t builder_time(struct builder *builder, uint32_t thread);
// The thread's open regions, outermost first. The list lasts until the next event.
const struct id_list *builder_open_regions(struct builder *builder, uint32_t thread);

// Any record. THREAD_END and MEASURE_OFF suspend the open regions, and MEASURE_ON resumes them.
//
// A SEND, RECEIVE or COLLECTIVE whose `sequence` is 0 is numbered here, in the order in which they
// come. A RECEIVE_POST with a communicator, a peer and a tag takes the number for the RECEIVE of
// its request, since messages match in the order of posting.
void builder_record(struct builder *builder, uint32_t thread, uint64_t time, enum event_kind kind,
                    const void *fields);
#define BUILDER_RECORD(builder, thread, time, name, ...) \
    builder_record(builder, thread, time, EVENT_##name, &(struct record_##name){__VA_ARGS__})

// The `sequence` for both ends of the next message, for a format that names them together.
uint64_t builder_number_message(struct builder *builder, uint32_t communicator, uint32_t sender,
                                uint32_t receiver, uint32_t tag);

// Counts records that mean nothing to Weft, for a note that names them.
void builder_skip(struct builder *builder, const char *name, uint64_t count);
