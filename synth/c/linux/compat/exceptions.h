#pragma once
#include "process/symbols.h"

/* ==== C++ exceptions, from C ==================================================================
 * By the Itanium ABI, with whichever C++ runtime the caller has: shared, in a plugin, or linked
 * into the program. None of this allocates, but for the exception itself, for which the runtime
 * keeps a reserve. */

#if REPLACES_MALLOC && FOR_SHARED_LIBRARY
#include <unwind.h>

/* The linker exports a program's own copies of these only if a library names them. */
OPTIONAL void *__cxa_allocate_exception(size_t size);
OPTIONAL void __cxa_throw(void *object, const void *type, void (*destroy)(void *));
OPTIONAL void *__cxa_begin_catch(void *exception);
OPTIONAL void __cxa_end_catch(void);
OPTIONAL void (*_ZSt15get_new_handlerv(void))(void);
OPTIONAL extern const uintptr_t _ZTISt9bad_alloc[], _ZTVSt9bad_alloc[], _ZTISt9exception[],
    _ZTVN10__cxxabiv120__si_class_type_infoE[];

/* For a runtime that came in later than this library, with a plugin. */
RARE_PATH uintptr_t late_address(const char *name, const void *caller)
{
    struct symbol own = find_symbol(name, caller, false);
    return address_of(own.entry ? own : first_symbol(name));
}

#define IN_RUNTIME(name, caller) \
    ((__typeof__(&*name))((uintptr_t)name ? (uintptr_t)name : late_address(#name, caller)))

/* An object's pointer to a table of virtual functions skips two words: an offset, and the type. */
enum { BEFORE_FUNCTIONS = 2 };

static inline void destroy_nothing(UNUSED void *object) {}

static inline const char *what_bad_alloc(UNUSED void *object)
{
    return "std::bad_alloc";
}

/* A program with a static runtime lacks bad_alloc unless it names it, but may catch its base. */
static inline const uintptr_t *own_bad_alloc_table(const void *caller)
{
    static uintptr_t type[3], table[BEFORE_FUNCTIONS + 3];
    const uintptr_t *of_types = IN_RUNTIME(_ZTVN10__cxxabiv120__si_class_type_infoE, caller);
    type[2] = (uintptr_t)IN_RUNTIME(_ZTISt9exception, caller);
    if (!of_types || !type[2])
        return NULL;
    type[0] = (uintptr_t)(of_types + BEFORE_FUNCTIONS);
    type[1] = (uintptr_t) "St9bad_alloc";
    table[1] = (uintptr_t)type;
    table[2] = table[3] = (uintptr_t)destroy_nothing;
    table[4] = (uintptr_t)what_bad_alloc;
    return table;
}

RARE_PATH _Noreturn void throw_bad_alloc(const void *caller)
{
    void *(*allocate)(size_t) = IN_RUNTIME(__cxa_allocate_exception, caller);
    void (*throw)(void *, const void *, void (*)(void *)) = IN_RUNTIME(__cxa_throw, caller);
    const uintptr_t *table = IN_RUNTIME(_ZTVSt9bad_alloc, caller);
    if (allocate && throw &&(table || (table = own_bad_alloc_table(caller)))) {
        const uintptr_t **object = allocate(sizeof *object);
        *object = table + BEFORE_FUNCTIONS;
        throw(object, (const void *)table[1], NULL);
    }
    corrupted("new is out of memory, and the program has nothing to catch bad_alloc with");
}

struct catcher {
    jmp_buf landing;
    const void *caller;
};

static PER_THREAD struct catcher *innermost_catcher;

/* The unwinder asks this whether the frame below catches. It does, as catch (...) would. */
__attribute__((used, visibility("hidden"))) _Unwind_Reason_Code
heapsmith_catch_all(UNUSED int version, _Unwind_Action actions, UNUSED uint64_t language,
                    struct _Unwind_Exception *exception, UNUSED struct _Unwind_Context *context)
{
    if (actions & _UA_SEARCH_PHASE)
        return _URC_HANDLER_FOUND;
    if (!(actions & _UA_HANDLER_FRAME))
        return _URC_CONTINUE_UNWIND; /* The thread is being cancelled. */
    struct catcher *catcher = innermost_catcher;
    IN_RUNTIME(__cxa_begin_catch, catcher->caller)(exception);
    IN_RUNTIME(__cxa_end_catch, catcher->caller)();
    _longjmp(catcher->landing, 1);
}

typedef void *any_new(size_t size, size_t alignment);

SLOW_PATH void *call_in_catching_frame(any_new *function, size_t size, size_t alignment)
{
#ifdef __GCC_HAVE_DWARF2_CFI_ASM
    __asm__(".cfi_personality 0x1b, heapsmith_catch_all"); /* as a 32-bit offset */
#endif
    void *volatile block = function(size, alignment); /* A tail call would leave this frame. */
    return block;
}

/* NULL if it throws. */
SLOW_PATH void *call_catching(any_new *function, size_t size, size_t alignment, const void *caller)
{
    struct catcher catcher = {.caller = caller}, *outer = innermost_catcher;
    void *volatile block = NULL;
    innermost_catcher = &catcher;
    if (_setjmp(catcher.landing) == 0)
        block = call_in_catching_frame(function, size, alignment);
    innermost_catcher = outer;
    return block;
}
#endif
