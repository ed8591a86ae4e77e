// Coarrays, locks and events as windows. The language lets only one thread make or free them.
#include "agent/adapters/caf/caf.h"

#include "agent/handles.h"
#include "agent/system.h"

#include <link.h>

#define MOST_SEARCHED_BYTES (1u << 22) // of the program's variables, for a token
#define COUNTER_BYTES 4                // of a lock or an event, which are registered by number
#define SEARCH_WORDS 8192              // on each side of a token

enum registration {
    COARRAY_STATIC,
    COARRAY_ALLOCATABLE,
    LOCK_STATIC,
    LOCK_ALLOCATABLE,
    CRITICAL_CONSTRUCT,
    EVENT_STATIC,
    EVENT_ALLOCATABLE,
    FIRST_OF_COMPONENTS, // an image allocates these by itself
};

enum {
    SEQUENCE_REGISTER = 1,
    SEQUENCE_DEREGISTER
};

static struct handles by_token;
static struct coarray *latest;
static uintptr_t data_start, data_end; // the program's variables

// How OpenCoarrays' token starts, since gfortran 7.
struct token {
    const void *memory;
    uint64_t window; // MPI's handle
    const struct descriptor *descriptor;
};

static const void *variable_of(const struct coarray *coarray);

static void keep(struct coarray *made)
{
    made->earlier = latest;
    if (latest)
        latest->later = made;
    latest = made;
    handles_put(&by_token, (uintptr_t)made->token, made);
}

// After a late start, a coarray is known by the window of MPI's that holds it.
static bool recognise(struct coarray *coarray, uint64_t *bytes)
{
    const struct token *token = coarray->token;
    uint64_t below = 0;
    coarray->team = caf_team_over(
        lower_layer.window ? lower_layer.window(&token->window, &below, bytes) : NULL);
    if (coarray->team)
        coarray->window = window_new(coarray->team, RMA_WINDOW_ALLOCATED, below, coarray->site);
    return coarray->team;
}

static void name_earlier(struct coarray *coarray)
{
    for (uintptr_t at = data_start;
         at + sizeof at <= data_end && at < data_start + MOST_SEARCHED_BYTES; at += sizeof at)
        if (*(const void *const *)at == coarray->token) {
            coarray->token_at = (void *const *)at;
            const void *variable = variable_of(coarray);
            if (variable)
                window_name_after(coarray->window, variable);
            return;
        }
}

// For one that was made before the recording.
static struct coarray *adopt(const struct token *token)
{
    static spin_lock adopting;
    spin_take(&adopting);
    struct coarray *known = handles_get(&by_token, (uintptr_t)token);
    struct coarray found = {
        .descriptor = token->descriptor, .token = token, .memory = token->memory};
    uint64_t bytes = 0;
    if (!known && recognise(&found, &bytes) && (known = heap_take(sizeof *known))) {
        *known = found;
        keep(known);
        name_earlier(known);
        struct emit e;
        emit_begin(&e);
        EMIT_RECORD(&e, WINDOW_CREATE, known->window, bytes, 0);
        emit_commit(&e);
    }
    spin_release(&adopting);
    return known;
}

struct coarray *caf_coarray(const void *token)
{
    struct coarray *known = handles_get(&by_token, (uintptr_t)token);
    return known || !token || !agent_started_late() ? known : adopt(token);
}

uint64_t caf_components(struct coarray *coarray)
{
    static const char name[] = "allocatable components";
    if (!coarray->components) {
        coarray->components =
            window_new(coarray->team, RMA_WINDOW_OPAQUE, coarray->window, coarray->site);
        window_name(coarray->components, name, sizeof name - 1);
    }
    return coarray->components;
}

