// Tasks of every form, whose data must arrive as they would without Weft.
#include "check.h"

#include <cstdint>
#include <omp.h>
#include <string>

int size = 40;

struct Copied {
    static int live;
    std::string text;
    const Copied *self = this; // a copy made by memcpy would point at the original

    explicit Copied(const char *initial) : text(initial)
    {
        __atomic_fetch_add(&live, 1, __ATOMIC_RELAXED);
    }
    Copied(const Copied &other) : Copied(other.text.c_str())
    {
    }
    ~Copied()
    {
        __atomic_fetch_sub(&live, 1, __ATOMIC_RELAXED);
    }
};
int Copied::live;

static void add(long *sum, long value)
{
    __atomic_fetch_add(sum, value, __ATOMIC_RELAXED);
}

CASE scalars()
{
    long sum = 0;
    for (int i = 0; i < size; i++) {
        double half = i / 2.0;
#pragma omp task shared(sum) if (i % 2) final(i % 3 == 0)
        add(&sum, i + (long)(2 * half));
    }
#pragma omp taskwait
    CHECK(sum == 1560);
}

CASE objects()
{
    Copied word("word");
    for (int i = 0; i < 6; i++) {
#pragma omp task firstprivate(word) if (i % 2)
        CHECK(word.self == &word && word.text == "word");
    }
#pragma omp taskwait
}

struct alignas(128) Aligned {
    long values[3];
};

#ifdef __clang__
#define ALIGNMENT 8 // all that libomp gives
#else
#define ALIGNMENT 128
#endif

CASE aligned()
{
    Aligned block = {{1, 2, 3}};
    for (int i = 0; i < 6; i++) {
#pragma omp task firstprivate(block) if (i % 2)
        {
            volatile uintptr_t address = (uintptr_t)&block;
            CHECK(block.values[2] == 3 && address % ALIGNMENT == 0);
        }
    }
#pragma omp taskwait
}

CASE untied()
{
    long sum = 0;
    for (int i = 0; i < size; i++) {
#pragma omp task untied shared(sum)
        {
            add(&sum, 1);
#pragma omp taskyield
            add(&sum, 1);
        }
    }
#pragma omp taskwait
    CHECK(sum == 80);
}

CASE chained()
{
    long value = 0, other = 0;
    for (int i = 0; i < 10; i++) {
#pragma omp task shared(value) depend(inout : value) depend(in : other)
        CHECK(value++ == i);
    }
#pragma omp taskwait depend(in : value)
    CHECK(value == 10 && other == 0);
#pragma omp taskwait
}

// GCC lists these in its longer format.
CASE exclusive()
{
    long value = 0, other = 1;
    for (int i = 0; i < 10; i++) {
#pragma omp task shared(value, other) depend(mutexinoutset : value) depend(in : other)
        value += other;
    }
#pragma omp taskwait
    CHECK(value == 10);
}

CASE grouped()
{
    long sum = 0;
#pragma omp taskgroup task_reduction(+ : sum)
    for (int i = 0; i < 8; i++) {
#pragma omp task in_reduction(+ : sum)
        sum += i;
    }
    CHECK(sum == 28);
}

CASE looped()
{
    long sum = 0;
#pragma omp taskloop num_tasks(5) shared(sum)
    for (unsigned i = 0; i < (unsigned)size; i++)
        add(&sum, i);
    CHECK(sum == 780);
}

CASE looped_objects(bool deferred)
{
    Copied word("word");
    long sum = 0;
    unsigned long long first = 1ULL << 63, end = first + size;
#pragma omp taskloop num_tasks(4) firstprivate(word) shared(sum) if (deferred)
    for (unsigned long long i = first; i < end; i++)
        add(&sum, word.self == &word ? (long)(i - first) : 0);
    CHECK(sum == 780);
}

CASE looped_reduction()
{
    long sum = 0;
#pragma omp taskloop num_tasks(4) reduction(+ : sum)
    for (unsigned i = 0; i < (unsigned)size; i++)
        sum += i;
    CHECK(sum == 780);
}

CASE region_reduction()
{
    long sum = 0;
#pragma omp parallel reduction(task, + : sum)
    {
#pragma omp task in_reduction(+ : sum)
        sum += 2;
    }
    CHECK(sum == 6);
}

CASE loop_reduction()
{
    long sum = 0;
#pragma omp parallel
    {
#pragma omp for reduction(task, + : sum) schedule(dynamic)
        for (int i = 0; i < 6; i++) {
#pragma omp task in_reduction(+ : sum)
            sum += i;
        }
    }
    CHECK(sum == 15);
}

CASE detached()
{
    long sum = 0;
    Copied word("word");
    omp_event_handle_t plain = {}, with_object = {};
#pragma omp task detach(plain) shared(sum)
    {
        add(&sum, 1);
        omp_fulfill_event(plain);
    }
#pragma omp task detach(with_object) shared(sum) firstprivate(word)
    {
        add(&sum, (long)word.text.size());
        omp_fulfill_event(with_object);
    }
#pragma omp taskwait
    CHECK(sum == 5);
}

CASE depend_objects()
{
    long value = 0;
    omp_depend_t object;
#pragma omp depobj(object) depend(inout : value)
    for (int i = 0; i < 4; i++) {
#pragma omp task shared(value) depend(depobj : object)
        CHECK(value++ == i);
    }
#pragma omp taskwait
#pragma omp depobj(object) destroy
}

// The second task is waiting when the first cancels the group.
CASE discarded()
{
    long ran = 0, order = 0;
#pragma omp taskgroup
    {
#pragma omp task depend(out : order)
        {
            spin_s(0.002);
#pragma omp cancel taskgroup
        }
#pragma omp task depend(in : order) shared(ran)
        ran++;
    }
    CHECK(ran == order);
}

// With an argument, it leaves out what libomp cannot do for GCC's code.
int main(int count, char **)
{
    bool native = count == 1;
    omp_set_num_threads(3);
#pragma omp parallel
#pragma omp single
    {
        scalars(), untied(), chained(), exclusive(), grouped();
        looped(), looped_reduction(), discarded();
        if (native) {
            objects(), aligned(), looped_objects(true), looped_objects(false);
            detached(), depend_objects();
        }
    }
    region_reduction(), loop_reduction();
    CHECK(Copied::live == 0);
    puts("ok");
    return 0;
}
