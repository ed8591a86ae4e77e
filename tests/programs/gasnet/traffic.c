// Usage: traffic ROUNDS, on three ranks. Each rank makes every kind of GASNet-EX transfer to the
// next one, and checks the data. tests/e2e/test_gasnet.py has the sums.
#include <gasnetex.h>

#include <gasnet_coll.h>
#include <gasnet_ratomic.h>
#include <gasnet_vis.h>

#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                            \
    do {                                                            \
        if (!(condition)) {                                         \
            fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
            gasnet_exit(1);                                         \
        }                                                           \
    } while (0)
#define MUST(call) CHECK((call) == GASNET_OK)

enum {
    RANKS = 3,
    SCRATCH_AT = 1 << 20,
    SEGMENT_BYTES = 8 << 20,
    BROADCAST_BYTES = 200000, // enough for GASNet to move it by puts and gets of its own
    ON_COUNT = GEX_AM_INDEX_BASE,
    ON_SIXTEEN,
    ON_PAYLOAD,
    ON_QUESTION,
};

static gex_TM_t world;
static gex_Rank_t rank, next, previous;
static char *bases[RANKS], *own, *theirs;
static long data[128], back[128];
static volatile int handled;

static void on_count(gex_Token_t token)
{
    (void)token;
    handled++;
}

static void on_sixteen(gex_Token_t token, void *payload, size_t bytes, int a, int b, int c, int d,
                       int e, int f, int g, int h, int i, int j, int k, int l, int m, int n, int o,
                       int p)
{
    const int arguments[] = {a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p};
    for (int at = 0; at < 16; at++)
        CHECK(arguments[at] == -at);
    CHECK(bytes >= sizeof(long) && *(long *)payload == 100 + previous);
    on_count(token);
}

static void on_payload(gex_Token_t token, void *payload, size_t bytes)
{
    CHECK(bytes >= sizeof(long) && *(long *)payload >= 100);
    on_count(token);
}

static void on_question(gex_Token_t token, int kind)
{
    if (kind == 0) {
        gex_AM_ReplyShort0(token, ON_COUNT, 0);
    } else if (kind == 1) {
        gex_AM_ReplyMedium0(token, ON_PAYLOAD, data, 24, GEX_EVENT_NOW, 0);
    } else if (kind == 2) {
        gex_AM_ReplyLong0(token, ON_PAYLOAD, data, 72, bases[previous] + 9000, GEX_EVENT_NOW, 0);
    } else {
        gex_AM_SrcDesc_t reply = gex_AM_PrepareReplyMedium(token, data, 8, 8, GEX_EVENT_NOW, 0, 0);
        gex_AM_CommitReplyMedium0(reply, ON_PAYLOAD, 8);
    }
}

static void meet(gex_TM_t team)
{
    gex_Event_Wait(gex_Coll_BarrierNB(team, 0));
}

static void transfer_contiguous(int rounds)
{
    for (int i = 0; i < rounds; i++)
        gex_RMA_PutNBI(world, next, theirs + 64, data, 8, GEX_EVENT_NOW, 0);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    gex_RMA_PutBlocking(world, next, theirs + 128, data, 100, 0);
    gex_Event_t events[] = {gex_RMA_PutNB(world, next, theirs + 256, data, 16, GEX_EVENT_DEFER, 0),
                            gex_RMA_GetNB(world, back, next, theirs + 128, 32, 0)};
    gex_Event_WaitAll(events, 2, 0);
    gex_NBI_BeginAccessRegion(0);
    gex_RMA_GetNBI(world, back + 8, next, theirs + 64, 8, 0);
    gex_Event_Wait(gex_NBI_EndAccessRegion(0));
    CHECK(back[0] == 100 + rank && back[8] == 100 + rank);
}

