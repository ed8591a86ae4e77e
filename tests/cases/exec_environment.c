// what: a chain of execs, each by another entry point and one from a second thread, hands on an
//   empty environment; a failed exec changes nothing
// build: gcc -O2 {src} -o {exe} -pthread
// calls: stage=7 after_failure=7
// exit: 0
#include "case.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>

static char *nothing[] = {NULL};

FN void after_failure(int error)
{
    CHECK(error == ENOENT);
}

static void *exec_from_thread(void *words)
{
    execve(*(char **)words, words, nothing);
    _exit(1);
}

FN int stage(char *self, int number)
{
    char next[] = {'1' + number, 0}, *words[] = {self, next, NULL};
    pthread_t thread;
    execve("/no/such/program", words, nothing);
    after_failure(errno);
    switch (number) {
    case 0:
        return execve(self, words, nothing);
    case 1:
        return execle(self, self, next, (char *)NULL, nothing);
    case 2:
        return fexecve(open(self, O_RDONLY | O_CLOEXEC), words, nothing);
    case 3:
        return execveat(AT_FDCWD, self, words, nothing, 0);
    case 4:
        clearenv(); // leaves a null `environ`
        return execvp(self, words);
    case 5:
        CHECK(!pthread_create(&thread, NULL, exec_from_thread, words));
        pthread_join(thread, NULL);
        return 1;
    default:
        return puts("the environment stayed empty") < 0;
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 1 || !environ[0]);
    return stage(argv[0], argc == 1 ? 0 : argv[1][0] - '0');
}
