// GASNet's transfers, their completion, and its collectives.
#include "agent/adapters/gasnet/gasnet.h"

#include "agent/handles.h"
#include "agent/stripes.h"

#define FLAG_RANK_IS_JOB_RANK (1u << 13)
#define FEW_EVENTS 32

enum {
    TYPE_I32,
    TYPE_U32,
    TYPE_I64,
    TYPE_U64,
    TYPE_FLT,
    TYPE_DBL
};

struct piece { // gex_Memvec_t
    uintptr_t address;
    size_t bytes;
};

struct domain { // what a gex_AD_t points to
    const void *client_data;
    uint32_t flags;
    struct team *team;
};

// Implicit operations are awaited by category, for one thread or one access region. Each of those
// has a number of its own, and with the category that makes a queue.
enum category {
    CATEGORY_PUT,
    CATEGORY_GET,
    CATEGORY_ATOMIC,
    CATEGORY_MESSAGE,
    CATEGORY_BITS = 3, // one to spare, so that no queue is QUEUE_ALL
};

enum awaited {
    AWAITS_ACCESS,
    AWAITS_PAYLOAD,
    AWAITS_COLLECTIVE,
    AWAITS_REGION,
};

// What an event stands for. It is stale if the hooks have been out since.
union pending {
    void *word;
    struct {
        uint64_t number : 46, comebacks : 16, awaited : 2;
    };
};

static struct handles events;
static union pending split_barrier;

static AGENT_TLS struct {
    uint64_t queues;
    union pending region;
} self;

EXCHANGE_API(gasnet_api_progress, "GASNet progress", GASNET, SYNC, RMA);

static bool enter_poll(struct exchange *x, const struct api *api, struct caller caller)
{
    return gasnet_world && exchange_enter_poll(x, api, caller);
}

// False, and the exchange is over, if the poll found nothing.
static bool poll_return(struct exchange *x, bool found)
{
    if (found)
        exchange_return(x);
    else
        exchange_missed(x);
    return found;
}

static union pending pending_new(enum awaited awaited)
{
    return (union pending){
        .number = exchange_new_request(), .comebacks = group_era(GROUP_RMA), .awaited = awaited};
}

static bool is_current(union pending pending)
{
    return pending.word && pending.comebacks == (uint16_t)group_era(GROUP_RMA);
}

static uint64_t own_queues(void)
{
    if (!self.queues)
        self.queues = exchange_new_request();
    return self.queues;
}

// `categories` has the bits of gex_EC_t. A message has only local completion.
static void queues_end(struct exchange *x, uint64_t queues, uint32_t categories)
{
    static const uint8_t bits[] = {
        [CATEGORY_PUT] = 1, [CATEGORY_MESSAGE] = 2, [CATEGORY_GET] = 4, [CATEGORY_ATOMIC] = 8};
    for (unsigned category = 0; category < sizeof bits; category++)
        if (categories & bits[category])
            EXCHANGE_RECORD(x, RMA_COMPLETE, 0, PEER_ALL,
                            category == CATEGORY_MESSAGE ? RMA_DONE_LOCALLY : RMA_DONE_REMOTELY, 0,
                            queues << CATEGORY_BITS | category);
}

static void pending_end(struct exchange *x, union pending pending)
{
    if (!is_current(pending))
        return;
    if (pending.awaited == AWAITS_ACCESS)
        EXCHANGE_RECORD(x, RMA_COMPLETE, 0, PEER_ALL, RMA_DONE_REMOTELY, pending.number, 0);
    else if (pending.awaited == AWAITS_PAYLOAD)
        EXCHANGE_RECORD(x, RMA_COMPLETE, 0, PEER_ALL, RMA_DONE_LOCALLY, pending.number, 0);
    else if (pending.awaited == AWAITS_COLLECTIVE)
        EXCHANGE_RECORD(x, REQUEST_END, pending.number, REQUEST_DONE);
    else
        queues_end(x, pending.number, UINT32_MAX);
}

// Returns the request, or 0 if none is needed.
static uint64_t event_begin(struct exchange *x, uintptr_t event, enum awaited awaited)
{
    if (event == EVENT_DONE || !exchange_is_traced(x))
        return 0;
    union pending pending = pending_new(awaited);
    handles_put(&events, event, pending.word);
    return pending.number;
}