static void transfer_scattered(void)
{
    gex_Memvec_t pieces[] = {{theirs + 1200, 24}, {theirs + 1024, 8}};
    gex_Memvec_t from = {data, 32}, to = {back, 32};
    gex_VIS_VectorPutBlocking(world, next, 2, pieces, 1, &from, 0);
    gex_Event_Wait(gex_VIS_VectorGetNB(world, 1, &to, next, 2, pieces, 0));
    CHECK(back[3] == data[3]);

    void *places[] = {theirs + 2048, theirs + 2148, theirs + 2248}, *source = data, *sink = back;
    gex_Event_Wait(gex_VIS_IndexedPutNB(world, next, 3, places, 16, 1, &source, 48, 0));
    gex_VIS_IndexedGetNBI(world, 1, &sink, 48, next, 3, places, 16, 0);
    gex_NBI_Wait(GEX_EC_GET, 0);
    CHECK(back[5] == data[5]);

    // Two planes of four rows, with the rows going backwards: from 4000 - 3 * 32 to 4000 + 512 + 8.
    const ptrdiff_t strides[] = {-32, 512}, dense[] = {8, 32};
    const size_t counts[] = {4, 2};
    gex_VIS_StridedPutNBI(world, next, theirs + 4000, strides, data, dense, 8, counts, 2, 0);
    gex_NBI_Wait(GEX_EC_PUT, 0);
    gex_VIS_StridedGetBlocking(world, back, dense, next, theirs + 4000, strides, 8, counts, 2, 0);
    CHECK(back[7] == data[7]);
}

static void update(void)
{
    gex_AD_t integers, reals;
    gex_AD_Create(&integers, world, GEX_DT_U32, GEX_OP_FADD | GEX_OP_FCAS, 0);
    gex_AD_Create(&reals, world, GEX_DT_DBL, GEX_OP_FADD | GEX_OP_FCAS, 0);
    volatile gex_OP_t add = GEX_OP_FADD, exchange = GEX_OP_FCAS; // a constant would be inlined
    uint32_t old;
    double real;
    gex_Event_Wait(gex_AD_OpNB_U32(integers, &old, next, theirs + 6000, GEX_OP_FADD, 5, 0, 0));
    gex_Event_Wait(gex_AD_OpNB_U32(integers, &old, next, theirs + 6000, exchange, 5, 9, 0));
    CHECK(old == 5);
    gex_AD_OpNBI_DBL(reals, &real, next, theirs + 6008, exchange, 0.0, 2.5, 0);
    gex_NBI_Wait(GEX_EC_RMW, 0);
    gex_Event_Wait(gex_AD_OpNB_DBL(reals, &real, next, theirs + 6008, add, 0.25, 0.0, 0));
    meet(world);
    CHECK(real == 2.5 && *(double *)(own + 6008) == 2.75 && *(uint32_t *)(own + 6000) == 9);
}

#define SIXTEEN 0, -1, -2, -3, -4, -5, -6, -7, -8, -9, -10, -11, -12, -13, -14, -15
#define EXPANDED(call, ...) call(__VA_ARGS__)

static void send_messages(int rounds)
{
    gex_AM_RequestShort0(world, next, ON_COUNT, 0);
    EXPANDED(gex_AM_RequestMedium16, world, next, ON_SIXTEEN, data, 40, GEX_EVENT_GROUP, 0,
             SIXTEEN);
    gex_NBI_Wait(GEX_EC_AM, 0);
    gex_Event_t left;
    EXPANDED(gex_AM_RequestLong16, world, next, ON_SIXTEEN, data, 200, theirs + 8000, &left, 0,
             SIXTEEN);
    gex_Event_Wait(left);
    gex_AM_SrcDesc_t message =
        gex_AM_PrepareRequestMedium(world, next, data, 8, 64, GEX_EVENT_NOW, 0, 16);
    EXPANDED(gex_AM_CommitRequestMedium16, message, ON_SIXTEEN, 56, SIXTEEN);
    message = gex_AM_PrepareRequestLong(world, next, data, 8, 96, NULL, GEX_EVENT_NOW, 0, 16);
    EXPANDED(gex_AM_CommitRequestLong16, message, ON_SIXTEEN, 88, theirs + 8400, SIXTEEN);
    for (int kind = 0; kind < 4; kind++)
        gex_AM_RequestShort1(world, next, ON_QUESTION, 0, kind);
    for (int i = 0; i < rounds; i++)
        gex_AM_RequestShort1(world, next, ON_QUESTION, 0, 1);
    GASNET_BLOCKUNTIL(handled == 9 + rounds);
}

