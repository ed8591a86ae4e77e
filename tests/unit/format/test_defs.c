#include "format/defs.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

static void rows_own_their_strings(void **state)
{
    (void)state;
    WEFT_SCOPED(defs_fini) struct defs defs;
    char name[] = "main";
    defs_init(&defs);
    assert_int_equal(defs_add(&defs, DEFS_SITE, &(struct def_site){.function = name}), 1);
    name[0] = 'p';
    for (uint32_t id = 2; id < 100; id++) // copies a row of the table that it grows
        assert_int_equal(defs_add(&defs, DEFS_SITE, vector_last(&defs.sites)), id);
    assert_string_equal(defs.sites.items[99].function, "main");
    assert_string_equal(defs.sites.items[99].file, "");
    assert_string_equal(defs.sites.items[0].function, "");
}

static void a_change_is_taken_once(void **state)
{
    (void)state;
    WEFT_SCOPED(defs_fini) struct defs defs;
    struct id_list ids = {0};
    defs_init(&defs);
    for (int i = 0; i < 5; i++)
        defs_add(&defs, DEFS_TEXT, &(struct def_text){"a"});
    defs_take_changes(&defs, DEFS_TEXT, &ids);
    assert_int_equal(ids.count, 5);

    defs_touch(&defs, DEFS_TEXT, defs_add(&defs, DEFS_TEXT, &(struct def_text){"b"}));
    defs_touch(&defs, DEFS_TEXT, 4);
    defs_touch(&defs, DEFS_TEXT, 2);
    defs_touch(&defs, DEFS_TEXT, 4);
    defs_take_changes(&defs, DEFS_TEXT, &ids);
    assert_int_equal(ids.count, 3);
    assert_memory_equal(ids.items, ((uint32_t[]){2, 4, 6}), 3 * sizeof *ids.items);
    defs_take_changes(&defs, DEFS_TEXT, &ids);
    assert_int_equal(ids.count, 0);
    vector_fini(&ids);
}

static uint64_t picoseconds_per_tick(const struct defs *defs)
{
    return (uint64_t)(defs_seconds_per_tick(defs) * 1e12 + 0.5);
}

static void the_rate_comes_from_the_outer_anchors(void **state)
{
    (void)state;
    WEFT_SCOPED(defs_fini) struct defs defs;
    defs_init(&defs);
    defs_add(&defs, DEFS_ANCHOR, &(struct def_anchor){100, 5000});
    assert_int_equal(picoseconds_per_tick(&defs), 1600);
    defs_add(&defs, DEFS_ANCHOR, &(struct def_anchor){100, 5001});
    assert_int_equal(picoseconds_per_tick(&defs), 1600);
    defs_add(&defs, DEFS_ANCHOR, &(struct def_anchor){1100, 7500});
    assert_int_equal(picoseconds_per_tick(&defs), 2500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_own_their_strings),
        cmocka_unit_test(a_change_is_taken_once),
        cmocka_unit_test(the_rate_comes_from_the_outer_anchors),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
