// The search for bottlenecks (docs/search.md), as the rest of the monitor sees it. Without
// --search, each of these does nothing.
#pragma once

#include "format/event.h"

struct monitor;
struct stream;
struct walk;

void search_start(struct monitor *monitor);

void search_take_events(struct monitor *monitor, struct stream *stream,
                        const struct event_batch *batch);
void search_take_sample(struct monitor *monitor, struct stream *stream, const struct walk *walk);
// After the thread's last events.
void search_end_thread(struct monitor *monitor, struct stream *stream);

// At each of the governor's regular looks.
void search_look(struct monitor *monitor, uint64_t now);
// Ends the counts whose time is up. Returns when there is more to do; UINT64_MAX if never.
uint64_t search_tend(struct monitor *monitor);

// Puts the results so far into the definitions.
void search_report(struct monitor *monitor, uint64_t end, bool finally);
