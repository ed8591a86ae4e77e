// The parts of the source of loads and stores that need no process.
#include "monitor/heap_blocks.h"
#include "monitor/memory/lines.h"
#include "monitor/memory/mappings.h"
#include "monitor/memory/topology.h"

#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

#define PERIOD_NS 1000000
#define LINE 77

struct scene {
    struct lines lines;
    VECTOR(struct sighting) seen;
    uint64_t contacts[CONTACT_KIND_LIMIT];
    struct line_use sum;
    uint64_t absences[3], preemptions[3]; // by thread
};

static void count_contact(void *owner, const struct sighting *later, const struct sighting *earlier,
                          enum contact_kind kind)
{
    assert_int_not_equal(later->thread, earlier->thread);
    ((struct scene *)owner)->contacts[kind]++;
}

static void add_use(void *owner, const struct line_use *use)
{
    struct line_use *sum = &((struct scene *)owner)->sum;
    sum->ticks += use->ticks;
    sum->concurrent += use->concurrent;
    sum->delay += use->delay;
}

static void hit(struct scene *scene, uint32_t thread, uint32_t cpu, uint64_t time_ns)
{
    vector_push(&scene->seen, (struct sighting){.time_ns = time_ns + 1,
                                                .line = LINE,
                                                .thread = thread,
                                                .cpu = cpu,
                                                .usage = {1, (uint8_t)(8 * thread), 8,
                                                          .operation = TOUCH_WRITE}});
}

static void sample(struct scene *scene, uint32_t thread, uint32_t cpu, uint64_t period,
                   uint64_t line)
{
    hit(scene, thread, cpu, period * PERIOD_NS + thread);
    struct sighting *last = vector_last(&scene->seen);
    last->line = line;
    last->period_ns = PERIOD_NS;
    last->ticks = 10;
    last->absences = scene->absences[thread] += line != LINE;
    last->preemptions = scene->preemptions[thread];
}

static void play(struct scene *scene)
{
    scene->lines = (struct lines){.contact = count_contact, .use = add_use, .owner = scene};
    lines_add(&scene->lines, scene->seen.items, scene->seen.count);
    lines_report(&scene->lines, 0);
    assert_true(scene->lines.all.count <= LINES_MOST);
    lines_forget(&scene->lines);
    vector_fini(&scene->seen);
}

static void hits_that_alternate_closely_are_a_rally_and_bursts_are_not(void **state)
{
    (void)state;
    struct scene rally = {0}, bursts = {0}, slow = {0};
    for (uint32_t i = 0; i < 96; i++) {
        hit(&rally, 1 + i % 2, i % 2, i * UINT64_C(3000));
        hit(&bursts, 1 + i / 32 % 2, i / 32 % 2, i * UINT64_C(5000));
        hit(&slow, 1 + i % 2, i % 2, i * UINT64_C(300000));
    }
    play(&rally);
    play(&bursts);
    play(&slow);
    assert_int_equal(rally.contacts[CONTACT_WATCHED], 94);
    assert_int_equal(bursts.contacts[CONTACT_WATCHED] + slow.contacts[CONTACT_WATCHED], 0);
}

static void samples_prove_a_crowd_only_if_they_add_up_to_more_than_the_time(void **state)
{
    (void)state;
    struct scene crowd = {0}, turns = {0};
    unsigned seed = 1;
    for (uint64_t period = 0; period < 2000; period++) {
        for (uint32_t thread = 1; thread <= 2; thread++) {
            sample(&crowd, thread, thread, period, LINE);
            // Turns far shorter than a period, with the other thread spinning.
            sample(&turns, thread, thread, period, rand_r(&seed) % 2 ? LINE : 0);
        }
    }
    play(&crowd);
    play(&turns);
    assert_true(crowd.contacts[CONTACT_CROWDED] > 3900);
    assert_int_equal(crowd.sum.concurrent, 39990);
    assert_int_equal(crowd.sum.delay, 19995);
    assert_true(turns.contacts[CONTACT_CROWDED] < 5);
}

static void on_one_cpu_a_preemption_is_told_from_a_handover_and_costs_nothing(void **state)
{
    (void)state;
    struct scene sliced = {0}, handed = {0};
    for (uint64_t period = 0; period < 60; period++) {
        uint32_t thread = 1 + period / 3 % 2;
        sliced.preemptions[thread] += period % 3 == 0;
        handed.absences[thread] += period % 3 == 0;
        sample(&sliced, thread, 0, period, LINE);
        sample(&handed, thread, 0, period, LINE);
    }
    play(&sliced);
    play(&handed);
    assert_int_equal(sliced.contacts[CONTACT_PREEMPTED], 18);
    assert_int_equal(sliced.sum.ticks, 600);
    assert_int_equal(sliced.sum.concurrent, 0);
    assert_int_equal(handed.contacts[CONTACT_PREEMPTED], 0);
    assert_int_equal(handed.contacts[CONTACT_HANDED], 19);
}

