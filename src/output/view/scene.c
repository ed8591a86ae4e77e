// Replays tracks onto a canvas, and packs what it then holds.
#include "output/sorter.h"
#include "output/view/canvas.h"
#include "output/view/contents.h"

#include <inttypes.h>

#define MOST_DEPTH 64
#define LEAST_DEPTH 2
#define MOST_CALL_LINES 60000
#define ARROW_BYTES 16          // about what one takes
#define DETAIL_BYTES (4u << 20) // enough for a screen, and quick to send
#define PATH_LINE 16, SPAN_MAX_PARTS

// Sixteenths of the budget.
enum {
    FOR_LINES = 12,
    FOR_ARROWS = 2,
    FOR_SERIES = 1,
    FOR_DURATIONS = 1,
};

struct scene {
    struct canvas canvas;
    size_t track_count, budget_bytes;
    struct sorter stretches; // of the critical path
    struct line *path;       // its labels are tracks
    struct map labels;       // that the page will need
};

struct stretch {
    uint64_t begin, end, track;
};

SORTER_ITEM(struct stretch);

static size_t share(const struct scene *scene, size_t sixteenths)
{
    return scene->budget_bytes / 16 * sixteenths;
}

static void scene_init(struct scene *scene, const struct view *view, uint64_t begin, uint64_t end,
                       const bool *wanted, size_t budget_bytes)
{
    *scene = (struct scene){
        .track_count = view->tracks.all.count,
        .budget_bytes = budget_bytes,
        .stretches = {sizeof(struct stretch), 2, SORTER_MEMORY_BYTES, view->folder,
                      .err = view->err},
    };
    size_t count = 1;
    for (size_t id = 0; id < scene->track_count; id++)
        count += wanted[id];
    size_t depth = MOST_CALL_LINES / count;
    scene->canvas = (struct canvas){
        .view = view,
        .defs = trace_defs(view->report->trace),
        .begin = begin,
        .end = end,
        .most_depth = depth > MOST_DEPTH    ? MOST_DEPTH
                      : depth < LEAST_DEPTH ? LEAST_DEPTH
                                            : depth,
        .wanted = wanted,
        .lanes = memory_zeroed(scene->track_count, sizeof(struct lane *)),
        .lines.budget_bytes = share(scene, FOR_LINES),
        .arrows = {begin, end, .most = share(scene, FOR_ARROWS) / ARROW_BYTES},
    };
    series_init(&scene->canvas.series, begin, end, share(scene, FOR_SERIES));
    scene->path = line_new(&scene->canvas.lines, PATH_LINE);
}

static void scene_fini(struct scene *scene)
{
    struct canvas *canvas = &scene->canvas;
    for (size_t id = 0; id < scene->track_count; id++)
        lane_free(canvas->lanes[id]);
    free(canvas->lanes);
    lines_fini(&canvas->lines);
    series_fini(&canvas->series);
    arrows_fini(&canvas->arrows);
    sorter_fini(&scene->stretches);
    map_fini(&scene->labels);
}

static void take_link(void *state, const struct view_link *link)
{
    struct scene *scene = state;
    struct canvas *canvas = &scene->canvas;
    if (!view_shows_link(canvas->view, link))
        return;
    if (link->kind == LINK_PATH)
        sorter_add(&scene->stretches,
                   &(struct stretch){link->from_time, link->to_time, link->from_track});
    else if (canvas->wanted[link->from_track] || canvas->wanted[link->to_track])
        arrows_add(&canvas->arrows, link);
}

static void draw_path(struct scene *scene)
{
    struct stretch run = {0};
    for (;; sorter_pop(&scene->stretches)) {
        const struct stretch *next = sorter_peek(&scene->stretches);
        if (next && next->track == run.track && next->begin <= run.end) {
            run.end = next->end > run.end ? next->end : run.end;
            continue;
        }
        if (run.track)
            canvas_add(&scene->canvas, scene->path,
                       &(struct frame){.begin = run.begin, .label = run.track}, run.end);
        if (!next)
            return;
        run = *next;
    }
}

