/* libgcc's unwinder reads the tables. It takes microseconds for a stack, so what it says about
 * each call site is kept, and a stack of known sites costs a few loads per frame. */
#include "unwinder.h"

#include "modules.h"
#include "../system/own_memory.h"
#include "../protocol.h"

#include <unwind.h>

/* How to get from a frame to its caller's. */
enum step {
    STEP_UNKNOWN,
    STEP_FROM_STACK_POINTER,
    STEP_FROM_FRAME_POINTER,
    STEP_OUTERMOST,
    STEP_BY_LIBGCC, /* a signal frame or a realigned stack; any frame on other processors */
};

enum { SITE_STEP = 7, SITE_MAY_UNLOAD = 8, SITE_HIDDEN = 16 };

struct site {
    uint32_t frame_bytes;       /* from that pointer to the caller's stack pointer */
    uint8_t frame_pointer_slot; /* words below the caller's stack pointer; 0 if not saved */
    uint8_t traits;
    uint16_t module;
};

enum { MOST_SITES_LOG2 = 17, SITE_PROBES = 16 };
/* A larger step means wrong tables, and following it could crash the program. */
enum { LARGEST_FRAME_BYTES = 1 << 28 };

/* An address keeps its slot for ever, so no lock is needed. */
static struct {
    _Atomic uintptr_t address;
    _Atomic struct site site;
} * sites;
/* A power of two. */
static size_t site_slots;

INTERNAL bool unwind_start(void)
{
    size_t slots = 1ul << affordable_log2(MOST_SITES_LOG2, sizeof *sites);
    sites = map_own_memory(slots * sizeof *sites, -1);
    site_slots = sites ? slots : 0;
    return sites != NULL;
}

/* Before GCC 12, libgcc takes the loader's lock. A child that is forked while a thread holds it
 * must make do with the sites that are known. */
static const bool libgcc_may_lock = __GNUC__ < 12;
static _Atomic unsigned threads_in_libgcc;
static bool libgcc_is_usable = true;

const void *_Unwind_Find_FDE(const void *address, void *bases);

static bool has_unwind_table(uintptr_t address)
{
    void *bases[3];
    return _Unwind_Find_FDE((const void *)address, bases) != NULL;
}

#ifdef __x86_64__
enum { FRAME_POINTER = 6, STACK_POINTER = 7, RETURN_ADDRESS = 16, COLUMNS = 18 };
enum { UNSAVED = 0, SAVED_AT_OFFSET = 1, FIRST_UNDEFINED = 6 };

/* Part of libgcc's interface since GCC 3.0, and frozen, but in no installed header. */
struct frame_state {
    void *unused[2];
    long frame_bytes, argument_bytes, offsets[COLUMNS];
    unsigned short base_register, return_column;
    char how_saved[COLUMNS];
};
struct frame_state *__frame_state_for(void *address, struct frame_state *state);

static struct site read_step(uintptr_t address)
{
    struct frame_state state;
    if (!__frame_state_for((void *)address, &state))
        return (struct site){.traits = STEP_BY_LIBGCC};
    if (state.how_saved[RETURN_ADDRESS] >= FIRST_UNDEFINED)
        return (struct site){.traits = STEP_OUTERMOST};

    long slot = -state.offsets[FRAME_POINTER] / 8;
    bool usual =
        (state.base_register == STACK_POINTER || state.base_register == FRAME_POINTER) &&
        state.frame_bytes > 0 && state.frame_bytes <= LARGEST_FRAME_BYTES &&
        state.how_saved[STACK_POINTER] == UNSAVED &&
        state.how_saved[RETURN_ADDRESS] == SAVED_AT_OFFSET && state.offsets[RETURN_ADDRESS] == -8 &&
        (state.how_saved[FRAME_POINTER] == UNSAVED ||
         (state.how_saved[FRAME_POINTER] == SAVED_AT_OFFSET && slot > 0 && slot <= UINT8_MAX));
    if (!usual)
        return (struct site){.traits = STEP_BY_LIBGCC};
    bool from_stack = state.base_register == STACK_POINTER;
    return (struct site){.frame_bytes = (uint32_t)state.frame_bytes,
                         .frame_pointer_slot = (uint8_t)slot,
                         .traits = from_stack ? STEP_FROM_STACK_POINTER : STEP_FROM_FRAME_POINTER};
}
#else
static struct site read_step(uintptr_t address)
{
    (void)address;
    return (struct site){.traits = STEP_BY_LIBGCC};
}
#endif

/* Neighbouring sites get neighbouring slots, so a small program touches few pages. */
static HOT size_t first_slot(uintptr_t address)
{
    return ((address >> 3) ^ (address >> 20)) & (site_slots - 1);
}

static _Atomic struct site *slot_for(uintptr_t address)
{
    for (size_t probe = 0; probe < SITE_PROBES; probe++) {
        size_t slot = (first_slot(address) + probe * probe) & (site_slots - 1);
        uintptr_t occupant = sites[slot].address;
        if (!occupant && atomic_compare_exchange_strong(&sites[slot].address, &occupant, address))
            return &sites[slot].site;
        if (occupant == address)
            return &sites[slot].site;
    }
    return NULL;
}

