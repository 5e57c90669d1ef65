#include "routing.h"

/* ==== C++ new and delete, in a shared library only ============================================
 * The C++ runtime's would reach malloc anyway. These displace those of an allocator that the
 * program is linked with: jemalloc's new serves itself, and its delete then calls our free.
 * As the standard says, the other forms call the basic ones, which the program may replace. */

#if !defined(HEAPSMITH_NO_OVERRIDE) && defined(IN_SHARED_LIBRARY)

#define REPLACEABLE ENTRY_POINT __attribute__((weak))

/* Compilers count on 16-byte alignment from new, whatever the type. */
FAST_PATH void *allocate_for_new(size_t size)
{
    return allocate_aligned(size, size < ALIGNMENT ? CLASS_STEP : ALIGNMENT);
}

/* Finds the runtime's own form of new, for what C cannot do: run new-handlers, throw and catch. */
SLOW_PATH void *find_in_runtime(const char *name)
{
    void *runtime = dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_NOLOAD);
    if (!runtime)
        runtime = dlopen("libc++.so.1", RTLD_LAZY | RTLD_NOLOAD);
    return runtime ? dlsym(runtime, name) : NULL;
}

#define RUNTIME_NEW_OR(fallback, name, ...)                       \
    __extension__({                                               \
        static __typeof__(&name) _Atomic function;                \
        static _Atomic bool searched;                             \
        if (!searched) {                                          \
            function = (__typeof__(&name))find_in_runtime(#name); \
            searched = true;                                      \
        }                                                         \
        function ? function(__VA_ARGS__) : (fallback);            \
    })

REPLACEABLE void *_Znwm(size_t size)
{
    void *block = allocate_for_new(size);
    return LIKELY(block) ? block : RUNTIME_NEW_OR((abort(), NULL), _Znwm, size);
}

REPLACEABLE void *_ZnwmSt11align_val_t(size_t size, size_t align)
{
    void *block = allocate_aligned(size, align);
    return LIKELY(block) ? block
                         : RUNTIME_NEW_OR((abort(), NULL), _ZnwmSt11align_val_t, size, align);
}

REPLACEABLE void _ZdlPv(void *block)
{
    deallocate(block);
}

REPLACEABLE void _ZdlPvSt11align_val_t(void *block, size_t alignment)
{
    (void)alignment;
    deallocate(block);
}

#define UNUSED __attribute__((unused))

/* clang-format off */
REPLACEABLE void *_Znam(size_t size) { return _Znwm(size); }
REPLACEABLE void *_ZnamSt11align_val_t(size_t size, size_t align) { return _ZnwmSt11align_val_t(size, align); }
REPLACEABLE void _ZdaPv(void *block) { _ZdlPv(block); }
REPLACEABLE void _ZdaPvSt11align_val_t(void *block, size_t align) { _ZdlPvSt11align_val_t(block, align); }

#define OTHER_FORMS(new, delete)                                                                         \
    REPLACEABLE void *new##RKSt9nothrow_t(size_t size, void *tag)                                        \
        { return RUNTIME_NEW_OR(allocate_for_new(size), new##RKSt9nothrow_t, size, tag); }               \
    REPLACEABLE void *new##St11align_val_tRKSt9nothrow_t(size_t size, size_t align, void *tag)           \
        { return RUNTIME_NEW_OR(allocate_aligned(size, align), new##St11align_val_tRKSt9nothrow_t,       \
                                size, align, tag); }                                                     \
    REPLACEABLE void delete##m(void *block, UNUSED size_t size) { delete(block); }                       \
    REPLACEABLE void delete##RKSt9nothrow_t(void *block, UNUSED void *tag) { delete(block); }            \
    REPLACEABLE void delete##mSt11align_val_t(void *block, UNUSED size_t size, size_t align)             \
        { delete##St11align_val_t(block, align); }                                                       \
    REPLACEABLE void delete##St11align_val_tRKSt9nothrow_t(void *block, size_t align, UNUSED void *tag)  \
        { delete##St11align_val_t(block, align); }

OTHER_FORMS(_Znwm, _ZdlPv) /* new and delete */
OTHER_FORMS(_Znam, _ZdaPv) /* new[] and delete[] */
/* clang-format on */
#endif
