// What a thread that stands still waits for. A hook's word is taken where there is one. Otherwise
// the name of the call and the futex tell, by the layouts of glibc's objects.
#include "monitor/stances/outside.h"

#include "monitor/names.h"

#include <linux/futex.h>
#include <sys/syscall.h>

// From the start of an object to the words that its waiters sleep on.
#define CONDITION_TO_SIGNALS 40
#define RWLOCK_TO_FUTEXES 8
#define RWLOCK_MOST_FUTEX_VALUE 3 // a reader that waits on the count of readers has more
#define BARRIER_TO_ROUND 4
#define MUTEX_CONTENDED 2

#define LEAST_POLLED_SHARE 0.1 // of a loop that only waits; much of the rest is its hooks' time

struct scene {
    struct monitor *monitor;
    struct stream *stream;
    struct process *process;
    struct thread_stance *stance;
    const struct system_call *call;
    const struct frame *open;        // the hooked call that it is in, or NULL
    const struct def_region *region; // a copy of that call's
    struct trail trail;
    const char *name, *inmost; // as in the trail, or the hooked call's
    bool on_futex;
};

bool name_has_any(const char *name, const char *const *parts)
{
    for (; *parts; parts++)
        if (strcasestr(name, *parts))
            return true;
    return false;
}

// Of layered runtimes, the outermost is the one that the program called.
static const struct frame *open_call(const struct monitor *monitor, const struct stream *stream)
{
    const struct frames *open = &stream->stack.open;
    const struct frame *found = NULL;
    for (size_t i = open->count; i-- > 1;) {
        const struct def_region *region = &monitor->defs.regions.items[open->items[i].region];
        bool is_top = i + 1 == open->count && !stream->stance.is_veiled &&
                      region->state != STATE_RUNNING && region->state < STATE_IDLE;
        if (is_top || model_communicates(region->model))
            found = &open->items[i];
    }
    return found;
}

static void add_tie(struct scene *scene, struct def_tie tie)
{
    scene->stance->row.state = STANCE_WAITING;
    vector_push(&scene->stance->ties, tie);
}

static void set_holder(const struct scene *scene, uint32_t tid, struct def_tie *tie)
{
    struct process *own = scene->process;
    uint32_t known = tid ? (uint32_t)map_get(&own->threads_by_tid, tid) : 0;
    VECTOR_EACH (process, &scene->monitor->living)
        if (tid && (*process == own || tie->flags & TIE_PUBLIC))
            VECTOR_EACH (stream, &(*process)->streams)
                if ((*stream)->tid == tid)
                    tie->thread = (*stream)->stack.thread;
    if (!tie->thread && known) {
        tie->thread = known;
        tie->flags |= TIE_ORPHANED;
    }
}

// Whether the hooks on this kind of lock have seen everything for as long as this stays the same.
static uint32_t gaps_of(const struct process *process)
{
    static const enum hook_group groups[] = {GROUP_RWLOCK, GROUP_SPINLOCK, GROUP_OMP_LOCK,
                                             GROUP_OMP_CHUNK};
    uint32_t gaps = 1;
    for (size_t i = 0; i < COUNT_OF(groups); i++) {
        if (process->channel->groups_out >> groups[i] & 1)
            return 0;
        gaps += process->channel->comebacks[groups[i]];
    }
    return gaps;
}

static void drop_hold(struct thread_stance *stance, uint64_t object)
{
    for (uint32_t i = stance->hold_count; i--;) {
        if (stance->holds[i].object == object) {
            stance->holds[i] = stance->holds[--stance->hold_count];
            return;
        }
    }
}

static void add_hold(struct stream *stream, uint32_t object)
{
    struct thread_stance *stance = &stream->stance;
    const struct monitor *monitor = stream->stack.owner;
    if (monitor->defs.objects.items[object].type == OBJECT_MUTEX)
        return;
    stance->hold_count -= stance->hold_count == STANCE_HOLDS;
    stance->holds[stance->hold_count].object = object;
    stance->holds[stance->hold_count++].gaps = gaps_of(stream->process);
}

