// The agent has taken its variables out of the environment, so it puts them back at each exec. That
// also follows a program that clears or rebuilds its environment.
//
// Context: often a vfork child, on a small stack and in its parent's memory.
#include "agent/process/exec.h"

#include "agent/adapter.h"
#include "agent/link.h"
#include "agent/process/threads.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#define PRELOAD "LD_PRELOAD="

// A vfork child that succeeds cannot free memory, so its parent's thread keeps one buffer.
static AGENT_TLS void *buffer;
static AGENT_TLS size_t buffer_bytes;

IMPORT(libc, int *, __errno_location, (void));

void exec_forget_thread(void)
{
    if (buffer)
        SYSCALL(munmap, buffer, buffer_bytes);
    buffer = NULL;
    buffer_bytes = 0;
}

void exec_set_ring_lent(bool lent)
{
    if (thread_self->ring && !link_is_closed())
        thread_self->ring->lent = lent;
}

static void watch_vfork(struct call *call)
{
    (void)call;
    if (thread_is_recorded())
        exec_set_ring_lent(true);
}
WATCHER(libc, vfork, watch_vfork);

static char *append(char *out, const char *text)
{
    size_t length = strlen(text);
    return (char *)memcpy(out, text, length + 1) + length;
}

static char **take_buffer(size_t bytes)
{
    if (bytes > buffer_bytes) {
        exec_forget_thread();
        buffer = system_allocate(page_ceiling(bytes));
        buffer_bytes = buffer ? page_ceiling(bytes) : 0;
    }
    if (!buffer)
        link_note_escape(ESCAPE_NO_MEMORY);
    return buffer;
}

// Returns NULL if the environment is to stay as it is.
static char **extend(char *const *environment, const struct exec_reply *reply)
{
    size_t count = 0;
    const char *own = "";
    for (; environment && environment[count]; count++) {
        const char *list = text_after(environment[count], PRELOAD);
        own = list ? list : own;
        if (text_after(environment[count], SESSION_VARIABLE "="))
            return NULL;
    }
    size_t table_bytes = (count + 3) * sizeof(char *);
    size_t bytes = table_bytes + sizeof PRELOAD + strlen(own) + 1 + strlen(reply->preload) +
                   sizeof reply->variable;
    char **extended = take_buffer(bytes);
    if (!extended)
        return NULL;
    if (count)
        memcpy(extended, environment, count * sizeof(char *));
    extended[count] = (char *)buffer + table_bytes;
    char *end = append(append(append(extended[count], PRELOAD), own), *own ? ":" : "");
    extended[count + 1] = append(end, reply->preload) + 1;
    append(extended[count + 1], reply->variable);
    extended[count + 2] = NULL;
    return extended;
}

// Arguments that do not fit are shown as none.
static bool show_arguments(struct channel *channel, char *const *arguments)
{
    size_t bytes = 0;
    for (; arguments && *arguments; arguments++) {
        if (strlen(*arguments) >= CHANNEL_DATA_BYTES - bytes) {
            bytes = 0;
            break;
        }
        bytes = append((char *)channel->data + bytes, *arguments) + 1 - (char *)channel->data;
    }
    channel->request.exec.argument_bytes = bytes;
    return link_ask(channel, REQUEST_ARGUMENTS);
}

static char **take_arguments(const struct channel *channel)
{
    size_t bytes = channel->reply.exec.argument_bytes, count = 0;
    for (size_t i = 0; i < bytes; i++)
        count += !channel->data[i];
    char **arguments = take_buffer((count + 1) * sizeof(char *) + bytes);
    if (!arguments)
        return NULL;
    char *word = memcpy(arguments + count + 1, channel->data, bytes);
    for (size_t i = 0; i < count; i++, word += strlen(word) + 1)
        arguments[i] = word;
    arguments[count] = NULL;
    return arguments;
}

