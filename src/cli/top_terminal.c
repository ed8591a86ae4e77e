#include "cli/top_terminal.h"

#include "base/memory.h"
#include "output/words.h"

#define NCURSES_NOMACROS
#include <curses.h>
#include <dlfcn.h>
#include <locale.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define LIBRARY "libncursesw.so.6"
#define ESCAPE_DELAY_MS 50

// clang-format off
#define FUNCTIONS(EACH)                                                                    \
    EACH(newterm) EACH(endwin) EACH(cbreak) EACH(noecho) EACH(keypad) EACH(curs_set)       \
    EACH(has_colors) EACH(start_color) EACH(use_default_colors) EACH(init_pair)            \
    EACH(set_escdelay) EACH(wtimeout) EACH(wgetch) EACH(werase) EACH(wmove) EACH(waddnstr) \
    EACH(wattrset) EACH(wrefresh) EACH(getmaxx) EACH(getmaxy) EACH(COLOR_PAIR) EACH(tigetstr)
// clang-format on

enum {
    PAIR_WARNING = 1,
    PAIR_ALARM,
};

static struct {
#define POINTER(name) __typeof__(name) *name;
    FUNCTIONS(POINTER)
    WINDOW *window;
    bool has_colour;
} curses;

static bool load(struct weft_error *err)
{
    void *library = dlopen(LIBRARY, RTLD_NOW);
    bool is_whole = library;
#define LOAD(name) is_whole = is_whole && (curses.name = dlsym(library, #name));
    FUNCTIONS(LOAD)
    WINDOW **window = is_whole ? dlsym(library, "stdscr") : NULL;
    if (!window)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED, "cannot load ncurses (%s)", dlerror());
    setlocale(LC_CTYPE, "");
    const char *name = getenv("TERM");
    if (!curses.newterm(NULL, stdout, stdin))
        return weft_fail(err, WEFT_ERR_UNSUPPORTED, "ncurses does not know the terminal '%s'",
                         name ? name : "");
    curses.window = *window;
    if (curses.tigetstr("cup"))
        return true;
    curses.endwin();
    return weft_fail(err, WEFT_ERR_UNSUPPORTED, "the terminal '%s' cannot move its cursor", name);
}

bool terminal_open(struct weft_error *err)
{
    if (!load(err))
        return false;
    curses.cbreak();
    curses.noecho();
    curses.keypad(curses.window, true);
    curses.curs_set(0);
    curses.set_escdelay(ESCAPE_DELAY_MS);
    const char *no_colour = getenv("NO_COLOR");
    curses.has_colour = !(no_colour && *no_colour) && curses.has_colors() &&
                        curses.start_color() == OK && curses.use_default_colors() == OK;
    if (curses.has_colour) {
        curses.init_pair(PAIR_WARNING, COLOR_YELLOW, -1);
        curses.init_pair(PAIR_ALARM, COLOR_RED, -1);
    }
    return true;
}

void terminal_close(void)
{
    curses.endwin();
}

void terminal_size(size_t *rows, size_t *columns)
{
    int height = curses.getmaxy(curses.window), width = curses.getmaxx(curses.window);
    *rows = height > 0 ? (size_t)height : 1;
    *columns = width > 0 ? (size_t)width : 1;
}

void terminal_clear(void)
{
    curses.werase(curses.window);
}

// The codes are those of output/page.c. Names cannot hold any, since a page makes them printable.
static int attributes_of(const char *code)
{
    bool is_alarm = !strncmp(code, "1;31", 4);
    if (is_alarm || !strncmp(code, "33", 2))
        return (is_alarm || !curses.has_colour ? (int)A_BOLD : 0) |
               (curses.has_colour ? curses.COLOR_PAIR(is_alarm ? PAIR_ALARM : PAIR_WARNING) : 0);
    return *code == '1' ? (int)A_BOLD : *code == '2' ? (int)A_DIM : 0;
}

void terminal_put(size_t row, const char *line, bool is_reversed)
{
    size_t rows, room;
    terminal_size(&rows, &room);
    if (row >= rows)
        return;
    curses.wmove(curses.window, (int)row, 0);
    int base = is_reversed ? (int)A_REVERSE : 0, attributes = 0;
    while (*line && *line != '\n' && room) {
        if (*line == '\033') {
            attributes = attributes_of(line + 2);
            line += strcspn(line, "m\n");
            line += *line == 'm';
            continue;
        }
        size_t length = strcspn(line, "\033\n");
        WEFT_SCOPED(memory_drop) char *piece = memory_printf("%.*s", (int)length, line);
        bool is_cut = text_width(piece) > room;
        text_cut(piece, room);
        curses.wattrset(curses.window, base | attributes);
        curses.waddnstr(curses.window, piece, -1);
        room -= is_cut || text_width(piece) > room ? room : text_width(piece);
        line += length;
    }
    curses.wattrset(curses.window, base);
    for (; is_reversed && room; room--)
        curses.waddnstr(curses.window, " ", 1);
    curses.wattrset(curses.window, 0);
}

void terminal_show(void)
{
    curses.wrefresh(curses.window);
}

int terminal_key(int timeout_ms)
{
    static const int keys[][2] = {
        {KEY_UP, PRESSED_UP},         {KEY_DOWN, PRESSED_DOWN},
        {KEY_PPAGE, PRESSED_PAGE_UP}, {KEY_NPAGE, PRESSED_PAGE_DOWN},
        {KEY_HOME, PRESSED_HOME},     {KEY_END, PRESSED_END},
        {KEY_LEFT, PRESSED_LEFT},     {KEY_BTAB, PRESSED_LEFT},
        {KEY_RIGHT, PRESSED_RIGHT},   {'\t', PRESSED_RIGHT},
        {KEY_ENTER, PRESSED_ENTER},   {'\n', PRESSED_ENTER},
        {'\r', PRESSED_ENTER},        {KEY_BACKSPACE, PRESSED_BACKSPACE},
        {0x7f, PRESSED_BACKSPACE},    {'\b', PRESSED_BACKSPACE},
        {KEY_RESIZE, PRESSED_RESIZE},
    };
    curses.wtimeout(curses.window, timeout_ms);
    int key = curses.wgetch(curses.window);
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (keys[i][0] == key)
            return keys[i][1];
    struct pollfd input = {STDIN_FILENO, 0, 0};
    return key != ERR ? key : poll(&input, 1, 0) > 0 ? PRESSED_GONE : PRESSED_NOTHING;
}
