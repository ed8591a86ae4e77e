// The phases of OpenMP's locks, and the calls of pthreads.
//
// A trace does not say whether a lock was free. It was not if another thread held it, or let it go,
// after it was asked for. That is known only once it is held, so LOCK_ASK is written then, with the
// earlier time.
#include "import/paraver/translation.h"

#define OBJECT_LIMIT_WITH_ADDRESS (1u << 16)
#define HELD_LIMIT 1024

static bool type_is_lock(uint64_t type)
{
    return type == PRV_OMP_NAMED_LOCK || type == PRV_OMP_UNNAMED_LOCK || type == PRV_OMP_ORDERED;
}

static uint32_t object_of(struct translation *t, const struct row *row, enum object_type type,
                          uint64_t address)
{
    struct def_object def = {row->process + 1, type, address, NULL};
    uint64_t key = PRV_KEY(def.process, type, address);
    uint32_t object = (uint32_t)map_get(&t->objects, key);
    if (object)
        return object;
    def.address = t->objects.count < OBJECT_LIMIT_WITH_ADDRESS ? address : 0;
    object = builder_object(t->builder, def);
    if (def.address == address)
        map_put(&t->objects, key, object);
    vector_extend(&t->locks, (size_t)object + 1);
    return object;
}

static uint32_t openmp_object(struct translation *t, const struct row *row, uint64_t type)
{
    if (type == PRV_OMP_NAMED_LOCK)
        return object_of(t, row, OBJECT_OMP_LOCK, moment_value(t, PRV_OMP_LOCK_ADDRESS));
    return object_of(t, row, type == PRV_OMP_ORDERED ? OBJECT_ORDERED : OBJECT_CRITICAL, 0);
}

// Extrae records no addresses for these. 0 for a call that has no object.
static uint32_t pthread_object(struct translation *t, const struct row *row, uint64_t call)
{
    if (call < PRV_PTHREAD_WRITE_LOCK || call > PRV_PTHREAD_BARRIER)
        return 0;
    return object_of(t, row,
                     call <= PRV_PTHREAD_RW_UNLOCK ? OBJECT_RWLOCK
                     : call <= PRV_PTHREAD_UNLOCK  ? OBJECT_MUTEX
                     : call <= PRV_PTHREAD_WAIT    ? OBJECT_CONDITION
                                                   : OBJECT_BARRIER,
                     0);
}

static bool pthread_call_locks(uint64_t call)
{
    return call == PRV_PTHREAD_WRITE_LOCK || call == PRV_PTHREAD_READ_LOCK ||
           call == PRV_PTHREAD_LOCK;
}

static void ask_if_taken(struct translation *t, const struct row *row, const struct frame *frame,
                         uint32_t object)
{
    const struct lock *lock = &t->locks.items[object];
    // A pthread lock stands for all of its kind, so only a release speaks for a wait.
    bool is_held = lock->is_held && frame->kind == FRAME_LOCK_ASK;
    uint32_t other = is_held ? lock->holder : lock->released > frame->began ? lock->releaser : 0;
    if (other && other != row->thread)
        BUILDER_RECORD(t->builder, row->thread, row->time, LOCK_ASK, object,
                       frame->detail == PRV_PTHREAD_READ_LOCK, 0, other);
}

void prv_locks_before(struct translation *t, struct row *row)
{
    const struct frame *top = row->frames.count ? vector_last(&row->frames) : NULL;
    if (!top || row->cover)
        return;
    bool is_pthread = top->kind == FRAME_PTHREAD && pthread_call_locks(top->detail);
    if (!is_pthread && top->kind != FRAME_LOCK_ASK)
        return;
    for (t->at = 0; t->at < t->moment.pairs.count; t->at++) {
        struct pair pair = t->moment.pairs.items[t->at];
        if (is_pthread ? pair.type == PRV_PTHREAD_CALL
                       : pair.type == top->detail && pair.value == PRV_LOCK_HELD) {
            ask_if_taken(t, row, top,
                         is_pthread ? pthread_object(t, row, top->detail)
                                    : openmp_object(t, row, pair.type));
            break;
        }
    }
    t->at = 0;
}

static void hold(struct translation *t, const struct row *row, uint32_t object, bool shared)
{
    ROW_RECORD(t, row, LOCK_HOLD, object, shared, 0);
    t->locks.items[object].holder = row->thread;
    t->locks.items[object].is_held = true;
}

