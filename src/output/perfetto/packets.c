// The file's blocks, events, and all that is interned.
#include "base/text.h"
#include "output/perfetto/reel.h"

#define MAX_NAME_BYTES 8192
#define TEXT_ROOM (MAX_NAME_BYTES * sizeof "\\xNN")
#define NUMBER_ROOM (2 + VARINT_MAX_BYTES)
#define SPARE_NUMBERS 16 // for the sizes of messages, and the few numbers that each definition has

static void note_failure(struct reel *reel)
{
    if (!reel->tracks.err->code)
        error_set_errno(reel->tracks.err, "cannot write the file");
}

void reel_pass_block(struct reel *reel)
{
    if (!outflow_pass(&reel->outflow, (size_t)(reel->at - (uint8_t *)reel->outflow.block)))
        note_failure(reel);
    reel->at = (uint8_t *)reel->outflow.block;
}

static void put_bytes(struct reel *reel, const uint8_t *bytes, const uint8_t *end)
{
    while (bytes < end) {
        size_t room = OUTFLOW_BLOCK_BYTES - (size_t)(reel->at - (uint8_t *)reel->outflow.block);
        size_t size = (size_t)(end - bytes) < room ? (size_t)(end - bytes) : room;
        reel->at = mempcpy(reel->at, bytes, size);
        bytes += size;
        if (size == room)
            reel_pass_block(reel);
    }
}

uint8_t *reel_open_definition(struct reel *reel, size_t texts, size_t numbers)
{
    vector_reserve(&reel->scratch, texts * TEXT_ROOM + (numbers + SPARE_NUMBERS) * NUMBER_ROOM);
    return reel->scratch.items;
}

void reel_close_definition(struct reel *reel, unsigned field, const uint8_t *end)
{
    uint8_t outer[NUMBER_ROOM], inner[3 * NUMBER_ROOM];
    size_t size = (size_t)(end - reel->scratch.items);
    uint8_t *at = proto_number(inner, PACKET_SEQUENCE_ID, SEQUENCE_ID);
    if (field == PACKET_CLOCK_SNAPSHOT) // the first packet
        at = proto_number(at, PACKET_SEQUENCE_FLAGS, SEQUENCE_STATE_CLEARED);
    at = proto_head(at, field, size);
    put_bytes(reel, outer, proto_head(outer, TRACE_PACKET, (size_t)(at - inner) + size));
    put_bytes(reel, inner, at);
    put_bytes(reel, reel->scratch.items, end);
}

static uint8_t *put_clock(uint8_t *at, unsigned clock, uint64_t time)
{
    uint8_t *content = proto_open(at, SNAPSHOT_CLOCKS);
    at = proto_number(content, CLOCK_FIELD_ID, clock);
    return proto_close(content, proto_number(at, CLOCK_FIELD_TIMESTAMP, time));
}

void reel_begin(struct reel *reel, int fd)
{
    outflow_begin(&reel->outflow, fd);
    reel->at = (uint8_t *)reel->outflow.block;
    uint64_t started = defs_run(reel->defs)->started_unix_ns;
    uint8_t *at = put_clock(reel_open_definition(reel, 0, 0), BUILTIN_CLOCK_BOOT, 0);
    if (started && started <= INT64_MAX)
        at = put_clock(at, BUILTIN_CLOCK_REAL, started);
    reel_close_definition(reel, PACKET_CLOCK_SNAPSHOT, at);
}

void reel_end(struct reel *reel)
{
    reel_pass_block(reel);
    if (!outflow_end(&reel->outflow))
        note_failure(reel);
}

static inline uint8_t *put_unless_zero(uint8_t *at, unsigned field, uint64_t value)
{
    return value ? proto_number(at, field, value) : at;
}

void reel_put_mark(struct reel *reel, const struct mark *mark)
{
    struct open_event event = reel_open_event(reel, mark->time, true);
    uint8_t *at = proto_number(event.fields, MARK_TRACK_UUID, mark->uuid);
    at = proto_number(at, MARK_TYPE, mark->type);
    at = put_unless_zero(at, MARK_NAME_IID, mark->name);
    at = put_unless_zero(at, MARK_CATEGORY_IIDS, mark->category);
    at = put_unless_zero(at, MARK_SOURCE_LOCATION_IID, mark->source);
    at = put_unless_zero(at, MARK_CALLSTACK_IID, mark->callstack);
    if (mark->flow_out)
        at = proto_fixed(at, MARK_FLOW_IDS, mark->flow_out);
    if (mark->flow_in)
        at = proto_fixed(at, MARK_TERMINATING_FLOW_IDS, mark->flow_in);
    for (const struct annotation *note = mark->annotations; note < mark->annotations + mark->count;
         note++) {
        uint8_t *content = proto_open(at, MARK_ANNOTATIONS);
        at = proto_number(content, ANNOTATION_NAME_IID, note->name);
        at = proto_close(content, proto_number(at, note->type, note->value));
    }
    reel_close_event(reel, event, at);
}

