#include "calls.h"

#include "../c/calls/log.h"
#include "../c/calls/sizes.h"
#include "../c/ring/ring.h"
#include "instrument.h"
#include "program_modules.h"
#include "sections.h"

#include <drwrap.h>
#include <string.h>
#include <sys/mman.h>

enum function {
    MALLOC,
    CALLOC,
    MEMALIGN,
    POSIX_MEMALIGN,
    VALLOC,
    PVALLOC,
    REALLOC,
    REALLOCARRAY,
    FREE,
    USABLE_SIZE,
    MMAP,
    MUNMAP,
    MREMAP,
    /* An allocator need not route these through its malloc. */
    NEW,
    NEW_ALIGNED,
    DELETE,
    UNWATCHED,
};

/* A generated allocator has each function under this prefix, and maybe under no other name. */
static const char *without_prefix(const char *name)
{
    static const char prefix[] = "heapsmith_";
    return strncmp(name, prefix, sizeof prefix - 1) == 0 ? name + sizeof prefix - 1 : name;
}

static enum function function_named(const char *name)
{
    name = without_prefix(name);
    static const struct {
        const char *name;
        enum function function;
    } known[] = {{"malloc", MALLOC},     {"calloc", CALLOC},
                 {"memalign", MEMALIGN}, {"aligned_alloc", MEMALIGN},
                 {"valloc", VALLOC},     {"posix_memalign", POSIX_MEMALIGN},
                 {"pvalloc", PVALLOC},   {"reallocarray", REALLOCARRAY},
                 {"realloc", REALLOC},   {"free", FREE},
                 {"free_sized", FREE},   {"free_aligned_sized", FREE},
                 {"mmap", MMAP},         {"malloc_usable_size", USABLE_SIZE},
                 {"munmap", MUNMAP},     {"mremap", MREMAP}};
    for (size_t index = 0; index < sizeof known / sizeof *known; index++) {
        if (strcmp(name, known[index].name) == 0)
            return known[index].function;
    }
    /* Forms of new that are given their memory, and clones such as `.cold`, are not entry points. */
    bool is_new = strncmp(name, "_Znwm", 5) == 0 || strncmp(name, "_Znam", 5) == 0;
    bool is_delete = strncmp(name, "_ZdlPv", 6) == 0 || strncmp(name, "_ZdaPv", 6) == 0;
    if (!is_new && !is_delete)
        return UNWATCHED;
    const char *rest = name + 5 + is_delete;
    rest += is_delete && *rest == 'm';
    bool aligned = strncmp(rest, "St11align_val_t", 15) == 0;
    rest += aligned ? 15 : 0;
    if (*rest && strcmp(rest, "RKSt9nothrow_t") != 0)
        return UNWATCHED;
    return is_delete ? DELETE : aligned ? NEW_ALIGNED : NEW;
}

/* The outermost call that this thread is in. What it calls and touches is the allocator's doing. */
static PER_THREAD struct call {
    bool is_open;
    uintptr_t number;
    app_pc entry;
    enum function function;
    uintptr_t arguments[4];
    struct caller caller;
    size_t old_size;
    struct meter meter;
} call;

INTERNAL bool is_inside_allocator(void)
{
    return call.is_open;
}

static size_t page_multiple(size_t size)
{
    return (size + dr_page_size() - 1) & -dr_page_size();
}

static void log_release(enum record_kind kind, void *block)
{
    if (block) {
        call.old_size = sizes_get(block);
        sizes_set(block, UNKNOWN_SIZE);
        log_call(kind, block, 0, 0, NULL);
    }
}

/* libc maps its thread stacks through these entry points, and frees a thread's cache through them. */
static bool is_housekeeping(void *wrapping, enum function function, void *block)
{
    bool maps = function == MMAP || function == MUNMAP || function == MREMAP;
    bool frees_a_stranger = function == FREE && block && sizes_get(block) == UNKNOWN_SIZE;
    app_pc caller = drwrap_get_retaddr(wrapping);
    return (frees_a_stranger || (maps && !is_in_executable(caller))) &&
           share_a_module(caller, drwrap_get_func(wrapping));
}

/* Deeper on the stack, or a tail call. Otherwise a longjmp has left the open call. */
static bool is_nested(struct caller caller, app_pc entry)
{
    /* In glibc 2.43, a thread's first free sets up its cache and jumps back to its own entry. */
    bool may_jump = entry != call.entry || call.function == FREE;
    bool is_tail_call = caller.return_address == call.caller.return_address && may_jump;
    return call.is_open && (caller.stack_pointer < call.caller.stack_pointer || is_tail_call);
}

static void name_allocator(app_pc malloc_entry)
{
    static _Atomic bool is_named;
    if (is_named)
        return;
    module_data_t *module = dr_lookup_module(malloc_entry);
    /* The loader has a malloc of its own at first. */
    if (module && !strstr(module->full_path, "/ld-linux") && !atomic_exchange(&is_named, true))
        ring_name_allocator(module->full_path);
    dr_free_module_data(module);
}