static bool draw(struct scene *scene, struct view *view)
{
    struct canvas *canvas = &scene->canvas;
    tracks_replay(&view->tracks, canvas->wanted, canvas_draw, canvas);
    links_visit(&view->links, canvas->begin, canvas->end, take_link, scene);
    if (view->order.count > 1)
        draw_path(scene);
    lines_finish(&canvas->lines);
    arrows_finish(&canvas->arrows);
    return !view->err->code;
}

// After the reference to its bytes comes the time in it, which the page would have to decode.
static json_t *pack_line(struct scene *scene, const struct line *line, struct packet *packet)
{
    if (!line)
        return json_null();
    struct span span = {0};
    uint64_t ticks = 0;
    for (struct cursor in = cursor_over(line->bytes.items, line->bytes.count); cursor_left(&in);) {
        span_decode(&in, &span);
        ticks += span.rest;
        for (unsigned i = 0; i < span.part_count; i++) {
            map_put(&scene->labels, span.parts[i].label, 1);
            ticks += span.parts[i].ticks;
        }
    }
    json_t *slice = packet_attach(packet, line->bytes.items, line->bytes.count);
    json_array_append_new(slice, packet_number(ticks));
    return slice;
}

static json_t *pack_lane(struct scene *scene, const struct lane *lane, struct packet *packet)
{
    json_t *calls = json_array();
    VECTOR_EACH (line, &lane->calls)
        json_array_append_new(calls, pack_line(scene, *line, packet));
    const struct buffer *states = &lane->states->bytes;
    return json_pack("{sI sI so so so so}", "track", (json_int_t)lane->track, "depth",
                     (json_int_t)lane->depth, "states",
                     packet_attach(packet, states->items, states->count), "innermost",
                     pack_line(scene, lane->innermost, packet), "samples",
                     pack_line(scene, lane->samples, packet), "calls", calls);
}

static json_t *describe_region(const struct defs *defs, uint64_t id)
{
    const struct def_region *region = &defs->regions.items[id];
    const struct def_site *site = &defs->sites.items[region->site];
    return json_pack("{so so so so so sb sb}", "name", packet_text(region->name), "function",
                     packet_text(site->function), "file", packet_text(site->file), "line",
                     packet_number(site->line), "state", packet_number(region->state), "construct",
                     region->role >= ROLE_PARALLEL, "call", region->role == ROLE_CALL);
}

static json_t *describe_object(const struct def_object *object)
{
    WEFT_SCOPED(memory_drop)
    char *name = *object->name || !object->address
                     ? memory_printf("%s %s", object_word(object->type), object->name)
                     : memory_printf("%s 0x%" PRIx64, object_word(object->type), object->address);
    return json_pack("{so}", "name", packet_text(name));
}

// The page knows the others itself.
static json_t *pack_labels(const struct scene *scene)
{
    const struct defs *defs = scene->canvas.defs;
    json_t *labels = json_object();
    MAP_EACH (entry, &scene->labels) {
        uint64_t id = entry->key / LABEL_KIND_LIMIT, kind = entry->key % LABEL_KIND_LIMIT;
        char key[24];
        snprintf(key, sizeof key, "%" PRIu64, entry->key);
        if (kind == LABEL_REGION && id)
            json_object_set_new(labels, key, describe_region(defs, id));
        else if (kind == LABEL_BLOCKED && id)
            json_object_set_new(labels, key, describe_object(&defs->objects.items[id]));
        else if (kind == LABEL_ENTRY)
            json_object_set_new(
                labels, key,
                json_pack("{so}", "name",
                          packet_text(tracks_entry_name(&scene->canvas.view->tracks, id))));
    }
    return labels;
}

static json_t *pack_value_names(const struct canvas *canvas)
{
    json_t *names = json_object();
    VECTOR_EACH (series, &canvas->series.all) {
        char key[16];
        snprintf(key, sizeof key, "%" PRIu32, series->key.id);
        if (series->key.kind == SERIES_VALUE)
            json_object_set_new(names, key,
                                packet_text(canvas->defs->texts.items[series->key.id].text));
    }
    return names;
}

