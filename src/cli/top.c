// weft top: watches a recording as it is made.
#include "cli/command.h"
#include "cli/control_request.h"
#include "cli/top_screen.h"
#include "cli/top_terminal.h"

#include <unistd.h>

#define DEFAULT_ROWS 10
#define POLL_US 50000

struct settings {
    enum pane pane;
    size_t frames, rows;
    double delay_s;
    bool plain, since_start;
};

static bool set_pane(void *state, const char *value, struct weft_error *err)
{
    for (enum pane pane = 0; pane < PANE_LIMIT; pane++) {
        if (!strcasecmp(value, pane_names[pane])) {
            ((struct settings *)state)->pane = pane;
            return true;
        }
    }
    return weft_fail(err, WEFT_ERR_USAGE, "there is no pane '%s'; 'weft top --help' lists them",
                     value);
}

static bool set_frames(void *state, const char *value, struct weft_error *err)
{
    struct settings *settings = state;
    return (settings->plain = true) && command_parse_rows(value, &settings->frames, err);
}

static bool set_rows(void *state, const char *value, struct weft_error *err)
{
    struct settings *settings = state;
    return (settings->plain = true) && command_parse_rows(value, &settings->rows, err);
}

static bool set_delay(void *state, const char *value, struct weft_error *err)
{
    struct settings *settings = state;
    return (settings->plain = true) && units_parse_time(value, &settings->delay_s, err);
}

COMMAND_FLAG(set_plain, struct settings, plain)
COMMAND_FLAG(set_since_start, struct settings, since_start)

static bool print_frame(const struct watch *watch, const struct settings *settings, bool is_first,
                        struct weft_error *err)
{
    WEFT_SCOPED(glance_fini) struct glance glance;
    watch_glance(watch, settings->since_start, &glance);
    struct dashboard dashboard = {watch->reports[0], &glance, settings->pane,
                                  .rows = settings->rows};
    struct page page = page_for(stdout);
    page.written = !is_first;
    page_gap(&page);
    dashboard_print_head(&page, &dashboard);
    dashboard_print_pane(&page, &dashboard);
    return (!fflush(stdout) && !ferror(stdout)) || weft_fail_errno(err, "cannot write the frame");
}

// Waits until the run has got past `reached_s`, or is over.
static bool await_news(struct watch *watch, double reached_s, struct weft_error *err)
{
    while (watch->reports[0]->run.live && watch->reports[0]->run.wall_s <= reached_s) {
        bool changed;
        usleep(POLL_US);
        if (!watch_update(watch, &changed, err))
            return false;
    }
    return true;
}

static bool print_frames(struct watch *watch, const struct settings *settings,
                         struct weft_error *err)
{
    double reached_s = 0;
    for (size_t frame = 0; frame < settings->frames; frame++) {
        double delay_s = frame ? settings->delay_s : 0;
        for (double due_s = watch_clock_s() + delay_s;
             watch_clock_s() < due_s && watch->reports[0]->run.live;)
            if (!await_news(watch, watch->reports[0]->run.wall_s, err))
                return false;
        if (!await_news(watch, reached_s, err) || !print_frame(watch, settings, !frame, err))
            return false;
        if (!watch->reports[0]->run.live)
            break;
        reached_s = watch->reports[0]->run.wall_s;
    }
    return true;
}

static bool watch_recording(const char *operand, const struct settings *settings,
                            struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = NULL;
    WEFT_SCOPED(watch_fini) struct watch watch = {0};
    if (!live_find(operand, &path, err) || !watch_open(&watch, path, err))
        return false;
    if (settings->plain || !isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
        return print_frames(&watch, settings, err);
    if (!terminal_open(err)) {
        command_say("%s, so this is as with --plain", err->text);
        return print_frames(&watch, settings, err);
    }
    top_screen_run(&watch, settings->pane, settings->since_start);
    terminal_close();
    return true;
}

static int run(int argc, char **argv)
{
    struct settings settings = {.frames = SIZE_MAX, .rows = DEFAULT_ROWS};
    int first = command_parse(&command_top, argc, argv, &settings);
    struct weft_error err;
    bool done =
        argc - first > 1
            ? weft_fail(&err, WEFT_ERR_USAGE, "top takes one recording, not %d", argc - first)
            : watch_recording(first < argc ? argv[first] : NULL, &settings, &err);
    return done ? 0 : command_fail(&err);
}

static const struct command_option options[] = {
    {"show", 's', "PANE",
     "overview (default), threads, functions, locks,\ntraffic, stances, search or cost", set_pane},
    {"since-start", 0, NULL, "show the whole run so far, not its last seconds", set_since_start},
    {"plain", 0, NULL, "print one frame after another, as into a pipe; the\noptions below imply it",
     set_plain},
    {"frames", 'n', "N", "stop after so many (default: when the run ends)", set_frames},
    {"delay", 'd', "TIME",
     "at least this long between two (default: as they\ncome, about one a second)", set_delay},
    {"rows", 0, "N|all", "the rows in each table (default: 10)", set_rows},
    {0},
};

const struct command command_top = {
    .name = "top",
    .summary = "watch a running recording",
    .usage = "[REC] [OPTION]...",
    .description =
        "Shows how busy the ranks and threads of a running job are, its hot functions,\n"
        "locks and traffic, who waits for whom, and Weft's cost. Keys change the budget\n"
        "and switch probes; ? lists them. Without REC it takes the newest running\n"
        "recording here.\n",
    .examples = "  weft top\n"
                "  weft top rec --show stances -n 1\n"
                "  weft top rec --plain --delay 1m >> log.txt\n",
    .options = options,
    .run = run,
};