static void event_end(struct exchange *x, uintptr_t event)
{
    if (handles_get(&events, event))
        pending_end(x, (union pending){handles_put(&events, event, NULL)});
}

static void region_begin(void)
{
    self.region = pending_new(AWAITS_REGION);
}

static void region_end(struct exchange *x, uintptr_t event)
{
    if (event == EVENT_DONE)
        pending_end(x, self.region);
    else
        handles_put(&events, event, self.region.word);
    self.region.word = NULL;
}

static uint64_t queue_for(enum category category)
{
    uint64_t queues = is_current(self.region) ? (uint64_t)self.region.number : own_queues();
    return queues << CATEGORY_BITS | category;
}

void gasnet_await_payload(struct exchange *x, struct access *access, const uintptr_t *local)
{
    if (local == LOCAL_GROUP)
        access->queue = queue_for(CATEGORY_MESSAGE);
    else if ((uintptr_t)local < (uintptr_t)LOCAL_GROUP || *local == EVENT_DONE)
        access->done = RMA_DONE_LOCALLY;
    else
        access->request = event_begin(x, *local, AWAITS_PAYLOAD);
}

void gasnet_access(struct exchange *x, struct access *access, enum completion how, uintptr_t result)
{
    if (how == BY_EVENT ? result == EVENT_REFUSED : (int)result != GASNET_OK)
        return;
    if (how == BY_CATEGORY) {
        access->queue = queue_for(access->operation == RMA_PUT   ? CATEGORY_PUT
                                  : access->operation == RMA_GET ? CATEGORY_GET
                                                                 : CATEGORY_ATOMIC);
    } else if (how == BY_RETURN || result == EVENT_DONE) {
        access->done = RMA_DONE_REMOTELY;
    } else {
        access->request = event_begin(x, result, AWAITS_ACCESS);
    }
    exchange_access(x, access);
}

static bool contiguous(struct access *access, enum rma_operation operation, struct team *team,
                       uint32_t rank, uintptr_t address, size_t bytes, const void *local)
{
    access->operation = operation;
    access->bytes = bytes;
    access->done = local == LOCAL_NOW ? RMA_DONE_LOCALLY : RMA_ISSUED;
    return gasnet_locate(team, rank, address, access);
}

struct spread {
    uintptr_t low, high;
    size_t bytes;
};

// The arguments of a vector, indexed or strided transfer. Every ACCESS has room for them.
struct description {
    struct scatter scatter;
    const void *items; // pieces, addresses or strides
    const size_t *counts;
    size_t count, bytes;
    uintptr_t first, low;
};

static int64_t offset_of(const struct access *access, uintptr_t address)
{
    return (int64_t)(access->offset + address - ((const struct description *)access->scatter)->low);
}

static void list_vector(struct stripes *out, const struct access *access)
{
    const struct description *it = (const struct description *)access->scatter;
    const struct piece *pieces = it->items;
    for (size_t i = 0; i < it->count; i++)
        stripes_add_piece(out, offset_of(access, pieces[i].address), pieces[i].bytes);
}

static void list_indexed(struct stripes *out, const struct access *access)
{
    const struct description *it = (const struct description *)access->scatter;
    for (size_t i = 0; i < it->count; i++)
        stripes_add_piece(out, offset_of(access, ((const uintptr_t *)it->items)[i]), it->bytes);
}

static void list_strided(struct stripes *out, const struct access *access)
{
    const struct description *it = (const struct description *)access->scatter;
    struct level levels[STRIPES_MOST_LEVELS];
    if (it->count > STRIPES_MOST_LEVELS)
        return;
    for (size_t i = 0; i < it->count; i++)
        levels[i] = (struct level){it->counts[i], ((const ptrdiff_t *)it->items)[i]};
    stripes_add_pieces(out, offset_of(access, it->first), it->bytes, levels, it->count);
}

static void spread_add(struct spread *spread, uintptr_t address, size_t bytes)
{
    if (!bytes)
        return;
    spread->low = !spread->bytes || address < spread->low ? address : spread->low;
    spread->high = address + bytes > spread->high ? address + bytes : spread->high;
    spread->bytes += bytes;
}

