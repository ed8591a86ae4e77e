// The time of calls that were only added up: measured, and in one row.
#include "analysis/ranks.h"
#include "output/words.h"

static void assert_adds_up(const struct report *report)
{
    double flat_s = report->time.outside_s, paths_s = flat_s;
    VECTOR_EACH (row, &report->profile)
        flat_s += isnan(row->figures.self_s) ? 0 : row->figures.self_s;
    VECTOR_EACH (path, &report->paths)
        paths_s += path->self_s;
    assert_ns(flat_s, report->time.measured_s * 1e9);
    assert_ns(paths_s, report->time.measured_s * 1e9);
}

static void the_caller_gives_up_the_time_wherever_the_record_falls(void **state)
{
    (void)state;
    for (int has_traced_call = 0; has_traced_call <= 1; has_traced_call++) {
        STREAM(s);
        uint32_t halo = define_function(s, "halo"), work = define_function(s, "work");
        uint32_t send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "halo", 1);
        uint32_t other = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "work", 2);
        begin_rank(s, 1, 0, 1);
        enter(s, 0, halo);
        if (has_traced_call)
            call(s, 0, 0, send);
        leave(s, 1000);
        enter(s, 1000, work);
        call(s, 1000, 1050, other);
        PUT(s, 3000, CALLS, send, 7, 700);
        leave(s, 3000);
        end_thread(s, 3000);
        REPORT(report, s);
        struct figures figures = figures_of(&report, "MPI_Send");
        assert_int_equal(figures.calls, 8 + has_traced_call);
        assert_true(figures.calls_exact && figures.times_exact);
        assert_ns(figures.self_s, 750);
        assert_ns(figures_of(&report, "halo").self_s, 300);
        assert_ns(figures_of(&report, "halo").total_s, 1000);
        assert_true(figures_of(&report, "halo").times_exact);
        assert_ns(figures_of(&report, "work").self_s, 1950);
        assert_ns(report.time.states_s[STATE_SYNC], 750);
        assert_near(report.communication.balance.share, 0.25);
        assert_int_equal(report.communication.call_sites.count, 2);
        assert_int_equal(report.communication.call_sites.items[0].at.line, 1);
        assert_adds_up(&report);
    }
}

static void a_site_under_several_hosts_makes_their_times_estimates(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t a = define_function(s, "a"), b = define_function(s, "b");
    uint32_t send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "unprobed", 1);
    begin_rank(s, 1, 0, 1);
    for (uint64_t i = 0; i < 400; i++) {
        enter(s, 1000 * i, i % 4 ? a : b);
        call(s, 1000 * i, 1000 * i, send);
        leave(s, 1000 * i + 1000);
    }
    PUT(s, 400000, CALLS, send, 4000, 200000);
    end_thread(s, 400000);
    REPORT(report, s);
    assert_true(figures_of(&report, "MPI_Send").times_exact);
    assert_ns(figures_of(&report, "a").self_s, 150000);
    assert_ns(figures_of(&report, "b").self_s, 50000);
    assert_int_equal(figures_of(&report, "b").self_verdict.accuracy, ACCURACY_ESTIMATE);
    assert_true(figures_of(&report, "b").total_exact);
    VECTOR_EACH (path, &report.paths)
        assert_int_equal(path->self_verdict.accuracy, ACCURACY_ESTIMATE);
    assert_adds_up(&report);
}

// 300 functions call each other, which makes more paths than the tree can hold.
static void a_site_under_very_many_paths_is_still_shown_once(void **state)
{
    (void)state;
    enum {
        FUNCTIONS = 300
    };
    STREAM(s);
    for (uint32_t i = 1; i <= FUNCTIONS; i++)
        define_function(s, word_count(i).text);
    uint32_t send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "unprobed", 1);
    begin_rank(s, 1, 0, 1);
    uint64_t time = 0;
    for (uint32_t outer = 1; outer <= FUNCTIONS; outer++) {
        enter(s, time, outer);
        for (uint32_t inner = 1; inner <= FUNCTIONS; inner++) {
            enter(s, time, inner);
            call(s, time, time, send);
            leave(s, time += 100);
        }
        leave(s, time);
        PUT(s, time, CALLS, send, FUNCTIONS, UINT64_C(40) * FUNCTIONS);
    }
    end_thread(s, time);
    REPORT(report, s);
    assert_ns(report.time.states_s[STATE_SYNC], 0.4 * (double)time);
    struct figures last = figures_of(&report, "300");
    assert_true(fabs(last.self_s * 1e9 - 60 * FUNCTIONS) <= last.self_verdict.error_s * 1e9);
    assert_true(last.self_s * 1e9 < 80 * FUNCTIONS);
    assert_adds_up(&report);
}

