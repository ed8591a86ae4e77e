#include "monitor/control_file.h"

#include "format/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const verbs[CONTROL_VERB_LIMIT] = {[CONTROL_BUDGET] = "budget",
                                                      [CONTROL_PROBE_ON] = "on",
                                                      [CONTROL_PROBE_OFF] = "off",
                                                      [CONTROL_PROBE_AUTO] = "auto",
                                                      [CONTROL_START] = "start"};

static bool take_number(struct cursor *in, uint64_t *number)
{
    const uint8_t *start = in->at;
    for (*number = 0; in->at < in->end && *in->at >= '0' && *in->at <= '9'; in->at++)
        if (__builtin_mul_overflow(*number, 10, number) ||
            __builtin_add_overflow(*number, *in->at - '0', number))
            return false;
    return in->at > start;
}

// It must end at a space, which is taken too, or with the line.
static bool take_word(struct cursor *in, const char *word)
{
    size_t length = strlen(word);
    if (cursor_left(in) < length || memcmp(in->at, word, length) != 0 ||
        (cursor_left(in) > length && in->at[length] != ' '))
        return false;
    in->at += length + (cursor_left(in) > length);
    return true;
}

bool control_parse(const char *line, size_t length, struct control_request *out,
                   struct weft_error *err)
{
    *out = (struct control_request){0};
    struct cursor in = cursor_over(line, length - (length && line[length - 1] == '\r'));
    if (!length || !take_number(&in, &out->serial) || !take_word(&in, ""))
        return weft_fail(err, WEFT_ERR_CORRUPT, "the request does not begin with its number");
    enum control_verb verb = CONTROL_BUDGET;
    while (verb < CONTROL_VERB_LIMIT && !take_word(&in, verbs[verb]))
        verb++;
    if (verb == CONTROL_VERB_LIMIT)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED, "this monitor does not know the request");
    uint64_t ppm = 0;
    size_t left = cursor_left(&in);
    if (verb == CONTROL_BUDGET) {
        if (!take_number(&in, &ppm) || cursor_left(&in) || ppm < CONTROL_LEAST_PPM ||
            ppm > CONTROL_MOST_PPM)
            return weft_fail(err, WEFT_ERR_USAGE, "the budget is not from 0.01%% to 1000%%");
    } else if (verb == CONTROL_START) {
        if (left)
            return weft_fail(err, WEFT_ERR_USAGE, "start takes nothing more");
    } else if (!left || left >= sizeof out->pattern || memchr(in.at, '\0', left) ||
               memchr(in.at, '\n', left) || memchr(in.at, '\r', left)) {
        return weft_fail(err, WEFT_ERR_USAGE, "a function's glob is one line of 1 to %d bytes",
                         CONTROL_PATTERN_BYTES - 1);
    } else {
        memcpy(out->pattern, in.at, left);
    }
    out->verb = verb;
    out->budget_ppm = (uint32_t)ppm;
    return true;
}

size_t control_format(const struct control_request *request, char line[CONTROL_LINE_BYTES])
{
    int length = sprintf(line, "%" PRIu64 " %s", request->serial, verbs[request->verb]);
    if (request->verb == CONTROL_BUDGET)
        length += sprintf(line + length, " %" PRIu32, request->budget_ppm);
    else if (request->verb != CONTROL_START)
        length += sprintf(line + length, " %s", request->pattern);
    return (size_t)length + (size_t)sprintf(line + length, "\n");
}

static const char *fault_of(const struct stat *status)
{
    if (!S_ISREG(status->st_mode))
        return "is not a regular file";
    if (status->st_uid != geteuid())
        return "belongs to another user";
    if (status->st_nlink != 1)
        return "has another name too";
    return status->st_mode & (S_IRWXG | S_IRWXO) ? "is open to other users" : NULL;
}

int control_open(int folder_fd, int access, struct weft_error *err)
{
    // What has been planted in its place is not even opened, as that could wake a pipe's reader.
    struct stat status;
    bool exists = !fstatat(folder_fd, FOLDER_CONTROL, &status, AT_SYMLINK_NOFOLLOW);
    const char *fault = exists ? fault_of(&status) : NULL;
    int fd = -1, flags = O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    if (!fault && (exists || access == O_WRONLY))
        fd = openat(folder_fd, FOLDER_CONTROL,
                    access | flags | (access == O_WRONLY ? O_CREAT | O_APPEND : 0), 0600);
    if (fd >= 0 && !fstat(fd, &status) && !(fault = fault_of(&status)))
        return fd;
    if (fault)
        error_set(err, WEFT_ERR_USAGE, "the control file " FOLDER_CONTROL " %s; remove it", fault);
    else
        error_set_errno(err, "cannot open the control file " FOLDER_CONTROL);
    descriptor_drop(&fd);
    return -1;
}

bool control_append(const char *folder, const struct control_request *request,
                    struct weft_error *err)
{
    char line[CONTROL_LINE_BYTES];
    size_t length = control_format(request, line);
    struct control_request checked;
    if (!control_parse(line, length - 1, &checked, err))
        return false;
    WEFT_SCOPED(descriptor_drop) int folder_fd = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (folder_fd < 0)
        return weft_fail_errno(err, "cannot open %s", folder);
    int fd = control_open(folder_fd, O_WRONLY, err);
    if (fd < 0)
        return weft_add_context(err, "%s", folder);
    bool is_full = lseek(fd, 0, SEEK_END) + (off_t)length > CONTROL_FILE_BYTES;
    errno = ENOSPC; // unless a write says otherwise
    bool written = !is_full && write(fd, line, length) == (ssize_t)length;
    written &= !close(fd); // which is when a network file system sends it
    if (is_full)
        return weft_fail(err, WEFT_ERR_UNSUPPORTED,
                         "%s/" FOLDER_CONTROL " has reached its limit of 1 MiB; remove it", folder);
    return written || weft_fail_errno(err, "cannot write %s/" FOLDER_CONTROL, folder);
}
