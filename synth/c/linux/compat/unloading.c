#include "routing.h"

/* ==== Unloading a plugin: what is free goes back to the system ================================
 * Blocks that were not freed stay valid. Destructors also run at exit, when other threads may be
 * allocating still. Then their caches are left alone, and the allocator goes on working. */

#if FOR_PLUGIN
static bool is_closing;

/* A library that came with the program has its thread-local storage from the start. */
static int is_our_late_module(struct dl_phdr_info *module, UNUSED size_t size, void *own_address)
{
    return part_with(module, own_address) && !module->dlpi_tls_data;
}

/* The highest priority, so that nothing has used that storage yet. */
__attribute__((constructor(101))) static void tell_plugin_from_library(void)
{
    if (passes_calls_on() || !dl_iterate_phdr(is_our_late_module, &is_closing))
        may_be_exiting = true;
    else
        watch_for_exit();
}

/* Only dlclose may empty other threads' caches, and the order of calls tells it from exit. exit has
 * run our handler by now, whereas dlclose runs it after the destructors that have no priority. */
__attribute__((destructor)) static void tell_closing_from_exit(void)
{
    is_closing = !may_be_exiting;
}

static void empty_cache(struct listed_thread *thread)
{
    for (unsigned size_class = 1; size_class < CLASS_COUNT; size_class++)
        return_small(__atomic_exchange_n(&thread->heads[size_class], NULL, __ATOMIC_RELAXED),
                     size_class, FIRST_HOME);
#ifdef HAS_STREAMS
    for (size_t stream = 0; stream < STREAM_COUNT; stream++)
        cursor_let_go(&((__typeof__(cache) *)thread->cache_state)->cursors[stream]);
#endif
}

/* The last to run, so that the plugin's other destructors have freed their blocks. */
__attribute__((destructor(101))) static void unload(void)
{
    stop_watching_threads(is_closing ? empty_cache : NULL);
    cache_close(NULL);
    /* The lock keeps a round of decay from starting on a segment that is about to go. */
    lock(&decay_lock);
    decay.arena = NULL;
    for (struct arena *arena = arenas; arena < END_OF_ARENAS; arena++) {
        lock(&arena->lock);
        arena_collect_all(arena);
        heap_trim(&arena->heap);
        heap_remove_empty_segments(&arena->heap);
        arena_unlock(arena);
    }
    unlock(&decay_lock);
}
#endif
