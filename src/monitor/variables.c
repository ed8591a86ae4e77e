#include "monitor/variables.h"

#include "monitor/modules.h"

static struct variable_reply gap_between_modules(const struct process *process, uint64_t address)
{
    struct variable_reply gap = {.end = UINT64_MAX};
    VECTOR_EACH (module, &process->modules) {
        if (!module->file)
            continue;
        const struct binary_info *info = binary_info(module->file->binary);
        uint64_t start = module->bias + info->start, end = module->bias + info->end;
        gap.start = end <= address && end > gap.start ? end : gap.start;
        gap.end = start > address && start < gap.end ? start : gap.end;
    }
    return gap;
}

struct variable_reply variables_find(const struct process *process, uint64_t address)
{
    const struct module *module = modules_find(process, address);
    if (!module)
        return gap_between_modules(process, address);
    struct binary *binary = module->file->binary;
    uint64_t start, end;
    bool has_name = binary_variable_extent(binary, address - module->bias, &start, &end);
    uint64_t origin = has_name ? start : 0, id = 1;
    for (const char *letter = binary_info(binary)->name; *letter; letter++)
        id = (id ^ (uint8_t)*letter) * UINT64_C(0x100000001b3);
    return (struct variable_reply){module->bias + start, module->bias + end, module->bias + origin,
                                   id + origin, has_name};
}
