#include "import/shelter.h"

#include "format/folder.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

static const int endings[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGPIPE, SIGALRM, SIGUSR1,
                              SIGUSR2, SIGXCPU, SIGXFSZ, SIGABRT, SIGSEGV, SIGBUS};

static struct {
    char path[PATH_MAX];
    struct part_files files;
    volatile sig_atomic_t exists;
    bool is_registered;
    struct sigaction before[COUNT_OF(endings)];
} shelter;

// Context: signal-safe.
static void remove_folder(void)
{
    if (!shelter.exists)
        return;
    int fd = open(shelter.path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (fd >= 0) {
        unlinkat(fd, shelter.files.events, 0);
        unlinkat(fd, shelter.files.totals, 0);
        unlinkat(fd, shelter.files.draft, 0);
        close(fd);
    }
    rmdir(shelter.path);
    shelter.exists = false;
}

static void end_by_signal(int number)
{
    remove_folder();
    raise(number); // SA_RESETHAND has put the default action back
}

// A signal that is ignored or handled does not end the process. Past a limit on the size of files,
// a write is to fail instead.
static void catch_endings(void)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        struct sigaction action = {.sa_handler = endings[i] == SIGXFSZ ? SIG_IGN : end_by_signal,
                                   .sa_flags = SA_RESETHAND};
        sigaction(endings[i], NULL, &shelter.before[i]);
        if (shelter.before[i].sa_handler == SIG_DFL)
            sigaction(endings[i], &action, NULL);
    }
}

const char *shelter_make(struct weft_error *err)
{
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    snprintf(shelter.path, sizeof shelter.path, "%s/weft-import-XXXXXX", parent);
    shelter.files = part_files_of(0);
    shelter.is_registered = shelter.is_registered || !atexit(remove_folder);

    sigset_t all, before;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    shelter.exists = mkdtemp(shelter.path) != NULL;
    if (shelter.exists)
        catch_endings();
    else
        error_set_errno(err, "cannot make a temporary folder in %s (set TMPDIR to another place)",
                        parent);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return shelter.exists ? shelter.path : NULL;
}

void shelter_drop(const char *const *folder)
{
    if (!*folder)
        return;
    remove_folder();
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        sigaction(endings[i], &shelter.before[i], NULL);
}
