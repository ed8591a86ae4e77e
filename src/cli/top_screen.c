#include "cli/top_screen.h"

#include "base/text.h"
#include "cli/control_request.h"
#include "cli/top_terminal.h"

#include <math.h>

#define POLL_MS 100
#define MOST_ROWS 2000
#define LEAST_PAGE_WIDTH 30
#define ROWS_FOR_HEAD 12 // with fewer, only its line on the cost is shown
#define TABS_WIDTH 80
#define MESSAGE_S 6.0
#define STALE_S 5.0

static const char help[] = "\n"
                           "1-8, Tab, Left, Right    choose a pane\n"
                           "t                        the last seconds, or since the start\n"
                           "Space                    hold the picture, or go on\n"
                           "+, -                     the next larger or smaller budget\n"
                           "b                        type a budget\n"
                           "Up, Down, PgUp, PgDn     choose a function, or scroll\n"
                           "o                        trace its every call, whatever that costs\n"
                           "x                        take its probe out\n"
                           "a                        leave it to the budget again\n"
                           "s                        start a job that was run with --paused\n"
                           "?                        this help\n"
                           "q                        quit; the job and its recording go on\n"
                           "\n"
                           "~ marks an estimate, and >= a figure that lacks some calls.\n";

struct screen {
    struct watch *watch;
    struct glance glance;
    enum pane pane;
    bool since_start, is_held, shows_help, is_typing;
    size_t scroll, body_rows;
    uint64_t chosen; // a function's key, or 0
    char typed[16];
    struct control_request asked; // its verb is 0 once it has been answered
    struct weft_error message;
    double message_until_s, grew_at_s;
};

static void tell(struct screen *screen)
{
    screen->message_until_s = watch_clock_s() + MESSAGE_S;
}

#define TELL(screen, ...) (error_set(&(screen)->message, WEFT_OK, __VA_ARGS__), tell(screen))

static const struct report *latest(const struct screen *screen)
{
    return screen->watch->reports[0];
}

static const struct hot_row *chosen_row(const struct screen *screen)
{
    VECTOR_EACH (row, &screen->glance.functions)
        if (row->key == screen->chosen)
            return row;
    return NULL;
}

static bool chooses_functions(const struct screen *screen)
{
    return !screen->shows_help && (screen->pane == PANE_OVERVIEW || screen->pane == PANE_FUNCTIONS);
}

typedef void painter(struct page *page, const struct dashboard *dashboard);

// The caller frees the lines.
static char *paint(painter *print, const struct dashboard *dashboard, size_t width)
{
    char *text = NULL;
    size_t size;
    struct page page = {open_memstream(&text, &size),
                        width > LEAST_PAGE_WIDTH ? width : LEAST_PAGE_WIDTH, .colour = true,
                        .written = print == dashboard_print_pane};
    if (!page.out)
        return memory_text("");
    print(&page, dashboard);
    fclose(page.out);
    return text;
}

static const char *next_line(const char *line)
{
    return line + strcspn(line, "\n") + (line[strcspn(line, "\n")] != '\0');
}

static size_t count_lines(const char *text)
{
    size_t count = 0;
    for (; *text; text = next_line(text))
        count++;
    return count;
}

static void draw_tabs(const struct screen *screen, size_t row, size_t columns)
{
    char line[PANE_LIMIT * 32] = "", *end = line;
    for (enum pane pane = 0; pane < PANE_LIMIT; pane++) {
        bool is_shown = pane == screen->pane && !screen->shows_help;
        if (is_shown)
            end += sprintf(end, "\033[1m[%d:%s]\033[0m ", pane + 1, pane_names[pane]);
        else if (columns >= TABS_WIDTH)
            end += sprintf(end, "\033[2m%d:%s\033[0m ", pane + 1, pane_names[pane]);
        else
            end += sprintf(end, "\033[2m%d\033[0m ", pane + 1);
    }
    terminal_put(row, line, false);
}

static void draw_status(const struct screen *screen, size_t row)
{
    double now_s = watch_clock_s(), silent_s = now_s - screen->grew_at_s;
    char line[sizeof screen->message.text + 64];
    if (screen->is_typing)
        snprintf(line, sizeof line, "New budget, in percent: %s_", screen->typed);
    else if (screen->asked.verb || now_s < screen->message_until_s)
        snprintf(line, sizeof line, "%s", screen->message.text);
    else if (screen->is_held)
        snprintf(line, sizeof line, "Held; Space goes on");
    else if (!latest(screen)->run.live)
        snprintf(line, sizeof line,
                 "q quit  ? help  The recording has ended; weft report tells more.");
    else if (silent_s > STALE_S)
        snprintf(line, sizeof line, "q quit  ? help  The monitor has stored nothing for %.0f s",
                 silent_s);
    else
        snprintf(line, sizeof line, "q quit  ? help  t %s  +/- budget%s",
                 screen->since_start ? "recent" : "since start",
                 screen->glance.is_paused    ? "  s start"
                 : chooses_functions(screen) ? "  Up/Down choose: o on  x off  a auto"
                                             : "  Up/Down scroll");
    WEFT_SCOPED(memory_drop) char *printable = text_printable(line);
    terminal_put(row, printable, true);
}

