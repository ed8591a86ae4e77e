// Which builds of GASNet are known, and its start, teams and segments.
#include "agent/adapters/gasnet/gasnet.h"
#include "agent/handles.h"
#include "agent/system.h"

#define ENDPOINT_LIMIT 4096
#define PAIR_ENDPOINT_SHIFT 20
#define FLAG_IMMEDIATE 1u
#define FLAGS_SCRATCH_QUERY 3u // only asks how much scratch space a team would need

static bool is_known_build(void);
RUNTIME(gasnet, .marker = "gasneti_segmentInit", .model = MODEL_GASNET, .is_known = is_known_build);

static const char *configuration, *thread_argument;
HOOK_ROW(gasnet, gasneti_IdentString_libraryConfig, NULL, (void **)&configuration,
         .kind = HOOK_IMPORT);
HOOK_ROW(gasnet, gasneti_IdentString_ThreadInfoOpt, NULL, (void **)&thread_argument,
         .kind = HOOK_IMPORT);
IMPORT(gasnet, void, gex_System_QueryNbrhdInfo, (void **ranks, uint32_t *count, uint32_t *own));
IMPORT(gasnet, void *, gex_EP_QueryBoundSegmentNB,
       (const struct team *team, uint32_t rank, uintptr_t *start, void **mapped, uintptr_t *bytes,
        uint32_t flags));

const struct team *gasnet_world;
bool gasnet_commit_may_fail;
static struct communicator *world;
static struct handles teams;
static _Atomic uint64_t segment_windows[ENDPOINT_LIMIT], handler_window;

static bool is_configured(const char *words)
{
    for (const char *at = configuration; *at; at++)
        if (text_after(at, words))
            return true;
    return false;
}

// A debugging build has other structures, a tracing one would log the adapter's questions, and
// without segments the program's memory cannot be told from GASNet's.
static bool is_known_build(void)
{
    static const char releases[][20] = {
        "RELEASE=2021.9.0,", "RELEASE=2022.3.0,", "RELEASE=2022.9.0,", "RELEASE=2022.9.2,",
        "RELEASE=2023.3.0,", "RELEASE=2023.9.0,", "RELEASE=2024.5.0,", "RELEASE=2025.8.0,",
    };
    if (!configuration || !real_gex_System_QueryNbrhdInfo || !real_gex_EP_QueryBoundSegmentNB ||
        (thread_argument && !text_after(thread_argument, "$GASNetThreadInfoOpt: 0 ")) ||
        !is_configured(",nodebug,notrace,") || is_configured("SEGMENT=EVERYTHING"))
        return false;
    for (size_t i = 0; i < sizeof releases / sizeof *releases; i++)
        if (is_configured(releases[i]))
            return true;
    return false;
}

// Every release calls this as it starts, and a watcher needs no signature.
static void watch_start(struct call *call)
{
    (void)call;
    if (!is_known_build())
        agent_note(true, "GASNet's calls and transfers were not recorded: Weft knows releases "
                         "2021.9.0 to 2025.8.0, built with segments and without debugging, tracing "
                         "or a hidden thread argument");
}
WATCHER(gasnet, gasneti_segmentInit, watch_start);

static void note_what_is_hidden(void)
{
    uint32_t neighbours = 0;
    real_gex_System_QueryNbrhdInfo(NULL, &neighbours, NULL);
    rank_hides(neighbours > 1 ? HIDDEN_TO_ANY : HIDDEN_TO_ITSELF);
    agent_note(true,
               neighbours > 1
                   ? "GASNet's counts are lower bounds: its contiguous puts and gets and most "
                     "atomics between ranks that share memory are inlined, and went unseen"
                   : "GASNet's counts from a rank to itself are lower bounds: its contiguous "
                     "puts and gets and most atomics are inlined there, and went unseen");
}

static void world_learn(const struct team *team, uintptr_t site)
{
    rank_define(team->rank, team->size);
    world = communicator_new(&(struct communicator_plan){
        MODEL_GASNET, COMMUNICATOR_WORLD, .rank = team->rank, .size = team->size, .site = site});
    if (!world) {
        agent_note(true, "GASNet's calls and transfers were not recorded, for lack of memory");
        return;
    }
    note_what_is_hidden();
    gasnet_commit_may_fail = is_configured("RELEASE=2025.");
    gasnet_world = team;
}

