// Messages: late senders and late receivers.
#include "trace/edges/weave.h"

#define ORDER_LOOKS 8 // among the earlier messages, for one of the same sender

struct letter {
    struct book_entry head;
    struct point sent, posted;
    struct point taking; // the start of the call that finishes a receive which was posted earlier
    struct peer *sender, *receiver;
    struct letter *earlier, *later;
    bool is_due, is_sent_off, is_received;
};

static void unlist(struct letter *letter)
{
    if (!letter->is_due)
        return;
    *(letter->earlier ? &letter->earlier->later : &letter->receiver->first_due) = letter->later;
    *(letter->later ? &letter->later->earlier : &letter->receiver->last_due) = letter->earlier;
    letter->is_due = false;
}

static void release_letter(void *weave, void *entry)
{
    struct letter *letter = entry;
    unlist(letter);
    weave_drop(weave, &letter->sent);
    weave_drop(weave, &letter->posted);
}

void letters_init(struct weave *weave)
{
    weave->letters = weave_book(weave, sizeof(struct letter), release_letter);
}

static void send_off(struct weave *weave, struct runner *runner, const struct mark *mark,
                     struct letter *letter)
{
    if (letter->is_received) {
        weave->course->early_messages += letter->taking.time < runner->clock;
        book_close(&weave->letters, letter);
        return;
    }
    unlist(letter);
    weave_give(weave, runner, &letter->sent, GIVE_ANEW);
    struct peer *receiver = letter->receiver = weave_peer(weave, runner, mark->peer);
    letter->sender = runner->rank;
    if (!receiver || receiver->is_thinned) // it might seem due for ever
        return;
    letter->is_due = true;
    // Some senders are ahead of others, though never far.
    letter->later = NULL;
    letter->earlier = receiver->last_due;
    for (size_t looks = 0;
         looks < ORDER_LOOKS && letter->earlier && letter->earlier->sent.time > runner->clock;
         looks++) {
        letter->later = letter->earlier;
        letter->earlier = letter->earlier->earlier;
    }
    *(letter->earlier ? &letter->earlier->later : &receiver->first_due) = letter;
    *(letter->later ? &letter->later->earlier : &receiver->last_due) = letter;
}

// A mark's value is free to remember its letter from the call's start to its end.
static struct letter *letter_of(struct weave *weave, const struct mark *mark)
{
    struct letter *letter = (struct letter *)mark->value;
    return letter && letter->head.key == mark->key ? letter
           : mark->key                             ? book_find(&weave->letters, mark->key)
                                                   : NULL;
}

void letters_give(struct weave *weave, struct runner *runner, struct mark *mark)
{
    if (!mark->key || mark->kind == MARK_SEND_DONE || mark->kind == MARK_PROBE)
        return;
    struct letter *letter = book_open(&weave->letters, mark->key);
    mark->value = (uintptr_t)letter;
    if (mark->kind == MARK_SEND)
        send_off(weave, runner, mark, letter);
    else if (letter->is_sent_off)
        return;
    else if (mark->kind == MARK_RECEIVE && mark->op)
        weave_give(weave, runner, &letter->taking, GIVE_MOMENT);
    else
        weave_give(weave, runner, &letter->posted, mark->flag ? GIVE_ANEW : GIVE_MOMENT);
}

static void forget_sender(struct weave *weave, struct letter *letter)
{
    letter->is_sent_off = true;
    if (letter->is_received)
        book_close(&weave->letters, letter);
}

void letters_send_off(struct weave *weave, const struct mark *mark)
{
    struct letter *letter = letter_of(weave, mark);
    if (letter)
        forget_sender(weave, letter);
}

static void finish_send(struct weave *weave, struct runner *runner, const struct mark *mark,
                        struct letter *letter)
{
    const struct peer *receiver = letter ? letter->receiver : weave_peer(weave, runner, mark->peer);
    bool is_seen = letter && (letter->posted.thread || letter->taking.thread);
    if (!is_seen && receiver && receiver->is_thinned && (letter || mark->kind == MARK_SEND))
        weave_miss(weave, WAIT_LATE_RECEIVER, receiver->caller);
    if (!letter)
        return;
    if (letter->posted.time > weave->verdict.posted && letter->posted.time <= runner->end)
        weave->verdict.posted = letter->posted.time;
    weave_need(weave, runner, &letter->posted, WAIT_LATE_RECEIVER,
               mark->flag ? NEED_ALWAYS : NEED_IF_LIKELY);
    weave_need(weave, runner, &letter->taking,
               letter->posted.thread ? WAIT_PROGRESS : WAIT_LATE_RECEIVER, NEED_IF_LIKELY);
    forget_sender(weave, letter);
}

