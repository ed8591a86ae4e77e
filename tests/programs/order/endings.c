// Ends badly if its second thread is the faster. Usage: endings HOW [FIRST-IS-LATE] [DETOUR]
//
// Being late stands for the luck of one run, so a replay without it must end in the same way.
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static pthread_mutex_t left = PTHREAD_MUTEX_INITIALIZER, right = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static const char *how, *detour;
static atomic_int first_has_left, second_has_won;
static int first_is_late, value, *volatile pointer = &value;
static volatile long turns;

static int is(const char *text, const char *word)
{
    return strcmp(text, word) == 0;
}

static void await_if_late(const atomic_int *flag)
{
    while (first_is_late && !*flag)
        usleep(1000);
}

static void *first(void *unused)
{
    if (is(how, "deadlock")) {
        pthread_mutex_lock(&left);
        first_has_left = 1;
        await_if_late(&second_has_won);
        pthread_mutex_lock(&right); // first's second lock
        pthread_mutex_unlock(&right);
        pthread_mutex_unlock(&left);
        return unused;
    }
    await_if_late(&second_has_won);
    pthread_mutex_lock(&left); // first's lock
    if (is(how, "lost"))
        pthread_cond_wait(&condition, &left); // the wait
    else if (is(how, "crash"))
        *pointer = 1;
    pthread_mutex_unlock(&left);
    return unused;
}

static void *second(void *unused)
{
    usleep(50000);
    while (is(detour, "sleep"))
        pause();
    if (is(detour, "try"))
        return pthread_mutex_trylock(&right) ? NULL : unused; // the try
    if (is(detour, "elsewhere"))
        pthread_mutex_lock(&right); // the other lock
    if (is(detour, "exit"))
        exit(0);
    if (is(how, "deadlock")) {
        await_if_late(&first_has_left);
        pthread_mutex_lock(&right);
        second_has_won = 1;
    }
    pthread_mutex_lock(&left); // second's lock
    pointer = NULL;
    pthread_cond_signal(&condition);
    pthread_mutex_unlock(&left);
    if (is(how, "deadlock"))
        pthread_mutex_unlock(&right);
    return unused;
}

__attribute__((noinline)) static void count(long limit)
{
    while (turns < limit) {
        pthread_mutex_lock(&left);
        turns++;
        pthread_mutex_unlock(&left);
    }
}

int main(int argc, char **argv)
{
    how = argv[1];
    first_is_late = argc > 2 ? (int)strtol(argv[2], NULL, 10) : 0;
    detour = argc > 3 ? argv[3] : "";
    pthread_t threads[2];
    count(is(detour, "warm") ? 3 : 0);
    pthread_create(&threads[0], NULL, first, NULL);
    if (is(how, "count")) {
        pthread_join(threads[0], NULL);
        count(300000); // more events than a ring holds
        return 0;
    }
    pthread_create(&threads[1], NULL, second, NULL);
    pthread_join(threads[1], NULL);
    second_has_won = 1;
    pthread_join(threads[0], NULL);
    for (int letter; is(how, "copy") && (letter = getchar()) != EOF;)
        putchar(letter);
    return is(how, "copy") ? 7 : 0;
}
