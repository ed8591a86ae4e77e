// The agent is no library, so its source is included, over stand-ins for what it needs.
#include "agent/handles.c" // NOLINT(bugprone-suspicious-include)

#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

enum {
    ROUNDS = 2000000,
    READS = 8,
};

static struct handles table;

void *heap_take(size_t bytes)
{
    static struct handle_entry entries[2];
    static size_t taken;
    return bytes == sizeof *entries && taken < 2 ? &entries[taken++] : NULL;
}

void spin_wait(spin_lock *taken)
{
    while (atomic_exchange(taken, 1))
        sched_yield();
}

// Returns how often its handle had a value that it should not have had.
static void *come_and_go(void *handle)
{
    uintptr_t wrong = 0;
    for (int round = 0; round < ROUNDS; round++) {
        handles_put(&table, (uintptr_t)handle, handle);
        wrong += handles_get(&table, (uintptr_t)handle) != handle;
        handles_put(&table, (uintptr_t)handle, NULL);
        for (int i = 0; i < READS; i++)
            wrong += handles_get(&table, (uintptr_t)handle) != NULL;
    }
    return (void *)wrong;
}

static void a_forgotten_handle_never_has_the_value_of_its_entrys_next_user(void **state)
{
    (void)state;
    uintptr_t other = 2;
    while (hash_bits(other, HANDLES_BITS) != hash_bits(1, HANDLES_BITS))
        other++;
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, come_and_go, (void *)other), 0);
    void *wrong = come_and_go((void *)1), *wrong_there = NULL;
    pthread_join(thread, &wrong_there);
    assert_null(wrong);
    assert_null(wrong_there);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_forgotten_handle_never_has_the_value_of_its_entrys_next_user),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
