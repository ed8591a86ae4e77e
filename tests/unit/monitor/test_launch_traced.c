// The monitor is both the command's parent and, for moments, its tracer.
#include "monitor/launch.h"

#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

static void a_tracing_stop_is_no_end_and_is_left_for_the_tracer(void **state)
{
    (void)state;
    int pid = fork(), status;
    assert_true(pid >= 0);
    if (!pid)
        _exit((int)sleep(60));
    struct launch launch = {.pid = pid};
    siginfo_t stop = {0}, again = {0};
    bool is_traced = !ptrace(PTRACE_SEIZE, pid, 0, 0) && !ptrace(PTRACE_INTERRUPT, pid, 0, 0) &&
                     !waitid(P_PID, (id_t)pid, &stop, WSTOPPED | WNOWAIT);
    bool has_ended = launch_has_ended(&launch) || launch_reap(&launch, &status);
    waitid(P_PID, (id_t)pid, &again, WSTOPPED | WNOWAIT | WNOHANG);
    kill(pid, SIGKILL);
    waitid(P_PID, (id_t)pid, &stop, WEXITED | WNOWAIT);
    if (!is_traced)
        skip();
    assert_false(has_ended);
    assert_int_equal(again.si_pid, pid);
    assert_true(launch_reap(&launch, &status));
    assert_true(WIFSIGNALED(status));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tracing_stop_is_no_end_and_is_left_for_the_tracer)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
