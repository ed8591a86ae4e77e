// The siblings that name one address form generations: a writer alone, or a run of readers. A task
// waits for the generation before its own. Only those with unfinished tasks can be found.
#include "base/hash.h"
#include "monitor/task_life.h"

#define MOST_ADDRESSES 1024 // that get an object each

struct generation {
    uint64_t key, object;
    enum depend_mode mode;
    size_t unfinished, users;
    struct task_waker last; // of its tasks to finish
    struct generation *before;
};

struct dependence {
    struct generation *own, *awaited;
    struct dependence *next;
};

static struct generation *hold(struct generation *generation)
{
    if (generation)
        generation->users++;
    return generation;
}

static void let_go(struct generation *generation)
{
    if (generation && !--generation->users)
        free(generation);
}

static uint64_t object_at(struct tasks *tasks, uint64_t address)
{
    if (tasks->dependence_addresses.count < MOST_ADDRESSES)
        map_put(&tasks->dependence_addresses, address, 1);
    return raw_object(OBJECT_DEPENDENCE,
                      map_get(&tasks->dependence_addresses, address) ? address : 0);
}

void task_dependences_add(struct tasks *tasks, struct task *task, uint64_t family, uint64_t address,
                          enum depend_mode mode)
{
    uint64_t key = hash_bits(family, 64) ^ address;
    struct generation *own = (struct generation *)map_get(&tasks->generations, key);
    // A task that names an address twice does not wait for itself.
    for (const struct dependence *known = task->nesting.dependences; own && known;
         known = known->next)
        if (known->own == own && own->unfinished == 1) {
            own->mode = mode == own->mode ? mode : DEPEND_OUT;
            return;
        }
    if (!own || mode == DEPEND_OUT || mode != own->mode) {
        struct generation *before = hold(own);
        own = NEW(struct generation);
        *own = (struct generation){key, object_at(tasks, address), mode, .last = nobody,
                                   .before = before};
        map_put(&tasks->generations, key, (uintptr_t)own);
    }
    own->unfinished++;
    struct dependence *dependence = NEW(struct dependence);
    *dependence = (struct dependence){hold(own), hold(own->before), task->nesting.dependences};
    task->nesting.dependences = dependence;
    if (own->before && own->before->unfinished) {
        task->state = TASK_BLOCKED;
        task->object = own->object;
    }
}

void task_dependences_resolve(struct task *task)
{
    const struct generation *last = NULL;
    for (const struct dependence *each = task->nesting.dependences; each; each = each->next)
        if (each->awaited && (!last || each->awaited->last.time > last->last.time))
            last = each->awaited;
    if (last && task->state == TASK_BLOCKED) {
        task->woken = last->last;
        task->object = last->object;
    }
}

void task_dependences_release(struct tasks *tasks, struct task *task, struct task_waker by)
{
    for (struct dependence *each; (each = task->nesting.dependences); free(each)) {
        struct generation *own = each->own;
        task->nesting.dependences = each->next;
        if (!--own->unfinished) {
            own->last = by;
            if (map_get(&tasks->generations, own->key) == (uintptr_t)own)
                map_remove(&tasks->generations, own->key);
            let_go(own->before);
            own->before = NULL;
        }
        let_go(each->awaited);
        let_go(own);
    }
}
