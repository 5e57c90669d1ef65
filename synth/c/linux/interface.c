#include "realloc.h"

#include "heapsmith_alloc.h"

/* ==== The interface: argument checks, and the standard names ================================== */

static inline void *invalid_argument(void)
{
    errno = EINVAL;
    return NULL;
}

ENTRY_POINT __attribute__((aligned(CACHE_LINE_BYTES))) void *heapsmith_malloc(size_t size)
{
    return allocate(size, false);
}

ENTRY_POINT __attribute__((aligned(CACHE_LINE_BYTES))) void heapsmith_free(void *block)
{
    deallocate(block);
}

ENTRY_POINT void *heapsmith_calloc(size_t count, size_t size)
{
    return allocate(saturating_product(count, size), true);
}

ENTRY_POINT void *heapsmith_realloc(void *block, size_t size)
{
    return reallocate(block, size);
}

ENTRY_POINT void *heapsmith_reallocarray(void *block, size_t count, size_t size)
{
    return reallocate(block, saturating_product(count, size));
}

ENTRY_POINT size_t heapsmith_malloc_usable_size(void *block)
{
    return usable_bytes(block);
}

ENTRY_POINT void *heapsmith_aligned_alloc(size_t alignment, size_t size)
{
    return is_power_of_two(alignment) ? allocate_aligned(size, alignment) : invalid_argument();
}

/* Like glibc's, rounds the alignment up to a power of two. */
ENTRY_POINT void *heapsmith_memalign(size_t alignment, size_t size)
{
    size_t rounded = CLASS_STEP;
    while (rounded && rounded < alignment)
        rounded *= 2;
    return rounded ? allocate_aligned(size, rounded) : invalid_argument();
}

ENTRY_POINT int heapsmith_posix_memalign(void **result, size_t alignment, size_t size)
{
    if (!is_power_of_two(alignment) || alignment < sizeof(void *))
        return EINVAL;
    void *block = allocate_aligned(size, alignment);
    if (!block)
        return ENOMEM;
    *result = block;
    return 0;
}

ENTRY_POINT void *heapsmith_valloc(size_t size)
{
    return allocate_aligned(size, page_bytes());
}

ENTRY_POINT void *heapsmith_pvalloc(size_t size)
{
    return allocate_aligned(size <= PTRDIFF_MAX ? round_up(size, page_bytes()) : size,
                            page_bytes());
}

/* Reports that it may have released memory, whether or not it did. */
ENTRY_POINT int heapsmith_malloc_trim(size_t padding)
{
    (void)padding;
    trim();
    return 1;
}

#define SAME_AS(name) __attribute__((alias(#name), visibility(VISIBILITY)))

/* For the header's inline functions. They neither check nor count, and take a block's class from
 * its size, so they are sent here where that will not do. */
extern PER_THREAD void *heapsmith_list_heads[CLASS_COUNT] SAME_AS(list_heads);
extern PER_THREAD uint32_t heapsmith_list_rooms[CLASS_COUNT] SAME_AS(list_rooms);
extern __typeof__(class_by_step) heapsmith_class_by_step SAME_AS(class_by_step);
EXPORTED const unsigned heapsmith_step_log2 = CLASS_STEP == 8 ? 3 : 4;
#if defined HEAPSMITH_STATISTICS || defined HAS_GROUPS
EXPORTED const size_t heapsmith_inline_limit = 0;
#else
EXPORTED const size_t heapsmith_inline_limit = HARDENED ? 0 : LARGEST_IN_TABLE + 1;
#endif

#if REPLACES_MALLOC
#ifdef HEAPSMITH_INLINE_CALLS
/* The header has given malloc a body, which a definition can replace, but an alias cannot. */
void *malloc(size_t size)
{
    return heapsmith_malloc(size);
}
#else
void *malloc(size_t size) SAME_AS(heapsmith_malloc);
#endif
void free(void *block) SAME_AS(heapsmith_free);
void *calloc(size_t count, size_t size) SAME_AS(heapsmith_calloc);
void *realloc(void *block, size_t size) SAME_AS(heapsmith_realloc);
void *reallocarray(void *block, size_t count, size_t size) SAME_AS(heapsmith_reallocarray);
size_t malloc_usable_size(void *block) SAME_AS(heapsmith_malloc_usable_size);
void *aligned_alloc(size_t alignment, size_t size) SAME_AS(heapsmith_aligned_alloc);
void *memalign(size_t alignment, size_t size) SAME_AS(heapsmith_memalign);
int posix_memalign(void **result, size_t alignment, size_t size) SAME_AS(heapsmith_posix_memalign);
void *valloc(size_t size) SAME_AS(heapsmith_valloc);
void *pvalloc(size_t size) SAME_AS(heapsmith_pvalloc);
int malloc_trim(size_t padding) SAME_AS(heapsmith_malloc_trim);

/* A program's own malloc comes before this one. Unless it is built on this one, its free would get
 * our blocks from the functions that it leaves out, such as posix_memalign. */
__attribute__((constructor)) static void yield_to_own_malloc(void)
{
    if (!FOR_SHARED_LIBRARY || passes_calls_on() || is_first_malloc)
        return;
    const void *in_program = (const void *)getauxval(AT_PHDR);
    uintptr_t own_malloc = address_of(find_symbol("malloc", in_program, false));
    uintptr_t own_free = address_of(find_symbol("free", in_program, false));
    void *block = own_malloc && own_free && host.malloc ? ((void *(*)(size_t))own_malloc)(1) : NULL;
    if (!block)
        return;
    if (!is_in_heap(block))
        service = PASSING_ON;
    ((void (*)(void *))own_free)(block);
}

/* Programs that were linked before glibc 2.26 may call it. */
REPLACEABLE void cfree(void *block)
{
    heapsmith_free(block);
}

ENTRY_POINT void free_sized(void *block, size_t size)
{
    (void)size;
    deallocate(block);
}

ENTRY_POINT void free_aligned_sized(void *block, size_t alignment, size_t size)
{
    (void)alignment, (void)size;
    deallocate(block);
}
#endif

/* An ELF note, which outlasts strip, tells heapsmith's tools whose heap this is. Its one word says
 * whether malloc is replaced. */
#define TEXT_OF(number) #number
#define AS_TEXT(macro) TEXT_OF(macro)
__asm__(".pushsection .note.heapsmith, \"a\", %note\n"
        ".balign 4\n"
        ".long 10, 4, 1\n"
        ".asciz \"heapsmith\"\n"
        ".balign 4\n"
        ".long " AS_TEXT(REPLACES_MALLOC) "\n"
                                          ".popsection");
