// Brings the start of each request together with its end, which any thread of the process may have.
// The facts are sorted from the last to the first, so a start finds its end already seen. Most of
// a message's requests end soon on the thread that began them, and those are joined with no sort.
#include "format/traffic.h"
#include "output/otf2/plan.h"

#define RECENT_STARTS 2048
#define PROCESS_STRIDE 331 // each process numbers its requests from 1

static void join_recent(struct archive *archive, struct fact *start, const struct fact *end);

static void add(struct planner *planner, uint64_t request, struct fact *fact)
{
    struct archive *archive = planner->archive;
    fact->key[0] = planner->process;
    fact->key[1] = request;
    fact->key[2] = ~planner->time;
    fact->key[3] = ~planner->spot;
    if (!archive->recent_starts)
        archive->recent_starts = memory_zeroed(RECENT_STARTS, sizeof *fact);
    struct fact *recent =
        &archive->recent_starts[(request + fact->key[0] * PROCESS_STRIDE) % RECENT_STARTS];
    if (fact->event == EVENT_SEND || fact->event == EVENT_RECEIVE_POST) {
        if (recent->end)
            sorter_add(&archive->requests, recent);
        *recent = *fact;
    } else if ((fact->event == EVENT_RECEIVE || fact->event == EVENT_REQUEST_END) &&
               spot_thread(recent->end) == planner->thread && recent->key[1] == request) {
        join_recent(archive, recent, fact);
        recent->end = 0;
    } else {
        sorter_add(&archive->requests, fact);
    }
}

void request_start(struct planner *planner, uint64_t request, struct fact *fact)
{
    planner->open_requests++;
    planner->open_request_bits ^= request;
    if (fact)
        add(planner, request, fact);
}

void request_end(struct planner *planner, uint64_t request, struct fact *fact)
{
    bool is_test = fact && fact->event == EVENT_RMA_COMPLETE && fact->done == RMA_ISSUED;
    bool is_the_one = planner->open_requests == 1 && planner->open_request_bits == request;
    if (fact) {
        fact->poll = is_the_one ? planner->poll_spot : 0;
        add(planner, request, fact);
    }
    if (planner->open_requests && !is_test) {
        planner->open_requests--;
        planner->open_request_bits =
            planner->open_requests ? planner->open_request_bits ^ request : 0;
    }
}

// What came after the starts of a request. A fact whose `end` is 0 is none.
struct sequel {
    uint64_t process, request;
    struct fact end, remote;
    uint64_t test; // a spot
};

static void plan_test(struct archive *archive, const struct sequel *sequel,
                      const struct fact *start)
{
    if (sequel->test)
        plan_add(archive, sequel->test, PLANNED_REQUEST_TEST, &start->record);
}

static bool was_cancelled(const struct sequel *sequel)
{
    return sequel->end.event == EVENT_REQUEST_END && sequel->end.done == RMA_ISSUED;
}

static void join_send(struct archive *archive, struct fact *send, const struct sequel *sequel)
{
    bool arrived = send->done, ended = sequel->end.event == EVENT_REQUEST_END;
    if (!arrived && !was_cancelled(sequel)) {
        archive->omitted[OMITTED_SENDS]++;
        return;
    }
    if (ended) {
        plan_test(archive, sequel, send);
        plan_add(archive, sequel->end.end, arrived ? PLANNED_SEND_END : PLANNED_CANCELLED,
                 &send->record);
    } else { // its receive is written, so it must be too
        archive->omitted[OMITTED_SEND_ENDS]++;
        send->record.id = 0;
    }
    plan_add(archive, send->start, PLANNED_SEND, &send->record);
}

static void join_post(struct archive *archive, const struct fact *post, const struct sequel *sequel)
{
    if (sequel->end.event == EVENT_RECEIVE)
        plan_add(archive, sequel->end.end, PLANNED_RECEIVE, &sequel->end.record);
    else if (was_cancelled(sequel))
        plan_add(archive, sequel->end.end, PLANNED_CANCELLED, &post->record);
    else
        return;
    plan_test(archive, sequel, post);
    plan_add(archive, post->start, PLANNED_RECEIVE_POST, &post->record);
}

static void join_collective(struct archive *archive, struct fact *member,
                            const struct sequel *sequel)
{
    if (sequel->end.event != EVENT_REQUEST_END) {
        archive->omitted[OMITTED_COLLECTIVES]++;
        return;
    }
    if (member->record.kind == PLANNED_RMA_END)
        member->start = sequel->end.start;
    member->end = sequel->end.end;
    collective_add_member(archive, member);
}

// Several accesses may share a request, so this one's sequel stays.
static void join_access(struct archive *archive, struct fact *access, const struct sequel *sequel)
{
    access->poll = sequel->test;
    access_add_fact(archive, access, NULL);
    if (sequel->end.end && sequel->end.event != EVENT_RECEIVE)
        access_add_fact(archive, access, &sequel->end);
    if (sequel->remote.end && sequel->remote.end != sequel->end.end)
        access_add_fact(archive, access, &sequel->remote);
}

static void note_end(struct sequel *sequel, const struct fact *fact)
{
    if (fact->event == EVENT_RMA_COMPLETE && fact->done == RMA_ISSUED) {
        sequel->test = fact->end;
        return;
    }
    sequel->end = *fact;
    sequel->test = fact->poll;
    if (fact->done == RMA_DONE_REMOTELY)
        sequel->remote = *fact;
}

static void join_recent(struct archive *archive, struct fact *start, const struct fact *end)
{
    struct sequel sequel; // not cleared, as messages have no use for the rest
    sequel.end = *end;
    sequel.test = end->poll;
    if (start->event == EVENT_SEND)
        join_send(archive, start, &sequel);
    else
        join_post(archive, start, &sequel);
}

// A blocking receive has a request only so that a later record can give it its number.
static void plan_unposted(struct archive *archive, struct sequel *sequel)
{
    sequel->end.record.id = 0;
    if (sequel->end.event == EVENT_RECEIVE)
        plan_add(archive, sequel->end.end, PLANNED_RECEIVE, &sequel->end.record);
}

void requests_join(struct archive *archive)
{
    for (size_t i = 0; archive->recent_starts && i < RECENT_STARTS; i++)
        if (archive->recent_starts[i].end)
            sorter_add(&archive->requests, &archive->recent_starts[i]);
    struct sequel sequel = {0};
    for (const struct fact *next;
         !archive_failed(archive) && (next = sorter_peek(&archive->requests));) {
        struct fact fact = *next;
        sorter_pop(&archive->requests);
        if (fact.key[0] != sequel.process || fact.key[1] != sequel.request) {
            plan_unposted(archive, &sequel);
            sequel = (struct sequel){fact.key[0], fact.key[1], .test = 0};
        }
        switch (fact.event) {
        case EVENT_SEND:
            join_send(archive, &fact, &sequel);
            break;
        case EVENT_RECEIVE_POST:
            join_post(archive, &fact, &sequel);
            break;
        case EVENT_COLLECTIVE:
            join_collective(archive, &fact, &sequel);
            break;
        case EVENT_RMA_ACCESS:
            join_access(archive, &fact, &sequel);
            continue;
        default:
            note_end(&sequel, &fact);
            continue;
        }
        sequel = (struct sequel){fact.key[0], fact.key[1], .test = 0};
    }
    plan_unposted(archive, &sequel);
}
