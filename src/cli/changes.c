#include "cli/changes.h"

#include "cli/command.h"

// A name may hold '=', as operator== does, so the last one counts.
static bool read_faster(const char *value, struct change *change, struct weft_error *err)
{
    const char *sign = strrchr(value, '=');
    const char *unit = sign ? units_read_number(sign + 1, &change->percent) : NULL;
    if (!unit || sign == value || (*unit && strcmp(unit, "%") != 0))
        return weft_fail(err, WEFT_ERR_USAGE,
                         "'%s' is not a name and a percentage, as in solve=30%%", value);
    if (change->percent > 100)
        return weft_fail(err, WEFT_ERR_USAGE,
                         "at most 100%% of the time can go away; twice as fast is 50%%");
    change->glob = memory_printf("%.*s", (int)(sign - value), value);
    return true;
}

bool changes_add(struct changes *changes, enum change_kind kind, const char *value,
                 struct weft_error *err)
{
    struct change change = {.kind = kind};
    if (changes->count == MOST_CHANGES)
        return weft_fail(err, WEFT_ERR_USAGE, "at most %d changes can be tried at once",
                         MOST_CHANGES);
    if (kind == CHANGE_FASTER && !read_faster(value, &change, err))
        return false;
    if (kind != CHANGE_FASTER && value)
        change.glob = memory_text(value);
    changes->items[changes->count++] = change;
    return true;
}

void changes_fini(struct changes *changes)
{
    for (size_t i = 0; i < changes->count; i++)
        free((char *)changes->items[i].glob);
    changes->count = 0;
}
