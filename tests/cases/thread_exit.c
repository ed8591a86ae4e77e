// what: threads end by pthread_exit inside nested calls; so does the main thread, and the last
//   thread to end runs the exit handlers
// build: gcc -O2 {src} -o {exe} -pthread
// build: gcc -O2 -fexceptions {src} -o {exe} -pthread
// calls: descend=44 on_cleanup=44 survivor=1 leaf=1000 report=1
// exit: 0
#include "case.h"

#include <pthread.h>
#include <stdlib.h>

static volatile long cleaned, total;
static pthread_t main_thread;

FN void on_cleanup(void *unused)
{
    (void)unused;
    cleaned++;
}

static void (*volatile descend_again)(int);

FN void descend(int depth)
{
    pthread_cleanup_push(on_cleanup, NULL);
    if (!depth)
        pthread_exit(&main_thread);
    descend_again(depth - 1);
    pthread_cleanup_pop(0);
}

static void *worker(void *unused)
{
    descend(3);
    return unused;
}

FN void leaf(void)
{
    total++;
}

FN void *survivor(void *unused)
{
    CHECK(!pthread_join(main_thread, NULL));
    for (int i = 0; i < 1000; i++)
        leaf();
    return unused;
}

FN void report(void)
{
    CHECK(cleaned == 44 && total == 1000);
    puts("the last thread has ended");
}

int main(void)
{
    pthread_t thread;
    main_thread = pthread_self();
    descend_again = descend;
    atexit(report);
    for (int i = 0; i < 10; i++) {
        void *result;
        CHECK(!pthread_create(&thread, NULL, worker, NULL));
        CHECK(!pthread_join(thread, &result) && result == &main_thread);
    }
    CHECK(!pthread_create(&thread, NULL, survivor, NULL));
    descend(3);
    return 1;
}
