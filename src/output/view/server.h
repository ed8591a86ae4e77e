// Serves the page, and scenes of its recording, to this machine alone. It opens no file on request.
#pragma once

#include "output/view/view.h"

#define SERVER_TOKEN_BYTES 16

struct server {
    int fd;
    uint16_t port;
    char token[2 * SERVER_TOKEN_BYTES + 1];
};

// Port 0 is any free one. `fd` is -1 to begin with, and server_close() follows even a failure.
bool server_listen(struct server *server, uint16_t port, struct weft_error *err);
// Answers requests until a signal ends the process. There is nothing to clean up.
bool server_run(const struct server *server, struct view *view, const struct buffer *page,
                struct weft_error *err);
void server_close(struct server *server);
