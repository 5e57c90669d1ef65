#include "process/host.h"
#include "process/system.h"

/* ==== Look-ups that go straight to glibc ======================================================
 * A plugin that is opened with RTLD_DEEPBIND finds glibc's free before this one, and so does dlsym
 * on a handle of glibc. But glibc itself calls this malloc, as for strdup. So that the two heaps
 * cannot mix, glibc's entries for these functions are pointed here, in this process's private copy
 * of its symbol table. Its code, and the names that start with __libc_, stay as they are. */

#if REPLACES_MALLOC && defined __GLIBC__
static inline void redirect(const char *name, const void *in_glibc)
{
    struct symbol theirs = find_symbol(name, in_glibc, true), ours = first_symbol(name);
    if (!theirs.entry || !ours.entry || ELF64_ST_TYPE(theirs.entry->st_info) == STT_GNU_IFUNC)
        return;
    ElfW(Addr) *value = (ElfW(Addr) *)(uintptr_t)&theirs.entry->st_value;
    void *page = (void *)((uintptr_t)value & ~(page_bytes() - 1));
    int access = PROT_READ | (theirs.table_flags & PF_W ? PROT_WRITE : 0) |
                 (theirs.table_flags & PF_X ? PROT_EXEC : 0);
    /* If a policy forbids this, such plugins fare as they do with any other replaced malloc. */
    if (mprotect(page, page_bytes(), access | PROT_WRITE) == 0) {
        __atomic_store_n(value, address_of(ours) - theirs.base, __ATOMIC_RELAXED);
        mprotect(page, page_bytes(), access);
    }
}

/* Not if another library lies between this one and glibc. It may look glibc's free up later, to pass
 * our foreign pointers on, and they would go round for ever. */
__attribute__((constructor(101))) static void redirect_glibc(void)
{
    static const char names[][20] = {"malloc",
                                     "calloc",
                                     "realloc",
                                     "free",
                                     "aligned_alloc",
                                     "posix_memalign",
                                     "memalign",
                                     "valloc",
                                     "pvalloc",
                                     "free_sized",
                                     "free_aligned_sized",
                                     "malloc_usable_size",
                                     "malloc_trim",
                                     "mallopt",
                                     "mallinfo",
                                     "mallinfo2",
                                     "malloc_stats",
                                     "malloc_info"};
    if (passes_calls_on() || !is_first_malloc || !host.free)
        return;
    int saved_errno = errno;
    const void *in_glibc = (const void *)(uintptr_t)host.free;
    if (find_symbol("gnu_get_libc_version", in_glibc, true).entry)
        for (size_t index = 0; index < sizeof names / sizeof *names; index++)
            redirect(names[index], in_glibc);
    errno = saved_errno;
}
#endif