static void world_begin(struct exchange *x, const struct team *team)
{
    world_learn(team, x->site);
    if (world)
        EXCHANGE_RECORD(x, COMMUNICATOR_CREATE, world->key);
}

static struct currency currency;
static const struct team *first_team; // of all ranks; it outlasts a recording

static void release_team(void *communicator)
{
    communicator_release(communicator);
}

static void renew(void)
{
    handles_clear(&teams, release_team);
    for (size_t i = 0; i < ENDPOINT_LIMIT; i++)
        segment_windows[i] = 0;
    handler_window = 0;
    communicator_release(world);
    world_learn(first_team, 0);
}

// After a late start, calls go unseen until one names the team of all ranks, which alone needs no
// list of them.
static void catch_up(const struct team *team)
{
    if (!currency_has_lapsed(&currency))
        return;
    if (!first_team && team && !((uintptr_t)team & 1) && !team->job_ranks)
        first_team = team;
    if (first_team)
        currency_renew(&currency, MODEL_GASNET, CALL_FRAME(), renew);
}

static void forget_world(void)
{
    first_team = gasnet_world ? gasnet_world : first_team;
    gasnet_world = NULL;
}
ON_ATTACH(forget_world);

static EXCHANGE_API(api_start, "gex_Client_Init", GASNET, SYNC, NONE);
static int (*real_start)(void *, void *, struct team **, const char *, int *, char ***, uint32_t);

static int wrap_start(void *client, void *endpoint, struct team **team, const char *name, int *argc,
                      char ***argv, uint32_t flags)
{
    struct exchange x;
    if (!exchange_enter(&x, &api_start, CALLER()))
        return real_start(client, endpoint, team, name, argc, argv, flags);
    long pid = SYSCALL(getpid);
    int result = real_start(client, endpoint, team, name, argc, argv, flags);
    exchange_return(&x);
    if (SYSCALL(getpid) != pid) { // a rank that the smp conduit has forked needs a call of its own
        exchange_leave(&x);
        if (!exchange_enter(&x, &api_start, CALLER()))
            return result;
        exchange_return(&x);
    }
    if (result == GASNET_OK && !world) {
        world_begin(&x, *team);
        currency.attachment = agent_attachment();
    }
    exchange_leave(&x);
    return result;
}
// The rest of its name spells out the configuration.
static struct hook hook_start CATALOG_ROW(hooks) = {"gex_Client_Init_GASNET_*", "gasnet",
                                                    (void *)wrap_start, (void **)&real_start,
                                                    .kind = HOOK_WRAPPER};

static uint64_t window_called(enum rma_window_kind kind, uint64_t id, uintptr_t site,
                              const char *name)
{
    uint64_t window = window_new(world, kind, id, site);
    window_name(window, name, strlen(name));
    return window;
}

// The segments that are bound to the ranks' endpoints of one index make one window.
static uint64_t segment_window(unsigned endpoint, uintptr_t site)
{
    if (!segment_windows[endpoint])
        segment_windows[endpoint] =
            window_called(RMA_WINDOW_ALLOCATED, 1 + endpoint, site,
                          endpoint ? "segment of a further endpoint" : "segment");
    return segment_windows[endpoint];
}

static bool is_pair(const struct team *team)
{
    return (uintptr_t)team & 1;
}

static uint32_t job_rank(const struct team *team, uint32_t rank)
{
    return team == gasnet_world || is_pair(team) ? rank : team->job_ranks[rank];
}

static unsigned endpoint_of(const struct team *team, uint32_t rank)
{
    if (is_pair(team))
        return ((uintptr_t)team >> PAIR_ENDPOINT_SHIFT) % ENDPOINT_LIMIT;
    return team != gasnet_world && team->endpoints ? team->endpoints[rank] % ENDPOINT_LIMIT : 0;
}

bool gasnet_locate(const struct team *team, uint32_t rank, uintptr_t address, struct access *out)
{
    catch_up(team);
    if (!gasnet_world || !team)
        return false;
    uintptr_t start = 0, bytes = 0;
    real_gex_EP_QueryBoundSegmentNB(team, rank, &start, NULL, &bytes, FLAG_IMMEDIATE);
    if (address - start >= bytes)
        return false;
    out->window = segment_window(endpoint_of(team, rank), 0);
    out->target = job_rank(team, rank);
    out->offset = address - start;
    return true;
}

