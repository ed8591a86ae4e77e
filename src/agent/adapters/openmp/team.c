// Parallel regions. The forking thread decides for the whole team whether one is traced.
//
// A worker waits in the closing barrier until the region ends and is idle from then on, but it
// runs none of our code at that moment. So the forker leaves the time in each worker's handover,
// and the worker writes the events when it next wakes. Only pooled workers get one: their runtime
// neither ends nor reuses them before the forker is past team_end(), so the ring is still theirs.
#include "agent/adapters/openmp/constructs.h"
#include "agent/brief.h"

#define CREDIT_BITS 8
#define REFUSALS_PER_LOOK 8
#define BARRIER_GROUPS (1u << GROUP_OMP_PARALLEL | 1u << GROUP_OMP_BARRIER | 1u << GROUP_OMP_WORK)

// Executions that each place has paid for by running long. The allowance alone would sample a hot
// place evenly, and so miss the few executions that take most of its time.
static _Atomic uint64_t credits[1 << CREDIT_BITS];

static _Atomic uint64_t *credit_of(struct place place)
{
    return &credits[hash_bits(place_key(place), CREDIT_BITS)];
}

// Forkers that race here lose or gain a little credit, which does no harm.
static bool credit_draw(struct place place)
{
    uint64_t credit = atomic_load_explicit(credit_of(place), memory_order_relaxed);
    if (credit)
        atomic_store_explicit(credit_of(place), credit - 1, memory_order_relaxed);
    return credit;
}

static void credit_earn(struct place place, uint64_t cycles)
{
    uint64_t period = allowance_period_cycles();
    if (period && cycles >= period)
        atomic_fetch_add_explicit(credit_of(place), cycles / period, memory_order_relaxed);
}

// A refused region reads no clock of its own. One look after every few shows that they have grown.
static void credit_earn_untraced(const struct api *api, struct place place)
{
    static AGENT_TLS uint64_t looked_at;
    static AGENT_TLS uint8_t refused, comebacks;
    if (++refused % REFUSALS_PER_LOOK)
        return;
    uint64_t now = cpu_cycles(), cycles = now - looked_at;
    bool after_gap = comebacks != (uint8_t)group_era(api->group);
    comebacks = (uint8_t)group_era(api->group);
    if (looked_at && !after_gap && cycles >= REFUSALS_PER_LOOK * allowance_period_cycles())
        credit_earn(place, cycles);
    looked_at = now;
}

bool team_admit(const struct api *api, struct place place)
{
    static _Atomic bool noted;
    openmp_settle();
    if (!api || !agent_measuring() || group_is_out(api->group))
        return false;
    if (credit_draw(place) || allowance_admit(api, place_key(place)))
        return true;
    credit_earn_untraced(api, place);
    if (!noted) {
        noted = true;
        agent_note(true, "Some very short OpenMP parallel regions were counted but not timed, and "
                         "workers appear idle during them. --budget off times them all.");
    }
    return false;
}

void team_fork(struct team *team, unsigned requested, bool traced)
{
    team->id = traced ? unique_id() : 0;
    team->origin = TEAM_GCC;
    team->attachment = agent_attachment();
    team->outer_member = openmp_self.member;
    team->outer_context = openmp_self.context;
    atomic_init(&team->workers, NULL);
    if (!team->id)
        return;

    briefs_flush(); // earlier waits are not the team's
    team->began_cycles = cpu_cycles();
    struct emit e;
    emit_begin_at(&e, team->began_cycles);
    emit_open_at(&e, team->api, team->place);
    EMIT_RECORD(&e, TEAM_FORK, team->id, requested);
    emit_open(&e, &api_omp_fork, 0, 0);
    emit_commit(&e);
    team->forker_tid = thread_self->tid;
}

// The worker's regions end as the handover says, or now if the runtime told it first.
void worker_retire(void)
{
    struct openmp_thread *self = &openmp_self;
    struct ring *ring = thread_self->ring;
    uint64_t ended = 0;
    if (openmp_is_behind())
        openmp_forget();
    if (ring && atomic_load_explicit(&ring->handover.cycles, memory_order_relaxed))
        ended = atomic_exchange_explicit(&ring->handover.cycles, 0, memory_order_acquire);
    if (ended == HANDOVER_TAKEN) {
        self->idle = true;
    } else if (self->member.team_id) {
        struct emit e;
        emit_begin_at(&e, ended ? ended : cpu_cycles());
        emit_close(&e, &api_omp_closing_barrier, 0);
        emit_close(&e, self->member.api, 0);
        emit_open(&e, &api_omp_idle, 0, 0);
        emit_commit(&e);
        self->idle = true;
    }
    self->member = (struct member){0};
    self->context = (struct context){0};
}