static void a_hot_line_outlasts_a_stream_of_cold_ones(void **state)
{
    (void)state;
    struct scene scene = {0};
    for (uint64_t period = 0; period < UINT64_C(5) * LINES_MOST; period++) {
        sample(&scene, 1, 1, period, period % 16 ? 1000 + period : LINE);
        sample(&scene, 2, 2, period, period % 16 ? 0 : LINE);
    }
    play(&scene);
    assert_int_equal(scene.contacts[CONTACT_VAGUE] + scene.contacts[CONTACT_HANDED],
                     2 * 5 * LINES_MOST / 16 - 1);
}

static void the_block_that_holds_an_address_is_found_at_any_size(void **state)
{
    (void)state;
    enum {
        BLOCKS = 400
    };
    struct heap_blocks blocks = {.has_ranges = true};
    uint64_t starts[BLOCKS], sizes[BLOCKS], next = 16;
    unsigned seed = 2;
    for (size_t i = 0; i < BLOCKS; i++) {
        starts[i] = next;
        sizes[i] = 1 + rand_r(&seed) % (1 << i % 24);
        next += sizes[i] + 1;
        heap_blocks_add(&blocks, starts[i],
                        (struct live_block){.number = i + 1, .block.bytes = sizes[i]});
    }
    for (size_t i = 0; i < BLOCKS; i += 3)
        heap_blocks_take(&blocks, starts[i]);
    for (size_t i = 0; i < BLOCKS; i++) {
        const uint64_t offsets[] = {0, rand_r(&seed) % sizes[i], sizes[i] - 1};
        for (size_t k = 0; k < COUNT_OF(offsets); k++) {
            const struct live_block *live = heap_blocks_holding(&blocks, starts[i] + offsets[k]);
            assert_int_equal(live ? live->number : 0, i % 3 ? i + 1 : 0);
        }
        assert_null(heap_blocks_holding(&blocks, starts[i] + sizes[i]));
    }
    heap_blocks_fini(&blocks);
}

static void a_shared_byte_is_found_under_another_address(void **state)
{
    (void)state;
    struct mappings maps = {0};
    mappings_parse(&maps,
                   memory_text("1000-3000 rw-s 00000000 00:19 7      /dev/shm/a b (deleted)\n"
                               "nonsense\n"
                               "4000-5000 rw-p 00000000 00:00 0 \n"
                               "5000-6000 rw-s 00000000 00:01 0      /SYSV00000000 (deleted)\n"
                               "8000-9000 rw-s 00005000 00:19 7      /dev/shm/a b\n"));
    assert_int_equal(maps.all.count, 4);
    const struct mapping *first = mappings_at(&maps, 0x2fff);
    assert_string_equal(first->path, "/dev/shm/a b");
    assert_int_equal(mappings_address_of(&maps, first->file, 0x5008), 0x8008);
    assert_int_equal(mappings_address_of(&maps, first->file, 0x2000), 0);
    assert_null(mappings_at(&maps, 0x3000));
    assert_int_equal(mappings_at(&maps, 0x4000)->file, 0);
    assert_int_not_equal(mappings_at(&maps, 0x5000)->file, 0);
    mappings_fini(&maps);
}

static void a_topology_lists_the_cpus_of_each_node(void **state)
{
    (void)state;
    struct topology topology;
    struct weft_error err;
    assert_true(topology_parse(" 0-1, 5 ; 2-3\r\n", &topology, &err));
    static const uint32_t nodes[] = {1, 1, 2, 2, 0, 1, 0};
    for (uint32_t cpu = 0; cpu < COUNT_OF(nodes); cpu++)
        assert_int_equal(topology_node(&topology, cpu), nodes[cpu]);
    vector_fini(&topology.nodes);
    static const char *const bad[] = {"", "0;", "0;0", "3-1", "0-", "a", "0 1", "-1", "99999"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(topology_parse(bad[i], &topology, &err));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(hits_that_alternate_closely_are_a_rally_and_bursts_are_not),
        cmocka_unit_test(samples_prove_a_crowd_only_if_they_add_up_to_more_than_the_time),
        cmocka_unit_test(on_one_cpu_a_preemption_is_told_from_a_handover_and_costs_nothing),
        cmocka_unit_test(a_hot_line_outlasts_a_stream_of_cold_ones),
        cmocka_unit_test(the_block_that_holds_an_address_is_found_at_any_size),
        cmocka_unit_test(a_shared_byte_is_found_under_another_address),
        cmocka_unit_test(a_topology_lists_the_cpus_of_each_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