/* Checks that the module is still the one that the site was learned from. That notices every way
 * of unloading, also those inside libc that pass no dlclose. */
static __attribute__((noinline)) struct site look_up_site(uintptr_t address)
{
    _Atomic struct site *slot = slot_for(address);
    struct site site = slot ? atomic_load(slot) : (struct site){0};
    if (site.traits && !(site.traits & SITE_MAY_UNLOAD))
        return site;
    uint16_t module = module_at(address);
    if (site.traits && site.module == module)
        return site;
    site = (struct site){.traits = STEP_OUTERMOST, .module = module};
    if (!module || !libgcc_is_usable)
        return site;

    threads_in_libgcc++;
    if (has_unwind_table(address))
        site = read_step(address);
    threads_in_libgcc--;
    site.module = module;
    site.traits |= module_may_unload(address) ? SITE_MAY_UNLOAD : 0;
    site.traits |= module_is_recorder(address) ? SITE_HIDDEN : 0;
    if (slot)
        atomic_store(slot, site);
    return site;
}

/* `current_module` is known to be loaded, since it has the frame before. */
static HOT struct site find_site(uintptr_t address, uint16_t current_module)
{
    size_t slot = first_slot(address);
    if (sites[slot].address == address) {
        struct site site = atomic_load(&sites[slot].site);
        if (site.traits && (!(site.traits & SITE_MAY_UNLOAD) || site.module == current_module))
            return site;
    }
    return look_up_site(address);
}

struct walk {
    uint64_t *frames;
    size_t depth, most;
    /* Frames are left out until this one; 0 from then on. */
    uintptr_t first_return_address;
};

/* Returns whether to go on. */
static HOT bool add_frame(struct walk *walk, uintptr_t address, struct site site)
{
    if (!(site.traits & SITE_HIDDEN))
        walk->frames[walk->depth++] = (uint64_t)site.module << FRAME_ADDRESS_BITS | address;
    return walk->depth < walk->most && (site.traits & SITE_STEP) != STEP_OUTERMOST;
}

static bool is_code_address(uintptr_t address)
{
    return address >= 4096 && address >> FRAME_ADDRESS_BITS == 0;
}

static _Unwind_Reason_Code visit_frame(struct _Unwind_Context *context, void *argument)
{
    struct walk *walk = argument;
    int interrupted;
    uintptr_t resumption = _Unwind_GetIPInfo(context, &interrupted);
    if (walk->first_return_address && resumption != walk->first_return_address)
        return _URC_NO_REASON;
    walk->first_return_address = 0;
    uintptr_t address = interrupted ? resumption : resumption - 1;
    bool go_on = is_code_address(address) && add_frame(walk, address, find_site(address, 0));
    return go_on ? _URC_NO_REASON : _URC_END_OF_STACK;
}

/* Keeps the `depth` frames that there are if libgcc cannot run. */
static COLD size_t unwind_by_libgcc(const struct caller *caller, uint64_t *frames, size_t depth,
                                    size_t most)
{
    threads_in_libgcc++;
    /* libgcc aborts if it cannot find its own table, as in a program linked without the index. */
    if (!IN_DYNAMORIO && libgcc_is_usable && has_unwind_table((uintptr_t)visit_frame)) {
        struct walk walk = {frames, 0, most, caller->return_address};
        _Unwind_Backtrace(visit_frame, &walk);
        depth = walk.depth;
    }
    threads_in_libgcc--;
    return depth;
}

INTERNAL HOT size_t unwind(const struct caller *caller, uint64_t *frames, size_t most)
{
    struct walk walk = {frames, 0, most, 0};
    uintptr_t address = caller->return_address - 1;
    uintptr_t stack_pointer = caller->stack_pointer, frame_pointer = caller->frame_pointer;
    struct site site = {0};
    while (is_code_address(address)) {
        site = find_site(address, site.module);
        if (!add_frame(&walk, address, site))
            break;
        enum step step = site.traits & SITE_STEP;
        if (step == STEP_BY_LIBGCC)
            return unwind_by_libgcc(caller, frames, walk.depth, most);
        uintptr_t top =
            (step == STEP_FROM_STACK_POINTER ? stack_pointer : frame_pointer) + site.frame_bytes;
        if (top - stack_pointer - 1 >= LARGEST_FRAME_BYTES)
            break;
        stack_pointer = top;
        address = ((const uintptr_t *)top)[-1] - 1;
        if (site.frame_pointer_slot)
            frame_pointer = ((const uintptr_t *)top)[-site.frame_pointer_slot];
    }
    return walk.depth;
}

INTERNAL void unwind_after_fork(void)
{
    if (libgcc_may_lock && threads_in_libgcc)
        libgcc_is_usable = false;
}

#if IN_DYNAMORIO
INTERNAL void unwind_forget(uintptr_t start, uintptr_t end)
{
    for (size_t slot = 0; slot < site_slots; slot++) {
        if (sites[slot].address - start < end - start)
            atomic_store(&sites[slot].site, (struct site){0});
    }
}
#endif
