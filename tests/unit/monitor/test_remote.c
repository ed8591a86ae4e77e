#include "monitor/procfs.h"
#include "monitor/remote.h"
#include "monitor/ticket.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#define WORDS(...) ((char *[]){__VA_ARGS__, NULL})
#define MCA "-mca", "ess", "\"env\"", "-mca", "ess_base_vpid", "1"

static const struct remote_join join = {"WEFT", "TICKET", true};

// The new words with `|` after each, and @ for all from the shell's name to the ticket.
static void expect(enum remote_style style, char **words, const char *expected)
{
    WEFT_SCOPED(buffer_fini) struct buffer out = {0};
    assert_int_equal(remote_rewrite(style, words, join, &out), REMOTE_REWRITTEN);
    VECTOR_EACH (byte, &out)
        *byte = *byte ? *byte : '|';
    vector_push(&out, '\0');
    for (char *from; (from = strstr((char *)out.items, "/bin/sh"));) {
        const char *rest = strstr(from, "TICKET") + strlen("TICKET");
        rest += *rest == '\'';
        *from = '@';
        memmove(from + 1, rest, strlen(rest) + 1);
    }
    assert_string_equal(out.items, expected);
}

static enum remote_outcome outcome_of(enum remote_style style, char **words)
{
    WEFT_SCOPED(buffer_fini) struct buffer out = {0};
    return remote_rewrite(style, words, join, &out);
}

static void expect_line(char *line, const char *expected)
{
    WEFT_SCOPED(memory_drop)
    char *whole = memory_printf("ssh|b|%s|-mca|ess|\"env\"|-mca|ess_base_vpid|1|", expected);
    expect(REMOTE_ORTE, WORDS("ssh", "b", line, MCA), whole);
}

static void weft_goes_before_the_last_command_of_open_mpis_line(void **state)
{
    (void)state;
    expect_line(" orted", " @ orted");
    expect_line("  PATH=/o/bin:$PATH ; export PATH ; L=${L:-} ;   /o/bin/orted",
                "  PATH=/o/bin:$PATH ; export PATH ; L=${L:-} ;   @ /o/bin/orted");
    expect_line("valgrind -q orted", "@ valgrind -q orted");
    expect_line(". env.sh&& A='x; y' exec orted", ". env.sh&& A='x; y' exec @ orted");
    assert_int_equal(outcome_of(REMOTE_ORTE, WORDS("ssh", "b", "a | orted", MCA)), REMOTE_OBSCURE);
    assert_int_equal(outcome_of(REMOTE_ORTE, WORDS("ssh", "b", "(a; orted)", MCA)), REMOTE_OBSCURE);
    assert_int_equal(outcome_of(REMOTE_ORTE, WORDS("./app", "an orted")), REMOTE_LOCAL);
}

static void only_a_remote_proxy_of_hydras_is_changed(void **state)
{
    (void)state;
    expect(REMOTE_HYDRA, WORDS("ssh", "-x", "b", "\"/hydra_pmi_proxy\"", "--control-port", "a:1"),
           "ssh|-x|b|@ \"/hydra_pmi_proxy\"|--control-port|a:1|");
    assert_int_equal(outcome_of(REMOTE_HYDRA, WORDS("/p", "--control-port", "a:1")), REMOTE_LOCAL);
}

static void a_ranks_own_arguments_are_left_alone(void **state)
{
    (void)state;
    assert_int_equal(outcome_of(REMOTE_HYDRA, WORDS("app", "-t", "\"a\"", "--control-port", "9")),
                     REMOTE_LOCAL);
    assert_int_equal(outcome_of(REMOTE_ORTE, WORDS("grep", "-e", "a b", "-e", "ess_base_vpid")),
                     REMOTE_LOCAL);
}

static void weft_goes_after_sruns_options(void **state)
{
    (void)state;
    expect(REMOTE_SRUN, WORDS("srun", "-n", "2", "-lN2", "-ln", "2", "app", "-n", "3"),
           "srun|-n|2|-lN2|-ln|2|@|app|-n|3|");
    expect(REMOTE_SRUN, WORDS("srun", "--mem", "1G", "--time=1", "--exclusive", "app"),
           "srun|--mem|1G|--time=1|--exclusive|@|app|");
    expect(REMOTE_SRUN, WORDS("srun", "-koff", "app"), "srun|-koff|@|app|");
    expect(REMOTE_SRUN, WORDS("srun", "--new", "--", "app"), "srun|--new|--|@|app|");
    expect(REMOTE_SRUN, WORDS("srun", "-n1", "a", ":", "-n2", ":", "-n3", "b"),
           "srun|-n1|@|a|:|-n2|:|-n3|@|b|");
    assert_int_equal(outcome_of(REMOTE_SRUN, WORDS("srun", "--new", "a", "b")), REMOTE_OBSCURE);
    assert_int_equal(outcome_of(REMOTE_SRUN, WORDS("srun", "--bcast=/x", "a")), REMOTE_OBSCURE);
    assert_int_equal(outcome_of(REMOTE_SRUN, WORDS("srun", "--version")), REMOTE_LOCAL);
    assert_int_equal(outcome_of(REMOTE_SRUN, WORDS("srun", "/x/weft", "run")), REMOTE_LOCAL);
}