void stances_see_record(struct stream *stream, uint32_t kind, const uint64_t *fields)
{
    struct thread_stance *stance = &stream->stance;
    const struct record_LOCK_ASK *ask = (const void *)fields;
    const struct record_WAIT_BEGIN *wait = (const void *)fields;
    if (kind == EVENT_LOCK_ASK || kind == EVENT_WAIT_BEGIN) {
        bool is_lock = kind == EVENT_LOCK_ASK;
        stance->asked.object = (uint32_t)wait->object;
        stance->asked.site = (uint32_t)(is_lock ? ask->site : wait->site);
        stance->asked.holder = is_lock ? (uint32_t)ask->holder : 0;
        stance->asked.shared = is_lock && ask->shared;
    } else if (kind == EVENT_LOCK_HOLD || kind == EVENT_LOCK_FAIL || kind == EVENT_WAIT_END) {
        stance->asked.object = 0;
        if (kind == EVENT_LOCK_HOLD)
            add_hold(stream, (uint32_t)fields[0]);
    } else if (kind == EVENT_LOCK_RELEASE) {
        drop_hold(stance, fields[0]);
    } else if (kind == EVENT_TEAM_BEGIN) {
        stance->team = fields[0];
    }
}

static bool add_traced_holders(struct scene *scene, struct def_tie tie)
{
    uint32_t gaps = gaps_of(scene->process);
    size_t before = scene->stance->ties.count;
    VECTOR_EACH (other, &scene->process->streams) {
        const struct thread_stance *stance = &(*other)->stance;
        tie.thread = (*other)->stack.thread;
        for (uint32_t i = 0; gaps && (*other)->tid && i < stance->hold_count; i++)
            if (stance->holds[i].object == tie.object && stance->holds[i].gaps == gaps)
                add_tie(scene, tie);
    }
    return scene->stance->ties.count > before;
}

static uint32_t futex_flags(const struct scene *scene)
{
    return scene->on_futex && !(scene->call->arguments[1] & FUTEX_PRIVATE_FLAG) ? TIE_PUBLIC : 0;
}

// `holder_at` is where the lock, or the agent, keeps its holder's tid.
static void wait_for_lock(struct scene *scene, enum object_type type, uint64_t address,
                          uint64_t holder_at)
{
    struct def_tie tie = {
        TIE_LOCK, futex_flags(scene),
        .object = names_object(scene->monitor, scene->process, raw_object(type, address))};
    if (type == OBJECT_MUTEX)
        holder_at = address + offsetof(pthread_mutex_t, __data.__owner);
    else if (type == OBJECT_RWLOCK)
        holder_at = address + offsetof(pthread_rwlock_t, __data.__cur_writer);
    uint32_t tid = 0;
    bool is_read = holder_at && outside_read(scene->process, holder_at, &tid, sizeof tid);
    set_holder(scene, is_read && tid <= FUTEX_TID_MASK ? tid : 0, &tie);
    if (!tie.thread && add_traced_holders(scene, tie))
        return;
    // The holder at the time of asking may have passed it on.
    if (!tie.thread && scene->stance->asked.object == tie.object &&
        (!is_read || type != OBJECT_MUTEX))
        tie.thread = scene->stance->asked.holder;
    tie.flags |= tid ? 0 : TIE_GUESSED;
    add_tie(scene, tie);
}

static void wait_for_object(struct scene *scene, enum object_type type, uint64_t address)
{
    if (object_is_lock(type)) {
        wait_for_lock(scene, type, address, 0);
        return;
    }
    // A signal handler may post a semaphore, or wake a futex.
    bool is_open_ended = type != OBJECT_CONDITION && type != OBJECT_BARRIER;
    add_tie(scene, (struct def_tie){type == OBJECT_BARRIER ? TIE_BARRIER : TIE_NOTICE,
                                    futex_flags(scene) | (is_open_ended ? TIE_GUESSED : 0),
                                    .object = names_object(scene->monitor, scene->process,
                                                           raw_object(type, address))});
}

// This comes before a hook's word: a condition's waiter may be taking its mutex again.
static bool waits_for_mutex(const struct scene *scene)
{
    int operation = (int)scene->call->arguments[1] & FUTEX_CMD_MASK;
    return scene->on_futex &&
           (NAME_HAS(scene->inmost, "mutex_", "mtx_") ||
            (NAME_HAS(scene->inmost, "cond_", "cnd_") &&
             (operation == FUTEX_LOCK_PI ||
              (operation == FUTEX_WAIT && scene->call->arguments[2] == MUTEX_CONTENDED))));
}