static void draw(struct screen *screen)
{
    size_t rows, columns, row = 0;
    terminal_size(&rows, &columns);
    terminal_clear();
    struct dashboard dashboard = {latest(screen), &screen->glance, screen->pane, MOST_ROWS,
                                  .chosen = chosen_row(screen)};
    WEFT_SCOPED(memory_drop) char *head = paint(dashboard_print_head, &dashboard, columns);
    for (const char *line = head; *line; line = next_line(line))
        if (rows >= ROWS_FOR_HEAD || !*next_line(line))
            terminal_put(row++, line, false);
    size_t footer = rows >= ROWS_FOR_HEAD ? 2 : rows > 1;
    dashboard.height = screen->body_rows = rows > row + footer ? rows - row - footer : 1;

    WEFT_SCOPED(memory_drop)
    char *body =
        screen->shows_help ? memory_text(help) : paint(dashboard_print_pane, &dashboard, columns);
    size_t lines = count_lines(body),
           last = lines > screen->body_rows ? lines - screen->body_rows : 0;
    screen->scroll = screen->scroll < last ? screen->scroll : last;
    const char *line = body + (*body == '\n' && screen->body_rows < 4);
    for (size_t i = 0; i < screen->scroll; i++)
        line = next_line(line);
    for (; *line && row + footer < rows; line = next_line(line))
        terminal_put(row++, line,
                     dashboard.chosen && line[0] == DASHBOARD_CURSOR && line[1] == ' ');
    if (footer > 1)
        draw_tabs(screen, rows - 2, columns);
    if (footer)
        draw_status(screen, rows - 1);
    terminal_show();
}

static void look_again(struct screen *screen)
{
    glance_fini(&screen->glance);
    watch_glance(screen->watch, screen->since_start, &screen->glance);
}

static void ask(struct screen *screen, struct control_request *request)
{
    if (!latest(screen)->run.live) {
        TELL(screen, "The recording has ended");
    } else if (request_send(screen->watch->path, request, &screen->message)) {
        screen->asked = *request;
        screen->is_held = false;
        TELL(screen, "Asking...");
    } else {
        tell(screen);
    }
}

static void step_budget(struct screen *screen, bool up)
{
    static const uint32_t steps_ppm[] = {1000,   2000,    5000,    10000,
                                         20000,  50000,   100000,  200000,
                                         500000, 1000000, 2000000, CONTROL_MOST_PPM};
    // Several presses may come before the first answer.
    double ppm = screen->asked.verb == CONTROL_BUDGET ? screen->asked.budget_ppm
                 : isfinite(screen->glance.budget)    ? round(1e6 * screen->glance.budget)
                                                   : steps_ppm[1]; // the monitor will say why not
    struct control_request request = {.verb = CONTROL_BUDGET};
    for (size_t i = 0; i < COUNT_OF(steps_ppm); i++)
        if (up ? steps_ppm[i] > ppm && !request.budget_ppm : steps_ppm[i] < ppm)
            request.budget_ppm = steps_ppm[i];
    if (request.budget_ppm)
        ask(screen, &request);
    else
        TELL(screen, "That is the last step; b takes any budget from 0.01%% to 1000%%");
}

// A glob for that name alone. One line cannot hold a line feed, so any character stands for that.
static char *append_literally(char *out, const char *name)
{
    for (; *name; name++) {
        if (strchr("*?[\\", *name))
            *out++ = '\\';
        *out++ = (char)(strchr("\r\n@", *name) ? '?' : *name);
    }
    return out;
}

static void switch_probe(struct screen *screen, enum control_verb verb)
{
    const struct hot_row *row = chooses_functions(screen) ? chosen_row(screen) : NULL;
    if (!row || !row->probe) {
        TELL(screen, row ? "Only a function's probe can be switched"
                         : "First choose a function with Up and Down, in pane 1 or 3");
        return;
    }
    const char *name = row->function->name, *module = row->function->at.module;
    WEFT_SCOPED(memory_drop)
    char *glob = memory_zeroed(strlen(name) + (module ? strlen(module) : 0) + 1, 2);
    char *end = append_literally(glob, name);
    if (module)
        append_literally(stpcpy(end, "@"), module);
    struct control_request request;
    if (request_for_probes(verb, glob, &request, &screen->message))
        ask(screen, &request);
    else
        tell(screen);
}

