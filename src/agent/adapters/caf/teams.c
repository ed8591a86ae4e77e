// Teams as communicators, and what their images do together.
#include "agent/adapters/caf/caf.h"

#include "agent/handles.h"

#define FEW_IMAGES 32

struct team {
    struct communicator *members;
    struct team *parent;
};

IMPORT(caf, int, _gfortran_caf_this_image, (int));
IMPORT(caf, int, _gfortran_caf_num_images, (int, int));

static const void *current_handle; // MPI's communicator for the current team
HOOK_ROW(caf, CAF_COMM_WORLD, NULL, (void **)&current_handle, .kind = HOOK_IMPORT);

static struct team initial;
static struct team *current = &initial;
static struct handles teams;   // OpenCoarrays frees none
static unsigned unknown_depth; // how many teams it is in that were not seen being formed
static uint64_t shared_window;

static struct handles teams_found; // after a late start, by their keys
static bool must_ask;

static void release_members(void *members)
{
    communicator_release(members);
}

void caf_forget_teams(void)
{
    handles_clear(&teams_found, release_members);
    current = &initial;
    initial.members = NULL;
    unknown_depth = 0;
    shared_window = 0;
    must_ask = true;
}

// After a late start, a team is known by its members, which MPI's communicator tells.
struct communicator *caf_team_over(const struct communicator *below)
{
    if (!below)
        return NULL;
    bool is_initial = !below->peers && below->size == lower_layer.world_size();
    struct communicator *members = communicator_new(&(struct communicator_plan){
        MODEL_CAF, is_initial ? COMMUNICATOR_WORLD : COMMUNICATOR_INTRA, .members = below->peers,
        .rank = below->rank, .size = below->size});
    struct communicator *known = members ? handles_get(&teams_found, members->key) : NULL;
    if (known || !members) {
        communicator_release(members);
        return known;
    }
    if (is_initial)
        communicator_name(members, "initial team", sizeof "initial team" - 1);
    handles_put(&teams_found, members->key, members);
    return members;
}

static void ask_for_team(void)
{
    must_ask = false;
    initial.members = caf_team_over(current_handle && lower_layer.communicator
                                        ? lower_layer.communicator(current_handle)
                                        : NULL);
    if (!initial.members)
        agent_note(true, "the coarray runtime does not show its images after an attach, so its "
                         "accesses have no targets and its collectives are not matched");
}

void caf_start(uintptr_t site)
{
    if (agent_started_late() || initial.members || !real__gfortran_caf_this_image ||
        !real__gfortran_caf_num_images)
        return;
    struct communicator_plan plan = {
        MODEL_CAF, COMMUNICATOR_WORLD, .rank = (uint32_t)real__gfortran_caf_this_image(0) - 1,
        .size = (uint32_t)real__gfortran_caf_num_images(0, -1), .site = site};
    rank_define(plan.rank, plan.size);
    initial.members = communicator_new(&plan);
    if (initial.members)
        communicator_name(initial.members, "initial team", sizeof "initial team" - 1);
}

struct communicator *caf_team(void)
{
    if (must_ask)
        ask_for_team();
    return unknown_depth ? NULL : current->members;
}

uint32_t caf_image(int image)
{
    const struct communicator *team = caf_team();
    return team ? communicator_peer(team, image ? image - 1 : (long)team->rank) : PEER_NONE;
}

uint64_t caf_shared_window(void)
{
    if (must_ask)
        ask_for_team();
    if (!shared_window && initial.members) {
        shared_window = window_new(initial.members, RMA_WINDOW_OPAQUE, 1, 0);
        window_name(shared_window, "all images", sizeof "all images" - 1);
    }
    return shared_window;
}

static void collective(struct exchange *x, struct communicator *team, struct collective what)
{
    if (!team)
        return;
    bool has_gaps = group_is_out(GROUP_COLLECTIVE) || group_comebacks(GROUP_COLLECTIVE);
    what.communicator = team->key;
    what.sequence = has_gaps ? 0 : ++team->collectives;
    exchange_collective(x, &what);
}

static void barrier(struct exchange *x, struct communicator *team)
{
    collective(x, team,
               (struct collective){.operation = COLLECTIVE_BARRIER,
                                   .root = PEER_NONE,
                                   .level = SYNC_PROCESSES | SYNC_MEMORY});
}

void caf_barrier(struct exchange *x)
{
    barrier(x, caf_team());
}

