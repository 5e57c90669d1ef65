#include "exceptions.h"
#include "routing.h"

/* ==== C++ new and delete, in a shared library only ============================================
 * The C++ runtime's would reach malloc anyway. These displace those of an allocator that the
 * program is linked with: jemalloc's new serves itself, and its delete then calls our free.
 * As the standard says, the other forms call the basic ones, which the program may replace. */

#if REPLACES_MALLOC && FOR_SHARED_LIBRARY
#define CALLER __builtin_return_address(0)

/* Compilers count on 16-byte alignment from new, whatever the type. */
FAST_PATH size_t alignment_for_new(size_t size)
{
    return size < ALIGNMENT ? CLASS_STEP : ALIGNMENT;
}

/* Calls the new-handler until that has made room, or there is none. */
RARE_PATH void *new_in_need(size_t size, size_t alignment, const void *caller)
{
    void (*(*get_handler)(void))(void) = IN_RUNTIME(_ZSt15get_new_handlerv, caller);
    for (void (*handler)(void); get_handler && (handler = get_handler());) {
        handler();
        void *block = allocate_aligned(size, alignment);
        if (block)
            return block;
    }
    throw_bad_alloc(caller);
}

FAST_PATH void *new_or_throw(size_t size, size_t alignment)
{
    void *block = allocate_aligned(size, alignment);
    return LIKELY(block) ? block : new_in_need(size, alignment, CALLER);
}

/* Only the assembler learns which function is new. Link-time optimisation would otherwise take it
 * for C, which never throws, and remove the program's handlers. */
#define THROWING(name, parameters, result)                                                 \
    EXPORTED void *name parameters;                                                        \
    __attribute__((used, noinline, visibility("hidden"))) void *heapsmith##name parameters \
    {                                                                                      \
        __asm__(".weak " #name "\n.set " #name ", heapsmith" #name);                       \
        return result;                                                                     \
    }

THROWING(_Znwm, (size_t size), new_or_throw(size, alignment_for_new(size)))
THROWING(_ZnwmSt11align_val_t, (size_t size, size_t align), new_or_throw(size, align))
THROWING(_Znam, (size_t size), _Znwm(size))
THROWING(_ZnamSt11align_val_t, (size_t size, size_t align), _ZnwmSt11align_val_t(size, align))

REPLACEABLE void _ZdlPv(void *block)
{
    deallocate(block);
}

REPLACEABLE void _ZdlPvSt11align_val_t(void *block, UNUSED size_t alignment)
{
    deallocate(block);
}

/* clang-format off */
REPLACEABLE void _ZdaPv(void *block) { _ZdlPv(block); }
REPLACEABLE void _ZdaPvSt11align_val_t(void *block, size_t align) { _ZdlPvSt11align_val_t(block, align); }
/* clang-format on */

/* The nothrow forms can skip the others, and the catching, unless the program has its own. */
static _Atomic bool is_new_ours;
/* Likewise the sized delete, which compilers call most, can skip a jump through the loader's table. */
static _Atomic bool is_delete_ours;

__attribute__((constructor)) static void look_for_other_new(void)
{
    is_new_ours = first_symbol("_Znwm").is_ours && first_symbol("_Znam").is_ours &&
                  first_symbol("_ZnwmSt11align_val_t").is_ours &&
                  first_symbol("_ZnamSt11align_val_t").is_ours;
    is_delete_ours = first_symbol("_ZdlPv").is_ours && first_symbol("_ZdaPv").is_ours;
}

FAST_PATH void *new_or_null(void (*throwing_form)(void), size_t size, size_t alignment)
{
    void *block = LIKELY(is_new_ours) ? allocate_aligned(size, alignment) : NULL;
    return LIKELY(block) ? block : call_catching((any_new *)throwing_form, size, alignment, CALLER);
}

/* clang-format off */
#define OTHER_FORMS(new, delete)                                                                         \
    REPLACEABLE void *new##RKSt9nothrow_t(size_t size, UNUSED void *tag)                                 \
        { return new_or_null((void (*)(void))new, size, alignment_for_new(size)); }                      \
    REPLACEABLE void *new##St11align_val_tRKSt9nothrow_t(size_t size, size_t align, UNUSED void *tag)    \
        { return new_or_null((void (*)(void))new##St11align_val_t, size, align); }                       \
    REPLACEABLE void delete##m(void *block, UNUSED size_t size)                                          \
        { LIKELY(is_delete_ours) ? deallocate(block) : delete(block); }                                  \
    REPLACEABLE void delete##RKSt9nothrow_t(void *block, UNUSED void *tag) { delete(block); }            \
    REPLACEABLE void delete##mSt11align_val_t(void *block, UNUSED size_t size, size_t align)             \
        { delete##St11align_val_t(block, align); }                                                       \
    REPLACEABLE void delete##St11align_val_tRKSt9nothrow_t(void *block, size_t align, UNUSED void *tag)  \
        { delete##St11align_val_t(block, align); }

OTHER_FORMS(_Znwm, _ZdlPv) /* new and delete */
OTHER_FORMS(_Znam, _ZdaPv) /* new[] and delete[] */
/* clang-format on */
#endif
