#include "monitor/guests.h"

#include "monitor/process.h"
#include "monitor/program.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic uint32_t *bell;
static _Atomic bool has_mail;

// The monitor sleeps on a futex, so a signal has to tell it of its sockets.
static void note_mail(int signal)
{
    (void)signal;
    has_mail = true;
    ++*bell;
}

static void watch(int socket)
{
    fcntl(socket, F_SETOWN, getpid());
    fcntl(socket, F_SETFL, O_ASYNC | O_NONBLOCK);
}

void guests_open(struct monitor *monitor, int listener)
{
    monitor->guests = (struct guests){listener, .last = {.socket = -1, .error_fd = -1}};
    bell = &monitor->shared.session->bell;
    has_mail = true;
    sigaction(SIGIO, &(struct sigaction){.sa_handler = note_mail, .sa_flags = SA_RESTART}, NULL);
    watch(listener);
}

// Any user can connect to a socket that has no file.
static int accept_own(int listener, int *pid)
{
    for (int socket; (socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC)) >= 0; close(socket)) {
        struct ucred peer;
        if (!getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) &&
            peer.uid == geteuid()) {
            *pid = peer.pid;
            return socket;
        }
    }
    return -1;
}

void guests_refuse(int listener, const struct weft_error *err)
{
    int pid;
    WEFT_SCOPED(descriptor_drop) int socket = accept_own(listener, &pid);
    struct guest_hello hello;
    struct guest_welcome welcome = {.refusal = *err};
    if (socket >= 0 && recv(socket, &hello, sizeof hello, 0) > 0)
        send(socket, &welcome, sizeof welcome, MSG_NOSIGNAL);
}

static void hang_up(struct guest *guest)
{
    descriptor_drop(&guest->socket);
    descriptor_drop(&guest->error_fd);
    guest->socket = guest->error_fd = -1;
}

void guests_release_last(struct guests *guests)
{
    hang_up(&guests->last);
}

static void leave(struct guests *guests, struct guest *guest, int status)
{
    guests->status = guests->status ? guests->status : status;
    guests_release_last(guests);
    guests->last = *guest;
    guest->socket = guest->error_fd = -1;
    guests->present--;
}

// Returns what recv does.
static ssize_t greet(struct monitor *monitor, struct guest *guest)
{
    struct guest_hello hello;
    _Alignas(struct cmsghdr) char extra[CMSG_SPACE(sizeof(int))];
    struct msghdr message = {.msg_iov = &(struct iovec){&hello, sizeof hello},
                             .msg_iovlen = 1,
                             .msg_control = extra,
                             .msg_controllen = sizeof extra};
    ssize_t got = recvmsg(guest->socket, &message, MSG_CMSG_CLOEXEC);
    if (got != sizeof hello)
        return got < 0 ? got : 0;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&message);
    if (rights && rights->cmsg_type == SCM_RIGHTS)
        memcpy(&guest->error_fd, CMSG_DATA(rights), sizeof guest->error_fd);
    guest->greeted = true;
    guest->job = (struct job_context){launcher_at(hello.origin.launcher), .origin = hello.origin};
    memcpy(guest->member, hello.member, sizeof guest->member - 1);

    struct exec_request request = {guest->pid, guest->pid, AT_FDCWD, .path = ""};
    memcpy(request.path, hello.program, sizeof request.path - 1);
    struct guest_welcome welcome = {.accepted = true};
    program_inspect(monitor, &request, &welcome.agent);
    return send(guest->socket, &welcome, sizeof welcome, MSG_NOSIGNAL);
}

static void listen_to(struct monitor *monitor, struct guest *guest)
{
    struct guest_news news = {0};
    ssize_t got = guest->greeted ? 1 : greet(monitor, guest);
    if (got > 0)
        got = recv(guest->socket, &news, sizeof news, 0);
    if (got < 0 && errno == EAGAIN)
        return;
    if (got == sizeof news)
        process_reaped(monitor, news.pid, news.status);
    else // a guest that is killed takes its command with it
        news.status = W_EXITCODE(0, SIGKILL);
    leave(&monitor->guests, guest, news.status);
}

bool guests_serve(struct monitor *monitor)
{
    struct guests *guests = &monitor->guests;
    if (!atomic_exchange(&has_mail, false))
        return guests->present;
    for (int socket, pid; (socket = accept_own(guests->listener, &pid)) >= 0; guests->present++) {
        watch(socket);
        vector_push(&guests->all, (struct guest){socket, -1, .pid = pid});
    }
    VECTOR_EACH (guest, &guests->all)
        if (guest->socket >= 0)
            listen_to(monitor, guest);
    if (guests->present)
        guests_release_last(guests);
    return guests->present;
}

const struct job_context *guests_context(const struct monitor *monitor, int pid)
{
    VECTOR_EACH (guest, &monitor->guests.all)
        if (guest->pid == pid && guest->socket >= 0)
            return &guest->job;
    return NULL;
}

void guests_close(struct guests *guests)
{
    descriptor_drop(&guests->listener);
    guests->listener = -1;
}

void guests_sign_out(const struct monitor *monitor)
{
    VECTOR_EACH (guest, &monitor->guests.all)
        if (guest->greeted)
            roll_sign_out(monitor->options->roll, guest->member);
}

int guests_error_fd(const struct guests *guests)
{
    VECTOR_EACH (guest, &guests->all)
        if (guest->error_fd >= 0)
            return guest->error_fd;
    return guests->last.error_fd >= 0 ? guests->last.error_fd : STDERR_FILENO;
}
