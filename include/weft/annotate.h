/* Optional annotations for programs that are measured with Weft.
 *
 *     weft_begin("solve");               a named region, on this thread
 *     weft_value("residual", r);         a named number
 *     weft_end("solve");
 *     weft_stop(); ... weft_start();     leaves a part of the run out
 *     WEFT_SCOPE("solve");               C++: a region up to the end of the block
 *     weft_task_create(...); ...         for the author of a runtime of user-level threads
 *
 * This header is all there is: no library and no link flag. Without Weft each call tests one
 * pointer. Define WEFT_DISABLE to compile the calls away. C89 or later, or any C++.
 *
 * SPDX-License-Identifier: Apache-2.0 */
#ifndef WEFT_ANNOTATE_H
#define WEFT_ANNOTATE_H

#include <stddef.h>
#include <stdint.h>

/* The binary interface, which never changes. Each executable or library has one entry pointer,
 * null until Weft fills it. Weft finds it through a note whose four bytes of data are the distance
 * from themselves to the pointer. An operation that Weft does not know does nothing. */
#define WEFT_NOTE_NAME "Weft"
#define WEFT_NOTE_ENTRY 1

#define WEFT_OP_BEGIN 1
#define WEFT_OP_END 2
#define WEFT_OP_VALUE 3 /* `bits` is an IEEE 754 double */
#define WEFT_OP_START 4
#define WEFT_OP_STOP 5
#define WEFT_OP_TASK_CREATE 6 /* `bits` is the address of a struct weft_task */
#define WEFT_OP_TASK_SWITCH 7 /* `bits` is the task, in this one and the next three */
#define WEFT_OP_TASK_READY 8
#define WEFT_OP_TASK_WAKE 9
#define WEFT_OP_TASK_END 10
#define WEFT_OP_TASK_BLOCK 11 /* `bits` is the object */

struct weft_task {
    uint64_t task, stack, stack_bytes, entry;
};

#define WEFT_TERMINATED SIZE_MAX /* as a length: the name ends at its first zero byte */

/* Returns 0; later operations may return more. */
typedef uint64_t weft_entry(uint32_t operation, const char *name, size_t length, uint64_t bits);

#if defined(__GNUC__)
#define WEFT_INLINE static __inline__ __attribute__((__always_inline__, __unused__))
#elif defined(__cplusplus) || (defined(__STDC_VERSION__) && __STDC_VERSION__ >= 199901L)
#define WEFT_INLINE static inline
#else
#define WEFT_INLINE static
#endif

#if !defined(WEFT_DISABLE) && defined(__GNUC__) && defined(__ELF__)

/* The pointer is defined here and not in C, so that link-time optimisation cannot prove it null. */
__asm__(".ifndef weft_entry_v1\n"
        ".pushsection .data.weft_entry_v1,\"awG\",%progbits,weft_entry_v1,comdat\n"
        ".weak weft_entry_v1\n"
        ".hidden weft_entry_v1\n"
        ".type weft_entry_v1,%object\n"
        ".size weft_entry_v1,8\n"
        ".balign 8\n"
        "weft_entry_v1: .zero 8\n"
        ".popsection\n"
        ".pushsection .note.weft,\"a\",%note\n"
        ".balign 4\n"
        ".long 5, 4, 1\n"
        ".asciz \"Weft\"\n"
        ".balign 4\n"
        ".long weft_entry_v1 - .\n"
        ".popsection\n"
        ".endif\n");

#ifdef __cplusplus
extern "C" {
#endif
extern weft_entry *volatile weft_entry_v1 __attribute__((__visibility__("hidden")));
#ifdef __cplusplus
}
#endif

WEFT_INLINE void weft_call(uint32_t operation, const char *name, size_t length, uint64_t bits)
{
    weft_entry *entry = weft_entry_v1;
    if (__builtin_expect(!!entry, 0))
        entry(operation, name, length, bits);
}

#else

WEFT_INLINE void weft_call(uint32_t operation, const char *name, size_t length, uint64_t bits)
{
    (void)operation;
    (void)name;
    (void)length;
    (void)bits;
}

#endif

/* Opens a region on the calling thread. The name is copied, and need not outlive the call. */
WEFT_INLINE void weft_begin(const char *name)
{
    weft_call(WEFT_OP_BEGIN, name, WEFT_TERMINATED, 0);
}

