// The order of output through stdio, whose own locks no hook can see. It decides nothing in the
// program, so the events are loose: a replay may print more than the recording did, or less.
#include "agent/order/internal.h"
#include "agent/order/waits.h"

#include <stdarg.h>
#include <stdio.h>

IMPORT(libc, void, funlockfile, (FILE *));
IMPORT(libc, int, __vfprintf_chk, (FILE *, int, const char *, va_list));

// The variable that the C library itself reads, wherever the loader has put it.
extern FILE *stdout __attribute__((weak));

struct output {
    struct _pthread_cleanup_buffer cleanup;
    FILE *stream; // NULL if the call is no event
};

IMPORT(libc, void, _pthread_cleanup_push,
       (struct _pthread_cleanup_buffer *, void (*)(void *), void *));
IMPORT(libc, void, _pthread_cleanup_pop, (struct _pthread_cleanup_buffer *, int));

static void unlock_stream(void *stream)
{
    real_funlockfile(stream);
}

static bool lock_in_order(const struct order_link *link, FILE *stream);

// A program that holds the stream must have taken it in its turn.
ORDER_LIBC_WITHIN(void, flockfile, (FILE * stream))
{
    if (!lock_in_order(&link_flockfile, stream))
        real_flockfile(stream);
}

// The event is over once the stream is locked, and the next one then waits for the lock.
static bool lock_in_order(const struct order_link *link, FILE *stream)
{
    struct order_call call;
    if (!order_begin(&call, link, POINT_OUTPUT) || order_is_alone() || !real_flockfile ||
        (order_replays() && !order_is_next(&call)))
        return false;
    if (order_replays())
        order_fetch(&call);
    real_flockfile(stream);
    order_take(&call, order_object_at(stream));
    order_end(&call);
    return true;
}

static void output_begin(struct output *output, const struct order_link *link, FILE *stream)
{
    output->stream = real__pthread_cleanup_push && lock_in_order(link, stream) ? stream : NULL;
    if (output->stream)
        real__pthread_cleanup_push(&output->cleanup, unlock_stream, stream);
}

static long output_end(struct output *output, long result)
{
    if (output->stream)
        real__pthread_cleanup_pop(&output->cleanup, true);
    return result;
}

#define OUTPUT(type, name, params, arguments, stream)                  \
    ORDER_LIBC_WITHIN(type, name, params)                              \
    {                                                                  \
        struct output output;                                          \
        output_begin(&output, &link_##name, stream);                   \
        return (type)output_end(&output, (long)real_##name arguments); \
    }

OUTPUT(int, putchar, (int letter), (letter), stdout)
OUTPUT(int, putc, (int letter, FILE *stream), (letter, stream), stream)
OUTPUT(int, fputc, (int letter, FILE *stream), (letter, stream), stream)
OUTPUT(int, puts, (const char *text), (text), stdout)
OUTPUT(int, fputs, (const char *text, FILE *stream), (text, stream), stream)
OUTPUT(size_t, fwrite, (const void *from, size_t size, size_t count, FILE *stream),
       (from, size, count, stream), stream)
OUTPUT(int, vfprintf, (FILE * stream, const char *format, va_list rest), (stream, format, rest),
       stream)

// A flag above 0 asks for the checks of _FORTIFY_SOURCE.
#define FORMATTED(name, params, stream, flag)                                               \
    static CPU_VARIADIC int wrap_##name params;                                             \
    static void *real_##name;                                                               \
    ORDER_HOOK(libc, name, #name, wrap_##name, ORDER_FROM_PROGRAM);                         \
    static CPU_VARIADIC int wrap_##name params                                              \
    {                                                                                       \
        struct output output;                                                               \
        va_list rest;                                                                       \
        va_start(rest, format);                                                             \
        output_begin(&output, &link_##name, stream);                                        \
        long result = output_end(&output, real___vfprintf_chk(stream, flag, format, rest)); \
        va_end(rest);                                                                       \
        return (int)result;                                                                 \
    }

FORMATTED(printf, (const char *format, ...), stdout, 0)
FORMATTED(fprintf, (FILE * stream, const char *format, ...), stream, 0)
FORMATTED(__printf_chk, (int flag, const char *format, ...), stdout, flag)
FORMATTED(__fprintf_chk, (FILE * stream, int flag, const char *format, ...), stream, flag)
