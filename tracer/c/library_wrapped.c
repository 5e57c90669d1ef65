/* The member of libheapsmith_record.a that serves the linker's --wrap options. It is apart so that
 * a program that only uses the header links without them. */
#define INTERNAL static
#define LINKED 1
#define WRAPPERS_ONLY

#include "hooks/interpose_c.c"
#include "hooks/interpose_mmap.c"
#include "system/locking.c"
#include "calls/sizes.c"

INTERNAL bool resolve(void)
{
    static bool resolved;
    if (!resolved && HIDES_SLACK())
        sizes_start();
    return resolved = true;
}

static PER_THREAD unsigned allocator_depth;

INTERNAL bool is_nested(const struct caller *caller)
{
    (void)caller;
    return allocator_depth > 0;
}

/* Pausing also keeps a preloaded recorder from logging the call a second time. */
INTERNAL void enter_allocator(void)
{
    allocator_depth++;
    recorder()->pause(1);
}

INTERNAL void leave_allocator(void)
{
    recorder()->pause(-1);
    allocator_depth--;
}

/* A linked allocator maps its memory while the recorder is paused. */
INTERNAL bool is_allocator_code(uintptr_t address)
{
    (void)address;
    return false;
}
