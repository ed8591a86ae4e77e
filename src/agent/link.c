#include "agent/link.h"

#include "agent/adapter.h"
#include "agent/probe/probe.h"
#include "agent/process/door.h"
#include "agent/process/modules.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#define LIFE_CHECK_MS 100

struct link link_state = {.closed = true};

static bool restarts_writes;

#pragma GCC visibility push(hidden)
extern const struct runtime __start_weft_runtimes[], __stop_weft_runtimes[];
extern struct hook __start_weft_hooks[], __stop_weft_hooks[];
extern struct api __stop_weft_apis[];
extern const char __ehdr_start[];
#pragma GCC visibility pop

static char *duplicate(char *from, size_t bytes)
{
    return system_address(SYSCALL(mremap, from, 0, bytes, MREMAP_MAYMOVE));
}

static void unmap(char *start, size_t bytes)
{
    SYSCALL(munmap, start, bytes);
}

static struct session *map_session(const char *address)
{
    if (address[0] == '/') {
        long fd = SYSCALL(open, address, O_RDWR | O_CLOEXEC);
        if (fd < 0)
            return NULL;
        long mapped = SYSCALL(mmap, 0, SESSION_UNIT_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED, fd);
        SYSCALL(close, fd);
        return system_address(mapped);
    }
    long id = 0;
    for (; *address >= '0' && *address <= '9'; address++)
        id = id * 10 + (*address - '0');
    char *whole = system_address(SYSCALL(shmat, id));
    if (whole)
        unmap(whole + SESSION_UNIT_BYTES, (SESSION_UNITS - 1) * SESSION_UNIT_BYTES);
    return (struct session *)whole;
}

void *link_map_unit(uint32_t unit)
{
    return session_map_unit(link_state.session, unit, (struct mapper){duplicate, unmap});
}

static void *move_over(void *earlier, void *unit)
{
    if (!earlier || !unit)
        return unit;
    return system_address(SYSCALL(mremap, unit, SESSION_UNIT_BYTES, SESSION_UNIT_BYTES,
                                  MREMAP_MAYMOVE | MREMAP_FIXED, earlier));
}

void *link_take_unit(enum unit_kind kind, uint32_t owner, void *earlier, uint32_t *unit)
{
    struct session *session = link_state.session;
    for (uint32_t i = 1; i < SESSION_UNITS; i++) {
        uint32_t expected = UNIT_FREE;
        if (session->units[i] != UNIT_FREE ||
            !atomic_compare_exchange_strong(&session->units[i], &expected,
                                            owner << UNIT_KIND_BITS | kind))
            continue;
        for (uint32_t limit = session->unit_limit; limit <= i;)
            atomic_compare_exchange_weak(&session->unit_limit, &limit, i + 1);
        // mlockall() would make every page that the duplicate spans resident.
        SYSCALL(munlock, session, SESSION_UNIT_BYTES);
        *unit = i;
        return move_over(earlier, session_map_unit(session, i, (struct mapper){duplicate, unmap}));
    }
    return NULL;
}

bool link_session_lives(void)
{
    const struct session *session = link_state.session;
    const volatile int *word = &session->life[session->life_in_use & 1].__data.__lock;
    return *word & FUTEX_TID_MASK;
}

bool link_monitor_lives(void)
{
    if (link_is_gone())
        return false;
    const struct session *session = link_state.session;
    // A vfork child borrows its parent's units, which the monitor frees when that parent ends.
    const struct link_private *own = link_state.own;
    if (own->unit && session->units[own->unit] != (own->pid << UNIT_KIND_BITS | UNIT_CHANNEL)) {
        link_note_escape(ESCAPE_ORPHANED);
        return false;
    }
    return link_session_lives();
}

void link_ring_bell(void)
{
    struct session *session = link_state.session;
    atomic_fetch_add(&session->bell, 1);
    if (atomic_exchange(&session->asleep, 0))
        futex_wake(&session->bell);
}

void link_close(void)
{
    if (!atomic_exchange(&link_state.closed, true))
        modules_disconnect();
}

bool link_ask(struct channel *channel, enum request_kind kind)
{
    channel->kind = kind;
    uint32_t ticket = atomic_fetch_add(&channel->asked, 1) + 1;
    link_ring_bell();
    for (uint32_t seen; (seen = channel->answered) != ticket;) {
        if (!link_monitor_lives()) {
            link_close();
            return false;
        }
        futex_wait(&channel->answered, seen, LIFE_CHECK_MS);
    }
    return true;
}

static uint32_t append_rows(uint8_t **out, const void *start, const void *stop, size_t row_bytes)
{
    size_t bytes = (uintptr_t)stop - (uintptr_t)start;
    *out = (uint8_t *)memcpy(*out, start, bytes) + bytes;
    return bytes / row_bytes;
}