// The kernel clears a thread's id when it ends, and that is what a join waits for.
static bool wait_for_thread(struct scene *scene)
{
    struct def_tie tie = {.kind = TIE_JOIN};
    if (futex_flags(scene))
        set_holder(scene, (uint32_t)scene->call->arguments[2], &tie);
    if (!tie.thread && !NAME_HAS(scene->inmost, "join"))
        return false;
    tie.flags = tie.thread ? 0 : TIE_GUESSED;
    add_tie(scene, tie);
    return true;
}

static void wait_on_futex(struct scene *scene)
{
    uint64_t word = scene->call->arguments[0], aligned = word & ~(uint64_t)7;
    bool is_on_count = (uint32_t)scene->call->arguments[2] > RWLOCK_MOST_FUTEX_VALUE;
    if (NAME_HAS(scene->inmost, "rwlock"))
        wait_for_object(scene, OBJECT_RWLOCK, is_on_count ? word : aligned - RWLOCK_TO_FUTEXES);
    else if (NAME_HAS(scene->inmost, "cond_", "cnd_"))
        wait_for_object(scene, OBJECT_CONDITION, aligned - CONDITION_TO_SIGNALS);
    else if (NAME_HAS(scene->inmost, "pthread_barrier"))
        wait_for_object(scene, OBJECT_BARRIER, word - BARRIER_TO_ROUND);
    else
        wait_for_object(scene, NAME_HAS(scene->inmost, "sem_") ? OBJECT_SEMAPHORE : OBJECT_FUTEX,
                        word);
}

static void wait_in_openmp(struct scene *scene)
{
    const char *name = scene->name;
    bool is_lock = NAME_HAS(name, "_lock"), is_critical = NAME_HAS(name, "critical");
    // libgomp sleeps on the lock itself; other runtimes' futexes are their own.
    bool knows_lock = scene->on_futex && (int)scene->call->arguments[2] == -1;
    scene->stance->row.flags &= ~(uint64_t)STANCE_TIMED; // the runtime only looks again
    if (!scene->open && !scene->trail.frame)
        scene->stance->row.state = STANCE_IDLE;
    else if ((is_lock || is_critical) && knows_lock)
        wait_for_lock(scene, is_lock ? OBJECT_OMP_LOCK : OBJECT_CRITICAL, scene->call->arguments[0],
                      0);
    else if (is_lock || is_critical)
        add_tie(scene, (struct def_tie){.kind = TIE_LOCK, .flags = TIE_GUESSED});
    else if (NAME_HAS(name, "barrier", "parallel", "fork_call", "loop_end", "sections_end"))
        add_tie(scene, (struct def_tie){.kind = TIE_TEAM});
    else if (NAME_HAS(name, "taskwait", "taskgroup", "ordered", "doacross"))
        add_tie(scene, (struct def_tie){.kind = TIE_NOTICE, .flags = TIE_GUESSED});
}

static struct def_tie tie_of(const struct scene *scene, struct intent intent)
{
    struct def_tie tie = {intent.kind < TIE_KIND_LIMIT ? intent.kind : TIE_UNUSED,
                          intent.flags & (TIE_SHARED | TIE_STARTED), .peer = intent.peer,
                          .tag = intent.tag};
    if (intent.has_window)
        tie.window = ranks_window(scene->monitor, scene->process, intent.scope);
    tie.communicator = intent.has_window
                           ? scene->monitor->defs.windows.items[tie.window].communicator
                           : ranks_communicator(scene->monitor, scene->process, intent.scope);
    return tie;
}

static uint32_t region_of_call(const struct scene *scene, uint64_t key)
{
    return key ? names_api(scene->monitor, scene->process,
                           (uint32_t)(key >> CALL_KEY_API_SHIFT) - 1, key & RAW_WORD_MASK, 0)
               : 0;
}

