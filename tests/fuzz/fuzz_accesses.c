// Takes arbitrary bytes for code at each pc, for a list of mappings, and for a topology.
#include "binary/accesses.h"
#include "monitor/memory/mappings.h"
#include "monitor/memory/topology.h"

#define START 0x1000
#define MOST_PCS 64

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct access_code code = {bytes, START, START + size};
    for (size_t back = 0; back <= size && back < MOST_PCS; back++) {
        struct access_rule rule =
            access_rule_in(code, code.end - back, back % 4 ? ACCESS_TIMER : ACCESS_TRAP);
        uint64_t address;
        access_address(&rule, &(struct access_registers){.thread_pointer = 1}, &address);
    }

    char *text = memcpy(memory_zeroed(size + 1, 1), bytes, size);
    struct topology topology;
    struct weft_error err;
    topology_parse(text, &topology, &err);
    vector_fini(&topology.nodes);
    struct mappings mappings = {0};
    mappings_parse(&mappings, text);
    VECTOR_EACH (mapping, &mappings.all)
        if (mappings_at(&mappings, mapping->start) != mapping)
            abort();
    mappings_fini(&mappings);
    return 0;
}