static bool scattered(struct access *access, enum rma_operation operation, struct team *team,
                      uint32_t rank, struct spread spread, struct description description)
{
    description.low = spread.low;
    *(struct description *)access->scatter = description;
    access->extent = spread.high - spread.low;
    return spread.bytes &&
           contiguous(access, operation, team, rank, spread.low, spread.bytes, NULL);
}

static bool vector(struct access *access, enum rma_operation operation, struct team *team,
                   uint32_t rank, const struct piece *pieces, size_t count)
{
    struct spread spread = {0};
    for (size_t i = 0; i < count; i++)
        spread_add(&spread, pieces[i].address, pieces[i].bytes);
    return scattered(access, operation, team, rank, spread,
                     (struct description){{list_vector}, pieces, .count = count});
}

static bool indexed(struct access *access, enum rma_operation operation, struct team *team,
                    uint32_t rank, const uintptr_t *addresses, size_t count, size_t bytes)
{
    struct spread spread = {0};
    for (size_t i = 0; i < count; i++)
        spread_add(&spread, addresses[i], bytes);
    return scattered(
        access, operation, team, rank, spread,
        (struct description){{list_indexed}, addresses, .count = count, .bytes = bytes});
}

static bool strided(struct access *access, enum rma_operation operation, struct team *team,
                    uint32_t rank, struct piece first, const ptrdiff_t *strides,
                    const size_t *counts, size_t levels)
{
    struct spread spread = {first.address, first.address + first.bytes, first.bytes};
    for (size_t i = 0; i < levels; i++) {
        *(strides[i] < 0 ? &spread.low : &spread.high) += (uintptr_t)strides[i] * (counts[i] - 1);
        spread.bytes *= counts[i];
    }
    return scattered(
        access, operation, team, rank, spread,
        (struct description){
            {list_strided}, strides, counts, levels, first.bytes, .first = first.address});
}

void gasnet_describe_atomic(unsigned operation, unsigned type, struct access *out)
{
    enum {
        INC = 8,
        SET = 10,
        CAS = 11,
        FIRST_FETCHING = 15,
        FADD = 18,
        FINC = 23,
        SWAP = 25,
        FCAS = 26,
        GET = 27,
    };
    static const uint8_t special[32] = {
        [INC] = RMA_INCREMENT, [CAS] = RMA_COMPARE_AND_SWAP,     [FADD] = RMA_FETCH_AND_ADD,
        [SWAP] = RMA_SWAP,     [FINC] = RMA_FETCH_AND_INCREMENT, [FCAS] = RMA_COMPARE_AND_SWAP,
    };
    out->bytes = type == TYPE_I64 || type == TYPE_U64 || type == TYPE_DBL ? 8 : 4;
    // GASNet mostly makes a put and a get of the first two, and awaits them as such.
    out->operation = operation == SET             ? RMA_PUT
                     : operation == GET           ? RMA_GET
                     : special[operation % 32]    ? special[operation % 32]
                     : operation < FIRST_FETCHING ? RMA_ACCUMULATE
                                                  : RMA_FETCH_AND_ACCUMULATE;
}

static void atomic(struct exchange *x, const struct domain *domain, uint32_t rank,
                   uintptr_t address, uint32_t operation, unsigned type, uint32_t flags,
                   enum completion how, uintptr_t result)
{
    struct access access = {0};
    gasnet_describe_atomic((unsigned)__builtin_ctz(operation), type, &access);
    if (gasnet_locate(flags & FLAG_RANK_IS_JOB_RANK ? gasnet_world : domain->team, rank, address,
                      &access))
        gasnet_access(x, &access, how, result);
}

static void barrier(struct exchange *x, const struct team *team, uint64_t request)
{
    gasnet_collective(x, team,
                      (struct collective){.operation = COLLECTIVE_BARRIER,
                                          .root = PEER_NONE,
                                          .request = request,
                                          .level = SYNC_PROCESSES});
}

static void split_barrier_begin(struct exchange *x)
{
    split_barrier = pending_new(AWAITS_COLLECTIVE);
    barrier(x, gasnet_world, split_barrier.number);
}

