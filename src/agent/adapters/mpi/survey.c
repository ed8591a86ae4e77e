// After a late start, the two ends of a channel count its messages from different places. That a
// receive ends after its send began bounds the difference on one side. For the other, the reader
// needs a moment at which no message was waiting (trace/late/messages.c), and only the library can
// tell. Probing changes nothing that the program can see.
#include "agent/adapters/mpi/late.h"
#include "agent/groups.h"

// A send that has ended has left its message in a queue of the receiver's, and each failed probe
// empties at least one place of that. MPICH gives each sender 64; Open MPI has more, but empties
// some thirty at a time.
#define POLLS_A_RANK 64
#define MOST_RANKS 64
#define UNUSED_TAG 32749
#define MOST_CYCLES (1u << 22) // of one survey
#define MOST_CHANNELS 32       // of one communicator, in one survey
#define MOST_PLACES 1024       // of its table
// The time until the next survey, over that which this one took.
#define FIRST_GAP 16
#define GAP_GROWTH 4
#define LAST_GAP 1024
#define MOST_SKIPPED_BITS 4

MPI_IMPORT(int, Iprobe, (int, int, MPI_Comm, int *, MPI_Status *));

#ifdef OPEN_MPI
MPI_IMPORT(MPI_Comm, Comm_f2c, (MPI_Fint));
// With more ranks than CPUs it gives way at each failed probe, for milliseconds.
RUNTIME(opal, .marker = "opal_progress_set_yield_when_idle", .timing = RUNTIME_IF_LATE);
IMPORT(opal, bool, opal_progress_set_yield_when_idle, (bool));
#endif

spin_lock mpi_surveying;

static struct {
    _Atomic int32_t skips; // calls until the next look at the clock; threads may lose some
    uint32_t attachment, gap;
    uint64_t looked_at, due;
} plan;

struct inlet {
    int source, tag;
};

static bool set_yielding(bool yields)
{
#ifdef OPEN_MPI
    if (real_opal_progress_set_yield_when_idle)
        return real_opal_progress_set_yield_when_idle(yields);
#endif
    return yields;
}

static bool is_waiting(MPI_Comm comm, int source, int tag)
{
    int found = 1;
    return real_PMPI_Iprobe(source, tag, comm, &found, MPI_STATUS_IGNORE) != MPI_SUCCESS || found;
}

static void charge(uint64_t since)
{
    uint64_t now = cpu_cycles();
    union raw_slot pause = raw_event(now, RAW_PAUSE, COST_ADAPTERS, now - since);
    cpu_ring_put(&pause, 1);
}

static bool drain(uint64_t began)
{
    MPI_Comm self = SELF;
    uint32_t polls = POLLS_A_RANK * (books.world_size < MOST_RANKS ? books.world_size : MOST_RANKS);
    for (uint32_t i = 0; i < polls; i++)
        if (is_waiting(self, MPI_ANY_SOURCE, UNUSED_TAG) || cpu_cycles() - began > MOST_CYCLES)
            return false;
    charge(began);
    return true;
}

// Some of the channels on which it has received; each survey starts elsewhere.
static unsigned list_inlets(const struct mailbox *box, uint64_t seed, struct inlet *out)
{
    unsigned count = 0;
    books_open();
    // A handle that only a request led to may have been freed with that request.
    bool is_sound = mailbox_is_numbering(box) && (!box->is_borrowed || box->users > 1);
    size_t places = is_sound ? (size_t)1 << box->channel_bits : 0;
    for (size_t i = 0; i < places && i < MOST_PLACES && count < MOST_CHANNELS; i++) {
        uint64_t key = box->channels[(hash_bits(seed, box->channel_bits) + i) % places].key;
        if (key && key % 2 == INWARD)
            out[count++] = (struct inlet){(int)((uint32_t)key >> 1) - 1, (int)(key >> 32)};
    }
    books_close();
    return count;
}

static bool finds_none(const struct mailbox *box, struct inlet inlet, uint64_t began)
{
    if (is_waiting((MPI_Comm)box->handle, inlet.source, inlet.tag))
        return false;
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, RECEIVE_NONE, box->communicator->key,
                communicator_peer(box->communicator, inlet.source), (uint32_t)inlet.tag,
                e.cycles - began);
    emit_commit(&e);
    return true;
}

static void survey_inlets(const struct mailbox *box, struct inlet *inlets, unsigned count,
                          uint64_t began)
{
    for (unsigned i = 0; i < count; i++) {
        int source = inlets[i].source;
        bool has_none = source < 0 || finds_none(box, (struct inlet){source, MPI_ANY_TAG}, began);
        for (unsigned same = i; source >= 0 && same < count; same++) {
            if (inlets[same].source != source)
                continue;
            if (!has_none)
                finds_none(box, inlets[same], began);
            inlets[same].source = -1;
        }
    }
}

static void survey(uint64_t began)
{
    bool yields = set_yielding(false), is_drained = false, may_go_on = true;
    uint64_t first_chain = hash_bits(began, HANDLES_BITS);
    for (size_t i = 0; i < 1 << HANDLES_BITS && may_go_on; i++)
        for (const struct handle_entry *entry =
                 mpi_mailboxes.chains[(first_chain + i) % (1 << HANDLES_BITS)];
             entry && may_go_on; entry = entry->next) {
            const struct mailbox *box = entry->value;
            struct inlet inlets[MOST_CHANNELS];
            unsigned count = box ? list_inlets(box, began, inlets) : 0;
            if (count && (is_drained = is_drained || drain(began)))
                survey_inlets(box, inlets, count, began);
            may_go_on = !count || (is_drained && cpu_cycles() - began <= MOST_CYCLES);
        }
    set_yielding(yields);
}

// Where calls come fast, it skips some at random. That also keeps surveys from falling into step
// with the program's loop.
static bool is_due(uint64_t now)
{
    if (plan.attachment != agent_attachment()) {
        plan.attachment = agent_attachment();
        plan.gap = FIRST_GAP;
        plan.due = 0;
    }
    bool is_hot = now < plan.due && now - plan.looked_at < (plan.due - now) / 4;
    if (is_hot || now < plan.due || now - plan.looked_at < MOST_CYCLES)
        plan.skips = (int32_t)hash_bits(now, is_hot ? MOST_SKIPPED_BITS : 2);
    plan.looked_at = now;
    return now >= plan.due;
}

void mpi_survey_if_due(uintptr_t frame)
{
    int32_t skips = atomic_load_explicit(&plan.skips, memory_order_relaxed);
    if (skips > 0) {
        atomic_store_explicit(&plan.skips, skips - 1, memory_order_relaxed);
        return;
    }
    if (!real_PMPI_Iprobe || !books.world_size || atomic_exchange(&mpi_surveying, 1))
        return;
    uint64_t began = cpu_cycles();
    struct exchange x;
    if (is_due(began) && group_saw_all(GROUP_MESSAGE) &&
        exchange_begin_aside(&x, MODEL_MPI, frame)) {
        survey(began);
        exchange_end_aside(&x);
        uint64_t now = cpu_cycles(), took = now - began;
        charge(began); // the monitor leaves out what lies before the last event
        plan.due = now + plan.gap * (took < MOST_CYCLES / 16 ? took : MOST_CYCLES / 16 + took / 16);
        plan.gap += plan.gap < LAST_GAP ? GAP_GROWTH : 0;
    }
    spin_release(&mpi_surveying);
}