/* `data` comes as the function, and leaves as the call's number, or 0 if it is nested. */
static void before_call(void *wrapping, void **data)
{
    enum function function = (enum function)(uintptr_t)*data;
    const dr_mcontext_t *cpu = drwrap_get_mcontext_ex(wrapping, DR_MC_INTEGER | DR_MC_CONTROL);
    struct caller caller = {(uintptr_t)drwrap_get_retaddr(wrapping), cpu->rsp + 8, cpu->rbp};
    *data = is_nested(caller, drwrap_get_func(wrapping)) ? NULL : (void *)(call.number + 1);
    if (!*data)
        return;
    flush_accesses();
    call = (struct call){.is_open = true,
                         .number = (uintptr_t)*data,
                         .entry = drwrap_get_func(wrapping),
                         .function = function,
                         .arguments = {cpu->rdi, cpu->rsi, cpu->rdx, cpu->rcx},
                         .caller = caller,
                         .meter = *this_meter()};
    if (function == MALLOC)
        name_allocator(call.entry);
    void *block = (void *)cpu->rdi;
    if (is_housekeeping(wrapping, function, block))
        call.function = UNWATCHED;
    else if (function == FREE || function == DELETE)
        log_release(RECORD_FREE, block);
    else if (function == REALLOC || function == REALLOCARRAY)
        log_release(RECORD_REALLOC_BEGIN, block);
    else if (function == MUNMAP && cpu->rdi % dr_page_size() == 0)
        log_call(RECORD_UNMAP, block, page_multiple(cpu->rsi), 0, NULL);
    else if (function == MREMAP)
        log_call(RECORD_REMAP_BEGIN, block, page_multiple(cpu->rsi), 0, NULL);
}

static void log_block(enum record_kind kind, void *block, size_t size, size_t alignment)
{
    if (block) {
        sizes_set(block, size);
        log_call(kind, block, size, alignment, &call.caller);
    }
}

static void log_reallocation(void *block, size_t size)
{
    void *old_block = (void *)call.arguments[0];
    if (block || !old_block) {
        log_block(old_block ? RECORD_REALLOC_END : RECORD_MALLOC, block, size, 0);
    } else if (size == 0) {
        log_call(RECORD_REALLOC_END, NULL, 0, 0, NULL);
    } else {
        sizes_set(old_block, call.old_size);
        log_call(RECORD_REALLOC_FAILED, old_block, 0, 0, NULL);
    }
}

static void log_result(void *wrapping, void *result)
{
    size_t first = call.arguments[0], second = call.arguments[1], third = call.arguments[2], bytes;
    switch (call.function) {
    case MALLOC:
    case NEW:
    case NEW_ALIGNED:
        log_block(RECORD_MALLOC, result, first, call.function == NEW_ALIGNED ? second : 0);
        break;
    case CALLOC:
        log_block(RECORD_CALLOC, result, first * second, 0);
        break;
    case MEMALIGN:
        log_block(RECORD_MALLOC, result, second, first);
        break;
    case POSIX_MEMALIGN:
        log_block(RECORD_MALLOC, (int)(uintptr_t)result ? NULL : *(void **)first, third, second);
        break;
    case VALLOC:
    case PVALLOC:
        bytes = call.function == VALLOC ? first : page_multiple(first);
        log_block(RECORD_MALLOC, result, bytes, dr_page_size());
        break;
    case REALLOC:
        log_reallocation(result, second);
        break;
    case REALLOCARRAY:
        log_reallocation(result, __builtin_mul_overflow(second, third, &bytes) ? SIZE_MAX : bytes);
        break;
    case USABLE_SIZE:
        if (hides_slack() && (bytes = sizes_get((void *)first)) < (size_t)result)
            drwrap_set_retval(wrapping, (void *)bytes);
        break;
    case MMAP:
        if (result != MAP_FAILED && call.arguments[3] & MAP_ANONYMOUS)
            log_call((int)third ? RECORD_MAP : RECORD_RESERVE, result, page_multiple(second), 0,
                     &call.caller);
        else if (result != MAP_FAILED && call.arguments[3] & MAP_FIXED)
            log_call(RECORD_UNMAP, result, page_multiple(second), 0, NULL);
        break;
    case MREMAP:
        log_call(result == MAP_FAILED ? RECORD_REMAP_FAILED : RECORD_REMAP_END, result,
                 page_multiple(third), 0, NULL);
        break;
    default:
        break;
    }
}

/* There is no `wrapping` if an exception or a longjmp has left the function. */
static void after_call(void *wrapping, void *number)
{
    if (!call.is_open || (uintptr_t)number != call.number)
        return;
    call.is_open = false;
    if (wrapping) {
        *this_meter() = call.meter;
        log_result(wrapping, drwrap_get_retval(wrapping));
    }
}

static PER_THREAD bool module_has_malloc;

static void look_for_malloc(const char *name, app_pc address)
{
    (void)address;
    module_has_malloc |= function_named(name) == MALLOC;
}

static void watch(const char *name, app_pc address)
{
    enum function function = function_named(name);
    if (function != UNWATCHED && !drwrap_is_wrapped(address, before_call, after_call))
        drwrap_wrap_ex(address, before_call, after_call, (void *)(uintptr_t)function, 0);
}

INTERNAL void watch_calls(const module_data_t *module)
{
    module_has_malloc = false;
    each_function(module, look_for_malloc);
    if (module_has_malloc)
        each_function(module, watch);
}
