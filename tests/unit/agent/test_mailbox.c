// The MPI adapter's numbering of receives, against a model of MPI's matching. The agent is no
// library, so its source is included, over stand-ins for what it needs.
#include "agent/adapters/mpi/books/mailbox.c" // NOLINT(bugprone-suspicious-include)

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include <cmocka.h>

enum {
    PEERS = 2,
    TAGS = 2,
    RECEIVES = 300,
};

struct receive {
    struct receipt receipt;
    int source, tag;   // asked for, and once it has matched, its message's
    uint64_t expected; // 0 until then
    uint64_t given;
    bool is_cancelled, has_ended;
};

struct books books;
static struct receive receives[RECEIVES + 1]; // by request
static size_t posted, notes;
static long blocks;

void *heap_take(size_t bytes)
{
    blocks++;
    return calloc(1, bytes);
}

void heap_give(void *memory)
{
    blocks -= memory != NULL;
    free(memory);
}

void communicator_release(struct communicator *communicator)
{
    (void)communicator;
}

void agent_note(bool missing, const char *text)
{
    notes += missing && *text;
}

uint64_t exchange_new_request(void)
{
    return RECEIVES;
}

void exchange_record(struct exchange *x, enum event_kind kind, const uint64_t *fields,
                     unsigned count)
{
    assert_true(x && kind == EVENT_RECEIVE_NUMBER && count == 2);
    assert_int_equal(receives[fields[0]].given, 0);
    receives[fields[0]].given = fields[1];
}

static struct mailbox *new_mailbox(void)
{
    static struct communicator communicator = {.peer_count = PEERS};
    memset(receives, 0, sizeof receives);
    posted = notes = 0;
    return mailbox_new(&communicator, true);
}

static void free_mailbox(struct mailbox *box)
{
    mailbox_release(box);
    assert_int_equal(blocks, 0);
}

static unsigned draw(unsigned limit)
{
    static uint64_t state = 1;
    state = state * UINT64_C(6364136223846793005) + 1442695040888963407;
    return (unsigned)(state >> 33) % limit;
}

// A message goes to the first receive that fits it. Without one, it is not sent yet.
static void deliver(int source, int tag, uint64_t *sent)
{
    for (struct receive *r = receives + 1; r <= receives + posted; r++)
        if (!r->expected && !r->is_cancelled && (r->source == MAILBOX_ANY || r->source == source) &&
            (r->tag == MAILBOX_ANY || r->tag == tag)) {
            r->source = source;
            r->tag = tag;
            r->expected = ++*sent;
            return;
        }
}

static void cancel(struct mailbox *box, struct receive *r)
{
    if (r->has_ended)
        return;
    mailbox_doubt(box, &r->receipt);
    r->is_cancelled = !r->expected;
}

static void try_to_end(struct mailbox *box, struct receive *r)
{
    struct exchange x = {0};
    uint64_t request = (uint64_t)(r - receives);
    if (r->has_ended || !(r->expected || r->is_cancelled))
        return;
    r->has_ended = true;
    if (r->is_cancelled)
        mailbox_withdraw(box, &r->receipt, &x);
    else
        r->given = mailbox_complete(box, &r->receipt, r->source, r->tag, &x, &request);
}

static void act_at_random(struct mailbox *box, uint64_t sent[PEERS][TAGS], unsigned reach)
{
    int source = (int)draw(PEERS), tag = (int)draw(TAGS);
    unsigned step = posted ? draw(16) : 0;
    struct receive *recent =
        receives + posted - (posted ? draw(posted < reach ? posted : reach) : 0);
    if (step < 3) {
        struct receive *r = &receives[++posted];
        r->source = draw(4) ? source : MAILBOX_ANY;
        r->tag = draw(4) ? tag : MAILBOX_ANY;
        mailbox_post(box, &r->receipt, r->source, r->tag);
    } else if (step < 4) {
        cancel(box, recent);
    } else if (step < 9) {
        deliver(source, tag, &sent[source][tag]);
    } else {
        try_to_end(box, recent);
    }
}

static void each_receive_gets_its_messages_number_in_any_order(void **state)
{
    (void)state;
    for (unsigned trial = 0; trial < 400; trial++) {
        struct mailbox *box = new_mailbox();
        uint64_t sent[PEERS][TAGS] = {0};
        while (posted < RECEIVES - 1)
            act_at_random(box, sent, 2u << trial % 8);
        for (size_t i = posted; i; i--) {
            cancel(box, &receives[i]);
            try_to_end(box, &receives[i]);
        }
        for (size_t i = 1; i <= posted; i++)
            assert_int_equal(receives[i].given, receives[i].expected);
        assert_true(sent[0][0] && !box->placed.first && !box->doubtful.first);
        free_mailbox(box);
    }
}

static void a_forgotten_wildcard_holds_only_so_many(void **state)
{
    (void)state;
    struct mailbox *box = new_mailbox();
    struct exchange x = {0};
    struct receipt wildcard;
    uint64_t request = 0;
    mailbox_post(box, &wildcard, MAILBOX_ANY, 0);
    for (int i = 0; i < 2 * MOST_HELD; i++)
        assert_int_equal(mailbox_receive(box, 0, 0, &x, &request), 0);
    assert_true(notes == 1 && box->held == MOST_HELD);
    assert_int_equal(mailbox_receive(box, 0, 1, &x, &request), 1);
    assert_int_equal(mailbox_complete(box, &wildcard, 1, 0, &x, &request), 1);
    assert_true(!box->held && !receives[RECEIVES].given);
    assert_int_equal(mailbox_receive(box, 0, 0, &x, &request), 0);
    free_mailbox(box);
}

static void channels_past_the_limit_have_no_numbers(void **state)
{
    (void)state;
    struct mailbox *box = new_mailbox();
    int most = 1 << (MOST_CHANNEL_BITS - 1);
    for (int tag = 0; tag < most + 10; tag++)
        assert_int_equal(mailbox_send(box, 1, tag), tag < most);
    assert_int_equal(mailbox_send(box, 1, 12345), 2);
    assert_int_equal(notes, 1);
    free_mailbox(box);
}

static void a_cancelled_send_gives_its_number_back_or_ends_the_numbering(void **state)
{
    (void)state;
    struct mailbox *box = new_mailbox();
    mailbox_unsend(box, 0, 0, mailbox_send(box, 0, 0));
    assert_int_equal(mailbox_send(box, 0, 0), 1);
    assert_int_equal(mailbox_send(box, 0, 0), 2);
    mailbox_unsend(box, 0, 0, 1);
    assert_int_equal(mailbox_send(box, 0, 0), 0);
    free_mailbox(box);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_receive_gets_its_messages_number_in_any_order),
        cmocka_unit_test(a_forgotten_wildcard_holds_only_so_many),
        cmocka_unit_test(channels_past_the_limit_have_no_numbers),
        cmocka_unit_test(a_cancelled_send_gives_its_number_back_or_ends_the_numbering),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
