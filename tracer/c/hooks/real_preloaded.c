/* The real functions are the next definitions in the loader's search order. */
#include "real.h"

#include "../calls/sizes.h"
#include "../ring/ring.h"

#include <dlfcn.h>
#include <link.h>
#include <string.h>

static struct real_functions real;
static bool resolved, resolving;
static PER_THREAD bool inside_allocator;

struct extent {
    uintptr_t start, size;
};

/* Empty for glibc's malloc, which calls none of the entry points. */
static struct extent allocator_code, recorder_code;

static HOT bool contains(struct extent extent, uintptr_t address)
{
    return address - extent.start < extent.size;
}

static struct extent extent_of(const struct dl_phdr_info *module)
{
    uintptr_t start = UINTPTR_MAX, end = 0;
    for (size_t index = 0; index < module->dlpi_phnum; index++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[index];
        if (segment->p_type == PT_LOAD) {
            start = segment->p_vaddr < start ? segment->p_vaddr : start;
            end = segment->p_vaddr + segment->p_memsz;
        }
    }
    return (struct extent){module->dlpi_addr + start, end - start};
}

static bool names_usable_size(const struct dl_phdr_info *module)
{
    static const char name[] = "malloc_usable_size";
    uintptr_t names = 0, size = 0;
    for (size_t index = 0; index < module->dlpi_phnum; index++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[index];
        const Elf64_Dyn *entry = (const Elf64_Dyn *)(module->dlpi_addr + segment->p_vaddr);
        for (; segment->p_type == PT_DYNAMIC && entry->d_tag != DT_NULL; entry++) {
            names = entry->d_tag == DT_STRTAB ? entry->d_un.d_ptr : names;
            size = entry->d_tag == DT_STRSZ ? entry->d_un.d_val : size;
        }
    }
    /* The loader relocates this entry only where it can write. */
    names += names < module->dlpi_addr ? module->dlpi_addr : 0;
    return size && memmem((const void *)names, size, name, sizeof name);
}

static int survey_module(struct dl_phdr_info *module, size_t size, void *in_libc)
{
    (void)size;
    struct extent extent = extent_of(module);
    if (contains(extent, (uintptr_t)real.malloc))
        ring_name_allocator(module->dlpi_name);
    if (contains(extent, (uintptr_t)in_libc))
        return 0;
    if (contains(extent, (uintptr_t)survey_module))
        recorder_code = extent;
    else if (contains(extent, (uintptr_t)real.malloc))
        allocator_code = extent;
    else if (hides_slack() && names_usable_size(module))
        sizes_start(); /* Other programs are spared the memory. */
    return 0;
}

#if !JOINED
INTERNAL void *next_definition(const char *name)
{
    return dlsym(RTLD_NEXT, name);
}
#endif

/* The first call precedes any second thread, since creating one allocates. In a process that is
 * joined, it precedes any hook. */
static COLD bool resolve_slowly(void)
{
    if (resolving)
        return false;
    resolving = true;
#define RESOLVE(name) real.name = (__typeof__(real.name))next_definition(#name);
    ESSENTIAL_FUNCTIONS(RESOLVE)
    OPTIONAL_FUNCTIONS(RESOLVE)
    dl_iterate_phdr(survey_module, next_definition("gnu_get_libc_version"));
    resolved = true;
#if IN_WINDOWS
    window_watch();
#endif
    return true;
}

INTERNAL HOT bool resolve(void)
{
    return resolved || resolve_slowly();
}

__attribute__((constructor)) static void resolve_at_start(void)
{
    resolve();
}

INTERNAL HOT const struct real_functions *real_functions(void)
{
    return &real;
}

/* A tail call from the allocator returns straight to the recorder. */
INTERNAL bool is_allocator_code(uintptr_t address)
{
    return contains(allocator_code, address) ||
           (allocator_code.size && contains(recorder_code, address));
}

/* The flag alone would not do: a signal handler may allocate, or longjmp and leave it set. */
INTERNAL HOT bool is_nested(const struct caller *caller)
{
    return inside_allocator && is_allocator_code(caller->return_address);
}

INTERNAL HOT void enter_allocator(void)
{
    inside_allocator = true;
}

INTERNAL HOT void leave_allocator(void)
{
    inside_allocator = false;
}