static void release(struct translation *t, const struct row *row, uint32_t object)
{
    struct lock *lock = &t->locks.items[object];
    ROW_RECORD(t, row, LOCK_RELEASE, object);
    lock->is_held &= lock->holder != row->thread;
    lock->releaser = row->thread;
    lock->released = t->moment.time;
}

// Extrae gives no address with a release, so it is taken for that of the latest lock.
static void release_latest(struct translation *t, struct row *row, uint64_t type)
{
    for (size_t i = row->held.count; i--;) {
        struct held_lock *held = &row->held.items[i];
        if (held->type == type) {
            release(t, row, held->object);
            memmove(held, held + 1, (--row->held.count - i) * sizeof *held);
            return;
        }
    }
}

static void take_phase(struct translation *t, struct row *row, struct pair pair)
{
    struct frame *ask = row_find_frame(row, FRAME_LOCK_ASK);
    if (pair.value == PRV_LOCK_HELD) {
        uint32_t object = openmp_object(t, row, pair.type);
        if (ask)
            row_expose_frame(t, row, ask);
        hold(t, row, object, false);
        if (ask)
            row_leave_frame(t, row, ask);
        if (row->held.count < HELD_LIMIT)
            vector_push(&row->held, (struct held_lock){pair.type, object});
        return;
    }
    bool was_releasing = row->open[FRAME_LOCK_RELEASE];
    row_close_frame(t, row, FRAME_LOCK_ASK);
    row_close_frame(t, row, FRAME_LOCK_RELEASE);
    if (pair.value == PRV_LOCK_ASKING) {
        bool is_ordered = pair.type == PRV_OMP_ORDERED;
        const char *name = is_ordered                        ? "omp ordered"
                           : pair.type == PRV_OMP_NAMED_LOCK ? "omp lock"
                                                             : "omp critical";
        row_open_frame(t, row, FRAME_LOCK_ASK,
                       translation_construct(t, name, is_ordered ? ROLE_ORDERED : ROLE_CRITICAL,
                                             STATE_SYNC, 0),
                       pair.type);
    } else if (pair.value == PRV_LOCK_RELEASING) {
        row_open_frame(t, row, FRAME_LOCK_RELEASE,
                       translation_construct(t, "omp unlock", ROLE_CALL, STATE_OVERHEAD, 0), 0);
        release_latest(t, row, pair.type);
    } else if (!ask && !was_releasing) {
        release_latest(t, row, pair.type);
    }
}

static void end_pthread_call(struct translation *t, struct row *row, struct frame *frame)
{
    uint64_t call = frame->detail;
    uint32_t object = pthread_object(t, row, call);
    row_expose_frame(t, row, frame);
    if (pthread_call_locks(call))
        hold(t, row, object, call == PRV_PTHREAD_READ_LOCK);
    if (call == PRV_PTHREAD_WAIT || call == PRV_PTHREAD_BARRIER)
        ROW_RECORD(t, row, WAIT_END, object, 0);
    if (call == PRV_PTHREAD_WAIT)
        hold(t, row, pthread_object(t, row, PRV_PTHREAD_LOCK), false);
    row_leave_frame(t, row, frame);
}

static void take_pthread_call(struct translation *t, struct row *row, struct pair pair)
{
    struct frame *open = row_find_frame(row, FRAME_PTHREAD);
    if (open)
        end_pthread_call(t, row, open);
    if (!pair.value)
        return;
    uint32_t object = pthread_object(t, row, pair.value);
    row_open_frame(t, row, FRAME_PTHREAD, translation_call(t, pair), pair.value);
    if (pair.value == PRV_PTHREAD_WAIT)
        release(t, row, pthread_object(t, row, PRV_PTHREAD_LOCK));
    if (pair.value == PRV_PTHREAD_UNLOCK || pair.value == PRV_PTHREAD_RW_UNLOCK)
        release(t, row, object);
    else if (pair.value == PRV_PTHREAD_SIGNAL || pair.value == PRV_PTHREAD_BROADCAST)
        ROW_RECORD(t, row, NOTIFY, object, pair.value == PRV_PTHREAD_BROADCAST);
    else if (pair.value == PRV_PTHREAD_WAIT || pair.value == PRV_PTHREAD_BARRIER)
        ROW_RECORD(t, row, WAIT_BEGIN, object, 0);
}

bool prv_locks_take(struct translation *t, struct row *row, struct pair pair)
{
    if (type_is_lock(pair.type))
        take_phase(t, row, pair);
    else if (pair.type == PRV_PTHREAD_CALL)
        take_pthread_call(t, row, pair);
    else
        return pair.type == PRV_OMP_LOCK_ADDRESS;
    return true;
}