void caf_registered(struct exchange *x, size_t size, int type, void *const *token,
                    const struct descriptor *descriptor)
{
    caf_start(x->site); // static coarrays come before the main program
    struct communicator *team = caf_team();
    struct coarray *made = team && type < FIRST_OF_COMPONENTS ? heap_take(sizeof *made) : NULL;
    if (!made)
        return;
    bool is_allocatable =
        type == COARRAY_ALLOCATABLE || type == LOCK_ALLOCATABLE || type == EVENT_ALLOCATABLE;
    *made = (struct coarray){.team = team,
                             .site = x->site,
                             .descriptor = is_allocatable ? descriptor : NULL,
                             .token_at = token,
                             .token = *token,
                             .memory = descriptor->data};
    uint64_t bytes;
    if (!agent_started_late()) {
        made->window = window_new(team, RMA_WINDOW_ALLOCATED, 0, x->site);
    } else if (!recognise(made, &bytes)) {
        heap_give(made);
        return;
    }
    keep(made);
    if (is_allocatable)
        window_name_after(made->window, descriptor);
    else if (type == CRITICAL_CONSTRUCT)
        window_name(made->window, "critical", sizeof "critical" - 1);
    if (type <= COARRAY_ALLOCATABLE)
        window_place(made->window, (uintptr_t)made->memory, size);
    made->lacks_name = !is_allocatable && type != CRITICAL_CONSTRUCT;
    EXCHANGE_RECORD(x, WINDOW_CREATE, made->window,
                    type > COARRAY_ALLOCATABLE ? size * COUNTER_BYTES : size, 0);
    exchange_collective(
        x, &(struct collective){made->team->key, made->window, COLLECTIVE_CREATE_AND_ALLOCATE,
                                PEER_NONE, .sequence = SEQUENCE_REGISTER, .level = SYNC_PROCESSES});
}

static void forget(struct exchange *x, struct coarray *gone)
{
    if (x)
        EXCHANGE_RECORD(x, WINDOW_FREE, gone->window);
    handles_put(&by_token, (uintptr_t)gone->token, NULL);
    *(gone->later ? &gone->later->earlier : &latest) = gone->earlier;
    if (gone->earlier)
        gone->earlier->later = gone->later;
    heap_give(gone);
}

void caf_deregistered(struct exchange *x, const void *token)
{
    struct coarray *gone = handles_get(&by_token, (uintptr_t)token);
    if (!gone)
        return;
    struct collective freeing = {gone->team->key,
                                 gone->window,
                                 COLLECTIVE_DESTROY_AND_DEALLOCATE,
                                 PEER_NONE,
                                 .sequence = SEQUENCE_DEREGISTER,
                                 .level = SYNC_PROCESSES | SYNC_MEMORY};
    forget(x, gone);
    exchange_collective(x, &freeing);
}

void caf_free_all(struct exchange *x)
{
    while (latest)
        forget(x, latest);
}

// The program is the first module.
static void find_data(uintptr_t bias, const void *headers, size_t count)
{
    if (data_end)
        return;
    for (const ElfW(Phdr) *part = headers; count--; part++)
        if (part->p_type == PT_LOAD && part->p_flags & PF_W) {
            data_start = bias + part->p_vaddr;
            data_end = data_start + part->p_memsz;
        }
}
ON_MODULE(find_data);

// The runtime never sees a static coarray's variable. That is a pointer, which lies near the token.
static const void *variable_of(const struct coarray *coarray)
{
    uintptr_t token = (uintptr_t)coarray->token_at;
    bool in_program = token >= data_start && token < data_end;
    uintptr_t start = in_program ? data_start : page_floor(token);
    uintptr_t end = in_program ? data_end : start + SYSTEM_PAGE_BYTES;
    for (size_t words = 1; coarray->memory && words <= SEARCH_WORDS; words++) {
        size_t bytes = words * sizeof(void *);
        if (bytes <= token - start && *(coarray->token_at - words) == coarray->memory)
            return coarray->token_at - words;
        if (bytes + sizeof(void *) <= end - token && coarray->token_at[words] == coarray->memory)
            return coarray->token_at + words;
    }
    return NULL;
}

void caf_name_statics(void)
{
    for (struct coarray *coarray = latest; coarray; coarray = coarray->earlier) {
        const void *variable = coarray->lacks_name ? variable_of(coarray) : NULL;
        if (variable)
            window_name_after(coarray->window, variable);
        coarray->lacks_name = false;
    }
}
