/* The program's own anonymous mappings. libc maps its heap and thread stacks by other names. */
#include "../system/locking.h"
#include "real.h"

#include <stdarg.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The linked library's real function may be that of a preloaded recorder. */
#define UNLOGGED(call)             \
    __extension__({                \
        if (LINKED)                \
            enter_allocator();     \
        __auto_type result = call; \
        if (LINKED)                \
            leave_allocator();     \
        result;                    \
    })

static size_t whole_pages(size_t size)
{
    size_t page = (size_t)getpagesize();
    return (size + page - 1) & -page;
}

/* The kernel refuses any other, and the range must not be logged as released. */
static bool is_page_range(const void *address, size_t size)
{
    return (uintptr_t)address % (size_t)getpagesize() == 0 && size > 0 && size >> 47 == 0;
}

static void *map(void *hint, size_t size, int protection, int flags, int file, off_t offset,
                 const struct caller *caller)
{
    if (!resolve())
        return (void *)syscall(SYS_mmap, hint, size, protection, flags, file, offset);
    void *address = UNLOGGED(REAL(mmap)(hint, size, protection, flags, file, offset));
    if (address == MAP_FAILED || is_allocator_code(caller->return_address))
        return address;
    if (flags & MAP_ANONYMOUS)
        LOG(protection ? RECORD_MAP : RECORD_RESERVE, address, whole_pages(size), 0, caller);
    else if (flags & MAP_FIXED)
        LOG(RECORD_UNMAP, address, whole_pages(size), 0, NULL);
    return address;
}

EXPORTED void *ENTRY(mmap)(void *hint, size_t size, int protection, int flags, int file,
                           off_t offset)
{
    return map(hint, size, protection, flags, file, offset, CALLER);
}

EXPORTED void *ENTRY(mmap64)(void *hint, size_t size, int protection, int flags, int file,
                             off64_t offset)
{
    return map(hint, size, protection, flags, file, offset, CALLER);
}

EXPORTED int ENTRY(munmap)(void *address, size_t size)
{
    if (!resolve())
        return (int)syscall(SYS_munmap, address, size);
    if (is_page_range(address, size) && !is_allocator_code(CALLER->return_address))
        LOG(RECORD_UNMAP, address, whole_pages(size), 0, NULL);
    return UNLOGGED(REAL(munmap)(address, size));
}

EXPORTED void *ENTRY(mremap)(void *address, size_t old_size, size_t size, int flags, ...)
{
    enum { KEEP_OLD = 4 }; /* MREMAP_DONTUNMAP, which older headers lack */
    va_list rest;
    va_start(rest, flags);
    void *target = flags & (MREMAP_FIXED | KEEP_OLD) ? va_arg(rest, void *) : NULL;
    va_end(rest);
    if (!resolve())
        return (void *)syscall(SYS_mremap, address, old_size, size, flags, target);
    if (!is_page_range(address, old_size) || flags & KEEP_OLD ||
        is_allocator_code(CALLER->return_address))
        return REAL(mremap)(address, old_size, size, flags, target);

    LOG(RECORD_REMAP_BEGIN, address, whole_pages(old_size), 0, NULL);
    void *moved = UNLOGGED(REAL(mremap)(address, old_size, size, flags, target));
    LOG(moved == MAP_FAILED ? RECORD_REMAP_FAILED : RECORD_REMAP_END, moved, whole_pages(size), 0,
        NULL);
    return moved;
}

#if !JOINED
EXPORTED int ENTRY(mlockall)(int flags)
{
    return lock_program_memory(flags);
}
#endif
