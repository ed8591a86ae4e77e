// Two inversions and two scoped_locks that are none; or, given an argument, a recursive mutex.
#include <mutex>
#include <pthread.h>

static std::mutex a, b, c, d, e, f;

#define NEST(outer, inner)                               \
    static void *outer##_then_##inner(void *nothing)     \
    {                                                    \
        const std::lock_guard<std::mutex> first(outer);  \
        const std::lock_guard<std::mutex> second(inner); \
        return nothing;                                  \
    }

NEST(a, b)
NEST(b, a)
NEST(c, d)
NEST(d, c)

static void *e_with_f(void *nothing)
{
    const std::scoped_lock both(e, f);
    return nothing;
}

static void *f_with_e(void *nothing)
{
    const std::scoped_lock both(f, e);
    return nothing;
}

int main(int argc, char ** /*argv*/)
{
    if (argc > 1) {
        static pthread_mutex_t recursive = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
        pthread_mutex_lock(&recursive);
        pthread_mutex_lock(&recursive);
        pthread_mutex_unlock(&recursive);
        return pthread_mutex_unlock(&recursive);
    }
    for (auto *body : {a_then_b, b_then_a, c_then_d, d_then_c, e_with_f, f_with_e}) {
        pthread_t thread;
        if (pthread_create(&thread, nullptr, body, nullptr) || pthread_join(thread, nullptr))
            return 1;
    }
}