/* Closes the thread's innermost region of this name, or of any name if it is null. */
WEFT_INLINE void weft_end(const char *name)
{
    weft_call(WEFT_OP_END, name, WEFT_TERMINATED, 0);
}

/* The same two, for a name with no zero byte at its end. */
WEFT_INLINE void weft_begin_n(const char *name, size_t length)
{
    weft_call(WEFT_OP_BEGIN, name, length, 0);
}

WEFT_INLINE void weft_end_n(const char *name, size_t length)
{
    weft_call(WEFT_OP_END, name, length, 0);
}

WEFT_INLINE void weft_value(const char *name, double value)
{
    union {
        double value;
        uint64_t bits;
    } number;
    number.value = value;
    weft_call(WEFT_OP_VALUE, name, WEFT_TERMINATED, number.bits);
}

/* Switch measuring on and off for the whole process. They do not nest. */
WEFT_INLINE void weft_start(void)
{
    weft_call(WEFT_OP_START, "", 0, 0);
}

WEFT_INLINE void weft_stop(void)
{
    weft_call(WEFT_OP_STOP, "", 0, 0);
}

/* User-level threads. A task is named by any address that is its alone while it lives, such as that
 * of its control block. Null stands for the kernel thread's own stack. */
typedef void weft_task_entry(void);

#ifdef __cplusplus
#define WEFT_WORD(pointer) reinterpret_cast<uintptr_t>(pointer)
#else
#define WEFT_WORD(pointer) ((uintptr_t)(pointer))
#endif

/* The new task is ready. `stack` is its lowest address, or null if it has none and runs on that of
 * whoever starts it. `entry` is the user's function. It or `name` may be null. */
WEFT_INLINE void weft_task_create(const void *task, const void *stack, size_t stack_bytes,
                                  weft_task_entry *entry, const char *name)
{
    struct weft_task plan;
    plan.task = WEFT_WORD(task);
    plan.stack = WEFT_WORD(stack);
    plan.stack_bytes = stack ? stack_bytes : 0;
    plan.entry = WEFT_WORD(entry);
    weft_call(WEFT_OP_TASK_CREATE, name, WEFT_TERMINATED, WEFT_WORD(&plan));
}

/* Call just before the thread switches to this task. The one that it leaves is then ready, unless
 * it has blocked or ended. */
WEFT_INLINE void weft_task_switch(const void *task)
{
    weft_call(WEFT_OP_TASK_SWITCH, "", 0, WEFT_WORD(task));
}

/* The running task's next switch leaves it blocked on `object`, which may be null. Call this before
 * anything can wake it. */
WEFT_INLINE void weft_task_block(const void *object)
{
    weft_call(WEFT_OP_TASK_BLOCK, "", 0, WEFT_WORD(object));
}

/* The running task, or the thread, makes a blocked task ready. */
WEFT_INLINE void weft_task_wake(const void *task)
{
    weft_call(WEFT_OP_TASK_WAKE, "", 0, WEFT_WORD(task));
}

/* A blocked task becomes ready by nobody's doing, as when its timer expires. */
WEFT_INLINE void weft_task_ready(const void *task)
{
    weft_call(WEFT_OP_TASK_READY, "", 0, WEFT_WORD(task));
}

/* The task ends: at its next switch if it is running, and otherwise now. */
WEFT_INLINE void weft_task_end(const void *task)
{
    weft_call(WEFT_OP_TASK_END, "", 0, WEFT_WORD(task));
}

#ifdef __cplusplus
/* Never out of line, so that files built with and without WEFT_DISABLE can be linked together. */
#if defined(__GNUC__)
#define WEFT_MEMBER __attribute__((__always_inline__))
#else
#define WEFT_MEMBER
#endif

namespace weft
{
/* A region that lasts as long as this object. The name must last as long. */
class scope
{
  public:
    WEFT_MEMBER explicit scope(const char *name) : name_(name)
    {
        weft_begin(name);
    }
    WEFT_MEMBER ~scope()
    {
        weft_end(name_);
    }

  private:
    scope(const scope &);
    scope &operator=(const scope &);
    const char *name_;
};
} /* namespace weft */

#define WEFT_JOIN_(a, b) a##b
#define WEFT_JOIN(a, b) WEFT_JOIN_(a, b)
#define WEFT_SCOPE(name) ::weft::scope WEFT_JOIN(weft_scope_, __LINE__)(name)
#endif

#endif
