// The matcher, on made-up streams of two ranks. Threads 1 and 2 are theirs, and 3 is rank 1's too.
#include "format/traffic.h"
#include "totals/stream.h"
#include "trace/match/match.h"

struct heard {
    struct matcher *matcher;
    size_t verdicts[MATCH_UNMATCHED + 1], whole, partial, most_held;
    struct match_message last_pair;
};

// Both ends of a message are given the same size, which no other has.
static void hear_message(void *state, const struct match_message *message)
{
    struct heard *heard = state;
    heard->verdicts[message->verdict]++;
    if (message->verdict != MATCH_PAIRED)
        return;
    assert_int_equal(message->send.bytes, message->receive.bytes);
    heard->last_pair = *message;
}

static void hear_collective(void *state, const struct match_collective *collective)
{
    struct heard *heard = state;
    assert_int_equal(collective->count, collective->whole ? 2 : 1);
    assert_int_equal(collective->members[collective->count - 1].sent, collective->sequence);
    ++*(collective->whole ? &heard->whole : &heard->partial);
}

static void start(struct stream *s, struct heard *heard)
{
    s->defs.processes.items[1].ranks = 2;
    defs_add(&s->defs, DEFS_PROCESS, &(struct def_process){.rank = 1, .ranks = 2});
    defs_add(&s->defs, DEFS_COMMUNICATOR, &(struct def_communicator){.key = 1, .size = 2});
    define_function(s, "call");
    for (int i = 0; i < 3; i++) {
        uint32_t thread = begin_thread(s, 0, "app");
        s->defs.threads.items[thread].process = i ? 2 : 1;
    }
    *heard = (struct heard){
        .matcher =
            matcher_new(&s->defs, &(struct match_listener){hear_message, hear_collective, heard})};
}

// Hands over what has been written, in random batches, and forgets it.
static void play(struct stream *s, struct heard *heard)
{
    stream_play(s, 300, matcher_add_events, heard->matcher);
    VECTOR_EACH (script, &s->scripts)
        script->events.count = script->fields.count = 0;
    size_t held = matcher_held(heard->matcher);
    heard->most_held = held > heard->most_held ? held : heard->most_held;
}

static void finish(struct stream *s, struct heard *heard)
{
    play(s, heard);
    matcher_finish(heard->matcher);
    assert_int_equal(matcher_held(heard->matcher), 0);
    matcher_free(heard->matcher);
}

#define CALL(s, on, time, ...) \
    ((s)->thread = (on), enter(s, time, 1), PUT(s, (time) + 5, __VA_ARGS__), leave(s, (time) + 5))

static void a_late_number_completes_a_pair_on_any_thread(void **state)
{
    (void)state;
    for (uint32_t numberer = 2; numberer <= 3; numberer++) {
        STREAM(s);
        struct heard heard;
        start(s, &heard);
        CALL(s, 1, 10, SEND, 1, 1, 7, 64, 2);
        CALL(s, 2, 20, RECEIVE_POST, 1, PEER_ALL, TAG_ANY, 9);
        CALL(s, 2, 30, RECEIVE, 1, 0, 7, 64, 0, 9);
        CALL(s, numberer, 40, RECEIVE_NUMBER, 9, 2);
        CALL(s, 1, 50, SEND, 1, 1, 8, 1, 2); // another tag
        CALL(s, 1, 60, SEND, 1, 5, 7, 1, 1);
        CALL(s, 1, 70, SEND, 1, 1, 7, 1, 0);
        finish(s, &heard);
        assert_memory_equal(heard.verdicts, ((size_t[]){1, 0, 1, 1, 1}), sizeof heard.verdicts);
        const struct match_message *pair = &heard.last_pair;
        assert_true(pair->sender == 0 && pair->receiver == 1 && pair->sequence == 2);
        assert_true(pair->send.call.began == 10 && pair->receive.call.time == 35);
        assert_true(pair->post.began == 20 && pair->receive.call.number == 1);
    }
}

// A message a millisecond, and each end is traced by chance.
static size_t run_thinned(bool own_tags, uint64_t count, uint64_t seed)
{
    STREAM(s);
    struct heard heard;
    start(s, &heard);
    s->random = seed;
    size_t both = 0, lone = 0;
    for (uint64_t i = 1; i <= count; i++) {
        uint64_t time = i * 1000000, traced = stream_random(s, 4), tag = own_tags ? i : 0;
        for (uint32_t rank = 0; rank < 2; rank++) {
            if (!(traced >> rank & 1)) {
                CALL(s, rank + 1, time, TRAFFIC, 1, rank ? TRAFFIC_RECEIVED : TRAFFIC_SENT);
                continue;
            }
            if (rank)
                CALL(s, 2, time, RECEIVE, 1, 0, tag, i, own_tags ? 1 : i, i);
            else
                CALL(s, 1, time, SEND, 1, 1, tag, i, own_tags ? 1 : i);
            CALL(s, rank + 1, time + 10, COLLECTIVE, 1, 0, COLLECTIVE_ALLREDUCE, PEER_NONE, i, i,
                 i);
        }
        if (i % 50 == 0) // its end is never seen
            CALL(s, 2, time + 20, RECEIVE_POST, 1, 0, tag, count + i);
        both += traced == 3;
        lone += traced == 1 || traced == 2;
        if (i % 500 == 0)
            play(s, &heard);
    }
    finish(s, &heard);
    assert_memory_equal(heard.verdicts, ((size_t[]){both, lone, 0, 0, 0}), sizeof heard.verdicts);
    assert_true(heard.whole == both && heard.partial == lone);
    return heard.most_held;
}

static void memory_is_bounded_when_ends_are_untraced(void **state)
{
    (void)state;
    assert_in_range(run_thinned(false, 200000, 1), 1, 40000);
    assert_in_range(run_thinned(true, 1000000, 2), 1, 400000);
}

static void an_outstanding_receive_keeps_its_send_waiting(void **state)
{
    (void)state;
    STREAM(s);
    struct heard heard;
    start(s, &heard);
    CALL(s, 2, 1, TRAFFIC, 1, TRAFFIC_RECEIVED);
    CALL(s, 2, 10, RECEIVE_POST, 1, 0, 0, 1);
    uint64_t count = 60000;
    for (uint64_t i = 1; i <= count; i++) {
        CALL(s, 1, i * 1000000, SEND, 1, 1, 0, i, i);
        if (i % 2 == 0)
            CALL(s, 2, i * 1000000, RECEIVE, 1, 0, 0, i, i);
        if (i % 500 == 0)
            play(s, &heard);
    }
    CALL(s, 2, (count + 1) * 1000000, RECEIVE, 1, 0, 0, 1, 1, 1);
    finish(s, &heard);
    assert_int_equal(heard.verdicts[MATCH_PAIRED], count / 2 + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_late_number_completes_a_pair_on_any_thread),
        cmocka_unit_test(memory_is_bounded_when_ends_are_untraced),
        cmocka_unit_test(an_outstanding_receive_keeps_its_send_waiting),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
