// The wrappers of OpenCoarrays' calls, from calls.def.
#include "agent/adapters/caf/caf.h"
#include "agent/intent.h"

#include "agent/stripes.h"

#define ATOMIC_ADD 1

// gfortran's own library, for one image, lacks this extension.
RUNTIME(caf, .marker = "_gfortran_caf_get_communicator", .model = MODEL_CAF);

static AGENT_TLS uint64_t put_bytes_before; // MPI's total when the call began

struct elements {
    struct scatter scatter;
    const struct section *section; // NULL if it has no offsets
};

// Goes through the outer axes one element at a time, until no vector subscript is left inside.
static void list_axes(struct stripes *out, int64_t offset, uint64_t bytes, const struct axis *axes,
                      unsigned count)
{
    struct level levels[FORTRAN_MAX_RANK];
    unsigned even = 0;
    for (; even < count && !axes[even].indices; even++)
        levels[even] = (struct level){axes[even].count, axis_distance(&axes[even], 1)};
    if (even == count)
        stripes_add_pieces(out, offset, bytes, levels, count);
    for (uint64_t i = 0; even < count && i < axes[count - 1].count; i++)
        list_axes(out, offset + axis_distance(&axes[count - 1], i), bytes, axes, count - 1);
}

static void list_elements(struct stripes *out, const struct access *access)
{
    const struct section *section = ((const struct elements *)access->scatter)->section;
    if (!section)
        return;
    struct axes axes;
    section_list_axes(section, &axes);
    list_axes(out, section->low, section->element_bytes, axes.items, axes.count);
}

static void note_section(struct exchange *x, enum rma_operation operation, struct coarray *coarray,
                         int image, struct section section)
{
    if (!section.elements && !section.is_open)
        return;
    struct elements elements = {{list_elements}, NULL};
    struct access access = {.operation = operation,
                            .scatter = &elements.scatter,
                            .target = caf_image(image),
                            .bytes = section.elements * section.element_bytes,
                            .done = operation == RMA_PUT ? RMA_DONE_REMOTELY : RMA_DONE_LOCALLY};
    if (!coarray) {
        access.window = caf_shared_window();
    } else if (section.is_detached) {
        access.window = caf_components(coarray);
    } else {
        access.window = coarray->window;
        elements.section = &section;
        access.offset = (uint64_t)section.low;
        access.extent = (uint64_t)(section.high - section.low) + section.element_bytes;
    }
    exchange_access(x, &access);
}

static void transfer(struct exchange *x, enum rma_operation operation, const void *token,
                     size_t offset, int image, const struct descriptor *remote,
                     const struct subscript *subscripts, const struct descriptor *local)
{
    // An empty vector subscript cannot be told from a triplet.
    if (!subscripts || !local || descriptor_elements(local))
        note_section(x, operation, caf_coarray(token), image,
                     section_of(offset, remote, subscripts));
}

static struct section section_in(const struct coarray *coarray, const struct reference *steps)
{
    return section_of_references(steps, coarray ? coarray->descriptor : NULL);
}

// When no side of an assignment has its shape here, the puts that MPI was given tell it.
static uint64_t elements_put(uint64_t element_bytes)
{
    uint64_t bytes = exchange_inner_put_bytes - put_bytes_before;
    if (!bytes) {
        rank_hides(HIDDEN_TO_ANY);
        agent_note(true, "the size of an assignment to a coarray's whole component was not seen, "
                         "and counts as 0");
    }
    return element_bytes ? bytes / element_bytes : 0;
}

static void transfer_by_reference(struct exchange *x, enum rma_operation operation,
                                  const void *token, int image, const struct reference *steps,
                                  const struct descriptor *local)
{
    struct coarray *coarray = caf_coarray(token);
    struct section section = section_in(coarray, steps);
    if (section.is_open && operation == RMA_PUT && !local->rank)
        section.elements = elements_put(section.element_bytes);
    else if (section.is_open)
        section.elements = local->data ? descriptor_elements(local) : 0;
    note_section(x, operation, coarray, image, section);
}

