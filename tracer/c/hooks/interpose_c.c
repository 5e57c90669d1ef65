/* The C allocation functions: each calls the real one and logs the result. */
#include "interpose_c.h"

#include "real.h"
#include "../calls/sizes.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* Serves dlsym, which may allocate before the real functions are known. Never reused. */
static _Alignas(16) char early_heap[LINKED ? 16 : 65536];
static size_t early_bytes;

static COLD void *early_allocate(size_t size)
{
    if (size >= sizeof early_heap - early_bytes)
        return NULL;
    void *block = early_heap + early_bytes;
    early_bytes += (size + 16) & ~(size_t)15;
    return block;
}

static HOT bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early_heap < sizeof early_heap;
}

INTERNAL HOT void **last_noted_block(void)
{
    static PER_THREAD void *block;
    return &block;
}

INTERNAL HOT void *note_allocation(enum record_kind kind, void *block, size_t size,
                                   size_t alignment, const struct caller *caller)
{
    if (block) {
        sizes_set(block, size);
        LOG(kind, block, size, alignment, caller);
        *last_noted_block() = block;
    }
    return block;
}

INTERNAL HOT void note_free(void *block)
{
    if (block) {
        sizes_set(block, UNKNOWN_SIZE);
        LOG(RECORD_FREE, block, 0, 0, NULL);
    }
}

/* The body of an entry point that gets its block from `call`. */
#define ALLOCATE(kind, call, size, alignment, who)                   \
    do {                                                             \
        if (!resolve())                                              \
            return (alignment) > 16 ? NULL : early_allocate(size);   \
        const struct caller *asker = who;                            \
        if (is_nested(asker))                                        \
            return call;                                             \
        enter_allocator();                                           \
        void *fresh = call;                                          \
        leave_allocator();                                           \
        return note_allocation(kind, fresh, size, alignment, asker); \
    } while (0)

GATED(void *, malloc, REAL(malloc), (size_t size), (size))
{
    ALLOCATE(RECORD_MALLOC, REAL(malloc)(size), size, 0, CALLER);
}

GATED(void *, calloc, REAL(calloc), (size_t count, size_t size), (count, size))
{
    ALLOCATE(RECORD_CALLOC, REAL(calloc)(count, size), count * size, 0, CALLER);
}

EXPORTED void *ENTRY(aligned_alloc)(size_t alignment, size_t size)
{
    ALLOCATE(RECORD_MALLOC, REAL(aligned_alloc)(alignment, size), size, alignment, CALLER);
}

EXPORTED void *ENTRY(memalign)(size_t alignment, size_t size)
{
    ALLOCATE(RECORD_MALLOC, REAL(memalign)(alignment, size), size, alignment, CALLER);
}

EXPORTED void *ENTRY(valloc)(size_t size)
{
    ALLOCATE(RECORD_MALLOC, REAL(valloc)(size), size, (size_t)getpagesize(), CALLER);
}

/* Through valloc, because jemalloc has no pvalloc and cannot free the block of libc's. */
EXPORTED void *ENTRY(pvalloc)(size_t size)
{
    size_t page = (size_t)getpagesize();
    size = size > SIZE_MAX - page ? SIZE_MAX : (size + page - 1) & -page;
    ALLOCATE(RECORD_MALLOC, REAL(valloc)(size), size, page, CALLER);
}

EXPORTED int ENTRY(posix_memalign)(void **block, size_t alignment, size_t size)
{
    if (!resolve())
        return ENOMEM;
    if (is_nested(CALLER))
        return REAL(posix_memalign)(block, alignment, size);
    enter_allocator();
    int error = REAL(posix_memalign)(block, alignment, size);
    leave_allocator();
    if (!error)
        note_allocation(RECORD_MALLOC, *block, size, alignment, CALLER);
    return error;
}

static HOT void release(void *block, const struct caller *caller)
{
    if (!block || is_early(block) || !resolve())
        return;
    if (is_nested(caller)) {
        REAL(free)(block);
        return;
    }
    note_free(block);
    enter_allocator();
    REAL(free)(block);
    leave_allocator();
}

GATED(void, free, is_early(block) ? NULL : REAL(free), (void *block), (block))
{
    release(block, CALLER);
}

EXPORTED void ENTRY(free_sized)(void *block, size_t size)
{
    (void)size;
    release(block, CALLER);
}

EXPORTED void ENTRY(free_aligned_sized)(void *block, size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    release(block, CALLER);
}

static void *reallocate_nothing(size_t size, const struct caller *caller)
{
    ALLOCATE(RECORD_MALLOC, REAL(realloc)(NULL, size), size, 0, caller);
}

static void *reallocate(void *block, size_t size, const struct caller *caller)
{
    if (!block)
        return reallocate_nothing(size, caller);
    if (is_early(block)) {
        size_t readable = (size_t)(early_heap + early_bytes - (char *)block);
        void *moved = reallocate_nothing(size, caller);
        return moved ? memcpy(moved, block, size < readable ? size : readable) : NULL;
    }
    if (!resolve())
        return NULL;
    if (is_nested(caller))
        return REAL(realloc)(block, size);

    size_t old_size = sizes_get(block);
    sizes_set(block, UNKNOWN_SIZE);
    LOG(RECORD_REALLOC_BEGIN, block, 0, 0, NULL);
    enter_allocator();
    void *moved = REAL(realloc)(block, size);
    leave_allocator();
    if (moved)
        return note_allocation(RECORD_REALLOC_END, moved, size, 0, caller);
    if (size == 0) {
        LOG(RECORD_REALLOC_END, NULL, 0, 0, NULL);
    } else {
        sizes_set(block, old_size);
        LOG(RECORD_REALLOC_FAILED, block, 0, 0, NULL);
    }
    return NULL;
}

GATED(void *, realloc, is_early(block) ? NULL : REAL(realloc), (void *block, size_t size),
      (block, size))
{
    return reallocate(block, size, CALLER);
}

EXPORTED void *ENTRY(reallocarray)(void *block, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) {
        errno = ENOMEM;
        return NULL;
    }
    return reallocate(block, total, CALLER);
}

/* A service's own accounts must not change from one window to the next. */
#if !IN_WINDOWS
EXPORTED size_t ENTRY(malloc_usable_size)(void *block)
{
    if (!block || is_early(block) || !resolve())
        return 0;
    size_t requested = sizes_get(block), usable = REAL(malloc_usable_size)(block);
    if (is_nested(CALLER))
        return usable;
    /* The caller may be a library that was loaded late. */
    if (requested == UNKNOWN_SIZE && HIDES_SLACK())
        sizes_start();
    return requested < usable ? requested : usable;
}
#endif

#if !LINKED && !IN_WINDOWS
/* A generated library that replaces malloc comes after the recorder, and so cannot pass calls on to
 * it. A program may reach that library by its prefixed names too. */
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmissing-attributes"
#endif
#define PREFIXED(name) EXPORTED __typeof__(name) heapsmith_##name __attribute__((alias(#name)))
PREFIXED(malloc);
PREFIXED(calloc);
PREFIXED(realloc);
PREFIXED(reallocarray);
PREFIXED(aligned_alloc);
PREFIXED(memalign);
PREFIXED(posix_memalign);
PREFIXED(valloc);
PREFIXED(pvalloc);
PREFIXED(free);
PREFIXED(malloc_usable_size);
#endif