void worker_enlist(struct team *team)
{
    struct worker *worker = &openmp_self.worker;
    worker->ring = thread_self->ring;
    if (!worker->ring)
        return;
    worker->next = atomic_load_explicit(&team->workers, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&team->workers, &worker->next, worker))
        continue;
}

// Never 0 while the groups are in.
static uint32_t barrier_mark(void)
{
    if (!groups_are_in(BARRIER_GROUPS))
        return 0;
    return 1 + group_era(GROUP_OMP_PARALLEL) + group_era(GROUP_OMP_BARRIER) +
           group_era(GROUP_OMP_WORK);
}

bool team_barriers_are_numbered(void)
{
    return openmp_self.member.barrier_mark && openmp_self.member.barrier_mark == barrier_mark();
}

void team_begin(struct team *team, unsigned index, unsigned size, bool pooled)
{
    struct openmp_thread *self = &openmp_self;
    if (index)
        worker_retire();
    if (team->attachment != agent_attachment()) {
        self->attachment = 0;
        return;
    }
    self->member = (struct member){
        .team = team, .api = team->api, .team_id = team->id, .index = index, .size = size};
    self->context = (struct context){.place = team->place};
    if (!team->id) {
        if (index && !self->idle) {
            region_open(&api_omp_idle, (struct place){0});
            self->idle = true;
        }
        return;
    }

    self->member.barrier_mark = barrier_mark();
    briefs_flush();
    struct emit e;
    emit_begin(&e);
    if (!index) {
        emit_close(&e, &api_omp_fork, 0);
    } else {
        if (self->idle)
            emit_close(&e, &api_omp_idle, 0);
        self->idle = false;
        emit_open_at(&e, team->api, team->place);
    }
    EMIT_RECORD(&e, TEAM_BEGIN, team->id, index, size);
    emit_commit(&e);
    if (index && pooled)
        worker_enlist(team);
}

void team_barrier_begin(const struct api *api, struct place place)
{
    work_end();
    openmp_self.member.barriers++;
    wait_begin(api, place);
}

void team_barrier_passed(const struct api *api, struct place place, uint64_t began_cycles)
{
    openmp_self.member.barriers++;
    wait_begin_at(api, place, began_cycles);
    wait_end();
}

void team_closing_barrier_begin(void)
{
    if (openmp_is_behind())
        return;
    struct member *member = &openmp_self.member;
    struct place place = openmp_self.context.place;
    if (member->team_id)
        briefs_flush();
    work_end();
    if (member->size < 2)
        return;
    member->barriers++;
    if (member->team_id)
        wait_begin_traced(&api_omp_closing_barrier, place);
    else
        team_count_arrivals(place, 1);
}

void team_count_arrivals(struct place place, unsigned members)
{
    for (unsigned i = 0; i < members && !group_is_out(GROUP_OMP_PARALLEL); i++)
        allowance_count(&api_omp_closing_barrier, place_key(place));
}

static void workers_release(struct team *team, uint64_t cycles)
{
    // In the child of a fork, these are the parent's threads.
    if (team->forker_tid != thread_self->tid)
        return;
    for (struct worker *worker = team->workers, *next; worker; worker = next) {
        struct handover *handover = &worker->ring->handover;
        next = worker->next;
        handover->closes[0] = api_id(&api_omp_closing_barrier) + 1;
        handover->closes[1] = api_id(team->api) + 1;
        handover->opens = api_id(&api_omp_idle) + 1;
        atomic_store_explicit(&handover->cycles, cycles, memory_order_release);
    }
}

void team_end(struct team *team)
{
    work_end();
    if (!id_if_current(team->id))
        return;
    struct emit e;
    emit_begin(&e);
    workers_release(team, e.cycles);
    if (openmp_self.context.wait.mode == WAIT_TRACED)
        emit_close(&e, openmp_self.context.wait.api, 0);
    EMIT_RECORD(&e, TEAM_END, team->id);
    emit_commit(&e);
}

void team_join(struct team *team)
{
    if (id_if_current(team->id)) {
        struct emit e;
        emit_begin(&e);
        EMIT_RECORD(&e, TEAM_JOIN, team->id);
        emit_close(&e, team->api, 0);
        emit_commit(&e);
        if (team->origin != TEAM_ADOPTED)
            credit_earn(team->place, e.cycles - team->began_cycles);
    }
    openmp_self.member = team->outer_member;
    openmp_self.context = team->outer_context;
    if (team->attachment != agent_attachment()) // so those two are stale
        openmp_self.attachment = 0;
}