// With no tie, it waits for a rank that is not known.
static void wait_for_ranks(struct scene *scene)
{
    const struct intents *intents = &scene->stream->ring->intents;
    struct def_stance *row = &scene->stance->row;
    row->state = STANCE_WAITING;
    row->flags = (row->flags & ~(uint64_t)STANCE_TIMED) | STANCE_COMMUNICATES;
    if (!row->region || region_of_call(scene, intents->call) != row->region) {
        row->flags |= STANCE_HAS_REQUESTS;
        return;
    }
    uint32_t count = intents->count;
    bool is_whole = count <= INTENT_WAITS;
    row->flags |= intents->flags & (STANCE_ANY | STANCE_HAS_REQUESTS);
    for (uint32_t i = 0; i < count && i < INTENT_WAITS; i++) {
        struct def_tie tie = tie_of(scene, intents->waits[i]);
        if (tie.kind >= TIE_RECEIVE && tie.kind <= TIE_REMOTE && tie.communicator)
            add_tie(scene, tie);
        else
            is_whole = false;
    }
    if (!is_whole && row->flags & STANCE_ANY)
        scene->stance->ties.count = 0;
    row->flags |= is_whole ? 0 : STANCE_HAS_REQUESTS;
}

static void add_remote_holds(struct scene *scene)
{
    const struct intents *intents = &scene->stream->ring->intents;
    const struct channel *channel = scene->process->channel;
    if (intents->hold_comebacks != channel->comebacks[GROUP_RMA] ||
        channel->groups_out >> GROUP_RMA & 1)
        return;
    for (uint32_t i = 0; i < intents->hold_count && i < INTENT_HOLDS; i++) {
        struct def_tie tie = tie_of(scene, intents->holds[i]);
        tie.kind = TIE_HOLDS;
        vector_push(&scene->stance->ties, tie);
    }
}

static bool communicates(const struct scene *scene)
{
    if (scene->open)
        return model_communicates(scene->region->model) && scene->region->state == STATE_SYNC;
    return NAME_HAS(scene->name, "mpi_", "shmem", "armci", "gfortran_caf", "gaspi_", "gasnet",
                    "nga_") &&
           !NAME_HAS(scene->name, "_file_", "irecv", "isend") &&
           NAME_HAS(scene->name, "recv", "send", "wait", "_probe", "barrier", "bcast", "broadcast",
                    "reduce", "gather", "scatter", "alltoall", "scan", "fence", "lock", "flush",
                    "finalize", "sync", "comm_split", "comm_dup", "comm_create", "win_");
}

static enum stance_state state_of_system_call(long number)
{
    return number == SYS_nanosleep || number == SYS_clock_nanosleep || number == SYS_pause ||
                   number == SYS_rt_sigtimedwait || number == SYS_rt_sigsuspend
               ? STANCE_SLEEPING
               : STANCE_IO;
}

static void judge(struct scene *scene)
{
    struct thread_stance *stance = scene->stance;
    const struct intents *intents = &scene->stream->ring->intents;
    const struct def_object *asked = &scene->monitor->defs.objects.items[stance->asked.object];
    uint64_t lock = intents->lock;
    if (communicates(scene)) {
        wait_for_ranks(scene);
    } else if (lock >> RAW_WORD_BITS && lock >> RAW_WORD_BITS < OBJECT_LIMIT) {
        stance->row.flags &= ~(uint64_t)STANCE_TIMED;
        wait_for_lock(scene, lock >> RAW_WORD_BITS, lock & RAW_WORD_MASK, intents->holder_at);
    } else if (scene->open ? scene->region->model == MODEL_OPENMP : scene->trail.in_openmp) {
        wait_in_openmp(scene);
    } else if (waits_for_mutex(scene)) {
        wait_for_object(scene, OBJECT_MUTEX, scene->call->arguments[0]);
    } else if (scene->open && stance->asked.object && asked->address) {
        wait_for_object(scene, asked->type, asked->address);
    } else if (wait_for_thread(scene)) {
        return;
    } else if (scene->on_futex) {
        wait_on_futex(scene);
    } else if (NAME_HAS(scene->inmost, "spin_lock")) {
        add_tie(scene, (struct def_tie){.kind = TIE_LOCK, .flags = TIE_GUESSED});
    } else if (scene->call->is_blocked) {
        stance->row.state = state_of_system_call(scene->call->number);
    } else if (scene->open && scene->region->state != STATE_OVERHEAD) {
        stance->row.state = scene->region->state == STATE_SLEEP ? STANCE_SLEEPING : STANCE_IO;
    }
}

