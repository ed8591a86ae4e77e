// The agent is no library to link to, and this part of it stands alone.
#include "agent/adapters/caf/sections.c" // NOLINT(bugprone-suspicious-include)

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define RANK 3
#define EXTENT 6
#define ELEMENT_BYTES 8
#define ROUNDS 5000

// The subscripts of one dimension, written out.
struct listed {
    int16_t indices[EXTENT];
    int count;
};

static unsigned seed = 1;

static int below(int limit)
{
    return rand_r(&seed) % limit;
}

static struct descriptor *new_array(void)
{
    struct descriptor *array = test_calloc(1, sizeof *array + RANK * sizeof *array->bounds);
    array->element_bytes = ELEMENT_BYTES;
    array->rank = RANK;
    for (int64_t i = 0, stride = 1; i < RANK; i++, stride *= EXTENT) {
        int lower = below(9) - 4;
        array->bounds[i] = (struct bounds){stride, lower, lower + EXTENT - 1};
    }
    return array;
}

static struct triplet any_triplet(struct bounds bounds)
{
    int64_t start = bounds.lower + below(EXTENT), end = bounds.lower + below(EXTENT);
    int stride = 1 + below(3);
    return (struct triplet){start, end, below(2) ? stride : -stride};
}

static struct listed list_triplet(struct triplet t)
{
    struct listed listed = {0};
    for (int64_t i = t.start; t.stride > 0 ? i <= t.end : i >= t.end; i += t.stride)
        listed.indices[listed.count++] = (int16_t)i;
    return listed;
}

static struct listed any_vector(struct bounds bounds)
{
    struct listed listed = {.count = 1 + below(EXTENT)};
    for (int i = 0; i < listed.count; i++)
        listed.indices[i] = (int16_t)(bounds.lower + below(EXTENT));
    return listed;
}

static void assert_covers(struct section section, const struct descriptor *array,
                          const struct listed lists[RANK], int64_t start)
{
    int elements = lists[0].count * lists[1].count * lists[2].count;
    int64_t low = INT64_MAX, high = INT64_MIN;
    for (int element = 0; element < elements; element++) {
        int64_t offset = start;
        for (int i = 0, rest = element; i < RANK; rest /= lists[i++].count)
            offset += (lists[i].indices[rest % lists[i].count] - array->bounds[i].lower) *
                      array->bounds[i].stride * ELEMENT_BYTES;
        low = offset < low ? offset : low;
        high = offset > high ? offset : high;
    }
    assert_int_equal(section.elements, elements);
    assert_false(section.is_open || section.is_detached);
    if (elements) {
        assert_int_equal(section.low, low);
        assert_int_equal(section.high, high);
    }
}

static void subscripts_cover_the_elements_that_they_list(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct descriptor *array = new_array();
        struct subscript subscripts[RANK];
        struct listed lists[RANK];
        for (int i = 0; i < RANK; i++) {
            subscripts[i] = (struct subscript){.triplet = any_triplet(array->bounds[i])};
            lists[i] = list_triplet(subscripts[i].triplet);
            if (below(2)) {
                lists[i] = any_vector(array->bounds[i]);
                subscripts[i] =
                    (struct subscript){(uint64_t)lists[i].count, .vector = {lists[i].indices, 2}};
            }
        }
        assert_covers(section_of(40, array, subscripts), array, lists, 40);
        test_free(array);
    }
}

static struct listed any_reference(struct reference *step, int i, struct bounds bounds)
{
    struct triplet t = any_triplet(bounds);
    enum subscript_mode mode = SUBSCRIPT_FULL + below(SUBSCRIPT_OPEN_START - SUBSCRIPT_VECTOR);
    step->array.modes[i] = mode;
    step->array.subscripts[i].triplet = t;
    if (mode == SUBSCRIPT_FULL || mode == SUBSCRIPT_OPEN_START)
        t.start = bounds.lower;
    if (mode == SUBSCRIPT_FULL || mode == SUBSCRIPT_OPEN_END)
        t.end = bounds.upper;
    if (mode == SUBSCRIPT_SINGLE)
        t.end = t.start;
    return list_triplet(t);
}

static void references_cover_the_elements_that_they_list(void **state)
{
    (void)state;
    for (int round = 0; round < ROUNDS; round++) {
        struct descriptor *array = new_array();
        struct reference field = {NULL, REFERENCE_COMPONENT, 4, .component = {4, 0}};
        struct reference step = {&field, REFERENCE_ARRAY, ELEMENT_BYTES, .array = {.modes = {0}}};
        struct listed lists[RANK];
        for (int i = 0; i < RANK; i++)
            lists[i] = any_reference(&step, i, array->bounds[i]);
        struct section section = section_of_references(&step, array);
        assert_covers(section, array, lists, 4);
        assert_int_equal(section.element_bytes, 4);
        test_free(array);
    }
}

static void a_whole_allocatable_component_has_no_known_size(void **state)
{
    (void)state;
    struct reference whole = {NULL, REFERENCE_ARRAY, 8, .array = {.modes = {SUBSCRIPT_FULL}}};
    struct reference field = {&whole, REFERENCE_COMPONENT, 8, .component = {104, 192}};
    struct section section = section_of_references(&field, NULL);
    assert_true(section.is_open && section.is_detached);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(subscripts_cover_the_elements_that_they_list),
        cmocka_unit_test(references_cover_the_elements_that_they_list),
        cmocka_unit_test(a_whole_allocatable_component_has_no_known_size),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