// After a change of user or root, the agent or the session may be out of reach. Without the agent,
// the loader would complain on the program's stderr.
static bool check_access(const struct exec_reply *reply)
{
    const char *agent = reply->preload;
    for (const char *at = agent; *at; at++)
        if (*at == ':')
            agent = at + 1;
    const char *session = text_after(reply->variable, SESSION_VARIABLE "=");
    bool allowed = session && !SYSCALL(access, agent, R_OK) &&
                   (session[0] != '/' || !SYSCALL(access, session, R_OK | W_OK));
    if (!allowed)
        link_note_escape(ESCAPE_NO_ACCESS);
    return allowed;
}

// This is how ldd works: the loader prints the libraries, the agent among them, and runs nothing.
static bool only_lists_libraries(char *const *environment)
{
    for (; environment && *environment; environment++)
        if (text_after(*environment, "LD_TRACE_LOADED_OBJECTS="))
            return true;
    return false;
}

// Sets *announced if the monitor was told to expect the program. It changes either the environment
// or, when a launcher reaches for another host, the arguments.
static char *const *prepare(int directory, const char *path, char *const **arguments,
                            char *const *environment, bool *announced)
{
    if (link_is_closed() || only_lists_libraries(environment))
        return environment;
    // A search of PATH tries many names that do not exist. This also vets the pointer.
    long found = SYSCALL(faccessat, directory, path, X_OK);
    if (found && !(found == -ENOENT && !path[0]))
        return environment;
    if (!link_check_pid_namespace()) // a vfork child has not been through this yet
        return environment;

    if (counters_on)
        counters_flush(true);
    exec_set_ring_lent(false);
    char **extended = NULL;
    uint64_t mask = signals_block();
    struct channel *channel = link_begin();
    if (channel) {
        *announced = true;
        channel->request.exec.pid = SYSCALL(getpid);
        channel->request.exec.tid = SYSCALL(gettid);
        channel->request.exec.directory = directory;
        append(channel->request.exec.path, path);
        const struct exec_reply *reply = &channel->reply.exec;
        bool answered = link_ask(channel, REQUEST_EXEC) &&
                        (!reply->wants_arguments || show_arguments(channel, *arguments));
        char **changed = answered && reply->argument_bytes ? take_arguments(channel) : NULL;
        if (changed)
            *arguments = changed;
        else if (answered && reply->follow && check_access(reply))
            extended = extend(environment, reply);
        link_end();
    }
    signals_restore(mask);
    return extended ? extended : environment;
}

static void report_failure(void)
{
    uint64_t mask = signals_block();
    struct channel *channel = link_begin();
    if (channel) {
        channel->request.exec.pid = SYSCALL(getpid);
        link_ask(channel, REQUEST_EXEC_FAILED);
        link_end();
    }
    signals_restore(mask);
}

// Tries `call` with the agent, and again without it if what that added was too much.
#define EXEC_WITH_AGENT(directory, path, call)                                                     \
    char *const *original = environment, *const *original_argv = argv;                             \
    bool announced = false;                                                                        \
    environment = prepare(directory, path, &argv, original, &announced);                           \
    int result = call;                                                                             \
    if ((environment != original || argv != original_argv) && *real___errno_location() == E2BIG) { \
        link_note_escape(ESCAPE_NO_MEMORY);                                                        \
        argv = original_argv;                                                                      \
        environment = original;                                                                    \
        result = call;                                                                             \
    }                                                                                              \
    if (announced)                                                                                 \
        report_failure();                                                                          \
    return result

WRAPPER_WITH(libc, int, execve, (const char *path, char *const *argv, char *const *environment),
             .in_launchers = true)
{
    EXEC_WITH_AGENT(AT_FDCWD, path, real_execve(path, argv, environment));
}

WRAPPER_WITH(libc, int, execveat,
             (int directory, const char *path, char *const *argv, char *const *environment,
              int flags),
             .in_launchers = true)
{
    EXEC_WITH_AGENT(directory, path, real_execveat(directory, path, argv, environment, flags));
}

WRAPPER_WITH(libc, int, fexecve, (int fd, char *const *argv, char *const *environment),
             .in_launchers = true)
{
    if (!environment) // which fexecve alone refuses
        return real_fexecve(fd, argv, environment);
    EXEC_WITH_AGENT(fd, "", real_fexecve(fd, argv, environment));
}
