// what: threads are cancelled inside blocking calls, and run their destructors and clean-up
//   handlers; the one that waited on a condition holds its mutex again
// build: g++ -O2 {src} -o {exe} -pthread
// build: clang++ -O2 {src} -o {exe} -pthread
// calls: worker=60 block=60 on_cleanup=60 on_destroy=60 release_mutex=10
// exit: 0
#include "case.h"

#include <atomic>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>

enum Blocker {
    READ,
    POLL,
    SLEEP,
    SEMAPHORE,
    CONDITION,
    JOIN,
    BLOCKERS
};

static std::atomic<int> cleaned, destroyed;
static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static sem_t started, empty;
static pthread_t main_thread;
static int silent_pipe[2];

FN void on_cleanup(void *)
{
    cleaned++;
}

FN void on_destroy()
{
    destroyed++;
}

FN void release_mutex(void *)
{
    CHECK(!pthread_mutex_unlock(&mutex));
}

static void wait_on_condition()
{
    pthread_mutex_lock(&mutex);
    pthread_cleanup_push(release_mutex, nullptr);
    for (;;)
        pthread_cond_wait(&never, &mutex);
    pthread_cleanup_pop(0);
}

FN void block(int blocker)
{
    struct Guard {
        ~Guard()
        {
            on_destroy();
        }
    } guard;

    char byte;
    pollfd input = {silent_pipe[0], POLLIN, 0};
    sem_post(&started);
    if (blocker == READ)
        CHECK(read(silent_pipe[0], &byte, 1) == 1);
    else if (blocker == POLL)
        poll(&input, 1, -1);
    else if (blocker == SLEEP)
        sleep(1000);
    else if (blocker == SEMAPHORE)
        sem_wait(&empty);
    else if (blocker == CONDITION)
        wait_on_condition();
    else
        pthread_join(main_thread, nullptr);
}

FN void *worker(void *blocker)
{
    pthread_cleanup_push(on_cleanup, nullptr);
    block(*static_cast<int *>(blocker));
    pthread_cleanup_pop(0);
    return nullptr;
}

int main()
{
    main_thread = pthread_self();
    CHECK(!pipe(silent_pipe) && !sem_init(&started, 0, 0) && !sem_init(&empty, 0, 0));
    for (int round = 0; round < 10; round++) {
        for (int blocker = 0; blocker < BLOCKERS; blocker++) {
            pthread_t thread;
            void *result;
            CHECK(!pthread_create(&thread, nullptr, worker, &blocker));
            sem_wait(&started);
            if (round % 2) // otherwise the request may come before the thread blocks
                usleep(1000);
            pthread_cancel(thread);
            CHECK(!pthread_join(thread, &result) && result == PTHREAD_CANCELED);
        }
    }
    printf("cleaned=%d destroyed=%d\n", cleaned.load(), destroyed.load());
    return !(cleaned == 60 && destroyed == 60);
}