static void follow_trail(struct scene *scene, const struct timer_sample *sample)
{
    const struct system_call *call = scene->call;
    const struct frames *open = &scene->stream->stack.open;
    struct trail_start start = {.open = open, .names_calls = !scene->open};
    bool is_floating = scene->open && scene->open->sp & 1;
    uint32_t site = !scene->open                  ? 0
                    : scene->region->site         ? (uint32_t)scene->region->site
                    : scene->stance->asked.object ? scene->stance->asked.site
                                                  : 0;
    if (sample) {
        start.registers = sample->registers;
        start.top = &sample->stack;
    } else if (scene->open && !is_floating) {
        start.registers.sp = scene->open->sp;
    } else if (call->is_blocked) {
        start.registers = (struct frame_registers){.pc = call->pc, .sp = call->sp};
    }
    if (start.registers.sp)
        trail_follow(scene->monitor, scene->process, start, &scene->trail);
    if (!scene->trail.frame && (scene->open || !scene->trail.in_openmp))
        scene->trail.frame = trail_of_regions(scene->monitor, open, site);
}

static bool works_between_polls(const struct ring *ring)
{
    uint64_t polled = 0;
    for (size_t i = 0; i < ring->loop.count && i < POLLING_SUMS; i++)
        polled += ring->call_sums[ring->loop.sums[i] % CALL_SUMS].cycles;
    return (double)polled < LEAST_POLLED_SHARE * (double)(ring->loop.ended - ring->loop.began);
}

// A loop of polls that has gone on up to now has no open call. It waits if it spins or sleeps.
static uint32_t polled_region(const struct scene *scene)
{
    const struct ring *ring = scene->stream->ring;
    uint64_t ended = clock_ticks_at(scene->monitor->clock, ring->loop.ended);
    return ring->loop.count && ended > scene->stance->still_since &&
                   (scene->call->is_blocked || !works_between_polls(ring))
               ? region_of_call(scene, ring->call_sums[ring->loop.sums[0] % CALL_SUMS].key)
               : 0;
}

static bool is_in_team(const struct scene *scene)
{
    VECTOR_EACH (frame, &scene->stream->stack.open)
        if (scene->monitor->defs.regions.items[frame->region].role == ROLE_PARALLEL)
            return true;
    return false;
}

static bool futex_waits(const struct system_call *call)
{
    int operation = (int)call->arguments[1] & FUTEX_CMD_MASK;
    return call->is_blocked && call->number == SYS_futex &&
           (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET ||
            operation == FUTEX_LOCK_PI);
}

bool waits_examine(struct monitor *monitor, struct stream *stream, const struct system_call *call,
                   const struct timer_sample *sample)
{
    struct thread_stance *stance = &stream->stance;
    struct scene scene = {monitor,
                          stream,
                          stream->process,
                          stance,
                          call,
                          open_call(monitor, stream),
                          .on_futex = futex_waits(call)};
    struct frame poll = {.sp = 1, .region = scene.open ? 0 : polled_region(&scene)};
    scene.open = poll.region ? &poll : scene.open;
    struct def_region region = monitor->defs.regions.items[scene.open ? scene.open->region : 0];
    scene.region = &region;
    follow_trail(&scene, sample);
    scene.name = scene.open ? region.name : scene.trail.call;
    scene.inmost = scene.open ? region.name : scene.trail.inmost;

    bool has_team = is_in_team(&scene);
    bool is_timed = scene.on_futex ? call->arguments[3] : NAME_HAS(scene.inmost, "timed", "_clock");
    stance->row = (struct def_stance){
        .state = STANCE_RUNNING,
        .flags =
            (is_timed ? STANCE_TIMED : 0) | (has_team || scene.trail.in_team ? STANCE_IN_TEAM : 0),
        .thread = stream->stack.thread,
        .since = stance->still_since,
        .call = defs_string(&monitor->defs, scene.name),
        .region = scene.open ? scene.open->region : 0,
        .frame = scene.trail.frame,
        .team = has_team ? stance->team : 0,
    };
    judge(&scene);
    add_remote_holds(&scene);
    if (poll.region && stance->row.state == STANCE_WAITING)
        stance->row.state = STANCE_POLLING;
    const struct task *task = away_tasks_running(stream, scene.trail.sp);
    if (task && task->traits & TASK_SCHEDULER && !(stance->row.flags & STANCE_COMMUNICATES)) {
        stance->row.state = STANCE_IDLE;
        stance->ties.count = 0;
    } else if (task) {
        stance->row.task = task->number;
        stance->row.entry = task->label.entry;
    }
    return !scene.trail.is_cut;
}
