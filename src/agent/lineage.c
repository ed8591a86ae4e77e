#include "agent/lineage.h"

#include "agent/adapter.h"
#include "agent/link.h"
#include "base/hash.h"

#define PLACES 64
#define GENERATION_BITS 16 // below the time at which it started
#define GENERATION_MASK ((UINT64_C(1) << GENERATION_BITS) - 1)

static struct lineage *lineage_of(uint64_t name)
{
    for (uint64_t i = 0, home = hash_bits(name, SESSION_LINEAGE_BITS); i < PLACES; i++) {
        struct lineage *lineage =
            &link_state.session->lineages[(home + i) % (1 << SESSION_LINEAGE_BITS)];
        uint64_t found = 0;
        if (atomic_compare_exchange_strong(&lineage->id, &found, name) || found == name)
            return lineage;
    }
    return NULL;
}

uint64_t lineage_generation(uint64_t name, uint64_t began)
{
    if (!agent_measuring())
        return 0;
    struct lineage *lineage = lineage_of(name | 1);
    if (!lineage) {
        agent_note(true, "the ranks made too many communicators and windows to agree on them all; "
                         "later ones are listed once for each rank, and are not paired");
        return cpu_cycles();
    }
    uint64_t latest = lineage->latest, next;
    do {
        uint64_t now = cpu_cycles() << GENERATION_BITS, since = began << GENERATION_BITS;
        if (latest && (!began || (latest & ~GENERATION_MASK) - since <= now - since))
            return latest & GENERATION_MASK;
        next = now | (latest ? (latest + 1) & GENERATION_MASK : 0);
    } while (!atomic_compare_exchange_weak(&lineage->latest, &latest, next));
    return next & GENERATION_MASK;
}
