// OpenMP's constructs, as events. gomp/ and ompt/ find out what a runtime is doing and say so
// through these functions, so that a program gives the same records on either.
//
// Every region is opened and closed by name, not tied to a frame: OMPT has no frame that spans a
// construct, and OpenMP lets neither an exception nor longjmp out of one.
//
// A construct whose group is out is neither traced nor counted, even if a callback or a wrapper of
// another group reports it. So the estimate for the gap never counts it a second time.
#pragma once

#include "agent/adapter.h"
#include "agent/groups.h"
#include "agent/late.h"
#include "protocol/tasks.h"

#define REGION(id, ...) extern struct api api_omp_##id __attribute__((visibility("hidden")));
#include "agent/adapters/openmp/regions.def"
#undef REGION

// Where a construct stands: a return address in the program, an outlined body, or both.
struct place {
    uintptr_t site, body;
};

// How a loop's variable runs, as 64-bit words. Chunks are recorded as iterations counted from 0.
struct stepping {
    uint64_t origin, step;
};

#define STEPPING_PLAIN ((struct stepping){0, 1})
#define STEPPING_SECTIONS ((struct stepping){1, 1})

// A loop or sections that a thread is about to join.
struct work {
    const struct api *api;
    struct stepping stepping;
};

enum wait_mode {
    WAIT_NONE,
    WAIT_TRACED, // its region is open
    WAIT_UNSEEN, // its group is out
    WAIT_TIMED,  // it gets a region after all if it turns out to be long
};

// A stay in the runtime, during which the thread may run tasks.
struct wait {
    const struct api *api;
    struct place place;
    enum wait_mode mode;
    bool pauses_task; // the monitor has been told that the task does not run
};

// What belongs to the running task, implicit or explicit.
struct context {
    struct place place;
    uint64_t task; // 0 if it is implicit or untraced
    struct wait wait;
    uint32_t pauses; // of a traced task, so far
    bool has_untraced_child, is_mixed;
};

// The thread's part in its innermost team. All zero outside any.
struct member {
    struct team *team; // only the forking thread may follow this once the closing barrier is due
    const struct api *api;
    uint64_t team_id; // 0 if the team is untraced
    uint32_t index, size;
    uint64_t barriers;
    uint32_t barrier_mark, stepping_mark; // what the groups' comebacks were when each was known
    const struct api *work;               // the open worksharing region
    struct place work_place;
    struct stepping stepping;
};

struct worker {
    struct worker *next;
    struct ring *ring;
};

// One execution of a parallel region. The forking thread owns it from fork to join.
struct team {
    const struct api *api; // NULL for a team that the program did not ask for
    struct place place;
    uint64_t id, began_cycles;
    uint32_t forker_tid, attachment;
    enum {
        TEAM_GCC,
        TEAM_CLANG,
        TEAM_SERIAL,
        TEAM_ADOPTED
    } origin; // what it is a part of

    struct worker *_Atomic workers;
    struct member outer_member;
    struct context outer_context;
};

struct openmp_thread {
    struct member member;
    struct context context;
    uint64_t shown_task;  // the one that the monitor takes to be running, or 0
    uint64_t quiet_since; // when a timed wait began, or last ran a task
    struct worker worker;
    uint32_t attachment; // the recording that all this is about
    bool idle;           // its idle region is open
    bool dispatching;    // it is inside a call that hands out a chunk
};

extern AGENT_TLS struct openmp_thread openmp_self __attribute__((visibility("hidden")));

// regions.c

// A body that ends in a construct jumps to the runtime, and leaves no return address of its own.
static inline struct place place_of_call(uintptr_t site)
{
    return site && !site_is_internal(site) ? (struct place){site, 0} : openmp_self.context.place;
}

static inline struct place place_of_body(uintptr_t site, uintptr_t body)
{
    return (struct place){site_is_internal(site) ? 0 : site, body};
}

// What the allowance counts a sited region under.
static inline uint64_t place_key(struct place place)
{
    return place.body ? raw_object(TALLY_BODY, place.body) : raw_object(TALLY_SITE, place.site);
}

static inline void emit_open_at(struct emit *e, const struct api *api, struct place place)
{
    emit_open(e, api, place.site, place.body);
}

void region_open(const struct api *api, struct place place);
void region_close(const struct api *api);
uint64_t unique_id(void);

// adoption.c

// The ids of teams and tasks before this one are those of earlier recordings.
extern uint64_t openmp_first_id __attribute__((visibility("hidden")));

static inline uint64_t id_if_current(uint64_t id)
{
    return id >= openmp_first_id ? id : 0;
}

void openmp_forget(void);
void openmp_catch_up(void);

static inline bool openmp_is_behind(void)
{
    return __builtin_expect(openmp_self.attachment != agent_attachment(), 0);
}

// Before any construct. The thread may be in a team whose start it has not seen.
static inline void openmp_settle(void)
{
    if (openmp_is_behind())
        openmp_catch_up();
}

// The adopted team that this thread forked, if it is the one at this level; else NULL.
struct team *adoption_forked_at(int level);
// Its forker has left the closing barrier.
void adoption_end(struct team *team);
// Ends it if the forker is at a `frame` above its body's, or with 0, at another level.
void adoption_end_if_left(uintptr_t frame);