static void name_team(const struct communicator *members, int number)
{
    char name[24] = "team ", digits[12];
    size_t length = strlen(name), count = 0;
    for (unsigned rest = (unsigned)number; rest || !count; rest /= 10)
        digits[count++] = (char)('0' + rest % 10);
    while (count)
        name[length++] = digits[--count];
    communicator_name(members, name, length);
}

// An image says only its own team's number. The others are those of MPI's new communicator.
void caf_team_formed(struct exchange *x, const void *handle, int number)
{
    static const struct collective creation = {
        .operation = COLLECTIVE_CREATE, .root = PEER_NONE, .level = SYNC_PROCESSES};
    struct communicator *below = communicator_take_latest(), *parent = caf_team();
    if (agent_started_late()) {
        communicator_release(below);
        collective(x, parent, creation);
        return;
    }
    struct team *team = below && parent ? heap_take(sizeof *team) : NULL;
    if (team)
        team->members = communicator_new(&(struct communicator_plan){
            MODEL_CAF, COMMUNICATOR_INTRA, parent->key, (uint32_t)number, below->peers, below->rank,
            below->size, .site = x->site});
    communicator_release(below);
    handles_put(&teams, (uintptr_t)handle, team);
    if (team && team->members) {
        name_team(team->members, number);
        EXCHANGE_RECORD(x, COMMUNICATOR_CREATE, team->members->key);
    } else {
        agent_note(true, "the members of a coarray team are not known, so its accesses have no "
                         "targets and its collectives are not matched");
    }
    collective(x, parent, creation);
}

static void change_team(void)
{
    must_ask = true;
    shared_window = 0;
}

void caf_team_entered(struct exchange *x, const void *handle)
{
    struct team *team = unknown_depth ? NULL : handles_get(&teams, (uintptr_t)handle);
    if (agent_started_late()) {
        change_team();
    } else if (team) {
        team->parent = current;
        current = team;
    } else {
        unknown_depth++;
    }
    caf_barrier(x);
}

void caf_team_left(struct exchange *x)
{
    if (!must_ask) // or else the team that it was in can no longer be learnt
        caf_barrier(x);
    if (agent_started_late())
        change_team();
    else if (unknown_depth)
        unknown_depth--;
    else if (current->parent)
        current = current->parent;
}

void caf_team_synced(struct exchange *x, const void *handle)
{
    const struct team *team = agent_started_late() ? NULL : handles_get(&teams, (uintptr_t)handle);
    barrier(x, team ? team->members : NULL);
}

// A count of -1 stands for all images of the team.
void caf_meet(struct exchange *x, int count, const int *images)
{
    const struct communicator *team = caf_team();
    if (!team || !exchange_is_traced(x))
        return;
    uint32_t listed = count < 0 ? team->size : (uint32_t)count, few[FEW_IMAGES];
    uint32_t *others = listed <= FEW_IMAGES ? few : heap_take(listed * sizeof *others);
    struct communicator_plan plan = {MODEL_CAF, COMMUNICATOR_GROUP, .members = others,
                                     .site = x->site};
    for (uint32_t i = 0; others && i < listed; i++) {
        long rank = count < 0 ? (long)i : images[i] - 1;
        if (rank != team->rank)
            others[plan.size++] = communicator_peer(team, rank);
    }
    struct communicator *group = plan.size ? communicator_new(&plan) : NULL;
    if (group)
        EXCHANGE_RECORD(x, RMA_GROUP_SYNC, caf_shared_window(), group->key, RMA_GROUP_MEET);
    communicator_release(group);
    if (others != few)
        heap_give(others);
}

static bool is_own(int image)
{
    return caf_team() && (uint32_t)image == caf_team()->rank + 1;
}

void caf_broadcast(struct exchange *x, const struct descriptor *data, int source)
{
    uint64_t bytes = descriptor_elements(data) * data->element_bytes;
    collective(x, caf_team(),
               (struct collective){.operation = COLLECTIVE_BROADCAST,
                                   .root = caf_image(source),
                                   .sent = is_own(source) ? bytes : 0,
                                   .received = is_own(source) ? 0 : bytes});
}

void caf_reduce(struct exchange *x, const struct descriptor *data, int result_image)
{
    uint64_t bytes = descriptor_elements(data) * data->element_bytes;
    collective(
        x, caf_team(),
        (struct collective){.operation = result_image ? COLLECTIVE_REDUCE : COLLECTIVE_ALLREDUCE,
                            .root = result_image ? caf_image(result_image) : PEER_NONE,
                            .sent = bytes,
                            .received = !result_image || is_own(result_image) ? bytes : 0});
}
