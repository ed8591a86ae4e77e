// Messages, collectives and their requests.
#include "import/otf2/reader.h"

// A writer may use one id again, and Weft's are unique in their process.
static uint64_t begin_request(struct lane *lane, uint64_t id)
{
    struct reader *reader = lane->reader;
    map_put(&reader->open, reader_key(KEY_REQUEST, lane->process, id, 0), ++reader->requests);
    return reader->requests;
}

// 0 if its start was not seen.
static uint64_t end_request(struct lane *lane, uint64_t id)
{
    uint64_t key = reader_key(KEY_REQUEST, lane->process, id, 0);
    uint64_t request = map_get(&lane->reader->open, key);
    if (request)
        map_remove(&lane->reader->open, key);
    return request;
}

// From the fields of a send or a receive.
static struct record_SEND message_of(struct lane *lane, const uint64_t *fields)
{
    return (struct record_SEND){communicator_find(lane, fields[1]),
                                communicator_peer(lane, fields[1], fields[0]), (uint32_t)fields[2],
                                fields[3] == OTF2_NONE ? 0 : fields[3],
                                .inner = lane_extra(lane, EXTRA_INNER)};
}

void messages_send(struct lane *lane, const uint64_t *fields)
{
    struct record_SEND send = message_of(lane, fields);
    if (lane->event.record.type == OTF2_MpiIsend)
        send.request = begin_request(lane, fields[4]);
    lane_defer(lane, EVENT_SEND, &send);
}

void messages_receive(struct lane *lane, const uint64_t *fields)
{
    struct record_SEND receive = message_of(lane, fields);
    if (lane->event.record.type == OTF2_MpiIrecv)
        receive.request = end_request(lane, fields[4]);
    lane_defer(lane, EVENT_RECEIVE, &receive);
}

// OTF2 numbers the operations as Weft does.
static void put_collective(struct lane *lane, const uint64_t *fields, uint64_t request)
{
    LANE_DEFER(lane, COLLECTIVE, communicator_find(lane, fields[1]), .operation = fields[0],
               .root = collective_has_root(fields[0])
                           ? communicator_peer(lane, fields[1], fields[2])
                           : PEER_NONE,
               .sent = fields[3] == OTF2_NONE ? 0 : fields[3],
               .received = fields[4] == OTF2_NONE ? 0 : fields[4], .request = request,
               .level = fields[0] == COLLECTIVE_BARRIER ? SYNC_PROCESSES : 0,
               .inner = lane_extra(lane, EXTRA_INNER));
}

void messages_post(struct lane *lane, const uint64_t *fields)
{
    const struct otf2_event *end = scout_find_end(lane);
    if (lane->event.record.type == OTF2_NonBlockingCollectiveRequest) {
        if (end && end->record.type == OTF2_NonBlockingCollectiveComplete)
            put_collective(lane, end->fields, begin_request(lane, fields[0]));
        else
            lane_skip(lane);
        return;
    }
    struct record_SEND message = {.peer = PEER_ALL, .tag = TAG_ANY};
    lane->reader->endless_receives += !end;
    if (end && end->record.type == OTF2_MpiIrecv)
        message = message_of(lane, end->fields);
    LANE_DEFER(lane, RECEIVE_POST, message.communicator, message.peer, message.tag,
               begin_request(lane, fields[0]));
}

void messages_end_request(struct lane *lane, const uint64_t *fields)
{
    uint64_t request = end_request(lane, fields[0]);
    bool is_cancelled = lane->event.record.type == OTF2_MpiRequestCancelled;
    if (request)
        LANE_DEFER(lane, REQUEST_END, request, is_cancelled ? REQUEST_CANCELLED : REQUEST_DONE);
}

void messages_collective(struct lane *lane, const uint64_t *fields)
{
    uint64_t request =
        lane->event.record.type == OTF2_MpiCollectiveEnd ? 0 : end_request(lane, fields[5]);
    if (request)
        LANE_DEFER(lane, REQUEST_END, request, REQUEST_DONE);
    else
        put_collective(lane, fields, 0);
}

void messages_change_communicator(struct lane *lane, const uint64_t *fields)
{
    uint64_t communicator = communicator_find(lane, fields[0]);
    bool creates = lane->event.record.type == OTF2_CommCreate;
    if (communicator)
        lane_defer(lane, creates ? EVENT_COMMUNICATOR_CREATE : EVENT_COMMUNICATOR_FREE,
                   &communicator);
}
