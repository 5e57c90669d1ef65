/* The C allocation functions: each calls the definition that the program would have used, and
 * logs the result. malloc_usable_size needs no wrapper, since the blocks are the real ones. */
#define _GNU_SOURCE
#include "interpose.h"

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

PER_THREAD bool inside_allocator;
PER_THREAD void *last_logged_block;

static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
} real;

static bool resolved, resolving;

/* Serves dlsym, which may allocate before the real functions are known. Never reused. */
static _Alignas(16) char early_heap[16384];
static size_t early_bytes;

static void *early_allocate(size_t size)
{
    if (size >= sizeof early_heap - early_bytes)
        return NULL;
    void *block = early_heap + early_bytes;
    early_bytes += (size + 16) & ~(size_t)15;
    return block;
}

static bool is_early(const void *block)
{
    return (uintptr_t)block - (uintptr_t)early_heap < sizeof early_heap;
}

/* False only inside dlsym. The first call precedes any second thread: creating one allocates. */
static bool resolve(void)
{
    if (__builtin_expect(resolved || resolving, true))
        return resolved;
    resolving = true;
#define RESOLVE(name) real.name = (__typeof__(real.name))dlsym(RTLD_NEXT, #name)
    RESOLVE(malloc);
    RESOLVE(calloc);
    RESOLVE(realloc);
    RESOLVE(free);
    RESOLVE(posix_memalign);
    RESOLVE(aligned_alloc);
    RESOLVE(memalign);
    RESOLVE(valloc);
    return resolved = true;
}

/* So that a program that never allocates still shows that the recorder was loaded. */
__attribute__((constructor)) static void start(void)
{
    resolve();
    ring_attach();
}

#define CALL_REAL(call)                     \
    __extension__({                         \
        bool was_inside = inside_allocator; \
        inside_allocator = true;            \
        __auto_type result = real.call;     \
        inside_allocator = was_inside;      \
        result;                             \
    })

void *log_allocation(enum record_kind kind, void *block, size_t size, size_t alignment)
{
    if (block && !inside_allocator) {
        ring_append(kind, block, size, alignment);
        last_logged_block = block;
    }
    return block;
}

void log_free(void *block)
{
    if (block && !inside_allocator)
        ring_append(RECORD_FREE, block, 0, 0);
}

EXPORTED void *malloc(size_t size)
{
    if (!resolve())
        return early_allocate(size);
    return log_allocation(RECORD_MALLOC, CALL_REAL(malloc(size)), size, 0);
}

EXPORTED void *calloc(size_t count, size_t size)
{
    if (!resolve())
        return early_allocate(count * size);
    return log_allocation(RECORD_CALLOC, CALL_REAL(calloc(count, size)), count * size, 0);
}

EXPORTED void free(void *block)
{
    if (!block || is_early(block) || !resolve())
        return;
    log_free(block);
    bool was_inside = inside_allocator;
    inside_allocator = true;
    real.free(block);
    inside_allocator = was_inside;
}

EXPORTED void free_sized(void *block, size_t size)
{
    (void)size;
    free(block);
}

EXPORTED void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    free(block);
}

static void *move_early_block(const char *block, size_t size)
{
    size_t readable = (size_t)(early_heap + early_bytes - block);
    void *moved = malloc(size);
    return moved ? memcpy(moved, block, size < readable ? size : readable) : NULL;
}

EXPORTED void *realloc(void *block, size_t size)
{
    if (is_early(block))
        return move_early_block(block, size);
    if (!resolve())
        return early_allocate(size);
    if (!block || inside_allocator)
        return log_allocation(RECORD_MALLOC, CALL_REAL(realloc(block, size)), size, 0);

    ring_append(RECORD_REALLOC_BEGIN, block, 0, 0);
    void *moved = CALL_REAL(realloc(block, size));
    if (moved || size == 0)
        ring_append(RECORD_REALLOC_END, moved, size, 0);
    else
        ring_append(RECORD_REALLOC_FAILED, block, 0, 0);
    return moved;
}

EXPORTED void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total)) {
        errno = ENOMEM;
        return NULL;
    }
    return realloc(block, total);
}

EXPORTED int posix_memalign(void **block, size_t alignment, size_t size)
{
    resolve();
    int error = CALL_REAL(posix_memalign(block, alignment, size));
    if (!error)
        log_allocation(RECORD_MALLOC, *block, size, alignment);
    return error;
}

EXPORTED void *aligned_alloc(size_t alignment, size_t size)
{
    resolve();
    return log_allocation(RECORD_MALLOC, CALL_REAL(aligned_alloc(alignment, size)), size,
                          alignment);
}

EXPORTED void *memalign(size_t alignment, size_t size)
{
    resolve();
    return log_allocation(RECORD_MALLOC, CALL_REAL(memalign(alignment, size)), size, alignment);
}

EXPORTED void *valloc(size_t size)
{
    resolve();
    return log_allocation(RECORD_MALLOC, CALL_REAL(valloc(size)), size, (size_t)getpagesize());
}

/* Through valloc, because jemalloc has no pvalloc and cannot free the block of libc's. */
EXPORTED void *pvalloc(size_t size)
{
    size_t page_mask = (size_t)getpagesize() - 1;
    return valloc(size > SIZE_MAX - page_mask ? SIZE_MAX : (size + page_mask) & ~page_mask);
}
