/* Every form of C++ new and delete, under its Itanium ABI name, so that no C++ compiler is needed.
 *
 * Each forwards to the definition that the program would have used, which keeps new-handlers,
 * exceptions and the program's own replacements working. The C++ runtime's definitions end in
 * malloc and free and are logged there. An allocator's own, such as jemalloc's, are logged here. */
#define _GNU_SOURCE
#include "interpose.h"

#include <dlfcn.h>
#include <stdlib.h>

struct definition {
    _Atomic bool resolved;
    _Atomic bool in_allocator;
    void *_Atomic function;
};

static bool in_same_library(void *first, void *second)
{
    Dl_info first_info, second_info;
    return dladdr(first, &first_info) && dladdr(second, &second_info) &&
           first_info.dli_fbase == second_info.dli_fbase;
}

/* RTLD_NEXT does not see a runtime that came in with a plugin. */
static void *find_in_runtime(const char *library, const char *name)
{
    void *handle = dlopen(library, RTLD_LAZY | RTLD_NOLOAD);
    return handle ? dlsym(handle, name) : NULL;
}

static void *find(struct definition *real, const char *name)
{
    if (!real->resolved) {
        void *function = dlsym(RTLD_NEXT, name);
        real->in_allocator = function && in_same_library(function, dlsym(RTLD_NEXT, "malloc"));
        if (!function)
            function = find_in_runtime("libstdc++.so.6", name);
        if (!function)
            function = find_in_runtime("libc++.so.1", name);
        real->function = function;
        real->resolved = true;
    }
    return real->function;
}

/* For a plugin with its runtime linked in, which leaves nothing to forward to or throw with. */
static void *new_without_runtime(size_t size, size_t alignment, bool may_fail)
{
    void *block = alignment ? aligned_alloc(alignment, size) : malloc(size);
    if (!block && !may_fail)
        abort();
    return block;
}

/* `new` can throw, so it sets no flag that would need clearing. */
#define DEFINE_NEW(name, parameters, arguments, alignment, may_fail) \
    EXPORTED void *name parameters                                   \
    {                                                                \
        static struct definition real;                               \
        __typeof__(&name) function = find(&real, #name);             \
        if (!function)                                               \
            return new_without_runtime(size, alignment, may_fail);   \
        last_logged_block = NULL;                                    \
        void *block = function arguments;                            \
        if (real.in_allocator && block != last_logged_block)         \
            log_allocation(RECORD_MALLOC, block, size, alignment);   \
        return block;                                                \
    }

#define DEFINE_DELETE(name, parameters, arguments)       \
    EXPORTED void name parameters                        \
    {                                                    \
        static struct definition real;                   \
        __typeof__(&name) function = find(&real, #name); \
        bool was_inside = inside_allocator;              \
        if (real.in_allocator) {                         \
            log_free(block);                             \
            inside_allocator = true;                     \
        }                                                \
        if (function)                                    \
            function arguments;                          \
        else                                             \
            free(block);                                 \
        inside_allocator = was_inside;                   \
    }

/* clang-format off */
#define DEFINE_FAMILY(new, delete)                                                                  \
    DEFINE_NEW(new##m, (size_t size), (size), 0, false)                                             \
    DEFINE_NEW(new##mRKSt9nothrow_t, (size_t size, void *tag), (size, tag), 0, true)                \
    DEFINE_NEW(new##mSt11align_val_t, (size_t size, size_t align), (size, align), align, false)     \
    DEFINE_NEW(new##mSt11align_val_tRKSt9nothrow_t,                                                 \
               (size_t size, size_t align, void *tag), (size, align, tag), align, true)             \
    DEFINE_DELETE(delete##Pv, (void *block), (block))                                               \
    DEFINE_DELETE(delete##Pvm, (void *block, size_t size), (block, size))                           \
    DEFINE_DELETE(delete##PvRKSt9nothrow_t, (void *block, void *tag), (block, tag))                 \
    DEFINE_DELETE(delete##PvSt11align_val_t, (void *block, size_t align), (block, align))           \
    DEFINE_DELETE(delete##PvmSt11align_val_t,                                                       \
                  (void *block, size_t size, size_t align), (block, size, align))                   \
    DEFINE_DELETE(delete##PvSt11align_val_tRKSt9nothrow_t,                                          \
                  (void *block, size_t align, void *tag), (block, align, tag))

DEFINE_FAMILY(_Znw, _Zdl) /* new and delete */
DEFINE_FAMILY(_Zna, _Zda) /* new[] and delete[] */
