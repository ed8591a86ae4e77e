#include "agent/process/plugins.h"

bool plugin_recognise(const struct link_map *map, struct code_module *code)
{
    const char *name = map->l_name;
    for (const char *at = name; *at; at++)
        name = *at == '/' ? at + 1 : name;
    if (link_state.session->probes_runtimes || map->l_name[0] != '/' ||
        !(text_after(name, "mca_") || text_after(name, "pmix_mca_")))
        return false;
    // A library's first page usually holds its headers, but it need not even be mapped.
    const Elf64_Ehdr *file = (const void *)map->l_addr;
    unsigned char resident;
    if (!file || SYSCALL(mincore, file, SYSTEM_PAGE_BYTES, &resident) ||
        memcmp(file->e_ident, ELFMAG, SELFMAG) != 0 ||
        file->e_phoff + file->e_phnum * sizeof(Elf64_Phdr) > SYSTEM_PAGE_BYTES)
        return false;
    *code = (struct code_module){map->l_addr, (const void *)(map->l_addr + file->e_phoff),
                                 file->e_phnum};
    return true;
}

bool plugin_list(struct channel *channel, const struct link_map *map, uintptr_t code_start,
                 uintptr_t code_end, uint32_t *place)
{
    uint32_t at = 0;
    while (at < CHANNEL_PLUGINS && channel->plugins[at].code_end)
        at++;
    size_t bytes = strlen(map->l_name) + 1;
    if (at == CHANNEL_PLUGINS || bytes > sizeof channel->plugins->path)
        return false;
    struct plugin *plugin = &channel->plugins[at];
    memcpy(plugin->path, map->l_name, bytes);
    plugin->bias = map->l_addr;
    plugin->code_start = code_start;
    plugin->code_end = code_end;
    if (at >= channel->plugin_limit)
        channel->plugin_limit = at + 1;
    *place = at;
    return true;
}