static bool show_catalog(struct channel *channel)
{
    struct catalog_request *counts = &channel->request.catalog;
    uint8_t *out = channel->data;
    counts->runtimes =
        append_rows(&out, __start_weft_runtimes, __stop_weft_runtimes, sizeof(struct runtime));
    counts->hooks = append_rows(&out, __start_weft_hooks, __stop_weft_hooks, sizeof(struct hook));
    counts->apis = append_rows(&out, __start_weft_apis, __stop_weft_apis, sizeof(struct api));
    return link_ask(channel, REQUEST_CATALOG);
}

void link_note_escape(enum escape reason)
{
    atomic_fetch_or(&link_state.session->escapes, 1u << reason);
}

bool link_check_pid_namespace(void)
{
    struct stat status = {0};
    bool shared = SYSCALL(stat, "/proc/self/ns/pid", &status) == 0
                      ? status.st_ino == link_state.session->pid_namespace
                      : SYSCALL(getppid) != 0; // a parent outside the namespace has no pid in it
    if (!shared)
        link_note_escape(ESCAPE_PID_NAMESPACE);
    return shared;
}

static bool say_hello(uint64_t fork_token, uint64_t cycles)
{
    uint32_t pid = SYSCALL(getpid), unit = 0;
    if (!link_monitor_lives() || !link_check_pid_namespace())
        return false;
    struct channel *channel = link_take_unit(UNIT_CHANNEL, pid, link_channel(), &unit);
    if (!channel)
        link_note_escape(ESCAPE_NO_MEMORY);
    if (!channel || (!link_state.session->catalog_known && !show_catalog(channel)))
        return false;
    if (link_state.session->tracer_pid)
        SYSCALL(prctl, PR_SET_PTRACER, link_state.session->tracer_pid);
    channel->lacks_restart = !restarts_writes;
    channel->request.hello = (struct hello_request){pid,
                                                    SYSCALL(getppid),
                                                    link_state.serial,
                                                    link_state.module_steps,
                                                    link_state.orders_done,
                                                    fork_token,
                                                    cycles,
                                                    .agent.bias = (uintptr_t)__ehdr_start,
                                                    .is_late = link_state.attachment};
    probe_locate_thunks(&channel->request.hello.agent);
    if (!link_ask(channel, REQUEST_HELLO) || !channel->reply.hello.serial)
        return false;
    link_state.serial = channel->reply.hello.serial;
    link_state.orders_done = 0;
    link_state.measured = channel->reply.hello.measured;
    link_state.own->unit = unit;
    link_state.own->pid = pid;
    link_state.own->channel = channel;
    return true;
}

bool link_join(uint64_t fork_token)
{
    // Only the thread that forked can find no channel, so this needs no lock.
    if (!link_is_closed() && !link_channel() && !say_hello(fork_token, cpu_cycles()))
        link_close();
    return !link_is_gone();
}

bool link_open(const char *address, uint64_t cycles)
{
    struct session *session = map_session(address);
    struct link_private *own = link_state.own ? link_state.own : system_allocate(sizeof *own);
    if (!session || session->magic != SESSION_MAGIC || !own ||
        SYSCALL(madvise, own, sizeof *own, MADV_WIPEONFORK) ||
        !(session = move_over(link_state.session, session)))
        return false;
    SYSCALL(madvise, session, SESSION_UNIT_BYTES, MADV_DONTDUMP);
    link_state.session = session;
    link_state.own = own;
    own->unit = link_state.serial = link_state.module_steps = link_state.orders_done = 0;
    restarts_writes = probe_init();
    link_state.closed = link_state.visitor;
    bool joined = say_hello(0, cycles);
    link_state.closed = link_state.visitor || !joined;
    return joined;
}

struct channel *link_begin(void)
{
    if (!link_join(0))
        return NULL;
    while (link_monitor_lives())
        if (latch_take_within(&link_state.own->request_lock, LIFE_CHECK_MS))
            return link_channel();
    link_close();
    return NULL;
}

void link_end(void)
{
    latch_release(&link_state.own->request_lock);
}

bool agent_measuring(void)
{
    return link_state.measured && !link_is_closed();
}

uint32_t agent_budget_ppm(void)
{
    return link_state.session ? link_state.session->budget_ppm : 0;
}

void agent_switch_measuring(bool on)
{
    if (on && !link_state.measured)
        door_ask_to_start();
    if (!agent_measuring() || !thread_ring())
        return;
    if (counters_on)
        counters_flush(true);
    uint64_t mask = signals_block();
    struct channel *channel = link_begin();
    if (channel) {
        channel->request.switch_on = on;
        link_ask(channel, REQUEST_SWITCH);
        link_end();
    }
    signals_restore(mask);
    if (counters_on)
        counters_flush(false);
}