static void finish_receive(struct weave *weave, struct runner *runner, const struct mark *mark,
                           struct letter *letter)
{
    if (letter && letter->sent.thread) {
        weave_need(weave, runner, &letter->sent, WAIT_LATE_SENDER, NEED_ALWAYS);
        weave->course->early_messages += letter->sent.time > runner->end;
        if (letter->sent.time > weave->verdict.sent && letter->sent.time <= runner->end)
            weave->verdict.sent = letter->sent.time;
        unlist(letter);
        letter->is_received = true;
        if (letter->is_sent_off)
            book_close(&weave->letters, letter);
        return;
    }
    const struct peer *sender = weave_peer(weave, runner, mark->peer);
    bool is_untraced = sender && sender->is_thinned;
    weave_miss(weave, WAIT_LATE_SENDER, is_untraced ? sender->caller : 0);
    if (letter && is_untraced) {
        book_close(&weave->letters, letter);
    } else if (letter) { // its send may yet come, if the clocks are wrong
        letter->is_received = true;
        letter->taking.time = runner->end;
    }
}

// A late peer makes several calls in a row. The wait goes by the plainest that explains most of it.
static void name_wait(struct verdict *verdict, const struct runner *runner)
{
    if (verdict->kind != WAIT_LATE_RECEIVER && verdict->kind != WAIT_PROGRESS)
        return;
    uint64_t middle = runner->clock + (verdict->source.time - runner->clock) / 2;
    if (verdict->sent > middle)
        verdict->kind = WAIT_LATE_SENDER;
    else if (verdict->posted > middle)
        verdict->kind = WAIT_LATE_RECEIVER;
}

void letters_need(struct weave *weave, struct runner *runner, struct mark *mark)
{
    if (mark->kind == MARK_SEND && !mark->op)
        return;
    struct letter *letter = letter_of(weave, mark);
    if (!mark->key && mark->kind != MARK_PROBE && mark->kind != MARK_POST && runner->rank &&
        runner->rank->is_late) {
        weave_miss(weave, WAIT_NOT_PAIRED, 0);
    } else if (mark->kind == MARK_SEND || mark->kind == MARK_SEND_DONE) {
        finish_send(weave, runner, mark, letter);
    } else if (mark->kind == MARK_RECEIVE) {
        finish_receive(weave, runner, mark, letter);
    } else if (letter && letter->sent.thread) { // a probe, or a post that matches at once
        weave_need(weave, runner, &letter->sent, WAIT_LATE_SENDER, NEED_IF_LIKELY);
    } else if (mark->kind == MARK_PROBE &&
               (mark->op || mark->peer != MARK_PEER_NONE || runner->household->is_thinned)) {
        const struct peer *sender = weave_peer(weave, runner, mark->peer);
        bool is_untraced = sender && sender->is_thinned;
        weave_miss(weave, is_untraced ? WAIT_LATE_SENDER : WAIT_UNKNOWN,
                   is_untraced ? sender->caller : 0);
    }
    name_wait(&weave->verdict, runner);
}

void letters_check_order(struct weave *weave, const struct runner *runner)
{
    struct verdict *verdict = &weave->verdict;
    const struct peer *sender = weave->runners[verdict->source.thread].rank;
    const struct letter *due = runner->rank ? runner->rank->first_due : NULL;
    for (size_t looks = 0; due && due->sent.time < verdict->source.time && looks < ORDER_LOOKS;
         looks++, due = due->later) {
        verdict->detail = DETAIL_WRONG_ORDER_OTHER_SOURCE;
        if (due->sender == sender) {
            verdict->detail = DETAIL_WRONG_ORDER_SAME_SOURCE;
            break;
        }
    }
}
