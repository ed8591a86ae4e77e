// The agent has taken its variables out of the environment, so it puts them back at each exec. That
// also follows a program that clears or rebuilds its environment.
//
// Context: often a vfork child, on a small stack and in its parent's memory.
#include "agent/process/exec.h"

#include "agent/adapter.h"
#include "agent/link.h"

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
    exec_set_ring_lent(true);
}
WATCHER(libc, vfork, watch_vfork);

static char *append(char *out, const char *text)
{
    size_t length = strlen(text);
    return (char *)memcpy(out, text, length + 1) + length;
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
    if (bytes > buffer_bytes) {
        exec_forget_thread();
        buffer = system_allocate(page_ceiling(bytes));
        buffer_bytes = buffer ? page_ceiling(bytes) : 0;
    }
    char **extended = buffer;
    if (!extended) {
        link_note_escape(ESCAPE_NO_MEMORY);
        return NULL;
    }
    if (count)
        memcpy(extended, environment, count * sizeof(char *));
    extended[count] = (char *)buffer + table_bytes;
    char *end = append(append(append(extended[count], PRELOAD), own), *own ? ":" : "");
    extended[count + 1] = append(end, reply->preload) + 1;
    append(extended[count + 1], reply->variable);
    extended[count + 2] = NULL;
    return extended;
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

// Sets *announced if the monitor was told to expect the program.
static char *const *prepare(int directory, const char *path, char *const *environment,
                            bool *announced)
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
        if (link_ask(channel, REQUEST_EXEC) && reply->follow && check_access(reply))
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

// Tries `call` with the agent, and again without it if the two variables were too many.
#define EXEC_WITH_AGENT(directory, path, call)                          \
    char *const *original = environment;                                \
    bool announced = false;                                             \
    environment = prepare(directory, path, original, &announced);       \
    int result = call;                                                  \
    if (environment != original && *real___errno_location() == E2BIG) { \
        link_note_escape(ESCAPE_NO_MEMORY);                             \
        environment = original;                                         \
        result = call;                                                  \
    }                                                                   \
    if (announced)                                                      \
        report_failure();                                               \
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
