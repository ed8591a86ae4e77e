// Threads pay for the monitor's CPU time with their waits, whenever those are read.
#include "monitor/state.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

#define WORK_NS 2e6

struct world { // a tick is a nanosecond
    struct monitor monitor;
    struct process process;
    struct stream stream;
};

static int set_up(void **state)
{
    struct world *world = *state = NEW(struct world);
    world->monitor.governor.ticks_per_ns = 1;
    world->stream.process = &world->process;
    world->stream.tid = 1;
    vector_push(&world->process.streams, &world->stream);
    vector_push(&world->monitor.living, &world->process);
    ledger_start(&world->monitor);
    uint64_t until = clock_ns(CLOCK_PROCESS_CPUTIME_ID) + (uint64_t)WORK_NS;
    while (clock_ns(CLOCK_PROCESS_CPUTIME_ID) < until)
        ;
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;
    vector_fini(&world->process.streams);
    vector_fini(&world->monitor.living);
    free(world);
    return 0;
}

static uint64_t charged(const struct world *world)
{
    return whole_number(world->stream.ledger.fresh[COST_MONITOR]);
}

static void test_a_wait_pays_for_work_in_its_own_interval_and_no_later_one(void **state)
{
    struct world *world = *state;
    ledger_charge_wait(&world->monitor, &world->stream, 1e12);
    ledger_close(&world->monitor, 1);
    uint64_t paid = charged(world);
    assert_in_range(paid, (uint64_t)WORK_NS, clock_ns(CLOCK_PROCESS_CPUTIME_ID));
    ledger_close(&world->monitor, 2);
    assert_int_equal(charged(world), paid);
}

static void test_a_thread_that_is_gone_waited_as_it_did_before(void **state)
{
    struct world *world = *state;
    ledger_close(&world->monitor, 1);
    world->stream.sampler = (struct sampler){.seen_at = 1000, .wait_share = 0.25};
    world->stream.stack.time = 5000;
    for (int i = 0; i < 2; i++) {
        sampler_charge_last_wait(&world->monitor, &world->stream);
        assert_int_equal(charged(world), 1000);
    }
}

// Zero where the kernel keeps no such figure.
static uint64_t wait_ns_of(int pid)
{
    char text[96] = "";
    snprintf(text, sizeof text, "/proc/%d/schedstat", pid);
    FILE *file = fopen(text, "re");
    if (!file)
        return 0;
    const char *space = fgets(text, sizeof text, file) ? strchr(text, ' ') : NULL;
    fclose(file);
    return space ? strtoull(space, NULL, 10) : 0;
}

static void test_a_main_thread_is_read_once_it_has_ended(void **state)
{
    struct world *world = *state;
    int pid = fork();
    if (!pid)
        _exit(0);
    assert_int_equal(waitid(P_PID, (id_t)pid, &(siginfo_t){0}, WEXITED | WNOWAIT), 0);
    world->process.pid = pid;
    world->stream.tid = (uint32_t)pid;
    uint64_t least = wait_ns_of(pid);
    for (int i = 0; i < 2; i++)
        sampler_charge_last_wait(&world->monitor, &world->stream);
    uint64_t most = wait_ns_of(pid);
    waitpid(pid, NULL, 0);
    if (!least)
        skip();
    assert_in_range(charged(world), least < (uint64_t)WORK_NS ? least : (uint64_t)WORK_NS, most);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_wait_pays_for_work_in_its_own_interval_and_no_later_one),
        TEST(test_a_thread_that_is_gone_waited_as_it_did_before),
        TEST(test_a_main_thread_is_read_once_it_has_ended),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
