// Coarrays, locks and events as windows. The language lets only one thread make or free them.
#include "agent/adapters/caf/caf.h"

#include "agent/handles.h"
#include "agent/system.h"

#include <link.h>

#define COUNTER_BYTES 4   // of a lock or an event, which are registered by number
#define SEARCH_WORDS 8192 // on each side of a token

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

struct coarray *caf_coarray(const void *token)
{
    return handles_get(&by_token, (uintptr_t)token);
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
    *made = (struct coarray){.earlier = latest,
                             .team = team,
                             .window = window_new(team, RMA_WINDOW_ALLOCATED, 0, x->site),
                             .site = x->site,
                             .descriptor = is_allocatable ? descriptor : NULL,
                             .token_at = token,
                             .token = *token,
                             .memory = descriptor->data};
    if (latest)
        latest->later = made;
    latest = made;
    handles_put(&by_token, (uintptr_t)*token, made);
    if (is_allocatable)
        window_name_after(made->window, descriptor);
    else if (type == CRITICAL_CONSTRUCT)
        window_name(made->window, "critical", sizeof "critical" - 1);
    made->lacks_name = !is_allocatable && type != CRITICAL_CONSTRUCT;
    EXCHANGE_RECORD(x, WINDOW_CREATE, made->window,
                    type > COARRAY_ALLOCATABLE ? size * COUNTER_BYTES : size, 0);
    exchange_collective(
        x, &(struct collective){team->key, made->window, COLLECTIVE_CREATE_AND_ALLOCATE, PEER_NONE,
                                .sequence = SEQUENCE_REGISTER, .level = SYNC_PROCESSES});
}

static void forget(struct exchange *x, struct coarray *gone)
{
    EXCHANGE_RECORD(x, WINDOW_FREE, gone->window);
    handles_put(&by_token, (uintptr_t)gone->token, NULL);
    *(gone->later ? &gone->later->earlier : &latest) = gone->earlier;
    if (gone->earlier)
        gone->earlier->later = gone->later;
    heap_give(gone);
}

void caf_deregistered(struct exchange *x, const void *token)
{
    struct coarray *gone = caf_coarray(token);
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