static void split_barrier_end(struct exchange *x)
{
    pending_end(x, split_barrier);
    split_barrier.word = NULL;
}

static void collect(struct exchange *x, const struct team *team,
                    enum collective_operation operation, uint32_t root, uint64_t sent,
                    uint64_t received, uintptr_t event)
{
    gasnet_collective(x, team,
                      (struct collective){.operation = operation,
                                          .root = root,
                                          .sent = sent,
                                          .received = received,
                                          .request = event_begin(x, event, AWAITS_COLLECTIVE)});
}

// The test clears the events that are over, even if it fails for the others' sake.
static int test_many(const struct api *api, struct caller caller, int (*real)(uintptr_t *, size_t),
                     uintptr_t *list, size_t count)
{
    struct exchange x;
    if (!enter_poll(&x, api, caller))
        return real(list, count);
    uintptr_t few[FEW_EVENTS];
    uintptr_t *before = count <= FEW_EVENTS ? few : heap_take(count * sizeof *list);
    size_t kept = before ? count : 0, first = 0;
    for (size_t i = 0; i < kept; i++)
        before[i] = list[i];
    int result = real(list, count);
    while (first < kept && list[first] == before[first])
        first++;
    if (poll_return(&x, result == GASNET_OK || first < kept)) {
        for (size_t i = first; i < kept; i++)
            if (list[i] != before[i])
                event_end(&x, before[i]);
        exchange_leave(&x);
    }
    if (before != few)
        heap_give(before);
    return result;
}

#define ACCESS(symbol, name, completion, parameters, arguments, described)                   \
    GASNET_API(api_##symbol, name, SYNC);                                                    \
    GASNET_WRAPPER(uintptr_t, symbol, parameters)                                            \
    {                                                                                        \
        struct description room;                                                             \
        room.scatter.list = NULL;                                                            \
        struct access access = {.scatter = &room.scatter};                                   \
        bool is_programs = (described);                                                      \
        struct exchange x;                                                                   \
        if (!gasnet_enter(&x, is_programs ? &api_##symbol : &gasnet_api_progress, CALLER())) \
            return real_##symbol arguments;                                                  \
        uintptr_t result = real_##symbol arguments;                                          \
        exchange_return(&x);                                                                 \
        if (is_programs)                                                                     \
            gasnet_access(&x, &access, completion, result);                                  \
        exchange_leave(&x);                                                                  \
        return result;                                                                       \
    }

#define CALL(symbol, name, parameters, arguments, outcome) \
    GASNET_API(api_##symbol, name, SYNC);                  \
    GASNET_WRAPPER(uintptr_t, symbol, parameters)          \
    {                                                      \
        struct exchange x;                                 \
        if (!gasnet_enter(&x, &api_##symbol, CALLER()))    \
            return real_##symbol arguments;                \
        uintptr_t result = real_##symbol arguments;        \
        exchange_return(&x);                               \
        outcome;                                           \
        exchange_leave(&x);                                \
        return result;                                     \
    }

#define POLL_AS(api, symbol, parameters, arguments, condition, outcome) \
    GASNET_WRAPPER(uintptr_t, symbol, parameters)                       \
    {                                                                   \
        struct exchange x;                                              \
        if (!enter_poll(&x, &(api), CALLER()))                          \
            return real_##symbol arguments;                             \
        uintptr_t result = real_##symbol arguments;                     \
        if (!poll_return(&x, condition))                                \
            return result;                                              \
        outcome;                                                        \
        exchange_leave(&x);                                             \
        return result;                                                  \
    }
#define POLL(symbol, name, ...)           \
    GASNET_API(api_##symbol, name, SYNC); \
    POLL_AS(api_##symbol, symbol, __VA_ARGS__)
#define PROGRESS(symbol) POLL_AS(gasnet_api_progress, symbol, (void), (), false, )

#define TEST_MANY(symbol, name)                                                \
    GASNET_API(api_##symbol, name, SYNC);                                      \
    GASNET_WRAPPER(int, symbol, (uintptr_t * list, size_t count))              \
    {                                                                          \
        return test_many(&api_##symbol, CALLER(), real_##symbol, list, count); \
    }

#include "agent/adapters/gasnet/calls.def"
