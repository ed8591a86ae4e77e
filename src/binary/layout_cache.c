// In the file, pointers are offsets: into the module for unwind programs, and for symbols into the
// two string tables, one after the other and counting from one.
#include "binary/layout_cache.h"

#include "binary/cache_vectors.h"
#include "binary/internal.h"
#include "binary/plan_cache.h"

static const struct cache_shelf layouts = {"layout-", .max_files = 512, .max_bytes = 64 << 20};

static bool find_key(struct binary *binary, struct symbol_table symbols, struct cache_key *key)
{
    if (!plan_cache_key(binary, false, NULL, 0, key))
        return false;
    WEFT_SCOPED(buffer_fini) struct buffer facts = {0};
    buffer_append(&facts, key, sizeof *key);
    if (symbols.symbols != binary->symtab.symbols)
        cache_describe_file(&facts, &binary->debug.file.status, false);
    *key = cache_key_of(&facts);
    return true;
}

static struct cache_vectors vectors_of(struct layout *layout)
{
    return (struct cache_vectors){{CACHE_VECTOR(&layout->regions),
                                   CACHE_VECTOR(&layout->unwind.cies),
                                   CACHE_VECTOR(&layout->unwind.fdes)}};
}

static void make_offsets(const struct binary *binary, struct cursor names, struct layout *layout)
{
    struct cursor exported = binary_exported(binary).names;
    VECTOR_EACH (region, &layout->regions) {
        if (!region->symbol)
            continue;
        uintptr_t offset = (uintptr_t)region->symbol - (uintptr_t)exported.at;
        if (offset >= cursor_left(&exported))
            offset = cursor_left(&exported) + (uintptr_t)region->symbol - (uintptr_t)names.at;
        region->symbol = (const char *)(offset + 1);
    }
    VECTOR_EACH (fde, &layout->unwind.fdes)
        fde->program = (const uint8_t *)(fde->program - binary->file.bytes);
}

static void make_pointers(const struct binary *binary, struct cursor names, struct layout *layout)
{
    struct cursor exported = binary_exported(binary).names;
    size_t exported_bytes = cursor_left(&exported);
    VECTOR_EACH (region, &layout->regions) {
        uintptr_t offset = (uintptr_t)region->symbol - 1;
        if (region->symbol)
            region->symbol = offset < exported_bytes ? elf_string(exported, offset)
                                                     : elf_string(names, offset - exported_bytes);
    }
    VECTOR_EACH (fde, &layout->unwind.fdes) {
        struct cursor program =
            elf_file_range(&binary->file, (uintptr_t)fde->program, fde->program_size);
        fde->program = program.at;
        fde->program_size = (uint32_t)cursor_left(&program);
    }
}

bool layout_cache_load(struct binary *binary, struct symbol_table symbols, struct layout *layout)
{
    struct cache_key key;
    struct cache_vectors vectors = vectors_of(layout);
    if (!find_key(binary, symbols, &key) || !cache_vectors_load(&layouts, key, &vectors))
        return false;
    make_pointers(binary, symbols.names, layout);
    return true;
}

void layout_cache_store(struct binary *binary, struct symbol_table symbols, struct layout *layout)
{
    struct cache_key key;
    if (!find_key(binary, symbols, &key))
        return;
    struct cache_vectors vectors = vectors_of(layout);
    make_offsets(binary, symbols.names, layout);
    cache_vectors_store(&layouts, key, &vectors);
    make_pointers(binary, symbols.names, layout);
}