static void an_inner_layer_takes_its_time_from_the_one_above(void **state)
{
    (void)state;
    for (int inner_first = 0; inner_first <= 1; inner_first++) {
        STREAM(s);
        uint32_t main = define_function(s, "main");
        uint32_t outer = define_call(s, "ARMCI_Put", MODEL_ARMCI, GROUP_RMA, "main", 1);
        uint32_t inner = define_call(s, "MPI_Put", MODEL_MPI, GROUP_RMA, "put", 2);
        begin_rank(s, 1, 0, 1);
        enter(s, 0, main);
        enter(s, 0, outer);
        call(s, 0, 6, inner);
        leave(s, 10);
        for (int i = 0; i <= 1; i++)
            if (i == inner_first)
                PUT(s, 2000, CALLS, outer, 99, 990);
            else
                PUT(s, 2000, CALLS, inner, 99, 594, true);
        leave(s, 2000);
        end_thread(s, 2000);
        REPORT(report, s);
        assert_ns(figures_of(&report, "ARMCI_Put").total_s, 1000);
        assert_ns(figures_of(&report, "ARMCI_Put").self_s, 400);
        assert_ns(figures_of(&report, "MPI_Put").self_s, 600);
        assert_ns(report.time.states_s[STATE_SYNC], 1000);
        assert_adds_up(&report);
    }
}

// `hot` is untraced, and half of its samples are in the call.
static void samples_in_a_summed_call_do_not_count_again(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t main = define_function(s, "main"), hot = define_function(s, "hot");
    uint32_t library = define_function(s, "copy");
    uint32_t send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "hot", 1);
    uint32_t process = begin_rank(s, 1, 0, 1);
    limit(s, (struct def_probe){process, hot, PROBE_COUNTED, .counted_ticks = 40000});
    enter(s, 0, main);
    for (uint64_t time = 1000; time <= 40000; time += 1000) {
        bool in_call = time / 1000 % 2;
        if (in_call) {
            PUT(s, time, SAMPLE_CALLER, send, true);
            PUT(s, time, SAMPLE_CALLER, hot, true);
        }
        PUT(s, time, SAMPLE, in_call ? library : hot, 0, 1000, 0, 1000, !in_call);
    }
    PUT(s, 40000, UNTRACED, hot, 0, 500);
    PUT(s, 40000, CALLS, send, 500, 21000);
    leave(s, 40000);
    end_thread(s, 40000);
    REPORT(report, s);
    assert_ns(figures_of(&report, "MPI_Send").total_s, 21000);
    assert_true(figures_of(&report, "MPI_Send").times_exact);
    assert_ns(figures_of(&report, "hot").self_s, 19000);
    assert_ns(figures_of(&report, "hot").total_s, 40000);
    assert_ns(figures_of(&report, "main").self_s, 0);
    assert_adds_up(&report);
}

