// What an adapter is made of. It declares its runtime, hooks and regions with the macros here, in
// its own file, and needs no line anywhere else.
//
// The agent is a guest. It calls nothing in the C library but what it imports by hook, so it never
// touches errno, and it is compiled for the general registers only, so it never touches the
// floating-point or vector state. A wrapper may be left by longjmp or cancellation, so it holds no
// lock or flag across the real call.
#pragma once

#include "agent/emit.h"
#include "agent/probe/cpu.h"
#include "protocol/catalog.h"

#include <stdbool.h>
#include <stddef.h>

#define CATALOG_ROW(table) __attribute__((used, section("weft_" #table)))
#define AGENT_EXPORT __attribute__((visibility("default")))

// RUNTIME(gomp, .marker = "GOMP_parallel", .veto = "__kmpc_fork_call") defines runtime_gomp.
#define RUNTIME(id, ...) struct runtime runtime_##id CATALOG_ROW(runtimes) = {#id, __VA_ARGS__}

extern struct runtime runtime_libc, runtime_loader;

#define HOOK_ROW(in, name, ...) \
    static struct hook hook_##name CATALOG_ROW(hooks) = {#name, #in, __VA_ARGS__}

// Heads a wrapper's definition; its body calls real_NAME. Two names for one address share the
// first row. The `_WITH` forms take more fields of struct hook.
#define WRAPPER(in, type, name, params) WRAPPER_WITH(in, type, name, params, )
// A wrapper that the governor may take out and put back at any moment, with the rest of its group.
#define GROUP_WRAPPER(its_group, in, type, name, params) \
    WRAPPER_WITH(in, type, name, params, .group = (its_group))
#define WRAPPER_WITH(in, type, name, params, ...)                                        \
    static type(*real_##name) params;                                                    \
    static type wrap_##name params;                                                      \
    HOOK_ROW(in, name, (void *)wrap_##name, (void **)&real_##name, .kind = HOOK_WRAPPER, \
             __VA_ARGS__);                                                               \
    static type wrap_##name params

// A GROUP_WRAPPER of a function whose symbol is not `name`: it is mangled, or a glob.
#define SYMBOL_WRAPPER(its_group, in, symbol, type, name, params)               \
    static type(*real_##name) params;                                           \
    static type wrap_##name params;                                             \
    static struct hook hook_##name CATALOG_ROW(hooks) = {symbol,                \
                                                         #in,                   \
                                                         (void *)wrap_##name,   \
                                                         (void **)&real_##name, \
                                                         .kind = HOOK_WRAPPER,  \
                                                         .group = (its_group)}; \
    static type wrap_##name params

// Runs `void handler(struct call *)` at the function's entry, without becoming its caller.
#define WATCHER(in, name, handler, ...) \
    HOOK_ROW(in, name, (void *)(handler), NULL, .kind = HOOK_WATCHER, __VA_ARGS__)

// Defines real_NAME, the runtime's own function, or NULL if it has none. If that function is also
// wrapped, calls through this pointer reach the wrapper.
#define IMPORT(in, type, name, params) \
    static type(*real_##name) params;  \
    HOOK_ROW(in, name, NULL, (void **)&real_##name, .kind = HOOK_IMPORT)

// API(api_read, "read", ROLE_CALL, MODEL_POSIX, STATE_IO, API_PLAIN, GROUP_READ). Put `static`
// before it.
#define API(id, ...) struct api id CATALOG_ROW(apis) = {.name = __VA_ARGS__}

// In a wrapper: where the program called it, and the stack pointer that identifies this call.
#define CALL_SITE() thunk_true_return((uintptr_t)__builtin_return_address(0))
#define CALL_FRAME() cpu_call_frame()

// The return address that a thunk stands for. Any other address comes back as it is.
uintptr_t thunk_true_return(uintptr_t address);

// Whether a call from here is no business of the program's: it comes from the loader, the agent
// or an opaque runtime.
bool site_is_internal(uintptr_t site);

// `handler(bias, headers, count)` runs for each module as it is loaded, before its constructors
// and perhaps before it is relocated. The headers are its ElfW(Phdr) table.
typedef void module_handler(uintptr_t bias, const void *headers, size_t count);
#define ON_MODULE(handler) \
    static module_handler *on_module_##handler CATALOG_ROW(on_module) = handler

// Whether this process is being measured. Adapters that the program reaches without a hook ask.
bool agent_measuring(void);
// The user's budget in parts per million of the run time; 0 when it is off.
uint32_t agent_budget_ppm(void);
// Switches measuring on or off for the whole process. It waits for the monitor.
void agent_switch_measuring(bool on);
// Adds a note to the recording; a repeated text appears once. `missing` says that something went
// unmeasured.
void agent_note(bool missing, const char *text);

// The same id for the same text in every process of the run; 0 once the table is full. Texts are
// cut at TEXT_MAX_BYTES. Signal-safe.
#define TEXT_MAX_BYTES 1023
uint32_t text_intern(const char *text, size_t length);

// Call before the program installs a seccomp filter, which might kill it for one of the agent's
// system calls. It ends measuring in this process, with a note.
void agent_before_seccomp(void);
