/* The client that records a program. It is the recorder of ../c, fed by DynamoRIO instead of by
 * interposed functions. Its argument is the environment entry that names heapsmith's folder. */
#define INTERNAL static
#define LINKED 1
#define IN_DYNAMORIO 1

#include "../c/system/locking.c"
#include "../c/calls/log.c"
#include "../c/calls/modules.c"
#include "../c/ring/ring.c"
#include "../c/ring/sampling.c"
#include "../c/ring/settings.c"
#include "../c/calls/sizes.c"
#include "../c/calls/unwinder.c"
#include "calls.c"
#include "instrument.c"
#include "mlockall.c"
#include "nudge.c"
#include "program_modules.c"
#include "sections.c"

static bool sample_program(uint64_t count)
{
    if (is_inside_allocator())
        return this_meter()->recording;
    return accesses_are_wanted() && sample(count);
}

static void store_in_ring(const uint64_t *words, size_t count)
{
    if (!is_inside_allocator() && ring_attach())
        ring_append_accesses(words, count);
}

static void on_load(void *context, const module_data_t *module, bool is_loaded)
{
    (void)context, (void)is_loaded;
    program_module_loaded(module);
    /* DynamoRIO and the client are modules too, but the program never calls them. */
    if (!dr_memory_is_dr_internal(module->start) && !dr_memory_is_in_client(module->start))
        watch_calls(module);
}

static void on_unload(void *context, const module_data_t *module)
{
    (void)context;
    program_module_unloaded(module);
}

static void on_fork(void *context)
{
    (void)context;
    attach_child();
}

/* Only a thread that ends by itself makes this call. The others last as long as the process. */
static bool before_thread_exit(void *context, int number)
{
    (void)context;
    if (number == SYS_exit)
        ring_end_thread();
    return true;
}

DR_EXPORT void dr_client_main(client_id_t id, int count, const char *arguments[])
{
    (void)id;
    /* This is the client's own environment; the program may have cleared its copy. */
    static const char *environment[2];
    environment[0] = count > 1 ? arguments[1] : NULL;
    environ = (char **)environment;
    if (!ring_attach())
        return;
    modules_are_ready = true;
    sizes_start();
    instrument_start((struct instrument_hooks){sample_program, store_in_ring, NULL});
    nudges_start();
    watch_mlockall();
    drmgr_register_pre_syscall_event(before_thread_exit);
    drmgr_register_module_load_event(on_load);
    drmgr_register_module_unload_event(on_unload);
    dr_register_fork_init_event(on_fork);
}
