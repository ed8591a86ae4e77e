// One thread, and one request a connection. No client can hold up another but by asking for a
// scene, which takes the token.
#include "output/view/server.h"

#include "output/view/request.h"

#include <arpa/inet.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <unistd.h>

#define MOST_CLIENTS 64

struct client {
    int fd;
    struct buffer bytes; // the request so far, and then the answer
    size_t sent;
    bool is_answered;
};

struct serving {
    const struct server *server;
    struct view *view;
    const struct buffer *page;
    size_t count;
    struct client clients[MOST_CLIENTS]; // the oldest first
};

bool server_listen(struct server *server, uint16_t port, struct weft_error *err)
{
    uint8_t secret[SERVER_TOKEN_BYTES];
    if (getrandom(secret, sizeof secret, 0) != (ssize_t)sizeof secret)
        return weft_fail_errno(err, "cannot make a random token");
    for (size_t i = 0; i < sizeof secret; i++)
        snprintf(server->token + 2 * i, 3, "%02x", secret[i]);

    int fd = server->fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, (struct sockaddr *)&address, size) || listen(fd, MOST_CLIENTS) ||
        getsockname(fd, (struct sockaddr *)&address, &size))
        return weft_fail_errno(err, "cannot listen on 127.0.0.1:%u", port);
    server->port = ntohs(address.sin_port);
    return true;
}

void server_close(struct server *server)
{
    descriptor_drop(&server->fd);
    server->fd = -1;
}

static void answer(struct client *client, const char *status, const char *type, const void *body,
                   size_t size)
{
    WEFT_SCOPED(memory_drop)
    char *head = memory_printf("HTTP/1.1 %s\r\n"
                               "Content-Type: %s\r\n"
                               "Content-Length: %zu\r\n"
                               "Allow: GET\r\n"
                               "Cache-Control: no-store\r\n"
                               "Connection: close\r\n"
                               "Content-Security-Policy: frame-ancestors 'none'\r\n"
                               "Cross-Origin-Resource-Policy: same-origin\r\n"
                               "Referrer-Policy: no-referrer\r\n"
                               "X-Content-Type-Options: nosniff\r\n\r\n",
                               status, type, size);
    client->bytes.count = 0;
    buffer_append(&client->bytes, head, strlen(head));
    buffer_append(&client->bytes, body, size);
    client->is_answered = true;
}

static void refuse(struct client *client, const char *status, const char *why)
{
    answer(client, status, "text/plain; charset=utf-8", why, strlen(why));
}

static void answer_scene(struct view *view, struct client *client, const struct request *request)
{
    WEFT_SCOPED(memory_drop) bool *wanted = memory_zeroed(view->tracks.all.count, sizeof *wanted);
    for (size_t i = 0; i < request->run_count; i++)
        for (uint64_t place = request->runs[i].first;
             place <= request->runs[i].last && place < view->order.count; place++)
            wanted[view->order.items[place]] = true;
    uint64_t begin = request->begin > view->begin ? request->begin : view->begin;
    uint64_t end = request->end < view->end ? request->end : view->end;
    WEFT_SCOPED(buffer_fini) struct buffer scene = {0};
    struct weft_error err;
    if (begin >= end)
        refuse(client, "404 Not Found", "That time is outside the recording.\n");
    else if (view_write_detail(view, begin, end, wanted, &scene, &err))
        answer(client, "200 OK", "application/octet-stream", scene.items, scene.count);
    else
        refuse(client, "500 Internal Server Error", err.text);
}

static void consider(const struct serving *serving, struct client *client)
{
    struct request request;
    switch (
        request_parse(client->bytes.items, client->bytes.count, serving->server->token, &request)) {
    case ASKED_INCOMPLETE:
        break;
    case ASKED_PAGE:
        answer(client, "200 OK", "text/html; charset=utf-8", serving->page->items,
               serving->page->count);
        break;
    case ASKED_SCENE:
        answer_scene(serving->view, client, &request);
        break;
    case ASKED_MALFORMED:
        refuse(client, "400 Bad Request", "This is no request that Weft knows.\n");
        break;
    case ASKED_NOT_GET:
        refuse(client, "405 Method Not Allowed", "Weft answers only GET.\n");
        break;
    case ASKED_FORBIDDEN:
        refuse(client, "403 Forbidden", "Open the address that 'weft view --serve' printed.\n");
        break;
    case ASKED_NOT_FOUND:
        refuse(client, "404 Not Found", "Weft serves nothing but the recording.\n");
        break;
    }
}

// Returns whether the connection is to stay open.
static bool attend(const struct serving *serving, struct client *client)
{
    struct buffer *bytes = &client->bytes;
    ssize_t moved;
    if (client->is_answered) {
        moved = send(client->fd, bytes->items + client->sent, bytes->count - client->sent,
                     MSG_NOSIGNAL);
        if (moved > 0 && (client->sent += (size_t)moved) == bytes->count)
            return false;
    } else {
        vector_reserve(bytes, REQUEST_MAX_BYTES);
        moved = recv(client->fd, bytes->items + bytes->count, REQUEST_MAX_BYTES - bytes->count, 0);
        if (moved > 0) {
            bytes->count += (size_t)moved;
            consider(serving, client);
        }
    }
    return moved > 0 || (moved < 0 && (errno == EAGAIN || errno == EINTR));
}

static void dismiss(struct serving *serving, size_t index)
{
    struct client *client = &serving->clients[index];
    close(client->fd);
    buffer_fini(&client->bytes);
    memmove(client, client + 1, (--serving->count - index) * sizeof *client);
}

// With no room, the oldest client that has asked for nothing goes, or else the oldest.
static void admit(struct serving *serving)
{
    int fd = accept4(serving->server->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    if (serving->count == MOST_CLIENTS) {
        size_t index = 0;
        while (index < MOST_CLIENTS && serving->clients[index].is_answered)
            index++;
        dismiss(serving, index % MOST_CLIENTS);
    }
    serving->clients[serving->count++] = (struct client){.fd = fd};
}

bool server_run(const struct server *server, struct view *view, const struct buffer *page,
                struct weft_error *err)
{
    struct serving serving = {.server = server, .view = view, .page = page};
    for (;;) {
        struct pollfd waits[1 + MOST_CLIENTS] = {{server->fd, POLLIN, 0}};
        for (size_t i = 0; i < serving.count; i++)
            waits[1 + i] = (struct pollfd){serving.clients[i].fd,
                                           serving.clients[i].is_answered ? POLLOUT : POLLIN, 0};
        if (poll(waits, 1 + serving.count, -1) < 0 && errno != EINTR)
            break;
        for (size_t i = serving.count; i--;)
            if (waits[1 + i].revents && !attend(&serving, &serving.clients[i]))
                dismiss(&serving, i);
        if (waits[0].revents)
            admit(&serving);
    }
    error_set_errno(err, "cannot wait for requests");
    while (serving.count)
        dismiss(&serving, 0);
    return false;
}