static void pack(struct scene *scene, struct packet *packet)
{
    const struct canvas *canvas = &scene->canvas;
    json_t *lanes = json_array();
    for (size_t id = 0; id < scene->track_count; id++)
        if (canvas->lanes[id])
            json_array_append_new(lanes, pack_lane(scene, canvas->lanes[id], packet));
    bool is_whole = canvas->arrows.kept.count == canvas->arrows.seen;
    VECTOR_EACH (line, &canvas->lines.all)
        is_whole &= !(*line)->grain;
    const struct buffer *path = &scene->path->bytes;
    json_object_set_new(
        packet->head, "scene",
        json_pack("{so so sb so so so so so sb so}", "begin", packet_number(canvas->begin), "end",
                  packet_number(canvas->end), "whole", is_whole, "lanes", lanes, "path",
                  packet_attach(packet, path->items, path->count), "arrows",
                  arrows_pack(&canvas->arrows, packet), "series",
                  series_pack(&canvas->series, packet), "valueNames", pack_value_names(canvas),
                  "lacksValues", canvas->series.lacks_values, "labels", pack_labels(scene)));
}

static json_t *describe_track(const struct view *view, const struct defs *defs, uint32_t id)
{
    const struct track *track = &view->tracks.all.items[id];
    const struct def_process *process = &defs->processes.items[track->process];
    bool is_thread = id < defs->threads.count;
    WEFT_SCOPED(memory_drop) char *name = is_thread ? NULL : tracks_describe(&view->tracks, id);
    return json_pack("{sI sI so so so* so* so}", "id", (json_int_t)id, "process",
                     (json_int_t)track->process, "pid", packet_number(process->pid), "program",
                     packet_text(process->name), "rank",
                     process->ranks ? packet_number(process->rank) : NULL, "number",
                     is_thread ? packet_number(defs->threads.items[id].number) : NULL, "name",
                     packet_text(is_thread ? defs->threads.items[id].name : name));
}

bool scene_pack_overview(struct view *view, struct packet *packet)
{
    WEFT_SCOPED(memory_drop) bool *wanted = memory_zeroed(view->tracks.all.count, sizeof *wanted);
    VECTOR_EACH (id, &view->order)
        wanted[*id] = true;
    WEFT_SCOPED(durations_fini) struct durations durations = {0};
    WEFT_SCOPED(scene_fini) struct scene scene = {0};
    durations_init(&durations, view->order.count);
    scene_init(&scene, view, view->begin, view->end, wanted, view->budget_bytes);
    scene.canvas.durations = &durations;
    canvas_draw_probes(&scene.canvas);
    if (!draw(&scene, view))
        return false;

    json_object_set_new(packet->head, "durations",
                        durations_pack(&durations, share(&scene, FOR_DURATIONS), packet));
    VECTOR_EACH (row, &durations.all)
        map_put(&scene.labels, label_of(LABEL_REGION, row->region), 1);
    pack(&scene, packet);
    json_t *tracks = json_array();
    VECTOR_EACH (id, &view->order)
        if (scene.canvas.lanes[*id])
            json_array_append_new(tracks, describe_track(view, scene.canvas.defs, *id));
        else
            json_array_append_new(tracks, json_null());
    json_object_set_new(packet->head, "tracks", tracks);
    json_t *kinds = json_array();
    VECTOR_EACH (kind, &view->wait_kinds)
        json_array_append_new(kinds, packet_text(*kind));
    json_object_set_new(packet->head, "waitKinds", kinds);
    json_object_set_new(packet->head, "tracksLeftOut", packet_number(view->left_out));
    json_object_set_new(packet->head, "tickS", json_real(defs_seconds_per_tick(scene.canvas.defs)));
    return true;
}

bool view_write_detail(struct view *view, uint64_t begin, uint64_t end, const bool *wanted,
                       struct buffer *out, struct weft_error *err)
{
    WEFT_SCOPED(scene_fini) struct scene scene = {0};
    scene_init(&scene, view, begin, end, wanted, DETAIL_BYTES);
    // Threads that ran no task are read anew, and only over this time.
    view->tracks.choice.begin = begin;
    view->tracks.choice.end = end;
    if (!draw(&scene, view)) {
        *err = *view->err;
        *view->err = (struct weft_error){0};
        return false;
    }
    WEFT_SCOPED(packet_fini) struct packet packet = packet_make();
    pack(&scene, &packet);
    packet_compress(&packet, out);
    return true;
}