static void move_by(struct screen *screen, long step)
{
    long count = (long)screen->glance.functions.count;
    if (!chooses_functions(screen) || !count) {
        screen->scroll =
            step < 0 && screen->scroll < (size_t)-step ? 0 : screen->scroll + (size_t)step;
        return;
    }
    const struct hot_row *row = chosen_row(screen);
    long index = row ? row - screen->glance.functions.items + step : step > 1 ? step : 0;
    screen->chosen =
        screen->glance.functions.items[index < 0       ? 0
                                       : index < count ? index
                                                       : count - 1]
            .key;
}

static void type(struct screen *screen, int key)
{
    size_t length = strlen(screen->typed);
    struct control_request request;
    if (key == PRESSED_BACKSPACE && length)
        screen->typed[length - 1] = '\0';
    else if (key > ' ' && key < 0x7f && length + 1 < sizeof screen->typed)
        screen->typed[length] = (char)key;
    screen->is_typing = key != PRESSED_ENTER && key != PRESSED_ESCAPE;
    if (key == PRESSED_ENTER && length &&
        request_for_budget(screen->typed, &request, &screen->message))
        ask(screen, &request);
    else if (key == PRESSED_ENTER && length)
        tell(screen);
}

static bool navigate(struct screen *screen, int key)
{
    long page = (long)screen->body_rows;
    if (key == PRESSED_LEFT || key == PRESSED_RIGHT || (key >= '1' && key < '1' + PANE_LIMIT)) {
        screen->pane =
            key < PRESSED_UP
                ? (enum pane)(key - '1')
                : (screen->pane + (key == PRESSED_LEFT ? PANE_LIMIT - 1 : 1)) % PANE_LIMIT;
        screen->scroll = screen->shows_help = false;
    } else if (key == PRESSED_UP || key == 'k' || key == PRESSED_DOWN || key == 'j') {
        move_by(screen, key == PRESSED_UP || key == 'k' ? -1 : 1);
    } else if (key == PRESSED_PAGE_UP || key == PRESSED_PAGE_DOWN) {
        move_by(screen, key == PRESSED_PAGE_UP ? -page : page);
    } else if (key == PRESSED_HOME || key == PRESSED_END) {
        move_by(screen, key == PRESSED_HOME ? -INT32_MAX : INT32_MAX);
    } else {
        return false;
    }
    return true;
}

static void press(struct screen *screen, int key)
{
    screen->message_until_s = key == PRESSED_RESIZE ? screen->message_until_s : 0;
    if (screen->is_typing) {
        type(screen, key);
    } else if (navigate(screen, key)) {
        return;
    } else if (key == '?' || key == 'h' || key == PRESSED_ESCAPE) {
        screen->shows_help = !screen->shows_help && key != PRESSED_ESCAPE;
        screen->scroll = 0;
    } else if (key == 't') {
        screen->since_start = !screen->since_start;
        look_again(screen);
    } else if (key == ' ') {
        screen->is_held = !screen->is_held;
    } else if (key == '+' || key == '=' || key == '-') {
        step_budget(screen, key != '-');
    } else if (key == 'b') {
        screen->is_typing = true;
        memset(screen->typed, 0, sizeof screen->typed);
    } else if (key == 'o' || key == 'x' || key == 'a') {
        switch_probe(screen, key == 'o'   ? CONTROL_PROBE_ON
                             : key == 'x' ? CONTROL_PROBE_OFF
                                          : CONTROL_PROBE_AUTO);
    } else if (key == 's') {
        ask(screen, &(struct control_request){.verb = CONTROL_START});
    }
}

// Whether there is anything new to draw.
static bool update(struct screen *screen)
{
    double reached_s = latest(screen)->run.wall_s;
    bool changed = false;
    if (screen->is_held)
        return false;
    if (!watch_update(screen->watch, &changed, &screen->message)) {
        tell(screen);
        return true;
    }
    if (!changed)
        return false;
    look_again(screen);
    if (latest(screen)->run.wall_s != reached_s)
        screen->grew_at_s = watch_clock_s();
    if (screen->asked.verb) {
        if (request_follow(latest(screen)->trace, &screen->asked, &screen->message) !=
            REQUEST_PENDING)
            screen->asked.verb = CONTROL_UNKNOWN;
        tell(screen);
    }
    return true;
}

void top_screen_run(struct watch *watch, enum pane pane, bool since_start)
{
    struct screen screen = {watch, .pane = pane, .since_start = since_start,
                            .grew_at_s = watch_clock_s()};
    look_again(&screen);
    double drawn_s = 0;
    for (int key = PRESSED_RESIZE; key != PRESSED_GONE && (key != 'q' || screen.is_typing);
         key = terminal_key(POLL_MS)) {
        if (key != PRESSED_NOTHING)
            press(&screen, key);
        if (update(&screen) || key != PRESSED_NOTHING || watch_clock_s() > drawn_s + 1) {
            draw(&screen);
            drawn_s = watch_clock_s();
        }
    }
    glance_fini(&screen.glance);
}
