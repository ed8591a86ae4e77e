// The agent is no library to link to, and this part of it stands alone.
#include "agent/stripes.c" // NOLINT(bugprone-suspicious-include)

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

#define MOST_BYTES 4096

struct listing { // of bytes, in their order
    struct stripes stripes;
    int64_t bytes[MOST_BYTES];
    size_t count, taken;
};

static unsigned seed = 1;

static int below(int limit)
{
    return rand_r(&seed) % limit;
}

static void list(struct stripes *stripes, struct stripe stripe)
{
    struct listing *listing = (struct listing *)stripes;
    for (int64_t piece = 0; piece < (int64_t)stripe.count; piece++)
        for (int64_t i = 0; i < (int64_t)stripe.bytes; i++)
            listing->bytes[listing->count++] = stripe.offset + piece * stripe.stride + i;
    listing->taken++;
}

static void a_grid_has_its_bytes_in_order_until_the_room_is_used_up(void **state)
{
    (void)state;
    static struct listing truth, found;
    for (int round = 0; round < 20000; round++) {
        struct stripe pattern[2];
        struct level levels[3] = {{1, 0}, {1, 0}, {1, 0}};
        size_t length = 1 + (size_t)below(2), depth = (size_t)below(4);
        for (size_t i = 0; i < length; i++)
            pattern[i] =
                (struct stripe){below(8), 1 + (uint64_t)below(4), 1 + (uint64_t)below(2), below(9)};
        for (size_t i = 0; i < depth; i++)
            levels[i] = (struct level){(uint64_t)below(5), below(20) - 6};
        truth.count = found.count = 0;
        for (int64_t c = 0; c < (int64_t)levels[2].count; c++)
            for (int64_t b = 0; b < (int64_t)levels[1].count; b++)
                for (int64_t a = 0; a < (int64_t)levels[0].count; a++)
                    for (size_t i = 0; i < length; i++) {
                        struct stripe moved = pattern[i];
                        moved.offset += 100 + a * levels[0].stride + b * levels[1].stride +
                                        c * levels[2].stride;
                        list(&truth.stripes, moved);
                    }
        size_t room = below(2) ? MOST_BYTES : (size_t)below(60);
        found.stripes = (struct stripes){list, .room = room};
        stripes_add_grid(&found.stripes, 100, pattern, length, levels, depth);
        list(&found.stripes, found.stripes.last);
        assert_int_equal(found.count, room < truth.count ? room : truth.count);
        assert_memory_equal(found.bytes, truth.bytes, found.count * sizeof *found.bytes);
    }
}

static void evenly_spaced_pieces_are_one_stripe(void **state)
{
    (void)state;
    static struct listing found = {.stripes = {list, .room = UINT64_MAX}};
    for (int64_t i = 0; i < 100; i++)
        stripes_add_piece(&found.stripes, 16 + 40 * i, 8);
    assert_int_equal(found.taken, 0);
    assert_memory_equal(&found.stripes.last, (&(struct stripe){16, 8, 100, 40}),
                        sizeof(struct stripe));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_grid_has_its_bytes_in_order_until_the_room_is_used_up),
        cmocka_unit_test(evenly_spaced_pieces_are_one_stripe),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