bool gasnet_locate_handler(const struct team *team, uint32_t rank, struct access *out)
{
    catch_up(team);
    if (!gasnet_world || !team)
        return false;
    if (!handler_window)
        handler_window = window_called(RMA_WINDOW_OPAQUE, 1 + ENDPOINT_LIMIT, 0, "active messages");
    out->window = handler_window;
    out->target = job_rank(team, rank);
    out->offset = 0;
    return true;
}

struct communicator *gasnet_communicator(const struct team *team)
{
    struct communicator *known =
        team == gasnet_world ? world : handles_get(&teams, (uintptr_t)team);
    if (!known && agent_started_late() && team && !is_pair(team)) {
        known = communicator_new(&(struct communicator_plan){
            MODEL_GASNET, COMMUNICATOR_INTRA, .members = team->job_ranks, .rank = team->rank,
            .size = team->size});
        handles_put(&teams, (uintptr_t)team, known);
    }
    return known;
}

void gasnet_collective(struct exchange *x, const struct team *team, struct collective collective)
{
    struct communicator *communicator = gasnet_communicator(team);
    if (!communicator)
        return;
    uint64_t sequence = ++communicator->collectives;
    collective.communicator = communicator->key;
    collective.root = communicator_peer(communicator, collective.root);
    // After a late start, teams of the same members cannot be told apart.
    bool is_vague = agent_started_late() && communicator != world;
    collective.sequence = is_vague || group_comebacks(GROUP_RMA) ? 0 : sequence;
    exchange_collective(x, &collective);
}

static void segment_begin(struct exchange *x, const struct team *team)
{
    uintptr_t start = 0, bytes = 0;
    real_gex_EP_QueryBoundSegmentNB(team, team->rank, &start, NULL, &bytes, FLAG_IMMEDIATE);
    uint64_t window = segment_window(0, x->site);
    EXCHANGE_RECORD(x, WINDOW_CREATE, window, bytes, 0);
    window_place(window, start, bytes);
    exchange_collective(x, &(struct collective){world->key, window, COLLECTIVE_CREATE_AND_ALLOCATE,
                                                PEER_NONE, .sequence = 1, .level = SYNC_PROCESSES});
}

// `team` is NULL in a rank that joins none.
static void team_begin(struct exchange *x, const struct team *parent, const struct team *team)
{
    const struct communicator *above = gasnet_communicator(parent);
    if (team) {
        struct communicator *communicator = communicator_new(&(struct communicator_plan){
            MODEL_GASNET, COMMUNICATOR_INTRA, above && !agent_started_late() ? above->key : 0,
            .members = team->job_ranks, .rank = team->rank, .size = team->size, .site = x->site});
        if (communicator)
            EXCHANGE_RECORD(x, COMMUNICATOR_CREATE, communicator->key);
        communicator_release(handles_put(&teams, (uintptr_t)team, communicator));
    }
    gasnet_collective(x, parent,
                      (struct collective){.operation = COLLECTIVE_CREATE, .root = PEER_NONE});
}

static void team_end(struct exchange *x, const struct team *team)
{
    struct communicator *communicator = handles_put(&teams, (uintptr_t)team, NULL);
    if (communicator)
        EXCHANGE_RECORD(x, COMMUNICATOR_FREE, communicator->key);
    communicator_release(communicator);
}

static void note_offload(void)
{
    if (is_configured("CONDUIT=SMP(") || is_configured("CONDUIT=MPI(") ||
        is_configured("CONDUIT=UDP("))
        return;
    rank_hides(HIDDEN_TO_ANY);
    agent_note(true, "GASNet's counts of atomics are lower bounds: those that the network "
                     "adapter carries out may have gone unseen");
}

#define SETUP(symbol, name, type, parameters, arguments, condition, outcome) \
    static EXCHANGE_API(api_##symbol, name, GASNET, SYNC, NONE);             \
    WRAPPER(gasnet, type, symbol, parameters)                                \
    {                                                                        \
        struct exchange x;                                                   \
        if (!gasnet_enter(&x, &api_##symbol, CALLER()))                      \
            return real_##symbol arguments;                                  \
        type result = real_##symbol arguments;                               \
        exchange_return(&x);                                                 \
        if (condition)                                                       \
            outcome;                                                         \
        exchange_leave(&x);                                                  \
        return result;                                                       \
    }
#include "agent/adapters/gasnet/setup.def"
