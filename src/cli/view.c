// weft view: writes a recording as one page, or serves it.
#include "output/view/view.h"
#include "cli/reading.h"
#include "output/staging.h"
#include "output/view/server.h"
#include "output/words.h"

#include <ctype.h>
#include <unistd.h>

#define LEAST_DETAIL_BYTES (16 << 10)
#define MOST_DETAIL_BYTES (256 << 20) // a browser has a limit to the length of a text

struct settings {
    struct selection selection; // first, for SELECTION_OPTIONS
    const char *output;
    uint64_t detail_bytes;
    uint16_t port;
    bool serve, has_port, overwrite, no_source, undiagnosed, quiet;
};

static void settings_fini(struct settings *settings)
{
    selection_fini(&settings->selection);
}

static bool set_output(void *state, const char *value, struct weft_error *err)
{
    ((struct settings *)state)->output = value;
    return *value || weft_fail(err, WEFT_ERR_USAGE, "the name is empty");
}

static bool set_detail(void *state, const char *value, struct weft_error *err)
{
    uint64_t *bytes = &((struct settings *)state)->detail_bytes;
    return units_parse_size(value, bytes, err) &&
           ((*bytes >= LEAST_DETAIL_BYTES && *bytes <= MOST_DETAIL_BYTES) ||
            weft_fail(err, WEFT_ERR_USAGE, "'%s' is not between 16K and 256M", value));
}

static bool set_port(void *state, const char *value, struct weft_error *err)
{
    struct settings *settings = state;
    char *end;
    unsigned long port = strtoul(value, &end, 10);
    settings->port = (uint16_t)port;
    settings->has_port = true;
    return (isdigit((unsigned char)*value) && !*end && port <= UINT16_MAX) ||
           weft_fail(err, WEFT_ERR_USAGE, "'%s' is not a port from 0 to %d", value, UINT16_MAX);
}

COMMAND_FLAG(set_serve, struct settings, serve)
COMMAND_FLAG(set_overwrite, struct settings, overwrite)
COMMAND_FLAG(set_no_source, struct settings, no_source)
COMMAND_FLAG(set_undiagnosed, struct settings, undiagnosed)
COMMAND_FLAG(set_quiet, struct settings, quiet)

// The recording's name, here.
static char *name_page(const char *path)
{
    WEFT_SCOPED(memory_drop) char *real = realpath(path, NULL);
    const char *name = real ? basename(real) : "";
    return memory_printf("%s.html", *name ? name : "weft");
}

static bool stage(struct staging *staging, const char *path, const struct settings *settings,
                  struct weft_error *err)
{
    return staging_begin_files(staging, path, (const char *const[]){"", NULL},
                               settings->overwrite || view_is_page(path), err);
}

// A page that cannot be stored is refused before the work. The caller frees `*folder`.
static bool find_folder(const char *path, const struct settings *settings, char **folder,
                        struct weft_error *err)
{
    WEFT_SCOPED(staging_fini) struct staging staging = {0};
    *folder = stage(&staging, path, settings, err) ? memory_text(staging.destination) : NULL;
    return *folder;
}

static bool store(const char *path, const struct settings *settings, const struct buffer *page,
                  struct weft_error *err)
{
    WEFT_SCOPED(staging_fini) struct staging staging = {0};
    command_catch_signals();
    int fd = stage(&staging, path, settings, err) ? staging_create(&staging, 0, err) : -1;
    if (fd < 0)
        return false;
    FILE *file = fdopen(fd, "w");
    bool written = file && fwrite(page->items, 1, page->count, file) == page->count;
    if (file ? fclose(file) : close(fd))
        written = false;
    return written ? staging_publish(&staging, err) : weft_fail_errno(err, "cannot write it");
}

static bool make_page(struct view *view, struct report *report, const struct settings *settings,
                      struct buffer *page)
{
    struct weft_error said; // the page says it
    if (!settings->undiagnosed)
        reading_diagnose(report, &(struct diagnosis_options){.listener = view_listen(view)}, &said);
    return view_prepare(view) && view_write_page(view, settings->serve, page);
}

