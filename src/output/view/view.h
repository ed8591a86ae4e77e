// The page of `weft view`. A scene is the timeline of some tracks over some time, in as much detail
// as its budget allows. The page has the report's tables and one scene of everything, and a server
// makes further scenes on demand. docs/view.md describes what they hold.
//
//   view.c      chooses and orders the tracks, and gathers the links between them
//   scene.c     makes a scene: canvas.c draws events into line.c, series.c, arrows.c, durations.c
//   tables.c    the report's tables, cut to size, with matrices.c and sources.c
//   document.c  the HTML around those, and around the code of viewer/
//   server.c    --serve, with request.c
#pragma once

#include "analysis/diagnosis/diagnosis.h"
#include "output/tracks/tracks.h"
#include "output/view/links.h"

#include <pthread.h>

#define VIEW_DEFAULT_BYTES ((size_t)12 << 20) // in base64, and with the tables, under 20 MB

// Set the first six members, and the rest to zero.
struct view {
    const struct report *report;
    const struct selection *selection; // that the report was made with
    size_t budget_bytes;               // of a scene
    bool with_sources;                 // may read the source lines of findings
    const char *folder;                // for nameless files
    struct weft_error *err;            // keeps its first error

    uint64_t begin, end; // ticks
    bool *threads;       // that were selected, by id; NULL for all
    struct tracks tracks;
    struct id_list order; // the tracks on the page, from the top
    uint32_t *places;     // by track: its place there from 1, or 0
    size_t left_out;      // tracks past the limit
    struct map rank_threads;
    struct links links;
    pthread_mutex_t lock;            // over the links, during the diagnosis
    VECTOR(const char *) wait_kinds; // of those links
};

// For the report's diagnosis, which comes before view_prepare(): it gives the critical path, and
// the arrows to the ends of waits.
struct diagnosis_listener view_listen(struct view *view);
bool view_prepare(struct view *view);
void view_fini(struct view *view);

// Appends the whole page. With `is_served` it may ask its server for detail.
bool view_write_page(struct view *view, bool is_served, struct buffer *out);
// Appends a compressed scene of the `wanted` tracks. A failure leaves the view fit for use.
bool view_write_detail(struct view *view, uint64_t begin, uint64_t end, const bool *wanted,
                       struct buffer *out, struct weft_error *err);
// Whether the file is a page that Weft wrote.
bool view_is_page(const char *path);

// The first thread of a rank in this track's job, or 0.
uint32_t view_track_of_peer(const struct view *view, uint32_t track, uint64_t rank);

static inline bool view_shows_link(const struct view *view, const struct view_link *link)
{
    return view->places[link->from_track] && view->places[link->to_track] &&
           (link->from_track != link->to_track || link->kind == LINK_PATH);
}
