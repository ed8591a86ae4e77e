#include "agent/handles.h"

void *handles_put(struct handles *table, uint64_t handle, void *value)
{
    struct handle_entry *_Atomic *chain = &table->chains[hash_bits(handle, HANDLES_BITS)];
    spin_take(&table->lock);
    struct handle_entry *entry = *chain, *spare = NULL;
    for (; entry && entry->handle != handle; entry = entry->next)
        spare = entry->value ? spare : entry;
    if (!entry && value) {
        entry = spare ? spare : heap_take(sizeof *entry);
        if (entry)
            atomic_store_explicit(&entry->handle, handle, memory_order_release);
        if (entry && !spare) {
            entry->next = *chain;
            atomic_store_explicit(chain, entry, memory_order_release);
        }
    }
    void *earlier = entry ? entry->value : NULL;
    if (entry)
        atomic_store_explicit(&entry->value, value, memory_order_release);
    spin_release(&table->lock);
    return earlier;
}

void handles_clear(struct handles *table, void (*release)(void *value))
{
    for (size_t i = 0; i < 1 << HANDLES_BITS; i++)
        for (struct handle_entry *entry = table->chains[i]; entry; entry = entry->next) {
            void *value = atomic_exchange(&entry->value, NULL);
            if (value && release)
                release(value);
        }
}
