#include "log.h"

#include "modules.h"
#include "../system/own_memory.h"
#include "../ring/ring.h"
#include "../ring/settings.h"
#include "../ring/window.h"
#include "unwinder.h"

#include <pthread.h>

static PER_THREAD int pauses;
/* With fewer slots than heapsmith has, it only defines a stack again more often. */
static _Atomic uint64_t *_Atomic defined_stacks;
static unsigned stack_slots_log2;

/* A static program allocates while it sets up its table of modules, before any constructor. */
static bool modules_are_ready = !LINKED;

#if !IN_DYNAMORIO
__attribute__((constructor(101))) static void allow_stacks(void)
{
    modules_are_ready = true;
}
#endif

static COLD bool make_tables(void)
{
    static atomic_flag has_tried = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&has_tried) && unwind_start()) {
        stack_slots_log2 = affordable_log2(STACK_SLOT_BITS, sizeof *defined_stacks);
        defined_stacks = map_own_memory(sizeof *defined_stacks << stack_slots_log2, -1);
    }
    return defined_stacks != NULL;
}

static COLD void define_stack(uint64_t hash, const uint64_t *frames, size_t depth)
{
    for (size_t index = 0; index < depth; index++)
        module_announce((uint16_t)(frames[index] >> FRAME_ADDRESS_BITS),
                        frames[index] & ((1ul << FRAME_ADDRESS_BITS) - 1));
    ring_append_text(RECORD_STACK, 0, hash, frames, depth * sizeof *frames);
}

static __attribute__((noinline)) uint64_t capture_stack(const struct caller *caller, size_t most)
{
    if (!modules_are_known()) {
        ring_set_flag(RING_NO_STACKS);
        return 0;
    }
    if (!defined_stacks && !make_tables())
        return 0;
    uint64_t frames[most];
    size_t depth = unwind(caller, frames, most);
    /* Seeded with the ring, so that a forked child defines its stacks again. */
    uint64_t hash = mix(ring_identity(), depth);
    for (size_t index = 0; index < depth; index++)
        hash = mix(hash, frames[index]);
    hash |= 1;
    _Atomic uint64_t *slot = &defined_stacks[hash >> (64 - stack_slots_log2)];
    if (*slot != hash) {
        define_stack(hash, frames, depth);
        /* Only now may other threads use it. */
        atomic_store_explicit(slot, hash, memory_order_release);
    }
    return hash;
}

INTERNAL HOT void log_call(enum record_kind kind, const void *address, size_t size,
                           size_t alignment, const struct caller *caller)
{
    if (is_paused() || !ring_attach())
        return;
    size_t depth = caller && modules_are_ready ? find_settings()->stack_depth : 0;
    /* memalign rounds an alignment up to a power of two. */
    uint8_t align_log2 = alignment > 1 ? (uint8_t)(64 - __builtin_clzl(alignment - 1)) : 0;
    ring_append(kind, (uintptr_t)address, size, depth ? capture_stack(caller, depth) : 0,
                align_log2);
}

static void log_reported_call(enum record_kind kind, const void *address, size_t size,
                              size_t alignment, const struct caller *caller)
{
    ring_set_flag(RING_REPORTED);
    log_call(kind, address, size, alignment, caller);
}

INTERNAL void change_pauses(int change)
{
    pauses += change;
}

INTERNAL HOT bool is_paused(void)
{
    return pauses != 0;
}

INTERNAL bool hides_slack(void)
{
    return !IN_WINDOWS && find_settings() && !find_settings()->real_usable_size;
}

#if LINKED
const struct recorder heapsmith_linked_recorder = {log_reported_call, change_pauses, hides_slack};
#else
EXPORTED const struct recorder heapsmith_preloaded_recorder_1 = {log_reported_call, change_pauses,
                                                                 hides_slack};
#endif

/* At once, since the child may go on to give up the rights that making a ring takes. */
static void attach_child(void)
{
    unwind_after_fork();
#if IN_WINDOWS
    window_after_fork();
#endif
    ring_attach();
}

#if IN_WINDOWS
__attribute__((constructor)) static void follow_forks(void)
{
    pthread_atfork(NULL, NULL, attach_child);
}
#elif !IN_DYNAMORIO
/* A program that never allocates thus still shows that the recorder was loaded. */
__attribute__((constructor)) static void start_recording(void)
{
#if LINKED
    if (&heapsmith_preloaded_recorder_1)
        return;
#endif
    if (!ring_attach())
        return;
    pthread_atfork(NULL, NULL, attach_child);
    /* Now, since the program may use up its address space before it allocates. */
    if (find_settings()->stack_depth > 0)
        make_tables();
}
#endif
