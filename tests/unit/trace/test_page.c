// The timeline of `weft view`, from seeded streams of every kind of record.
#include "bed.h"
#include "output/view/contents.h"
#include "output/view/line.h"

static uint64_t add_up(const struct packet *packet, const json_t *slice)
{
    struct cursor in =
        cursor_over(packet->body.items + json_integer_value(json_array_get(slice, 0)),
                    (size_t)json_integer_value(json_array_get(slice, 1)));
    uint64_t ticks = 0;
    for (struct span span = {0}; cursor_left(&in);) {
        span_decode(&in, &span);
        ticks += span.rest;
        for (unsigned i = 0; i < span.part_count; i++)
            ticks += span.parts[i].ticks;
    }
    return ticks;
}

static void a_threads_states_fill_its_life_at_any_detail(void **state)
{
    struct bed *bed = *state;
    size_t threads = 0, summarised = 0;
    for (uint64_t seed = 1; seed <= 12; seed++) {
        bed_begin(bed, seed, NO_CAP);
        bed_play(bed, 300, 40);
        bed_close(bed);
        struct weft_error err = {0};
        WEFT_SCOPED(report_fini) struct report report = {0};
        const struct selection all = {0};
        if (!report_open(bed->folder, &all, &report, &err))
            fail_msg("%s", err.text);
        WEFT_SCOPED(view_fini)
        struct view view = {&report, &all,        seed % 2 ? 16 << 10 : VIEW_DEFAULT_BYTES,
                            false,   bed->folder, .err = &err};
        WEFT_SCOPED(packet_fini) struct packet packet = packet_make();
        err = (struct weft_error){0};
        if (!view_prepare(&view) || !scene_pack_overview(&view, &packet))
            fail_msg("%s", err.text);

        const json_t *scene = json_object_get(packet.head, "scene"), *lane;
        summarised += json_is_false(json_object_get(scene, "whole"));
        for (size_t i = 0; (lane = json_array_get(json_object_get(scene, "lanes"), i)); i++) {
            size_t track = (size_t)json_integer_value(json_object_get(lane, "track"));
            if (track >= bed->threads.count)
                continue;
            const struct story *told = &bed->threads.items[track].told;
            assert_int_equal(add_up(&packet, json_object_get(lane, "states")),
                             told->items[told->count - 1].time - told->items[0].time);
            threads++;
        }
    }
    assert_true(threads >= 12 && summarised == 6);
}

int main(void)
{
    const struct CMUnitTest tests[] = {BED_TEST(a_threads_states_fill_its_life_at_any_detail)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
