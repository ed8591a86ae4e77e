// Each line of the output depends on one kind of choice that an OpenMP runtime makes. The program
// also checks what must hold in every order, and aborts if it does not.
#include "chance.h"

#include <omp.h>
#include <stdlib.h>
#include <string.h>

#define COUNT 96

static uint64_t digest;
static int owners[COUNT], visits[COUNT];

static void require(int holds, const char *what)
{
    if (!holds) {
        fprintf(stderr, "wrong: %s\n", what);
        abort();
    }
}

static void visit(long index)
{
    dither();
    owners[index] = omp_get_thread_num();
    visits[index]++;
}

static void hold(void)
{
    mix(&digest, (uint64_t)omp_get_thread_num());
    dither();
}

static void conclude(const char *name, int visits_each)
{
    for (int i = 0; i < COUNT; i++) {
        require(visits[i] == visits_each, name);
        mix(&digest, (uint64_t)owners[i]);
    }
    show(name, digest);
    digest = 0;
    memset(visits, 0, sizeof visits);
    memset(owners, 0, sizeof owners);
}

static void locks(void)
{
    omp_lock_t lock;
    omp_nest_lock_t nest;
    omp_init_lock(&lock);
    omp_init_nest_lock(&nest);
#pragma omp parallel for schedule(static)
    for (int i = 0; i < COUNT; i++) {
        dither();
#pragma omp critical
        hold();
    }
#pragma omp parallel for schedule(static)
    for (int i = 0; i < COUNT; i++) {
#pragma omp critical(named)
        hold();
        dither();
    }
    conclude("critical", 0);
#pragma omp parallel for schedule(static)
    for (int i = 0; i < COUNT; i++) {
        dither();
        if (i % 2)
            omp_set_lock(&lock);
        else if (!(owners[i] = omp_test_lock(&lock)))
            continue;
        hold();
        omp_unset_lock(&lock);
    }
#pragma omp parallel for schedule(static)
    for (int i = 0; i < COUNT; i++) {
        omp_set_nest_lock(&nest);
        require(omp_test_nest_lock(&nest) == 2, "depth");
        hold();
        omp_unset_nest_lock(&nest);
        omp_unset_nest_lock(&nest);
    }
    conclude("locks", 0);
}

// Two variables make GCC combine them under the runtime's lock.
static void reductions(void)
{
    for (int round = 0; round < 24; round++) {
        float sum = 0, other = 0;
#pragma omp parallel reduction(+ : sum, other)
        {
            const float parts[] = {1e8F, 1, -1e8F, 3};
            for (int i = 0; i < 4; i++)
                dither();
            sum += parts[omp_get_thread_num() % 4];
            other += 1;
        }
        mix(&digest, (uint64_t)(int64_t)(sum + other));
    }
    conclude("reductions", 0);
}

static void loops(void)
{
    long last = -1, next = 0;
#pragma omp parallel for schedule(monotonic : dynamic) lastprivate(last)
    for (int i = 0; i < COUNT; i++) {
        visit(i);
        last = i;
    }
    require(last == COUNT - 1, "lastprivate");
    conclude("monotonic", 1);
#pragma omp parallel for schedule(dynamic)
    for (int i = 0; i < COUNT; i++)
        visit(i);
    conclude("dynamic", 1);
#pragma omp parallel
    {
#pragma omp for schedule(guided, 2) nowait
        for (long i = COUNT / 2 - 1; i >= 0; i--)
            visit(i);
#pragma omp for schedule(runtime)
        for (unsigned long long i = COUNT / 2; i < COUNT + (unsigned long long)next; i++)
            visit((long)i);
    }
    conclude("guided", 1);
#pragma omp parallel
    {
        dither();
#pragma omp for schedule(dynamic, 2) ordered
        for (int i = 0; i < COUNT; i++) {
            visit(i);
#pragma omp ordered
            require(next++ == i, "ordered");
        }
    }
    conclude("ordered", 1);
}

static void singles(void)
{
#pragma omp parallel
    for (int i = 0; i < COUNT; i += 2) {
        dither();
#pragma omp single nowait
        visit(i);
        int copied = -1;
#pragma omp single copyprivate(copied)
        {
            visit(i + 1);
            copied = i;
        }
        require(copied == i, "copyprivate");
    }
    conclude("single", 1);
#pragma omp parallel
    for (int i = 0; i < COUNT; i += 2) {
        dither();
#pragma omp sections
        {
#pragma omp section
            visit(i);
#pragma omp section
            visit(i + 1);
        }
    }
    conclude("sections", 1);
}

static int descend(int from, int count)
{
    if (count == 1) {
        visit(from);
        return 1;
    }
    int left, right;
#pragma omp task shared(left)
    left = descend(from, count / 2);
#pragma omp task shared(right) if (count > 3)
    right = descend(from + count / 2, count - count / 2);
#pragma omp taskwait
    return left + right;
}

static void tasks(void)
{
#pragma omp parallel
#pragma omp master
    for (int i = 0; i < COUNT; i++) {
#pragma omp task untied
        {
            visit(i);
#pragma omp taskyield
#pragma omp critical
            mix(&digest, (uint64_t)i);
        }
    }
    conclude("tasks", 1);
#pragma omp parallel
#pragma omp single
    require(descend(0, COUNT) == COUNT, "taskwait");
    conclude("taskwait", 1);

    int chains[3] = {0, 1, 2};
#pragma omp parallel
#pragma omp single
    for (int i = 0; i < COUNT; i++) {
#pragma omp task depend(inout : chains[i % 3]) if (i % 16 != 15)
        {
            require(chains[i % 3] == i, "depend");
            visit(i);
            chains[i % 3] += 3;
        }
    }
    conclude("depend", 1);
}

static void task_loops(void)
{
    long last = -1, sum = 0, more = 0;
#pragma omp parallel
#pragma omp single
    {
#pragma omp taskloop grainsize(3) lastprivate(last)
        for (long i = 0; i < COUNT / 2; i++) {
            visit(i);
            last = i;
        }
        require(last == COUNT / 2 - 1 && visits[0], "taskloop");
#pragma omp taskloop num_tasks(7) nogroup
        for (long i = COUNT / 2; i < COUNT; i += 2) {
            visit(i);
            visit(i + 1);
        }
#pragma omp taskloop reduction(+ : sum)
        for (long i = 0; i < COUNT; i++)
            sum += i;
#pragma omp taskgroup task_reduction(+ : more)
        for (long i = 0; i < COUNT; i++) {
#pragma omp task in_reduction(+ : more)
            more += i;
        }
    }
    require(sum == COUNT * (COUNT - 1) / 2 && more == sum, "task reductions");
    conclude("taskloop", 1);
}

// The last task needs the first one's event, which the second fulfils.
static void detached(void)
{
    int ready = 0, gate = 0;
#pragma omp parallel
#pragma omp single
    {
        omp_event_handle_t event = 0;
#pragma omp task detach(event) depend(out : gate)
        gate = 1;
#pragma omp task
        {
            dither();
            ready = 1;
            omp_fulfill_event(event);
        }
#pragma omp task depend(in : gate)
        require(gate && ready, "detach");
    }
}

int main(void)
{
    omp_set_num_threads(4);
    omp_set_schedule(omp_sched_dynamic, 3);
    locks();
    reductions();
    loops();
    singles();
    tasks();
    task_loops();
    if (!getenv("LD_PRELOAD")) // libomp has no detached tasks for GCC
        detached();
    return 0;
}