static void a_new_slurm_job_keeps_the_name_of_its_command(void **state)
{
    (void)state;
    WEFT_SCOPED(buffer_fini) struct buffer out = {0};
    remote_rewrite(REMOTE_SRUN, WORDS("srun", "/x/app"), (struct remote_join){"W", "T", false},
                   &out);
    assert_string_equal(out.items + sizeof "srun", "--job-name=app");
    out.count = 0;
    remote_rewrite(REMOTE_SRUN, WORDS("srun", "-Jmine", "app"),
                   (struct remote_join){"W", "T", false}, &out);
    assert_string_equal(out.items + sizeof "srun" + sizeof "-Jmine", "/bin/sh");
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return *seed >> 33;
}

static void options_and_tickets_come_back_as_they_were(void **state)
{
    (void)state;
    static struct monitor_options sent, got;
    struct weft_error err;
    for (uint64_t round = 0, seed = 1; round < 200; round++) {
        sent = (struct monitor_options){
            .max_bytes = next_random(&seed) << 20,
            .budget_ppm = (uint32_t)next_random(&seed),
            .paused = round & 1,
            .profile_only = round & 2,
            .measure_launchers = round & 4,
            .counters = {.count = 2, .items = {{.name = "cycles:u"}, {.name = "cs"}}}};
        char glob[16] = "@";
        for (size_t i = 1; i < round % sizeof glob; i++)
            glob[i] = (char)(1 + next_random(&seed) % 255);
        patterns_add_glob(round & 8 ? &sent.choice.include : &sent.choice.exclude, glob);
        WEFT_SCOPED(buffer_fini) struct buffer bytes = {0};
        options_encode(&sent, &bytes);

        WEFT_SCOPED(memory_drop) char *counters = NULL;
        size_t cut = next_random(&seed) % bytes.count;
        assert_false(options_decode(cursor_over(bytes.items, cut), &got, &counters, &err));
        choice_fini(&got.choice);
        assert_true(options_decode(cursor_over(bytes.items, bytes.count), &got, &counters, &err));
        assert_string_equal(counters, "cycles:u,cs");
        assert_true(got.max_bytes == sent.max_bytes && got.budget_ppm == sent.budget_ppm &&
                    got.paused == sent.paused && got.profile_only == sent.profile_only &&
                    got.measure_launchers == sent.measure_launchers);
        assert_string_equal((round & 8 ? got.choice.include : got.choice.exclude).items->text,
                            glob);
        choice_fini(&sent.choice);
        choice_fini(&got.choice);

        WEFT_SCOPED(memory_drop) char *roll = memory_printf("/a,%s", glob);
        struct ticket ticket = {{(uint32_t)round % 3, seed, sent.max_bytes}, roll}, parsed;
        WEFT_SCOPED(memory_drop) char *text = ticket_format(&ticket);
        assert_true(ticket_parse(text, &parsed, &err));
        assert_true(parsed.origin.launcher == round % 3 && parsed.origin.id == seed &&
                    parsed.origin.room_bytes == sent.max_bytes);
        assert_string_equal(parsed.roll, roll);
    }
    assert_false(ticket_parse("ff,1,1,/no/such/launcher", &(struct ticket){0}, &err));
    assert_false(ticket_parse("0,1,1,relative", &(struct ticket){0}, &err));
}

static void a_rank_is_placed_only_by_sound_variables(void **state)
{
    (void)state;
    const struct launcher *launcher = launcher_named("orted", NULL);
    struct rank_place place, other;
    assert_true(launcher_place(launcher, 0,
                               WORDS("OMPI_COMM_WORLD_RANK=2", "OMPI_COMM_WORLD_SIZE=8",
                                     "OMPI_COMM_WORLD_LOCAL_SIZE=2", "PMIX_NAMESPACE=1"),
                               &place));
    assert_true(place.rank == 2 && place.ranks == 8 && place.host_share == 0.25);
    assert_true(
        launcher_place(launcher, 0, WORDS("OMPI_COMM_WORLD_RANK=2", "PMIX_NAMESPACE=2"), &other));
    assert_true(place.job && other.job && other.job != place.job && !other.ranks);
    char *unsound[] = {"OMPI_COMM_WORLD_RANK=8", "OMPI_COMM_WORLD_RANK=-1",
                       "OMPI_COMM_WORLD_RANK=", "OMPI_COMM_WORLD_RANK=1x",
                       "OMPI_COMM_WORLD_RANKS=1"};
    for (size_t i = 0; i < COUNT_OF(unsound); i++)
        assert_false(
            launcher_place(launcher, 0, WORDS(unsound[i], "OMPI_COMM_WORLD_SIZE=8"), &place));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(weft_goes_before_the_last_command_of_open_mpis_line),
        cmocka_unit_test(only_a_remote_proxy_of_hydras_is_changed),
        cmocka_unit_test(a_ranks_own_arguments_are_left_alone),
        cmocka_unit_test(weft_goes_after_sruns_options),
        cmocka_unit_test(a_new_slurm_job_keeps_the_name_of_its_command),
        cmocka_unit_test(options_and_tickets_come_back_as_they_were),
        cmocka_unit_test(a_rank_is_placed_only_by_sound_variables),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
