// ARMCI's puts, gets and atomics as accesses, and the handles that complete them.
#include "agent/adapters/armci/armci.h"

#include "agent/handles.h"
#include "agent/stripes.h"

#define HANDLE_ACCESSES 16 // on one handle; more complete with the next fence or ARMCI_WaitAll
#define COMEX_FIRST_RMW 10

// An armci_giov_t. The implementations disagree on the order of the last two.
struct vector {
    const char *const *sources, *const *destinations;
    int bytes_or_count[2];
};

// The traced accesses that wait on one handle.
struct pending {
    uint64_t era;
    uint32_t count;
    struct {
        uint64_t request, window;
        uint32_t target;
    } accesses[HANDLE_ACCESSES];
};

static struct handles pendings;
static _Atomic uint32_t full_waits;

// Changes whenever all that is pending has completed, or may have.
static uint64_t era_now(void)
{
    return (uint64_t)group_era(GROUP_RMA) << 32 | full_waits;
}

static uint64_t await(const void *handle, const struct access *access)
{
    struct pending *pending = handles_get(&pendings, (uintptr_t)handle);
    if (!pending && (pending = heap_take(sizeof *pending)))
        handles_put(&pendings, (uintptr_t)handle, pending);
    if (!pending)
        return 0;
    if (pending->era != era_now())
        pending->count = 0;
    pending->era = era_now();
    if (pending->count == HANDLE_ACCESSES)
        return 0;
    pending->accesses[pending->count].window = access->window;
    pending->accesses[pending->count].target = access->target;
    return pending->accesses[pending->count++].request = exchange_new_request();
}

void armci_handle_done(struct exchange *x, const void *handle)
{
    if (!handles_get(&pendings, (uintptr_t)handle))
        return;
    struct pending *pending = handles_put(&pendings, (uintptr_t)handle, NULL);
    for (uint32_t i = 0; pending && pending->era == era_now() && i < pending->count; i++)
        EXCHANGE_RECORD(x, RMA_COMPLETE, pending->accesses[i].window, pending->accesses[i].target,
                        RMA_DONE_LOCALLY, pending->accesses[i].request, 0);
    heap_give(pending);
}

void armci_all_done(struct exchange *x, uint32_t peer, enum rma_completion done)
{
    if (peer == PEER_ALL)
        full_waits++;
    EXCHANGE_RECORD(x, RMA_COMPLETE, 0, peer, done, 0, QUEUE_ALL);
}

static void note(struct exchange *x, struct armci_transfer how, struct place place, uint64_t bytes,
                 uint64_t extent, struct scatter *scatter)
{
    struct access access = {
        place.window, how.operation, armci_peer(how.process), place.offset,
        bytes,        extent,        .done = how.done,        .scatter = scatter};
    if (how.handle && exchange_is_traced(x))
        access.request = await(how.handle, &access);
    exchange_access(x, &access);
}

void armci_contiguous(struct exchange *x, struct armci_transfer how, const void *remote, int bytes)
{
    note(x, how, armci_place(how.process, remote), bytes > 0 ? (uint64_t)bytes : 0, 0, NULL);
}

struct strided {
    struct scatter scatter;
    const int *strides, *counts;
    int levels;
    int64_t low; // from the first piece to the lowest
};

static void list_strided(struct stripes *out, const struct access *access)
{
    const struct strided *strided = (const struct strided *)access->scatter;
    struct level levels[STRIPES_MOST_LEVELS];
    if (strided->levels < 0 || strided->levels > STRIPES_MOST_LEVELS)
        return;
    for (int i = 0; i < strided->levels; i++)
        levels[i] = (struct level){(uint64_t)strided->counts[i + 1], strided->strides[i]};
    stripes_add_pieces(out, (int64_t)access->offset - strided->low, (uint64_t)strided->counts[0],
                       levels, (size_t)strided->levels);
}

void armci_strided(struct exchange *x, struct armci_transfer how, const void *remote,
                   const int *strides, const int *counts, int levels)
{
    uint64_t bytes = counts[0] > 0 ? (uint64_t)counts[0] : 0;
    int64_t low = 0, high = counts[0];
    for (int level = 0; level < levels; level++) {
        int64_t count = counts[level + 1], reach = (count - 1) * strides[level];
        bytes *= count > 0 ? (uint64_t)count : 0;
        *(reach < 0 ? &low : &high) += reach;
    }
    struct strided strided = {{list_strided}, strides, counts, levels, low};
    note(x, how, armci_place(how.process, (const char *)remote + (bytes ? low : 0)), bytes,
         bytes ? (uint64_t)(high - low) : 0, &strided.scatter);
}

struct pieces { // from one on, until the access has all its bytes
    struct scatter scatter;
    struct armci_transfer how;
    const struct vector *vector;
    int first;
};

static const char *const *remote_of(const struct vector *vector, struct armci_transfer how)
{
    return how.operation == RMA_GET ? vector->sources : vector->destinations;
}

static void list_pieces(struct stripes *out, const struct access *access)
{
    const struct pieces *pieces = (const struct pieces *)access->scatter;
    bool bytes_first = armci_is_on_mpi();
    int piece = pieces->first;
    for (const struct vector *vector = pieces->vector; out->room; vector++, piece = 0) {
        const char *const *remote = remote_of(vector, pieces->how);
        int each = vector->bytes_or_count[!bytes_first];
        for (; each > 0 && piece < vector->bytes_or_count[bytes_first] && out->room; piece++)
            stripes_add_piece(out, (int64_t)armci_place(pieces->how.process, remote[piece]).offset,
                              (uint64_t)each);
    }
}

// One access for each run of pieces that lie in the same window.
void armci_vector(struct exchange *x, struct armci_transfer how, const void *vectors, int count)
{
    struct place run = {0};
    struct pieces pieces = {{list_pieces}, how, vectors, 0};
    uint64_t bytes = 0, end = 0;
    bool bytes_first = armci_is_on_mpi();
    for (int i = 0; i < count; i++) {
        const struct vector *vector = (const struct vector *)vectors + i;
        const char *const *remote = remote_of(vector, how);
        int each = vector->bytes_or_count[!bytes_first];
        for (int piece = 0; each > 0 && piece < vector->bytes_or_count[bytes_first]; piece++) {
            struct place place = armci_place(how.process, remote[piece]);
            if (bytes && place.window != run.window) {
                note(x, how, run, bytes, end - run.offset, &pieces.scatter);
                pieces.vector = vector;
                pieces.first = piece;
                bytes = end = 0;
            }
            run = !bytes || place.offset < run.offset ? place : run;
            end = place.offset + (uint64_t)each > end ? place.offset + (uint64_t)each : end;
            bytes += (uint64_t)each;
        }
    }
    if (bytes)
        note(x, how, run, bytes, end - run.offset, &pieces.scatter);
}

// ARMCI-MPI counts from 0: add, add long, swap, swap long. The others have the swaps first.
void armci_modified(struct exchange *x, int operation, const void *remote, int process)
{
    bool swaps = operation < COMEX_FIRST_RMW ? operation >= 2 : operation < COMEX_FIRST_RMW + 2;
    struct armci_transfer how = {swaps ? RMA_SWAP : RMA_FETCH_AND_ADD, process,
                                 .done = RMA_DONE_REMOTELY};
    armci_contiguous(x, how, remote, operation % 2 ? sizeof(long) : sizeof(int));
}
