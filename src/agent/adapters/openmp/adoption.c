// Teams that were running before the recording began. Each member finds out at its first construct,
// and the members find each other by their place among the nested regions and by their body.
// Their barriers have no sequence, since one member may have been inside a barrier then.
#include "agent/adapters/openmp/constructs.h"
#include "agent/heap.h"
#include "agent/process/modules.h"
#include "agent/process/walk.h"
#include "base/hash.h"

#define MOST_TEAMS 64
#define MOST_MEMBERS 1024
#define MOST_FRAMES 512

extern struct runtime runtime_gomp, runtime_kmp;

struct adoption {
    struct team team;
    uint64_t name;
    uint64_t seats[MOST_MEMBERS / 64];
    struct openmp_queries ask;
    int level;
    uintptr_t body_frame; // the forker's, or 0
};

static struct adoption adoptions[MOST_TEAMS];
static spin_lock adopting;

struct body {
    uintptr_t entry, frame;
    bool is_of_libomp;
};

static bool holds(const struct runtime *runtime, uintptr_t address)
{
    return runtime->opaque && address - runtime->start < runtime->end - runtime->start;
}

// The innermost and the outermost of the program's functions that a runtime has called.
static __attribute__((noinline)) void find_bodies(struct body *inner, struct body *outer)
{
    struct walk walk = walk_from(CALL_FRAME());
    struct body last = {0};
    for (unsigned depth = 0, goes_on = true; goes_on && depth < MOST_FRAMES; depth++) {
        goes_on = walk_step(&walk);
        bool in_libomp = holds(&runtime_kmp, walk.pc);
        bool in_runtime = in_libomp || holds(&runtime_gomp, walk.pc);
        if (in_runtime && last.entry) {
            *outer = (struct body){last.entry, last.frame, in_libomp};
            *inner = inner->entry ? *inner : *outer;
            last.entry = 0;
        } else if (!in_runtime && !address_in_agent(walk.pc)) {
            last = (struct body){walk.function, walk.end, false};
        }
    }
}

// NULL if the seat is taken: two threads of the program have forked the same region.
static struct adoption *take_seat(uint64_t name, unsigned index)
{
    struct adoption *found = NULL;
    for (struct adoption *at = adoptions; at < adoptions + MOST_TEAMS; at++) {
        bool is_current = id_if_current(at->team.id);
        if (is_current ? at->name == name : !found)
            found = at;
        if (is_current && at->name == name)
            break;
    }
    if (found && !id_if_current(found->team.id))
        *found = (struct adoption){.team = {.api = &api_omp_parallel,
                                            .id = unique_id(),
                                            .attachment = agent_attachment(),
                                            .origin = TEAM_ADOPTED},
                                   .name = name};
    if (!found || index >= MOST_MEMBERS || found->seats[index / 64] >> index % 64 & 1)
        return NULL;
    found->seats[index / 64] |= UINT64_C(1) << index % 64;
    return found;
}

static void join(struct adoption *adoption, unsigned index, unsigned size, uintptr_t frame)
{
    struct team *team = &adoption->team;
    openmp_self.member = (struct member){
        .team = team, .api = team->api, .team_id = team->id, .index = index, .size = size};
    openmp_self.context = (struct context){.place = team->place};
    struct emit e;
    emit_begin(&e);
    emit_raw(&e, RAW_OPEN, api_id(team->api), RAW_OPEN_EARLIER);
    emit_words(&e, frame, team->place.body);
    if (!index)
        EMIT_RECORD(&e, TEAM_FORK, team->id, size);
    EMIT_RECORD(&e, TEAM_BEGIN, team->id, index, size);
    emit_raw(&e, RAW_OPEN, api_id(team->api), RAW_OPEN_EARLIER_END);
    emit_words(&e, 0, 0);
    emit_commit(&e);
    if (!index)
        team->forker_tid = thread_self->tid;
    else if (adoption->level == 1)
        worker_enlist(team);
}

static void adopt(void)
{
    struct body inner = {0}, outer = {0};
    find_bodies(&inner, &outer);
    bool is_static = runtime_kmp.end && !runtime_kmp.opaque;
    if (!outer.entry && runtime_gomp.opaque && !is_static)
        return;
    struct openmp_queries ask = outer.is_of_libomp || is_static ? kmp_queries() : gomp_queries();
    int level = ask.level && ask.index && ask.size ? ask.level() : 0;
    unsigned size = level > 0 ? (unsigned)ask.size() : 0, index = size ? (unsigned)ask.index() : 0;
    if (size < 2)
        return;
    // At the first level, any inner one is a task's.
    struct body body = level == 1 ? outer : inner;
    uint64_t name = hash_bits(level == 1 ? body.entry + size : size, 64);
    for (int above = 1; above < level && ask.ancestor; above++)
        name = hash_bits(name + 1 + (unsigned)ask.ancestor(above), 64);

    spin_take(&adopting);
    struct adoption *adoption = take_seat(name, index);
    if (adoption && !adoption->level) {
        adoption->team.place.body = body.entry;
        adoption->level = level;
        adoption->ask = ask;
    }
    spin_release(&adopting);
    if (!adoption) {
        agent_note(true, "some OpenMP teams that were already running could not be told apart, so "
                         "their barriers do not say whom they waited for");
        return;
    }
    if (!index)
        adoption->body_frame = body.frame;
    join(adoption, index, size, body.frame);
}

void openmp_forget(void)
{
    struct openmp_thread *self = &openmp_self;
    if (!agent_measuring())
        return;
    self->attachment = agent_attachment();
    self->member = (struct member){0};
    self->context = (struct context){0};
    self->shown_task = 0;
    self->idle = false;
    region_close(&api_omp_idle); // if the monitor found it so
}

void openmp_catch_up(void)
{
    openmp_forget();
    if (!openmp_is_behind() && thread_self->ring && group_saw_all(GROUP_OMP_PARALLEL))
        adopt();
}

static struct adoption *forked_adoption(void)
{
    struct team *team = openmp_self.member.index ? NULL : openmp_self.member.team;
    return team && !openmp_is_behind() && team->origin == TEAM_ADOPTED ? (struct adoption *)team
                                                                       : NULL;
}

struct team *adoption_forked_at(int level)
{
    struct adoption *adoption = forked_adoption();
    return adoption && adoption->level == level ? &adoption->team : NULL;
}

void adoption_end(struct team *team)
{
    team_end(team);
    team_join(team);
    openmp_self.attachment = 0; // it may be in an outer one
}

void adoption_end_if_left(uintptr_t frame)
{
    struct adoption *adoption = forked_adoption();
    if (adoption && (frame ? adoption->body_frame && frame >= adoption->body_frame
                           : adoption->ask.level() < adoption->level))
        adoption_end(&adoption->team);
}