uint8_t *reel_put_text(uint8_t *at, unsigned field, const char *text)
{
    WEFT_SCOPED(memory_drop) char *cut = memory_printf("%.*s", MAX_NAME_BYTES, text);
    WEFT_SCOPED(memory_drop) char *printable = text_printable(cut);
    size_t size = strlen(printable);
    return mempcpy(proto_head(at, field, size), printable, size);
}

struct entry {
    uint32_t iid;
    uint8_t *content, *at;
};

static struct entry open_entry(struct reel *reel, enum interned kind, size_t texts, size_t numbers)
{
    uint32_t iid = ++reel->last_iids[kind];
    uint8_t *content = proto_open(reel_open_definition(reel, texts, numbers), kind);
    return (struct entry){iid, content, proto_number(content, ENTRY_IID, iid)};
}

static uint32_t close_entry(struct reel *reel, struct map *map, uint64_t key, struct entry entry)
{
    reel_close_definition(reel, PACKET_INTERNED_DATA, proto_close(entry.content, entry.at));
    map_put(map, key, entry.iid);
    return entry.iid;
}

uint32_t reel_intern(struct reel *reel, enum interned kind, const char *text)
{
    uint64_t key = XXH3_64bits_withSeed(text, strlen(text), kind);
    uint32_t iid = (uint32_t)map_get(&reel->interned, key);
    if (iid)
        return iid;
    struct entry entry = open_entry(reel, kind, 1, 0);
    entry.at = reel_put_text(entry.at, ENTRY_TEXT, text);
    return close_entry(reel, &reel->interned, key, entry);
}

uint32_t reel_intern_source(struct reel *reel, uint64_t site)
{
    const struct def_site *row = &reel->defs->sites.items[site];
    uint64_t key = known_key(KNOWN_SOURCE, site);
    uint32_t iid = (uint32_t)map_get(&reel->known, key);
    if (iid || !site || !*row->file)
        return iid;
    struct entry entry = open_entry(reel, INTERNED_SOURCE, 2, 0);
    entry.at = reel_put_text(entry.at, SOURCE_FIELD_FILE, row->file);
    entry.at = reel_put_text(entry.at, SOURCE_FIELD_FUNCTION, row->function);
    entry.at = proto_number(entry.at, SOURCE_FIELD_LINE, (uint32_t)row->line);
    return close_entry(reel, &reel->known, key, entry);
}

static char *describe_region(const struct defs *defs, uint32_t region)
{
    const struct def_region *row = &defs->regions.items[region];
    if (!region || !*row->name)
        return memory_text(region ? "(no name)" : "(unknown code)");
    const char *host =
        row->role >= ROLE_PARALLEL && row->site ? defs->sites.items[row->site].function : "";
    return memory_printf("%s%s%s", row->name, *host ? " in " : "", host);
}

uint32_t reel_intern_region_name(struct reel *reel, uint32_t region)
{
    uint64_t key = known_key(KNOWN_REGION_NAME, region);
    if (!map_get(&reel->known, key)) {
        WEFT_SCOPED(memory_drop) char *name = describe_region(reel->defs, region);
        map_put(&reel->known, key, reel_intern(reel, INTERNED_NAME, name));
    }
    return (uint32_t)map_get(&reel->known, key);
}

static void intern_frame(struct reel *reel, uint32_t region)
{
    if (map_get(&reel->known, known_key(KNOWN_FRAME, region)))
        return;
    WEFT_SCOPED(memory_drop) char *name = describe_region(reel->defs, region);
    uint32_t function = reel_intern(reel, INTERNED_FUNCTION, name);
    struct entry entry = open_entry(reel, INTERNED_FRAME, 0, 0);
    entry.at = proto_number(entry.at, FRAME_FIELD_NAME_ID, function);
    close_entry(reel, &reel->known, known_key(KNOWN_FRAME, region), entry);
}

uint32_t reel_intern_callstack(struct reel *reel, const struct id_list *regions)
{
    uint64_t key = XXH3_64bits_withSeed(regions->items, regions->count * sizeof *regions->items,
                                        INTERNED_CALLSTACK);
    uint32_t iid = (uint32_t)map_get(&reel->interned, key);
    if (iid)
        return iid;
    VECTOR_EACH (region, regions)
        intern_frame(reel, *region);
    struct entry entry = open_entry(reel, INTERNED_CALLSTACK, 0, regions->count);
    VECTOR_EACH (region, regions)
        entry.at = proto_number(entry.at, CALLSTACK_FIELD_FRAME_IDS,
                                map_get(&reel->known, known_key(KNOWN_FRAME, *region)));
    return close_entry(reel, &reel->interned, key, entry);
}