static void cooperate(void)
{
    char *wide = own + 65536;
    wide[BROADCAST_BYTES - 1] = (char)rank;
    gex_Event_Wait(gex_Coll_BroadcastNB(world, 1, wide, wide, BROADCAST_BYTES, 0));
    CHECK(wide[BROADCAST_BYTES - 1] == 1);
    gex_Event_Wait(gex_Coll_ReduceToAllNB(world, back, data, GEX_DT_I64, sizeof(long), 2,
                                          GEX_OP_ADD, NULL, NULL, 0));
    CHECK(back[0] == 303);

    // Ranks 2 and 0 of the job are ranks 0 and 1 of the pair.
    gex_TM_t pair;
    gex_TM_Split(rank == 1 ? NULL : &pair, world, 0, -(int)rank, own + SCRATCH_AT,
                 SEGMENT_BYTES - SCRATCH_AT, 0);
    if (rank == 1)
        return;
    gex_Event_Wait(gex_Coll_ReduceToOneNB(pair, 0, back, data, GEX_DT_I64, sizeof(long), 3,
                                          GEX_OP_ADD, NULL, NULL, 0));
    if (rank == 0) {
        gex_Memvec_t pieces[] = {{bases[2] + 10000, 300}, {bases[2] + 10700, 300}},
                     to = {back, 600};
        gex_VIS_VectorGetBlocking(pair, 1, &to, 0, 2, pieces, 0);
    } else {
        CHECK(back[0] == 202);
    }
    meet(pair);
    gex_TM_Destroy(pair, NULL, 0);
}

int main(int argc, char **argv)
{
    gex_AM_Entry_t handlers[] = {
        {ON_COUNT, on_count, GEX_FLAG_AM_REQREP | GEX_FLAG_AM_SHORT, 0, NULL, NULL},
        {ON_SIXTEEN, on_sixteen, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_MEDLONG, 16, NULL, NULL},
        {ON_PAYLOAD, on_payload, GEX_FLAG_AM_REPLY | GEX_FLAG_AM_MEDLONG, 0, NULL, NULL},
        {ON_QUESTION, on_question, GEX_FLAG_AM_REQUEST | GEX_FLAG_AM_SHORT, 1, NULL, NULL},
    };
    gex_Client_t client;
    gex_EP_t endpoint;
    gex_Segment_t segment;
    MUST(gex_Client_Init(&client, &endpoint, &world, "TRAFFIC", &argc, &argv, 0));
    CHECK(argc == 2 && gex_TM_QuerySize(world) == RANKS);
    gasnet_set_waitmode(GASNET_WAIT_BLOCK);
    MUST(gex_Segment_Attach(&segment, world, SEGMENT_BYTES));
    MUST(gex_EP_RegisterHandlers(endpoint, handlers, sizeof handlers / sizeof *handlers));
    rank = gex_TM_QueryRank(world);
    next = (rank + 1) % RANKS;
    previous = (rank + RANKS - 1) % RANKS;
    for (gex_Rank_t i = 0; i < RANKS; i++)
        gex_Event_Wait(gex_EP_QueryBoundSegmentNB(world, i, (void **)&bases[i], NULL, NULL, 0));
    own = bases[rank];
    theirs = bases[next];
    for (long i = 0; i < 128; i++)
        data[i] = 100 + rank + 1000 * i;
    meet(world);

    int rounds = (int)strtol(argv[1], NULL, 10);
    transfer_contiguous(rounds);
    transfer_scattered();
    update();
    send_messages(rounds);
    cooperate();
    puts("done");
    fflush(stdout);
    meet(world);
    gasnet_exit(0);
}