// How a runtime is asked about the calling thread.
struct openmp_queries {
    int (*level)(void), (*index)(void), (*size)(void), (*ancestor)(int level);
};
struct openmp_queries gomp_queries(void);
struct openmp_queries kmp_queries(void);

// team.c. The forking thread calls fork, begin, end and join. A worker calls begin, and is usually
// asleep in the closing barrier when the region ends.

// Whether to trace the next region here. If not, it has been counted.
bool team_admit(const struct api *api, struct place place);
// The caller has set `api` and `place`.
void team_fork(struct team *team, unsigned requested, bool traced);
// Counts the arrivals at the closing barrier of a team that is not traced.
void team_count_arrivals(struct place place, unsigned members);
// `pooled`: a worker outlives the team. One that does not is never written to by the forker.
void team_begin(struct team *team, unsigned index, unsigned size, bool pooled);
void team_end(struct team *team);
void team_join(struct team *team);
void team_barrier_begin(const struct api *api, struct place place); // ended by wait_end()
// For a call that turns out to have been a barrier.
void team_barrier_passed(const struct api *api, struct place place, uint64_t began_cycles);
void team_closing_barrier_begin(void);
void worker_enlist(struct team *team);
// A worker has learnt that its team is over.
void worker_retire(void);
// The thread is in a construct. If its team is over, it has joined one that was not seen.
static inline void worker_settle(void)
{
    openmp_settle();
    struct ring *ring = thread_self->ring;
    if (openmp_self.member.index && ring &&
        atomic_load_explicit(&ring->handover.cycles, memory_order_relaxed))
        worker_retire();
}
// Whether the member has seen every barrier of its team.
bool team_barriers_are_numbered(void);

// wait.c

void wait_begin(const struct api *api, struct place place);
void wait_begin_at(const struct api *api, struct place place, uint64_t cycles);
void wait_begin_traced(const struct api *api, struct place place);
void wait_end(void);

// Put this first in a wrapper that waits. It may have been called by a task or a region that was
// not seen, inside another wait.
#define WAIT_NESTS() \
    __attribute__((cleanup(wait_resume), unused)) struct wait outer_wait = wait_suspend()

static inline struct wait wait_suspend(void)
{
    worker_settle();
    struct wait outer = openmp_self.context.wait;
    openmp_self.context.wait.mode = WAIT_NONE;
    return outer;
}

static inline void wait_resume(const struct wait *outer)
{
    openmp_self.context.wait = *outer;
}

// work.c

// Worksharing constructs do not nest within a team, so each one ends the last.
void work_begin(const struct api *api, struct place place);
void work_begin_shared(struct work work, struct place place);
void work_end(void);
// The loop region for a schedule as GOMP_loop_start and its kin number them.
const struct api *work_for_gomp_schedule(long schedule);
const struct api *work_for_kmp_schedule(uint64_t schedule);
// These go around a request for a chunk. With no chunk, the construct is over for this thread.
uint64_t chunk_begin(const struct api *api);
void chunk_end(const struct api *api, uint64_t began, bool got, uint64_t first, uint64_t end);

// lock.c. `object` is from raw_object(). Nothing else happens on a thread between its lock_ask()
// and its lock_hold() or lock_reenter().

void lock_ask(const struct api *api, uint64_t object, uintptr_t site);
void lock_hold(const struct api *api, uint64_t object, uintptr_t site);
void lock_reenter(const struct api *api, uint64_t object);
// `depth` is what the test returned: 0 for failure, and above 1 for a lock that was already held.
void lock_tested(const struct api *api, uint64_t object, uintptr_t site, int depth);
void lock_release(uint64_t object);
// A new lock, which inherits nothing from an earlier one at its address.
void lock_renew(const struct api *api, uintptr_t address);
// For a nested lock whose depth the runtime does not show: adds `change` to it, and returns it. It
// is below 0 for one that was taken unseen.
int lock_change_depth(const void *lock, int change);

// task.c

// One stretch of a task on one thread.
struct task_run {
    const struct api *api; // the open region, if any
    uint64_t timed_from;   // not 0 if it is timed in place of a region
    uint64_t shown_below;
    uint32_t attachment;
    bool is_shown; // the monitor has been told of it
    struct context outer;
};

// A traced task's first pauses are all traced, so that its times are its own.
#define TASK_FREE_PAUSES 8
// The thread goes on in this task, or in none.
void emit_nest(struct emit *e, uint64_t task, enum task_pause pause);

// The new task's id, or 0 if it is only counted.
uint64_t task_admit(struct place place);
// Opens the region in which the runtime takes the task in. wait_end() closes it.
void task_create_begin(uint64_t task, struct place place);
void task_announce(uint64_t task, uint64_t parent, struct place place);
void task_depend(uint64_t task, uintptr_t address, enum depend_mode mode);
void task_begin(struct task_run *run, uint64_t task, struct place place, bool resumed);
void task_end(const struct task_run *run, bool finished);
// For a traced one that ends while it does not run.
void task_drop(uint64_t task);

// pool.c: blocks for what outlives the call that makes it.

#define POOL_BLOCK_BYTES 512

void *pool_take(void); // not zeroed; NULL when memory has run out
void pool_give(void *block);
