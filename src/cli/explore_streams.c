#include "cli/explore_streams.h"

#include "base/memory.h"
#include "format/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define BLOCK_BYTES 65536

void streams_fill_closed(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            return;
}

static char *path_of(const struct streams *streams, int stream)
{
    return memory_printf("%s/%s", streams->folder, folder_stream_names[stream]);
}

static bool create(const struct streams *streams, int stream, int flags, int *fd,
                   struct weft_error *err)
{
    WEFT_SCOPED(memory_drop) char *path = path_of(streams, stream);
    *fd = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC | flags, 0600);
    return *fd >= 0 || weft_fail_errno(err, "cannot write to %s", path);
}

bool streams_open(struct streams *streams, const char *folder, struct weft_error *err)
{
    *streams = (struct streams){folder, {-1, -1}, STDIN_FILENO, -1, .copy = -1, .feed = -1};
    struct stat input;
    if (fstat(STDIN_FILENO, &input))
        return weft_fail_errno(err, "cannot examine the input");
    if (isatty(STDIN_FILENO)) { // nobody would see what a run asks for
        streams->input = open("/dev/null", O_RDONLY | O_CLOEXEC);
    } else if (S_ISFIFO(input.st_mode) || S_ISSOCK(input.st_mode)) {
        streams->input = -1;
        if (!create(streams, STDIN_FILENO, 0, &streams->copy, err))
            return false;
    } else {
        streams->input_start = lseek(STDIN_FILENO, 0, SEEK_CUR);
    }
    return create(streams, STDOUT_FILENO, O_APPEND, &streams->output[0], err) &&
           create(streams, STDERR_FILENO, O_APPEND, &streams->output[1], err);
}

static void stop_feeding(struct streams *streams)
{
    descriptor_drop(&streams->feed);
    streams->feed = -1;
}

static void end_if_fed(struct streams *streams)
{
    if (streams->has_ended && streams->fed == streams->copied)
        stop_feeding(streams);
}

bool streams_begin_run(struct streams *streams, struct weft_error *err)
{
    if (ftruncate(streams->output[0], 0) || ftruncate(streams->output[1], 0))
        return weft_fail_errno(err, "cannot write to %s", streams->folder);
    if (streams->input_start >= 0 && lseek(STDIN_FILENO, streams->input_start, SEEK_SET) < 0)
        return weft_fail_errno(err, "cannot rewind the input");
    if (streams->copy < 0)
        return true;
    stop_feeding(streams);
    descriptor_drop(&streams->input);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) || fcntl(ends[1], F_SETFL, O_NONBLOCK))
        return weft_fail_errno(err, "cannot make a pipe");
    streams->input = ends[0];
    streams->feed = ends[1];
    streams->fed = 0;
    end_if_fed(streams);
    return true;
}

void streams_adopt(const struct streams *streams)
{
    dup2(streams->input, STDIN_FILENO);
    dup2(streams->output[0], STDOUT_FILENO);
    dup2(streams->output[1], STDERR_FILENO);
    const int own[] = {streams->input, streams->output[0], streams->output[1], streams->copy,
                       streams->feed};
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (own[i] > STDERR_FILENO)
            close(own[i]);
}

struct pollfd streams_awaited(const struct streams *streams)
{
    if (streams->feed >= 0 && streams->fed == streams->copied)
        return (struct pollfd){STDIN_FILENO, POLLIN, 0};
    return (struct pollfd){streams->feed, POLLOUT, 0};
}

bool streams_feed(struct streams *streams, struct weft_error *err)
{
    uint8_t block[BLOCK_BYTES];
    bool needs_more = streams->fed == streams->copied;
    ssize_t size = needs_more ? read(STDIN_FILENO, block, sizeof block)
                              : pread(streams->copy, block, sizeof block, streams->fed);
    if (size < 0)
        return errno == EAGAIN || errno == EINTR || weft_fail_errno(err, "cannot read the input");
    if (!needs_more) {
        size = write(streams->feed, block, (size_t)size);
        streams->fed += size > 0 ? size : 0;
    } else if (file_write_at(streams->copy, (uint64_t)streams->copied, block, (size_t)size) ==
               (size_t)size) {
        streams->copied += size;
        streams->has_ended = !size;
    } else {
        return weft_fail_errno(err, "cannot keep the input in %s", streams->folder);
    }
    end_if_fed(streams);
    return true;
}

static void copy_out(int from, int to)
{
    char block[BLOCK_BYTES];
    for (off_t at = 0;;) {
        ssize_t size = pread(from, block, sizeof block, at);
        if (size <= 0 || (size = write(to, block, (size_t)size)) <= 0)
            return;
        at += size;
    }
}

void streams_show(const struct streams *streams)
{
    copy_out(streams->output[0], STDOUT_FILENO);
    copy_out(streams->output[1], STDERR_FILENO);
}

char *streams_keep_input(const struct streams *streams)
{
    char *path = path_of(streams, STDIN_FILENO);
    if (streams->copied)
        return path;
    unlink(path);
    free(path);
    return NULL;
}
