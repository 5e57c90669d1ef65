#pragma once
#include "base.h"

/* ==== Symbols: a look-up that needs neither memory nor the loader's lock ======================
 * dlsym and dlopen may allocate, which fails when memory has run out. They also wait for any
 * thread that is running a library's constructor, which may be waiting for this one. */

struct symbol {
    const ElfW(Sym) * entry; /* NULL if no module has it */
    uintptr_t base;          /* of its module */
    uint32_t table_flags;    /* of the memory that the entry lies in */
    bool is_ours;
};

/* The loaded part of a module that has this address, or NULL. */
static inline const ElfW(Phdr) * part_with(const struct dl_phdr_info *module, const void *address)
{
    const ElfW(Phdr) *part = module->dlpi_phdr, *end = part + module->dlpi_phnum;
    for (; part < end; part++)
        if (part->p_type == PT_LOAD &&
            (uintptr_t)address - module->dlpi_addr - part->p_vaddr < part->p_memsz)
            return part;
    return NULL;
}

RARE_PATH const void *dynamic_table(const struct dl_phdr_info *module, ElfW(Sxword) tag)
{
    const ElfW(Phdr) *part = module->dlpi_phdr, *end = part + module->dlpi_phnum;
    for (; part < end; part++) {
        const ElfW(Dyn) *entry = (const ElfW(Dyn) *)(module->dlpi_addr + part->p_vaddr);
        for (; part->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            /* glibc has made most of these absolute, and musl none. */
            uintptr_t value = entry->d_un.d_ptr;
            if (entry->d_tag == tag)
                return (const void *)(value < module->dlpi_addr ? module->dlpi_addr + value
                                                                : value);
        }
    }
    return NULL;
}

/* The default version of `name`, if this module exports one. */
static inline const ElfW(Sym) * exported_by(const struct dl_phdr_info *module, const char *name)
{
    enum { OLD_VERSION = 0x8000 };
    const ElfW(Sym) *entries = dynamic_table(module, DT_SYMTAB);
    const char *names = dynamic_table(module, DT_STRTAB);
    const ElfW(Half) *versions = dynamic_table(module, DT_VERSYM);
    const uint32_t *gnu = dynamic_table(module, DT_GNU_HASH), *old = dynamic_table(module, DT_HASH);
    /* With the older kind of hash table, which gives their number, all entries are tried. */
    uint32_t index = 0, end = old ? old[1] : 0;
    if (gnu && gnu[0]) {
        const uint32_t *buckets = gnu + 4 + gnu[2] * sizeof(ElfW(Addr)) / sizeof *gnu;
        uint32_t hash = 5381; /* the hash function that DT_GNU_HASH prescribes */
        for (const char *letter = name; *letter; letter++)
            hash = hash * 33 + (unsigned char)*letter;
        index = end = buckets[hash % gnu[0]];
        while (index && !(buckets[gnu[0] + end++ - gnu[1]] & 1))
            ;
    }
    for (; index < end; index++)
        if (entries[index].st_shndx != SHN_UNDEF && !(versions && versions[index] & OLD_VERSION) &&
            strcmp(names + entries[index].st_name, name) == 0)
            return &entries[index];
    return NULL;
}

struct symbol_search {
    const char *name;
    const void *near; /* if set, only the module with this address is searched */
    bool skips_to_ours;
    struct symbol found;
};

static inline int search_module(struct dl_phdr_info *module, UNUSED size_t size, void *argument)
{
    struct symbol_search *search = argument;
    bool is_ours = part_with(module, (const void *)(uintptr_t)search_module);
    if (search->skips_to_ours) {
        search->skips_to_ours = !is_ours;
        return false;
    }
    const ElfW(Sym) *entry =
        !search->near || part_with(module, search->near) ? exported_by(module, search->name) : NULL;
    const ElfW(Phdr) *part = entry ? part_with(module, entry) : NULL;
    if (part)
        search->found = (struct symbol){entry, module->dlpi_addr, part->p_flags, is_ours};
    return part != NULL;
}

RARE_PATH struct symbol find_symbol(const char *name, const void *near, bool skips_to_ours)
{
    struct symbol_search search = {name, near, skips_to_ours, {NULL, 0, 0, false}};
    dl_iterate_phdr(search_module, &search);
    return search.found;
}

/* In the order of loading, which is the order in which calls are bound. */
RARE_PATH struct symbol first_symbol(const char *name)
{
    return find_symbol(name, NULL, false);
}

/* The one that ours displaced. */
RARE_PATH struct symbol next_symbol(const char *name)
{
    return find_symbol(name, NULL, true);
}

RARE_PATH uintptr_t address_of(struct symbol symbol)
{
    if (!symbol.entry)
        return 0;
    uintptr_t address = symbol.base + symbol.entry->st_value;
    if (ELF64_ST_TYPE(symbol.entry->st_info) == STT_GNU_IFUNC)
        return ((uintptr_t(*)(unsigned long))address)(getauxval(AT_HWCAP));
    return address;
}

RARE_PATH uintptr_t remember_next(_Atomic uintptr_t *remembered, const char *name)
{
    uintptr_t address = address_of(next_symbol(name));
    *remembered = address;
    return address;
}

/* The displaced function of this name, or NULL. Once found, it is remembered. */
#define NEXT(name)                                                                  \
    __extension__({                                                                 \
        static _Atomic uintptr_t remembered;                                        \
        uintptr_t address = remembered;                                             \
        (__typeof__(&name))(address ? address : remember_next(&remembered, #name)); \
    })
