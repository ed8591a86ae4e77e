// Locks and condition variables. OTF2 tells only who got a lock, and when. A thread is taken to
// have waited if another one had the lock after its call began.
//
// EZTrace has no such events, but gives each call of pthreads its object's address.
#include "import/otf2/reader.h"

#include <inttypes.h>

static enum object_type lock_type(const struct lane *lane, uint64_t paradigm)
{
    if (paradigm == PARADIGM_OPENMP)
        return lane_is_in(lane, "critical")  ? OBJECT_CRITICAL
               : lane_is_in(lane, "ordered") ? OBJECT_ORDERED
               : lane_is_in(lane, "atomic")  ? OBJECT_ATOMIC
                                             : OBJECT_OMP_LOCK;
    return lane_is_in(lane, "spin")     ? OBJECT_SPINLOCK
           : lane_is_in(lane, "rwlock") ? OBJECT_RWLOCK
                                        : OBJECT_MUTEX;
}

static uint32_t object_at(struct lane *lane, enum object_type type, uint64_t address)
{
    return builder_object(lane->reader->builder,
                          (struct def_object){lane->process, type, address, ""});
}

// The lock has a number and no address, so that serves as both its name and its address.
static uint32_t numbered_lock(struct lane *lane, uint64_t paradigm, uint64_t number)
{
    struct reader *reader = lane->reader;
    uint64_t key = reader_key(KEY_LOCK, lane->process, paradigm, number);
    if (!map_get(&reader->known, key)) {
        WEFT_SCOPED(memory_drop) char *name = memory_printf("lock %" PRIu64, number);
        struct def_object row = {lane->process, lock_type(lane, paradigm), number + 1, name};
        map_put(&reader->known, key, defs_add(reader->defs, DEFS_OBJECT, &row));
    }
    return (uint32_t)map_get(&reader->known, key);
}

static struct lock *state_of(struct lane *lane, uint32_t object)
{
    vector_extend(&lane->reader->locks, (size_t)object + 1);
    return &lane->reader->locks.items[object];
}

static void acquire(struct lane *lane, uint32_t object, bool shared)
{
    const struct frame *call = vector_last(&lane->frames);
    struct lock *lock = state_of(lane, object);
    uint32_t site = region_caller_site(lane);
    bool is_condition = call->source && call->source->deed == DEED_WAIT;
    bool was_taken = lock->holder && lock->holder != lane->thread && !(shared && lock->is_shared) &&
                     (lock->holds || lock->released > call->entered);
    if (was_taken && !is_condition && lane_region(lane)->state == STATE_SYNC)
        lane_put(lane, lane_back_to(lane, call->entered), EVENT_LOCK_ASK,
                 &(struct record_LOCK_ASK){object, shared, site, lock->holder});
    LANE_PUT(lane, LOCK_HOLD, object, shared, site);
    lock->holds = lock->holder == lane->thread ? lock->holds + 1 : 1;
    lock->holder = lane->thread;
    lock->is_shared = shared;
}

static void release(struct lane *lane, uint32_t object)
{
    struct lock *lock = state_of(lane, object);
    LANE_PUT(lane, LOCK_RELEASE, object);
    lock->holds -= lock->holds && lock->holder == lane->thread;
    lock->released = lane->time;
}

static void end_wait(struct lane *lane)
{
    struct frame *call = vector_last(&lane->frames);
    if (call->object && call->source->deed == DEED_WAIT) {
        LANE_PUT(lane, WAIT_END, call->object, 0);
        call->object = 0;
    }
}

void locks_acquire(struct lane *lane, const uint64_t *fields)
{
    if (lane->reader->is_detailed)
        return;
    end_wait(lane);
    acquire(lane, numbered_lock(lane, fields[0], fields[1]), false);
}

void locks_release(struct lane *lane, const uint64_t *fields)
{
    if (!lane->reader->is_detailed)
        release(lane, numbered_lock(lane, fields[0], fields[1]));
}

void locks_entered(struct lane *lane)
{
    struct frame *call = vector_last(&lane->frames);
    enum deed deed = call->source->deed;
    if (lane_extra(lane, EXTRA_MUTEX))
        call->mutex = object_at(lane, lock_type(lane, PARADIGM_PTHREAD), lane->extras[EXTRA_MUTEX]);
    if (call->mutex && (deed == DEED_UNLOCK || deed == DEED_WAIT))
        release(lane, call->mutex);
    if (deed < DEED_WAIT)
        return;
    enum object_type type = lane_is_in(lane, "cond")      ? OBJECT_CONDITION
                            : lane_is_in(lane, "barrier") ? OBJECT_BARRIER
                                                          : OBJECT_SEMAPHORE;
    call->object = object_at(lane, type, lane_extra(lane, EXTRA_OBJECT));
    if (deed == DEED_WAIT)
        LANE_PUT(lane, WAIT_BEGIN, call->object, region_caller_site(lane));
    else
        LANE_PUT(lane, NOTIFY, call->object, deed == DEED_NOTIFY_ALL);
}

void locks_leaving(struct lane *lane)
{
    const struct frame *call = vector_last(&lane->frames);
    enum deed deed = call->source->deed;
    end_wait(lane);
    if (call->mutex && (deed == DEED_LOCK || deed == DEED_READ_LOCK || deed == DEED_WAIT))
        acquire(lane, call->mutex, deed == DEED_READ_LOCK);
}