// The call takes half of the time, in a window of 10 us and in the gap of 30 us after it.
static void a_gap_is_timed_by_samples_or_else_by_its_window(void **state)
{
    (void)state;
    for (int sampled = 0; sampled <= 1; sampled++) {
        STREAM(s);
        uint32_t main = define_function(s, "main");
        uint32_t send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "main", 1);
        uint32_t process = begin_rank(s, 1, 0, 1);
        limit(s, (struct def_probe){process, send, PROBE_TURNS, .turns_ticks = 40000,
                                    .window_ticks = 10000, .windows = 4, .unseen_calls = 300});
        enter(s, 0, main);
        PUT(s, 0, HOOKS_IN, GROUP_MESSAGE);
        for (uint64_t time = 1000; time <= 40000; time += 1000) {
            bool in_call = time / 1000 % 2;
            if (sampled)
                PUT(s, time, SAMPLE, in_call ? send : main, 0, 1000, 0, 1000, in_call);
            if (time == 10000) {
                PUT(s, time, CALLS, send, 100, 5000);
                PUT(s, time, HOOKS_OUT, GROUP_MESSAGE, 0);
            }
        }
        PUT(s, 40000, HOOKS_OUT, GROUP_MESSAGE, 3000000);
        leave(s, 40000);
        end_thread(s, 40000);
        REPORT(report, s);
        const struct balance_row *balance = &report.communication.balance;
        assert_true(fabs(balance->share - 0.5) < 0.1);
        assert_int_equal(balance->verdict.accuracy, ACCURACY_ESTIMATE);
        struct figures figures = figures_of(&report, "MPI_Send");
        assert_ns(figures.self_s, sampled ? balance->communication_s * 1e9 : 5000);
        assert_int_equal(figures.self_verdict.accuracy,
                         sampled ? ACCURACY_ESTIMATE : ACCURACY_AT_LEAST);
        assert_int_equal(figures_of(&report, "main").self_verdict.accuracy,
                         sampled ? ACCURACY_ESTIMATE : ACCURACY_AT_MOST);
        assert_adds_up(&report);
    }
}

static void a_polling_loop_is_listed_and_is_waiting(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t main = define_function(s, "main"), brief = define_function(s, "brief");
    uint32_t test = define_call(s, "MPI_Test", MODEL_MPI, GROUP_MESSAGE, "unprobed", 9);
    begin_rank(s, 1, 0, 1);
    enter(s, 0, main);
    enter(s, 1000, brief);
    PUT(s, 1010, CALLS, test, 50, 800, false, 900, 20);
    leave(s, 1020);
    PUT(s, 2000, CALLS, test, 5, 80, false, 100, 0);
    leave(s, 2000);
    end_thread(s, 2000);
    REPORT(report, s);
    const struct polling_row *row = report.communication.polling.items;
    assert_true(row->loops == 2 && row->polls == 55 && row->exact);
    assert_ns(row->loops_s, 1000);
    assert_ns(row->longest_s, 900);
    assert_ns(report.time.states_s[STATE_SYNC], 880);
    assert_ns(figures_of(&report, "brief").self_s, 20);
    assert_int_equal(figures_of(&report, "main").self_verdict.accuracy, ACCURACY_ESTIMATE);
    assert_adds_up(&report);
}

static void time_that_no_host_has_given_yet_puts_the_others_in_doubt(void **state)
{
    (void)state;
    STREAM(s);
    uint32_t work = define_function(s, "work");
    uint32_t send = define_call(s, "MPI_Send", MODEL_MPI, GROUP_MESSAGE, "unprobed", 1);
    begin_rank(s, 1, 0, 1);
    enter(s, 0, work);
    PUT(s, 1000, CALLS, send, 10, 400);
    REPORT(report, s); // of a thread that is still alive
    assert_ns(report.time.states_s[STATE_SYNC], 400);
    assert_ns(figures_of(&report, "work").self_verdict.error_s, 400);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_caller_gives_up_the_time_wherever_the_record_falls),
        cmocka_unit_test(a_site_under_several_hosts_makes_their_times_estimates),
        cmocka_unit_test(a_site_under_very_many_paths_is_still_shown_once),
        cmocka_unit_test(an_inner_layer_takes_its_time_from_the_one_above),
        cmocka_unit_test(samples_in_a_summed_call_do_not_count_again),
        cmocka_unit_test(a_gap_is_timed_by_samples_or_else_by_its_window),
        cmocka_unit_test(a_polling_loop_is_listed_and_is_waiting),
        cmocka_unit_test(time_that_no_host_has_given_yet_puts_the_others_in_doubt),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
