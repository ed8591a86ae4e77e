// what: thousands of short threads, joined and detached, then hundreds alive at once, then C11's
// build: gcc -O2 {src} -o {exe} -pthread
// calls: brief=4000 patient=500 standard=10 leaf=45100
// exit: 0
#include "case.h"

#include <pthread.h>
#include <semaphore.h>
#include <threads.h>

static _Atomic long total;
static pthread_barrier_t all_alive;
static sem_t done;

FN void leaf(void)
{
    total++;
}

static void work(void)
{
    for (int i = 0; i < 10; i++)
        leaf();
}

FN void *brief(void *unused)
{
    work();
    sem_post(&done);
    return unused;
}

FN void *patient(void *unused)
{
    work();
    pthread_barrier_wait(&all_alive);
    return unused;
}

FN int standard(void *unused)
{
    work();
    return unused != NULL;
}

int main(void)
{
    pthread_t threads[500];
    sem_init(&done, 0, 0);
    for (int batch = 0; batch < 200; batch++) {
        for (int i = 0; i < 20; i++)
            CHECK(!pthread_create(&threads[i], NULL, brief, NULL));
        for (int i = 0; i < 20; i++) {
            CHECK(!(i % 2 ? pthread_detach(threads[i]) : pthread_join(threads[i], NULL)));
            sem_wait(&done);
        }
    }
    pthread_barrier_init(&all_alive, NULL, COUNT(threads));
    for (int i = 0; i < COUNT(threads); i++)
        CHECK(!pthread_create(&threads[i], NULL, patient, NULL));
    for (int i = 0; i < COUNT(threads); i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 10; i++) {
        thrd_t thread;
        CHECK(thrd_create(&thread, standard, NULL) == thrd_success);
        thrd_join(thread, NULL);
    }
    printf("total=%ld\n", total);
    return total != 45100;
}
