// A full screen, through ncurses. The library is loaded only here, so that no other command waits
// for it at its start.
#pragma once

#include "base/error.h"

#include <stddef.h>

enum key { // any other is a character
    PRESSED_NOTHING = -1,
    PRESSED_GONE = -2, // the terminal has hung up
    PRESSED_ESCAPE = 27,
    PRESSED_UP = 0x1000,
    PRESSED_DOWN,
    PRESSED_PAGE_UP,
    PRESSED_PAGE_DOWN,
    PRESSED_HOME,
    PRESSED_END,
    PRESSED_LEFT,
    PRESSED_RIGHT,
    PRESSED_ENTER,
    PRESSED_BACKSPACE,
    PRESSED_RESIZE,
};

bool terminal_open(struct weft_error *err);
void terminal_close(void);
void terminal_size(size_t *rows, size_t *columns);

void terminal_clear(void);
// One line of a page that has colour, up to its line feed. What does not fit is cut off.
void terminal_put(size_t row, const char *line, bool is_reversed);
void terminal_show(void);

int terminal_key(int timeout_ms);
