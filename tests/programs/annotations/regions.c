/* Annotations in C89. The argument chooses what to do. */
#define _DEFAULT_SOURCE
#include <weft/annotate.h>

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void basic(void)
{
    char name[16];
    int i;
    weft_begin("outer");
    for (i = 0; i < 3; i++) {
        sprintf(name, "step %d", i % 2);
        weft_begin(name);
        usleep(10000);
        weft_value("residual", 1.5 * i);
        weft_end(name);
    }
    weft_begin_n("cut here", 3);
    weft_end(NULL);
    weft_end("outer");
}

static void hot(void)
{
    int i;
    weft_begin("outer");
    for (i = 0; i < 200000; i++) {
        weft_begin(i % 4 ? "often" : "seldom");
        weft_end(NULL);
    }
    usleep(50000);
    weft_end("outer");
}

static void many_names(void)
{
    char name[16];
    int i;
    for (i = 0; i < 600 * 100; i++) {
        sprintf(name, "name %d", i % 600);
        weft_begin(name);
        weft_end(name);
    }
}

static void unbalanced(void)
{
    int i;
    weft_end("never begun");
    weft_end(NULL);
    weft_begin("first");
    weft_begin("second");
    weft_end("first");
    weft_end("second");
    weft_begin(NULL);
    weft_end(NULL);
    weft_value(NULL, 1);
    weft_begin("quote \" escape \033[2J byte \377");
    weft_end(NULL);
    weft_begin("</script>:1\n\nEVENT_TYPE\n");
    weft_end(NULL);
    weft_call(9999, "from the future", WEFT_TERMINATED, 0);
    for (i = 0; i < 100; i++)
        weft_begin("never ended");
}

static void mark(const char *name)
{
    weft_begin(name);
    usleep(1000);
    weft_end(name);
}

static void switched(void)
{
    mark("before");
    weft_start();
    mark("started");
    weft_stop();
    weft_stop();
    mark("stopped");
    weft_start();
    mark("restarted");
}

static void loaded(const char *path)
{
    int i;
    for (i = 0; i < 2; i++) {
        void *library = dlopen(path, RTLD_NOW | RTLD_DEEPBIND);
        if (!library || dlclose(library))
            puts(dlerror());
    }
}

int main(int argc, char **argv)
{
    const char *what = argc > 1 ? argv[1] : "basic";
    if (!strcmp(what, "basic"))
        basic();
    else if (!strcmp(what, "hot"))
        hot();
    else if (!strcmp(what, "many_names"))
        many_names();
    else if (!strcmp(what, "unbalanced"))
        unbalanced();
    else if (!strcmp(what, "switched"))
        switched();
    else
        loaded(what);
    puts("done");
    return 0;
}
