#include "order_rules.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define LANES 3
#define BLOCKS 12

struct made {
    struct buffer file;
    struct order_words lanes[LANES];
    uint64_t counts[LANES], threads;
};

static void made_fini(struct made *made)
{
    buffer_fini(&made->file);
    for (size_t i = 0; i < LANES; i++)
        vector_fini(&made->lanes[i]);
}

static uint32_t draw(uint64_t *seed, uint32_t limit)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 33) % limit;
}

static void add_event(struct made *made, uint32_t lane, uint64_t *seed)
{
    struct order_words *words = &made->lanes[lane];
    bool starts = !made->counts[lane]++ || !draw(seed, 10);
    unsigned edges = draw(seed, ORDER_MAX_EDGES + 1);
    unsigned values = starts ? THREAD_VALUES : draw(seed, ORDER_MAX_VALUES + 1);
    unsigned point = starts ? POINT_THREAD : POINT_MUTEX + draw(seed, 200);
    made->threads += starts;
    vector_push(words, order_head(point, edges, values, order_site(draw(seed, 3), draw(seed, 9))));
    for (unsigned i = 0; i < edges; i++) {
        uint32_t other = draw(seed, LANES);
        vector_push(words, order_stamp(other, made->counts[other]));
    }
    for (unsigned i = 0; i < values; i++)
        vector_push(words, (uint64_t)draw(seed, UINT32_MAX) << draw(seed, 33));
}

static struct made make(uint64_t seed)
{
    struct made made = {0};
    WEFT_SCOPED(packer_fini) struct packer packer = {0};
    buffer_append(&made.file, ORDER_MAGIC, ORDER_MAGIC_BYTES);
    order_put_program(&made.file, &(struct order_program){2, 1, "app", .command = "app -x"});
    order_put_module(&made.file, 1, "libapp.so");
    order_put_site(&made.file, order_site(1, 4), &(struct order_place){"solve", "/a/b.c", 7});
    for (int block = 0; block < BLOCKS; block++) {
        uint32_t lane = draw(&seed, LANES);
        size_t from = made.lanes[lane].count;
        for (uint32_t left = 1 + draw(&seed, 6); left; left--)
            add_event(&made, lane, &seed);
        order_put_events(&made.file, &packer, lane, made.lanes[lane].items + from,
                         made.lanes[lane].count - from);
    }
    order_put_state(&made.file, &(struct order_state){true, 139, 11, true, 20, 5});
    return made;
}

static bool open_bytes(struct order_log *log, const struct buffer *file, size_t size)
{
    struct weft_error err;
    bool opened = order_log_add_part(log, cursor_over(file->items, size), &err);
    if (opened)
        order_log_settle(log);
    return opened;
}

static void every_event_comes_back(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        WEFT_SCOPED(made_fini) struct made made = make(seed);
        WEFT_SCOPED(order_log_fini) struct order_log log = {0};
        assert_true(open_bytes(&log, &made.file, made.file.count) && order_log_is_sound(&log));
        assert_int_equal(log.threads.count, made.threads);
        assert_true(log.state.finished && log.state.crashed && log.state.status == 139);
        for (uint32_t lane = 0; lane < LANES; lane++) {
            uint64_t event[ORDER_MAX_WORDS], count = 1;
            for (size_t at = 0; at < made.lanes[lane].count; at += order_head_words(event[0])) {
                assert_true(order_log_event(&log, 0, order_stamp(lane, count++), event));
                assert_memory_equal(event, made.lanes[lane].items + at,
                                    order_head_words(event[0]) * sizeof *event);
            }
            assert_false(order_log_event(&log, 0, order_stamp(lane, count), event));
        }
    }
}

static void a_cut_log_is_unfinished_and_a_changed_one_is_never_whole(void **state)
{
    (void)state;
    WEFT_SCOPED(made_fini) struct made made = make(7);
    uint64_t events = 0;
    for (size_t at = ORDER_MAGIC_BYTES; at < made.file.count; at += 7) {
        WEFT_SCOPED(order_log_fini) struct order_log cut = {0};
        assert_true(open_bytes(&cut, &made.file, at) && order_log_is_sound(&cut));
        assert_true(!cut.state.finished && cut.events >= events);
        events = cut.events;

        WEFT_SCOPED(order_log_fini) struct order_log changed = {0};
        made.file.items[at] ^= 0x40;
        assert_false(open_bytes(&changed, &made.file, made.file.count) && changed.state.finished);
        made.file.items[at] ^= 0x40;
    }
    assert_true(events > 0);
}

static void assert_text(struct order_log *log, uint64_t stamp, const char *wanted)
{
    uint64_t event[ORDER_MAX_WORDS];
    assert_true(order_log_event(log, 0, stamp, event));
    WEFT_SCOPED(memory_drop) char *text = order_event_text(log, 0, event);
    assert_string_equal(text, wanted);
}

static void amendments_apply_and_names_stay_text(void **state)
{
    (void)state;
    const uint64_t start = order_head(POINT_THREAD, 0, THREAD_VALUES, 0), site = order_site(1, 16);
    const uint64_t first[] = {start, 2, 2, 0, 0, order_head(POINT_OMP_SECTION, 0, 1, site), 0};
    const uint64_t second[] = {start,
                               3,
                               2,
                               2,
                               0,
                               order_head(POINT_AMENDMENT, 0, 2, 0),
                               order_stamp(0, 2),
                               5,
                               order_head(POINT_MUTEX, 1, 0, site + 1),
                               order_stamp(0, 3)};
    WEFT_SCOPED(buffer_fini) struct buffer file = {0};
    WEFT_SCOPED(order_log_fini) struct order_log log = {0};
    buffer_append(&file, ORDER_MAGIC, ORDER_MAGIC_BYTES);
    order_put_events(&file, &log.packer, 0, first, COUNT_OF(first));
    order_put_events(&file, &log.packer, 1, second, COUNT_OF(second));
    order_put_module(&file, 1, "libapp.so");
    order_put_site(&file, site, &(struct order_place){"so\033lve", "/a/b.c", 7});
    order_put_state(&file, &(struct order_state){.finished = true});
    assert_true(open_bytes(&log, &file, file.count));
    assert_text(&log, order_stamp(0, 2), "an omp section (number 5) in so\\x1blve (b.c:7)");
    // The edge led past the end of its lane.
    assert_text(&log, order_stamp(1, 3), "a mutex lock in libapp.so+0x11, after 0:2");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_event_comes_back),
        cmocka_unit_test(a_cut_log_is_unfinished_and_a_changed_one_is_never_whole),
        cmocka_unit_test(amendments_apply_and_names_stay_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