static void copy_by_reference(struct exchange *x, const void *to_token, int to_image,
                              const struct reference *to_steps, const void *from_token,
                              int from_image, const struct reference *from_steps)
{
    struct coarray *to_coarray = caf_coarray(to_token), *from_coarray = caf_coarray(from_token);
    struct section to = section_in(to_coarray, to_steps);
    struct section from = section_in(from_coarray, from_steps);
    if (to.is_open)
        to.elements =
            !from.is_open && from.elements != 1 ? from.elements : elements_put(to.element_bytes);
    if (from.is_open)
        from.elements = to.elements;
    note_section(x, RMA_GET, from_coarray, from_image, from);
    note_section(x, RMA_PUT, to_coarray, to_image, to);
}

// For atomics, locks and events, OpenCoarrays counts images in the team that made the coarray.
static uint32_t owner_of(const struct coarray *coarray, int image)
{
    const struct communicator *team = caf_team();
    if (!coarray || (!image && !team))
        return caf_image(image);
    return communicator_peer(coarray->team, image ? image - 1 : (long)team->rank);
}

static uint64_t window_of(const struct coarray *coarray)
{
    return coarray ? coarray->window : caf_shared_window();
}

static enum rma_operation operation_of(int op, const void *old)
{
    if (!old)
        return RMA_ACCUMULATE;
    return op == ATOMIC_ADD ? RMA_FETCH_AND_ADD : RMA_FETCH_AND_ACCUMULATE;
}

static void atomic(struct exchange *x, enum rma_operation operation, const void *token,
                   size_t offset, int image, int kind)
{
    const struct coarray *coarray = caf_coarray(token);
    exchange_access(x, &(struct access){window_of(coarray), operation, owner_of(coarray, image),
                                        offset, (uint64_t)kind, .done = RMA_DONE_REMOTELY});
}

static struct intent lock_of(const void *token, size_t index, int image)
{
    const struct coarray *lock = caf_coarray(token);
    return intent_to_lock(window_of(lock), owner_of(lock, image), index, false);
}

static void lock_step(struct exchange *x, const void *token, size_t index, int image,
                      enum rma_lock_step step)
{
    const struct coarray *lock = caf_coarray(token);
    intents_follow_lock(x, lock_of(token, index, image), step);
    EXCHANGE_RECORD(x, RMA_LOCK, window_of(lock), owner_of(lock, image), index, step, false);
}

static void event_posted(struct exchange *x, const void *token, size_t index, int image)
{
    const struct coarray *event = caf_coarray(token);
    EXCHANGE_RECORD(x, RMA_SYNC, window_of(event), owner_of(event, image), RMA_SYNC_NOTIFY_OUT,
                    index);
}

static void event_taken(struct exchange *x, const void *token, size_t index)
{
    EXCHANGE_RECORD(x, RMA_SYNC, window_of(caf_coarray(token)), PEER_ALL, RMA_SYNC_NOTIFY_IN,
                    index);
}

static struct currency currency;

// Teams and coarrays are learnt again as they are used.
static void forget(void)
{
    caf_free_all(NULL);
    caf_forget_teams();
}

// Whatever a call returns is in one register, so `long` passes it on.
#define WRAP(symbol, state, group, params, args, before, after)         \
    static EXCHANGE_API(api_##symbol, #symbol, CAF, state, group);      \
    GROUP_WRAPPER(GROUP_##group, caf, long, symbol, params)             \
    {                                                                   \
        struct exchange x;                                              \
        if (currency_has_lapsed(&currency))                             \
            currency_renew(&currency, MODEL_CAF, CALL_FRAME(), forget); \
        if (!exchange_enter(&x, &api_##symbol, CALLER()))               \
            return real_##symbol args;                                  \
        before;                                                         \
        long result = real_##symbol args;                               \
        exchange_return(&x);                                            \
        after;                                                          \
        exchange_leave(&x);                                             \
        return result;                                                  \
    }
#define CALL(name, state, group, params, args, ...)        \
    WRAP(_gfortran_caf_##name, state, group, params, args, \
         put_bytes_before = exchange_inner_put_bytes, ({ __VA_ARGS__; }))
#define ERROR_STOP(name, params, args, code) \
    WRAP(_gfortran_caf_##name, SYNC, NONE, params, args, rank_aborts(code), )
#include "agent/adapters/caf/calls.def"
