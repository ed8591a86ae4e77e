// Parallel regions. The forking thread decides for the whole team whether one is traced.
//
// A worker waits in the closing barrier until the region ends and is idle from then on, but it
// runs none of our code at that moment. So the forker leaves the time in each worker's handover,
// and the worker writes the events when it next wakes. Only pooled workers get one: their runtime
// neither ends nor reuses them before the forker is past team_end(), so the ring is still theirs.
#include "agent/adapters/openmp/constructs.h"
#include "agent/brief.h"

#define CREDIT_BITS 8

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

static bool team_admit(const struct team *team)
{
    static _Atomic bool noted;
    if (!team->api || !agent_measuring())
        return false;
    if (credit_draw(team->place) || allowance_admit(team->api, place_key(team->place)))
        return true;
    if (!noted) {
        noted = true;
        agent_note(true, "Some very short OpenMP parallel regions were counted but not timed, and "
                         "workers appear idle during them. --budget off times them all.");
    }
    return false;
}

void team_fork(struct team *team, unsigned requested)
{
    team->id = team_admit(team) ? unique_id() : 0;
    if (team->id)
        briefs_flush(); // earlier waits are not the team's
    team->began_cycles = cpu_cycles();
    team->outer_member = openmp_self.member;
    team->outer_context = openmp_self.context;
    atomic_init(&team->workers, NULL);
    if (!team->id)
        return;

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

static void worker_enlist(struct team *team)
{
    struct worker *worker = &openmp_self.worker;
    worker->ring = thread_self->ring;
    if (!worker->ring)
        return;
    worker->next = atomic_load_explicit(&team->workers, memory_order_relaxed);
    while (!atomic_compare_exchange_weak(&team->workers, &worker->next, worker))
        continue;
}

void team_begin(struct team *team, unsigned index, unsigned size, bool pooled)
{
    struct openmp_thread *self = &openmp_self;
    if (index)
        worker_retire();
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
    if (!team->id)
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
    struct emit e;
    emit_begin(&e);
    if (team->id) {
        EMIT_RECORD(&e, TEAM_JOIN, team->id);
        emit_close(&e, team->api, 0);
        emit_commit(&e);
    }
    credit_earn(team->place, e.cycles - team->began_cycles);
    openmp_self.member = team->outer_member;
    openmp_self.context = team->outer_context;
}
