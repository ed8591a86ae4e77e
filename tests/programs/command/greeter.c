// A library that calls one function as it is loaded.
static volatile int greetings;

__attribute__((noinline)) static void greet(void)
{
    greetings++;
}

__attribute__((constructor)) static void start(void)
{
    greet();
}
