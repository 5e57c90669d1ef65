#include "routing.h"

/* ==== Unloading a plugin: what is free goes back to the system ================================
 * Blocks that were not freed stay valid. This also runs at exit, when other threads may be
 * allocating still, so it leaves the allocator in working order. */

#if FOR_PLUGIN
/* The lowest priority, so that the plugin's other destructors have freed their blocks. */
__attribute__((destructor(101))) static void unload(void)
{
    stop_watching_threads();
    cache_close(NULL);
    for (struct arena *arena = arenas; arena < arenas + ALL_ARENAS; arena++) {
        lock(&arena->lock);
        heap_trim(&arena->heap);
        heap_remove_empty_segments(&arena->heap);
        unlock(&arena->lock);
    }
}
#endif
