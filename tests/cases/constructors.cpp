// what: constructors and destructors of every sort run in their usual order, and their calls count
// build: g++ -O2 -fPIC -shared -DLIBRARY {src} -o {dir}/libearly.so
//   && g++ -O2 {src} -o {exe} -pthread -L{dir} -learly -Wl,-rpath,{dir}
// calls: preinit=1 library_start=1 library_end=1 library_thread=1 program_start=1 program_end=1
//   at_exit=1 key_end=4 chosen=1 note=17
// exit: 0
#include "case.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#ifdef LIBRARY
FN void note(const char *what)
{
    CHECK(write(1, what, strlen(what)) > 0 && write(1, "\n", 1) == 1);
}

FN void *library_thread(void *)
{
    note("thread started by the library's constructor");
    return nullptr;
}

FN __attribute__((constructor)) void library_start()
{
    pthread_t thread;
    note("library constructor");
    CHECK(!pthread_create(&thread, nullptr, library_thread, nullptr));
    pthread_join(thread, nullptr);
}

FN __attribute__((destructor)) void library_end()
{
    note("library destructor");
}
#else
extern "C" void note(const char *what);

struct Noisy {
    Noisy() noexcept
    {
        note("object made");
    }

    ~Noisy()
    {
        note("object destroyed");
    }
};

static Noisy global;
static pthread_key_t key;

FN void preinit()
{
    note("preinit_array");
}

__attribute__((section(".preinit_array"), used)) static void (*const preinit_entry)() = preinit;

FN __attribute__((constructor(101))) void program_start()
{
    note("program constructor");
}

FN __attribute__((destructor)) void program_end()
{
    note("program destructor");
}

FN void at_exit()
{
    note("atexit");
}

// Sets the key again, so that it is also destroyed in the last round that the library allows.
FN void key_end(void *value)
{
    note("key destructor");
    pthread_setspecific(key, value);
}

FN void chosen()
{
    note("indirect function");
}

extern "C" void (*resolve())()
{
    return chosen;
}

void indirect() __attribute__((ifunc("resolve")));

static void *worker(void *)
{
    thread_local Noisy local;
    pthread_setspecific(key, &key);
    return nullptr;
}

int main()
{
    pthread_t thread;
    note("main");
    atexit(at_exit);
    indirect();
    CHECK(!pthread_key_create(&key, key_end));
    CHECK(!pthread_create(&thread, nullptr, worker, nullptr) && !pthread_join(thread, nullptr));
    return 0;
}
#endif
