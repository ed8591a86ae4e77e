#include "binary/image.h"

#include "binary/internal.h"

struct cursor binary_bytes_at(const struct binary *binary, uint64_t address)
{
    return elf_file_at(&binary->file, address);
}

bool binary_find_thread_local(const struct binary *binary, const char *symbol, uint64_t *offset)
{
    struct symbol_table table = elf_file_symbols(&binary->file, SHT_DYNSYM);
    for (const Elf64_Sym *each = table.symbols; each < table.symbols + table.count; each++)
        if (ELF64_ST_TYPE(each->st_info) == STT_TLS && each->st_shndx != SHN_UNDEF &&
            !strcmp(elf_string(table.names, each->st_name), symbol)) {
            *offset = each->st_value;
            return true;
        }
    return false;
}