static bool write_page(struct view *view, struct report *report, const struct settings *settings,
                       struct weft_error *err)
{
    WEFT_SCOPED(memory_drop)
    char *path = settings->output ? memory_text(settings->output) : name_page(view->report->path);
    WEFT_SCOPED(memory_drop) char *folder = NULL;
    WEFT_SCOPED(buffer_fini) struct buffer page = {0};
    bool has_folder = find_folder(path, settings, &folder, err);
    view->folder = folder;
    if (!has_folder || !make_page(view, report, settings, &page) ||
        !store(path, settings, &page, err))
        return weft_add_context(err, "cannot make %s", path);
    if (!settings->quiet)
        command_say("wrote %s (%s); open it in a browser", path, word_bytes(page.count).text);
    return true;
}

static bool serve_page(struct view *view, struct report *report, const struct settings *settings,
                       struct weft_error *err)
{
    WEFT_SCOPED(server_close) struct server server = {.fd = -1};
    WEFT_SCOPED(buffer_fini) struct buffer page = {0};
    const char *folder = getenv("TMPDIR");
    view->folder = folder && *folder ? folder : "/tmp";
    if (!server_listen(&server, settings->port, err) || !make_page(view, report, settings, &page))
        return false;
    printf("http://127.0.0.1:%u/%s/\n", server.port, server.token);
    if (fflush(stdout))
        return weft_fail_errno(err, "cannot print the address");
    if (!settings->quiet) {
        command_say("open that address in a browser; Ctrl-C stops serving");
        command_say("from another machine, first run: ssh -N -L %u:127.0.0.1:%u THIS-HOST",
                    server.port, server.port);
    }
    return server_run(&server, view, &page, err);
}

static bool show(const char *operand, const struct settings *settings, struct weft_error *err)
{
    WEFT_SCOPED(report_fini) struct report report = {0};
    if (!reading_open_report(operand, &settings->selection, &report, err))
        return false;
    reading_warn_if_live(report.trace);
    *err = (struct weft_error){0};
    WEFT_SCOPED(view_fini)
    struct view view = {.report = &report,
                        .selection = &settings->selection,
                        .budget_bytes = settings->detail_bytes,
                        .with_sources = !settings->no_source,
                        .err = err};
    return (settings->serve ? serve_page : write_page)(&view, &report, settings, err);
}

static bool check_settings(const struct settings *settings, int operands, struct weft_error *err)
{
    if (operands > 1)
        return weft_fail(err, WEFT_ERR_USAGE, "view takes one recording, not %d", operands);
    if (settings->serve && settings->output)
        return weft_fail(err, WEFT_ERR_USAGE, "choose one of --serve and --output");
    return settings->serve || !settings->has_port ||
           weft_fail(err, WEFT_ERR_USAGE, "--port needs --serve");
}

static int run(int argc, char **argv)
{
    WEFT_SCOPED(settings_fini) struct settings settings = {.detail_bytes = VIEW_DEFAULT_BYTES};
    int first = command_parse(&command_view, argc, argv, &settings);
    struct weft_error err;
    if (check_settings(&settings, argc - first, &err) &&
        show(first < argc ? argv[first] : NULL, &settings, &err))
        return 0;
    command_obey_signal();
    return command_fail(&err);
}

static const struct command_option options[] = {
    {"output", 'o', "FILE", "the page to write (default: REC's name and .html, here)", set_output},
    {"overwrite", 0, NULL, "replace FILE even if it is not a page of Weft's", set_overwrite},
    {"serve", 0, NULL, "write no file; serve the page on 127.0.0.1, with\nfull detail at any zoom",
     set_serve},
    {"port", 0, "N", "the port to serve on (default: any free one)", set_port},
    {"detail", 0, "SIZE", "the most timeline data in the page (default 12M)", set_detail},
    {"no-source", 0, NULL, "put no lines of source code in the page", set_no_source},
    {"no-diagnosis", 0, NULL, "leave out findings, waits and the critical path", set_undiagnosed},
    SELECTION_OPTIONS("to"),
    CODE_SELECTION_OPTIONS,
    {"quiet", 'q', NULL, "print nothing but errors and the address", set_quiet},
    {0},
};

const struct command command_view = {
    .name = "view",
    .summary = "show a recording as a web page",
    .usage = "[REC] [-o FILE.html | --serve] [OPTION]...",
    .description =
        "Writes one HTML file that needs no network: the findings, a timeline, a flame graph,\n"
        "the profile, balance, durations, efficiency and traffic. REC is a recording's folder\n"
        "or another tool's trace; left out, it is the newest recording here.\n",
    .examples = "  weft view\n"
                "  weft view -o part.html --from 2s --to 2.5s --rank 0-7\n"
                "  weft view --serve\n",
    .options = options,
    .run = run,
};
