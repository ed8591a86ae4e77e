#include "cli/run_rank.h"

#include "cli/command.h"
#include "cli/run_folder.h"
#include "monitor/clock.h"
#include "monitor/stand_in.h"
#include "output/screen.h"

#include <unistd.h>

#define SUMMARY "summary" // in the roll: whoever claims it prints
#define PAUSE_US 10000
#define LATE_RANK_NS (3000 * MILLISECONDS) // from the monitor's start

// The monitor that closes its part last prints, so that none waits for a job that is still running.
// Only ranks that have not come at all are waited for, briefly.
static void conclude(const struct rank_run *run, uint64_t deadline_ns)
{
    const char *roll = run->options->roll;
    struct roll_count count;
    for (;;) {
        if (!roll_count(roll, &count) || count.open || !count.joined)
            return;
        if (count.ranks >= run->place.ranks || clock_ns(CLOCK_MONOTONIC) >= deadline_ns)
            break;
        usleep(PAUSE_US);
    }
    struct weft_error err;
    if (roll_claim(roll, SUMMARY) && !run->quiet && !run->discards &&
        !screen_print_recording(run->options->folder, stderr, &err))
        command_fail(&err);
    // Without the roll, a rank that is yet to come would take the others' parts for an old run's.
    if (count.ranks == run->place.ranks || run->discards)
        roll_remove(roll);
    if (run->discards)
        run_folder_discard(run->options->folder);
}

static void serve(void *context, int listener)
{
    const struct rank_run *run = context;
    static char screen[BUFSIZ]; // in one piece, or the launcher would mix other output into it
    setvbuf(stderr, screen, _IOFBF, sizeof screen);
    struct monitor_outcome outcome;
    struct weft_error err;
    uint64_t deadline_ns = clock_ns(CLOCK_MONOTONIC) + LATE_RANK_NS;
    bool recorded = monitor_serve(run->options, listener, &outcome, &err);
    if (!outcome.started)
        return;
    if (!recorded)
        command_fail(&err);
    conclude(run, outcome.status ? 0 : deadline_ns); // a failure must not be held up
    fflush(stderr);
}

int run_as_rank(struct rank_run *run)
{
    struct weft_error err;
    WEFT_SCOPED(memory_drop) char *folder = NULL;
    if (!run_folder_join(run->output, &run->place, run->overwrite, &folder, &err))
        return command_fail(&err);
    WEFT_SCOPED(memory_drop) char *roll = roll_path(folder, run->place.job);
    run->options->folder = folder;
    run->options->roll = roll;
    struct stand_in stand_in = {
        run->options,
        {.launcher = launcher_index(run->launcher), .room_bytes = run->options->max_bytes},
        .serve = serve,
        .context = run};
    roll_name_rank(run->place.rank, stand_in.member);
    struct monitor_outcome outcome;
    if (stand_in_run(&stand_in, &outcome, &err))
        stand_in_exit(outcome.status);
    if (outcome.exec_failed)
        return command_fail_to_run(&err);
    struct roll_count count;
    if (roll_count(roll, &count) && !count.joined) {
        roll_remove(roll);
        rmdir(folder);
    }
    return command_fail(&err);
}
