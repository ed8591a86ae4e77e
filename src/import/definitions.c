// The builder's helpers for definitions.
#include "format/members.h"
#include "import/state.h"

#include <xxhash.h>

static uint64_t hash_text(const char *text, uint64_t seed)
{
    return XXH3_64bits_withSeed(text ? text : "", text ? strlen(text) : 0, seed);
}

#define HASH_NUMBERS(...) \
    XXH3_64bits((const uint64_t[]){__VA_ARGS__}, sizeof((const uint64_t[]){__VA_ARGS__}))

static uint32_t intern(struct builder *builder, enum defs_table table, uint64_t hash,
                       const void *row)
{
    uint32_t id = (uint32_t)map_get(&builder->rows, hash);
    if (!id) {
        id = defs_add(&builder->defs, table, row);
        map_put(&builder->rows, hash, id);
    }
    return id;
}

uint32_t builder_text(struct builder *builder, const char *text)
{
    return intern(builder, DEFS_TEXT, hash_text(text, DEFS_TEXT), &(struct def_text){text});
}

uint32_t builder_site(struct builder *builder, const char *function, const char *file,
                      uint64_t line)
{
    if (!(function && *function) && !(file && *file))
        return 0;
    return intern(builder, DEFS_SITE,
                  hash_text(function, hash_text(file, HASH_NUMBERS(DEFS_SITE, line))),
                  &(struct def_site){.function = function, .file = file, .line = line});
}

uint32_t builder_region(struct builder *builder, struct def_region row)
{
    uint64_t hash =
        HASH_NUMBERS(DEFS_REGION, row.site, row.role, row.model, row.state, row.symbol_hash);
    return intern(builder, DEFS_REGION, hash_text(row.name, hash), &row);
}

uint32_t builder_object(struct builder *builder, struct def_object row)
{
    return intern(builder, DEFS_OBJECT,
                  HASH_NUMBERS(DEFS_OBJECT, row.process, row.type, row.address), &row);
}

uint32_t builder_add_thread(struct builder *builder, uint32_t process, const char *name)
{
    uint64_t number = map_get(&builder->thread_counts, process);
    map_put(&builder->thread_counts, process, number + 1);
    return defs_add(&builder->defs, DEFS_THREAD,
                    &(struct def_thread){.process = process, .number = number, .name = name});
}

// The longest run that the members begin with.
static struct member_run first_run(const uint32_t *members, size_t count)
{
    struct member_run run = {members[0] < RANK_LIMIT ? members[0] : PEER_NONE, 1, 0};
    if (run.first == PEER_NONE || count == 1 || members[1] >= RANK_LIMIT || members[1] == run.first)
        return run;
    run.stride = (int32_t)members[1] - (int32_t)run.first;
    while (run.count < count && members[run.count] < RANK_LIMIT &&
           members[run.count] == members[run.count - 1] + (uint32_t)run.stride)
        run.count++;
    return run;
}

uint32_t builder_add_communicator(struct builder *builder, struct def_communicator row,
                                  const uint32_t *members, size_t count)
{
    WEFT_SCOPED(buffer_fini) struct buffer text = {0};
    for (size_t done = 0; done < count;) {
        struct member_run run = first_run(members + done, count - done);
        members_append(&text, run);
        done += run.count;
    }
    row.key = builder->defs.communicators.count;
    row.size = count;
    row.members = (const char *)text.items;
    return defs_add(&builder->defs, DEFS_COMMUNICATOR, &row);
}
