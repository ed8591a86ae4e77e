#include "agent/adapters/mpi/books/requests.h"

#define FIRST_CHAIN_BITS 8

struct books books = {.is_threaded = true}; // until the library has said

// Each chain has its newest first.
static struct pending *first_chains[1 << FIRST_CHAIN_BITS];
static struct pending **chains = first_chains;
static unsigned chain_bits = FIRST_CHAIN_BITS;
static struct pending *spares;

static inline struct pending **chain_of(uint64_t handle)
{
    return &chains[hash_bits(handle, chain_bits)];
}

// A hash gains its new bit at the low end, so chain N parts into 2N and 2N + 1.
static COLD void chains_grow(void)
{
    struct pending **grown = heap_take(sizeof *grown << (chain_bits + 1));
    if (!grown)
        return;
    for (size_t i = 0; i < (size_t)1 << chain_bits; i++) {
        struct pending **ends[] = {&grown[2 * i], &grown[2 * i + 1]};
        for (struct pending *request = chains[i]; request; request = request->next) {
            size_t half = hash_bits(request->handle, chain_bits + 1) & 1;
            *ends[half] = request;
            ends[half] = &request->next;
        }
        *ends[0] = *ends[1] = NULL;
    }
    if (chains != first_chains)
        heap_give(chains);
    chains = grown;
    chain_bits++;
}

static inline void enlist(struct pending *request, uint64_t handle)
{
    if (UNLIKELY(++books.listed >> chain_bits))
        chains_grow();
    request->handle = handle;
    request->serial = books_stamp() + 1;
    atomic_store_explicit(&books.requests_made, request->serial, memory_order_relaxed);
    struct pending **chain = chain_of(handle);
    request->next = *chain;
    *chain = request;
}

static inline void unlist(struct pending *request)
{
    if (!request->serial)
        return;
    struct pending **link = chain_of(request->handle);
    while (*link != request)
        link = &(*link)->next;
    *link = request->next;
    books.listed--;
}

static inline struct pending *take(enum request_work work, struct mailbox *box)
{
    struct pending *request = spares ? spares : heap_take(sizeof *request);
    if (!request)
        return NULL;
    spares = request->next;
    request->serial = request->id = 0;
    request->work = work;
    request->is_persistent = request->is_cancelling = false;
    request->box = box;
    if (box)
        box->users++;
    return request;
}

struct pending *request_new(enum request_work work, struct mailbox *box)
{
    return take(work, box);
}

struct pending *request_add(uint64_t handle, enum request_work work, struct mailbox *box)
{
    struct pending *request = books.turn % 2 ? NULL : take(work, box);
    if (request)
        enlist(request, handle);
    return request;
}

struct pending *request_add_persistent(uint64_t handle, enum request_work work, struct mailbox *box)
{
    struct pending *request = request_find(handle, books_stamp());
    if (request && request->is_persistent && !request->id && books.missed_calls)
        request_free(request); // the program freed it unseen
    request = request_new(work, box);
    if (request) {
        request->is_persistent = true;
        enlist(request, handle);
    }
    return request;
}

struct pending *request_find(uint64_t handle, uint64_t stamp)
{
    struct pending *request = *chain_of(handle);
    while (request && (request->handle != handle || request->serial > stamp))
        request = request->next;
    return request;
}

void request_rename(struct pending *request, uint64_t handle)
{
    unlist(request);
    enlist(request, handle);
}

void request_free(struct pending *request)
{
    unlist(request);
    if (request->box)
        mailbox_release(request->box);
    request->next = spares;
    spares = request;
}

void books_lose_transfer(void)
{
    agent_note(true, "the budget hid the ends of non-blocking MPI-IO calls, so the bytes of those "
                     "calls are missing");
}

static void forget_requests(bool keeps_persistent)
{
    books.open_transfers = 0;
    for (size_t i = 0; books.listed && i < (size_t)1 << chain_bits; i++)
        for (struct pending *request = chains[i], *next; request; request = next) {
            next = request->next;
            if (request->id && (request->work == WORK_RECEIVE || request->work == WORK_SWAP))
                mailbox_unlist(request->box, &request->receipt);
            request->id = 0;
            if (!request->is_persistent || !keeps_persistent)
                request_free(request);
        }
}

void books_take_turn(uint32_t turn)
{
    books.turn = turn;
    books.missed_calls = true;
    if (books.open_transfers)
        books_lose_transfer();
    forget_requests(true);
}

void books_start_over(void)
{
    spin_take(&books.lock);
    forget_requests(false);
    books.turn = 0;
    books.missed_calls = false;
    spin_release(&books.lock);
}
