/* Sends a running program's calls to the recorder, and back, by the entries that the loader has filled
 * in for each module. A word is replaced in one step, so other threads can run on. */
#include "../calls/modules.h"
#include "operators.h"
#include "real.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

struct hook {
    const char *name;
    uintptr_t real, own;
};

enum { MOST_HOOKS = 48 };
static struct hook hooks[MOST_HOOKS];
static size_t hook_count;

static struct link_map *module_with(const void *address)
{
    Dl_info unused;
    struct link_map *module = NULL;
    return dladdr1(address, &unused, (void **)&module, RTLD_DL_LINKMAP) ? module : NULL;
}

static void *defined_in(struct link_map *module, const char *name)
{
    void *handle = dlopen(module->l_name, RTLD_LAZY | RTLD_NOLOAD);
    void *function = handle ? dlsym(handle, name) : NULL;
    if (handle)
        dlclose(handle);
    return function && module_with(function) == module ? function : NULL;
}

/* RTLD_DEFAULT may give a stub in the executable, which would lead back here. The libraries ahead of
 * the loader are those that the program started with, and that part of the list never changes. */
INTERNAL void *next_definition(const char *name)
{
    struct link_map *first = dlopen(NULL, RTLD_LAZY);
    struct link_map *loader = module_with((void *)getauxval(AT_BASE));
    void *function = NULL;
    for (struct link_map *map = first->l_next; map && map != loader && !function; map = map->l_next)
        function = defined_in(map, name);
    return function;
}

static void add_hook(const char *name)
{
    void *real = next_definition(name), *own = defined_in(module_with(hooks), name);
    /* The C++ runtime's operators end in malloc and free. */
    if (real && own && (*name != '_' || is_allocator_code((uintptr_t)real)))
        hooks[hook_count++] = (struct hook){name, (uintptr_t)real, (uintptr_t)own};
}

static void find_hooks(void)
{
    static const char *const names[] = {
        "malloc",   "calloc",         "realloc", "free", "reallocarray", "aligned_alloc",
        "memalign", "posix_memalign", "valloc",  "mmap", "free_sized",   "free_aligned_sized",
        "mmap64",   "munmap",         "mremap"};
    for (size_t index = 0; index < sizeof names / sizeof *names; index++)
        add_hook(names[index]);
#define ADD_OPERATOR(name, ...) add_hook(#name);
    OPERATORS(ADD_OPERATOR, ADD_OPERATOR)
    while (dlerror())
        ;
}

static const Elf64_Phdr *segment_with(const struct dl_phdr_info *module, uint32_t type,
                                      uintptr_t address)
{
    for (const Elf64_Phdr *it = module->dlpi_phdr; it < module->dlpi_phdr + module->dlpi_phnum;
         it++)
        if (it->p_type == type && address - module->dlpi_addr - it->p_vaddr < it->p_memsz)
            return it;
    return NULL;
}

/* Until its first call, an entry leads to a stub that pushes its number for the loader. */
static bool is_unbound(const struct dl_phdr_info *module, uintptr_t value)
{
    const Elf64_Phdr *code = segment_with(module, PT_LOAD, value);
    return code && code->p_flags & PF_R &&
           (*(const char *)value == '\x68' ||
            memcmp((void *)value, "\xf3\x0f\x1e\xfa\x68", 5) == 0);
}

static void replace(const struct dl_phdr_info *module, _Atomic uintptr_t *entry, uintptr_t old,
                    uintptr_t new)
{
    uintptr_t size = (uintptr_t)getpagesize(), page = (uintptr_t)entry & -size;
    /* The loader protects only the pages that this segment covers to their ends. */
    bool is_protected = segment_with(module, PT_GNU_RELRO, page + size - 1) != NULL;
    if (is_protected && mprotect((void *)page, size, PROT_READ | PROT_WRITE) != 0)
        return;
    atomic_compare_exchange_strong(entry, &old, new);
    if (is_protected)
        mprotect((void *)page, size, PROT_READ);
}

static void redirect_entry(const struct dl_phdr_info *module, const Elf64_Rela *relocation,
                           const struct hook *hook, bool is_recorded)
{
    uintptr_t address = module->dlpi_addr + relocation->r_offset;
    const Elf64_Phdr *data = segment_with(module, PT_LOAD, address);
    if (!data || !(data->p_flags & PF_W) || address % sizeof address)
        return;
    _Atomic uintptr_t *entry = (_Atomic uintptr_t *)address;
    uintptr_t value = *entry;
    bool is_lazy = ELF64_R_TYPE(relocation->r_info) == R_X86_64_JUMP_SLOT;
    /* Any other value is the program's own choice. */
    if (is_recorded ? value == hook->real || (is_lazy && is_unbound(module, value))
                    : value == hook->own)
        replace(module, entry, value, is_recorded ? hook->own : hook->real);
}

/* The value of an entry in the dynamic section, or 0. */
static uintptr_t dynamic_value(const Elf64_Dyn *entry, int64_t tag)
{
    while (entry->d_tag != DT_NULL && entry->d_tag != tag)
        entry++;
    return entry->d_tag == tag ? entry->d_un.d_val : 0;
}

/* The loader relocates these entries only where it can write. */
static const void *dynamic_table(const struct dl_phdr_info *module, const Elf64_Dyn *dynamic,
                                 int64_t tag)
{
    uintptr_t value = dynamic_value(dynamic, tag);
    return (const void *)(value < module->dlpi_addr ? value + module->dlpi_addr : value);
}

static int redirect_module(struct dl_phdr_info *module, size_t size, void *is_recorded)
{
    (void)size;
    const Elf64_Dyn *dynamic = NULL;
    for (size_t index = 0; index < module->dlpi_phnum; index++)
        if (module->dlpi_phdr[index].p_type == PT_DYNAMIC)
            dynamic = (const Elf64_Dyn *)(module->dlpi_addr + module->dlpi_phdr[index].p_vaddr);
    /* A module has no number while another thread is still relocating it. */
    if (!dynamic || !module_at((uintptr_t)dynamic) || module_is_recorder((uintptr_t)dynamic) ||
        is_allocator_code((uintptr_t)dynamic))
        return 0;
    const Elf64_Sym *symbols = dynamic_table(module, dynamic, DT_SYMTAB);
    const char *names = dynamic_table(module, dynamic, DT_STRTAB);
    static const int64_t lists[2][2] = {{DT_RELA, DT_RELASZ}, {DT_JMPREL, DT_PLTRELSZ}};
    for (size_t list = 0; list < 2; list++) {
        const Elf64_Rela *all = dynamic_table(module, dynamic, lists[list][0]);
        size_t count = dynamic_value(dynamic, lists[list][1]) / sizeof *all;
        for (const Elf64_Rela *it = all; it < all + count; it++) {
            const char *name = names + symbols[ELF64_R_SYM(it->r_info)].st_name;
            for (const struct hook *hook = hooks; *name && hook < hooks + hook_count; hook++)
                if (*name == *hook->name && strcmp(name, hook->name) == 0)
                    redirect_entry(module, it, hook, *(bool *)is_recorded);
        }
    }
    return 0;
}

INTERNAL void redirect_calls(bool is_recorded)
{
    if (!modules_are_known())
        return;
    change_pauses(1);
    if (!hook_count)
        find_hooks();
    dl_iterate_phdr(redirect_module, &is_recorded);
    change_pauses(-1);
}
