/* C++ new and delete.
 *
 * Each forwards to the definition that the program would have used, which keeps new-handlers,
 * exceptions and the program's own replacements working. The C++ runtime's definitions end in
 * malloc and free and are logged there. An allocator's own, such as jemalloc's, are logged here. */
#include "interpose_c.h"
#include "operators.h"
#include "real.h"

#include <dlfcn.h>
#include <stdlib.h>

#define DECLARE_OPERATOR(name, ...) void *name;
static struct {
    OPERATORS(DECLARE_OPERATOR, DECLARE_OPERATOR)
} operators;
static bool operators_found;

/* All at start-up. Later, dlsym would wait for any thread that is in dlopen, which may be running
 * a constructor that waits for this one. */
__attribute__((constructor)) static void find_operators(void)
{
    if (operators_found)
        return;
    resolve();
    change_pauses(1); /* A failed dlsym allocates its message. */
#define FIND_OPERATOR(name, ...) operators.name = next_definition(#name);
    if (next_definition("_Znwm")) {
        OPERATORS(FIND_OPERATOR, FIND_OPERATOR)
    }
    while (dlerror())
        ;
    change_pauses(-1);
    operators_found = true;
}

static HOT void *operator_at(void *const *place)
{
    if (!operators_found)
        find_operators();
    return *place;
}

static void *allocate_directly(size_t size, size_t alignment)
{
    return alignment ? aligned_alloc(alignment, size) : malloc(size);
}

/* A C++ runtime that came in with a plugin is needed only for failure: it calls the new-handler
 * and throws. A plugin with its runtime linked in leaves nothing to throw with. */
static COLD void *late_operator(const char *name, bool may_fail)
{
    static const char *const runtimes[] = {"libstdc++.so.6", "libc++.so.1"};
    for (size_t index = 0; index < 2; index++) {
        void *runtime = dlopen(runtimes[index], RTLD_LAZY | RTLD_NOLOAD);
        if (runtime)
            return dlsym(runtime, name);
    }
    if (!may_fail)
        abort();
    return NULL;
}

/* `new` can throw, so it sets no flag that would need clearing. */
#define DEFINE_NEW(name, parameters, arguments, alignment, may_fail)        \
    GATED(void *, name, operators.name, parameters, arguments)              \
    {                                                                       \
        __typeof__(&name) function = operator_at(&operators.name);          \
        if (!function) {                                                    \
            void *block = allocate_directly(size, alignment);               \
            if (block || !(function = late_operator(#name, may_fail)))      \
                return block;                                               \
        }                                                                   \
        if (!is_allocator_code((uintptr_t)function) || is_nested(CALLER))   \
            return function arguments;                                      \
        *last_noted_block() = NULL;                                         \
        void *block = function arguments;                                   \
        if (block != *last_noted_block())                                   \
            note_allocation(RECORD_MALLOC, block, size, alignment, CALLER); \
        return block;                                                       \
    }

#define DEFINE_DELETE(name, parameters, arguments)                                 \
    GATED(void, name, operators.name, parameters, arguments)                       \
    {                                                                              \
        __typeof__(&name) function = operator_at(&operators.name);                 \
        if (!function) {                                                           \
            free(block);                                                           \
        } else if (!is_allocator_code((uintptr_t)function) || is_nested(CALLER)) { \
            function arguments;                                                    \
        } else {                                                                   \
            note_free(block);                                                      \
            enter_allocator();                                                     \
            function arguments;                                                    \
            leave_allocator();                                                     \
        }                                                                          \
    }

OPERATORS(DEFINE_NEW, DEFINE_DELETE)
