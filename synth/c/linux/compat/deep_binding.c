#include "process/host.h"
#include "process/system.h"

/* ==== Look-ups that go straight to glibc ======================================================
 * A plugin that is opened with RTLD_DEEPBIND finds glibc's free before this one, and so does dlsym
 * on a handle of glibc. But glibc itself calls this malloc, as for strdup. So that the two heaps
 * cannot mix, glibc's entries for these functions are pointed here, in this process's private copy
 * of its symbol table. Its code, and the names that start with __libc_, stay as they are. */

#if REPLACES_MALLOC && defined __GLIBC__
/* All entries lie in one table, which is made writable once. */
static inline void redirect(const char names[][20], size_t count, const void *in_glibc)
{
    struct range table = {0, 0};
    int access = PROT_READ;
    for (size_t index = 0; index < count; index++) {
        struct symbol theirs = find_symbol(names[index], in_glibc, true);
        uintptr_t entry = (uintptr_t)theirs.entry;
        if (!entry)
            continue;
        table.start = smaller(table.start ? table.start : entry, entry & ~(page_bytes() - 1));
        table.end = larger(table.end, entry + sizeof *theirs.entry);
        access |= (theirs.table_flags & PF_W ? PROT_WRITE : 0) |
                  (theirs.table_flags & PF_X ? PROT_EXEC : 0);
    }
    /* If a policy forbids this, such plugins fare as they do with any other replaced malloc. */
    if (mprotect((void *)table.start, table.end - table.start, access | PROT_WRITE) != 0)
        return;
    for (size_t index = 0; index < count; index++) {
        struct symbol theirs = find_symbol(names[index], in_glibc, true);
        struct symbol ours = first_symbol(names[index]);
        if (theirs.entry && ours.entry && ELF64_ST_TYPE(theirs.entry->st_info) != STT_GNU_IFUNC)
            __atomic_store_n((ElfW(Addr) *)(uintptr_t)&theirs.entry->st_value,
                             address_of(ours) - theirs.base, __ATOMIC_RELAXED);
    }
    mprotect((void *)table.start, table.end - table.start, access);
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
        redirect(names, sizeof names / sizeof *names, in_glibc);
    errno = saved_errno;
}
#endif
