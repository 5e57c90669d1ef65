#include "extensions.h"
#include "usage.h"

/* ==== jemalloc's extensions: statistics and purging ===========================================
 * jemalloc still answers each query, so that its settings work and its errors are its own. This
 * heap's figures are added to the answer, as a part of arena 0. A linker drops jemalloc from a program
 * that needs nothing else of it, so the usual queries are answered without it too. */

#if REPLACES_MALLOC
OPTIONAL int mallctlnametomib(const char *name, size_t *path, size_t *length);

enum control_effect { ADD_BYTES, ADD_PAGES, ADD_WORDS, TRIM, FLUSH, REFUSE, REFUSE_OURS };

static const struct control {
    char name[40];
    uint8_t effect, figure;
    uint8_t arena_part; /* which part of the name is the number of an arena; 0 for none */
} controls[] = {
    {"stats.allocated", ADD_BYTES, ALLOCATED, 0},
    {"stats.active", ADD_BYTES, ACTIVE, 0},
    {"stats.resident", ADD_BYTES, RESIDENT, 0},
    {"stats.mapped", ADD_BYTES, RESIDENT, 0},
    {"stats.retained", ADD_BYTES, RETURNED, 0},
    {"stats.arenas.0.small.allocated", ADD_BYTES, IN_SMALL, 2},
    {"stats.arenas.0.large.allocated", ADD_BYTES, IN_LARGE, 2},
    {"stats.arenas.0.resident", ADD_BYTES, RESIDENT, 2},
    {"stats.arenas.0.mapped", ADD_BYTES, RESIDENT, 2},
    {"stats.arenas.0.retained", ADD_BYTES, RETURNED, 2},
    {"stats.arenas.0.pactive", ADD_PAGES, ACTIVE, 2},
    {"stats.arenas.0.pdirty", ADD_PAGES, KEPT, 2},
    {"stats.arenas.0.pmuzzy", ADD_PAGES, NO_FIGURE, 2},
    /* Redis sums the room in all bins for its fragmentation. The spans count as the first bin, whose
     * slabs are a page of 8-byte regions. */
    {"stats.arenas.0.bins.0.curregs", ADD_WORDS, IN_SMALL, 2},
    {"stats.arenas.0.bins.0.curslabs", ADD_PAGES, IN_SPANS, 2},
    {"arena.0.purge", TRIM, NO_FIGURE, 1},
    {"arena.0.decay", TRIM, NO_FIGURE, 1},
    {"thread.tcache.flush", FLUSH, NO_FIGURE, 0},
    {"thread.idle", FLUSH, NO_FIGURE, 0},
    /* Counting these would slow every call. folly takes their absence for that of jemalloc. */
    {"thread.allocated", REFUSE, NO_FIGURE, 0},
    {"thread.allocatedp", REFUSE, NO_FIGURE, 0},
    {"thread.deallocated", REFUSE, NO_FIGURE, 0},
    {"thread.deallocatedp", REFUSE, NO_FIGURE, 0},
    {"thread.peak.read", REFUSE, NO_FIGURE, 0},
    {"stats.arenas.0.small.nmalloc", REFUSE, NO_FIGURE, 2},
    {"stats.arenas.0.small.ndalloc", REFUSE, NO_FIGURE, 2},
    {"stats.arenas.0.small.nrequests", REFUSE, NO_FIGURE, 2},
    {"stats.arenas.0.large.nmalloc", REFUSE, NO_FIGURE, 2},
    {"stats.arenas.0.large.ndalloc", REFUSE, NO_FIGURE, 2},
    {"stats.arenas.0.large.nrequests", REFUSE, NO_FIGURE, 2},
    /* jemalloc would look our block up in its own tables. */
    {"arenas.lookup", REFUSE_OURS, NO_FIGURE, 0},
    {"experimental.utilization.query", REFUSE, NO_FIGURE, 0},
    {"experimental.utilization.batch_query", REFUSE, NO_FIGURE, 0},
};

enum { CONTROL_COUNT = sizeof controls / sizeof *controls, LONGEST_PATH = 8, EVERY_ARENA = 4096 };

/* jemalloc turns a name into a path of numbers, which differ between its versions. */
static struct {
    size_t path[LONGEST_PATH], length;
} control_paths[CONTROL_COUNT];

static inline void find_control_paths(void)
{
    for (size_t index = 0; index < CONTROL_COUNT; index++) {
        size_t length = LONGEST_PATH;
        if (NEXT(mallctlnametomib)(controls[index].name, control_paths[index].path, &length) == 0)
            control_paths[index].length = length;
    }
}

int mallctl(const char *name, void *old, size_t *old_bytes, void *new, size_t new_bytes);

/* Programs also name all arenas by the number after the last. */
static inline bool includes_first_arena(size_t arena)
{
    unsigned count = 0;
    return arena == 0 || arena == EVERY_ARENA ||
           (NEXT(mallctl)("arenas.narenas", &count, &(size_t){sizeof count}, NULL, 0) == 0 &&
            arena == count);
}

static inline const struct control *control_at(const size_t *path, size_t length)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_control_paths);
    for (size_t index = 0; index < CONTROL_COUNT && length; index++) {
        size_t part = 0, arena_part = controls[index].arena_part;
        if (control_paths[index].length != length)
            continue;
        while (part < length &&
               (path[part] == control_paths[index].path[part] || (part && part == arena_part)))
            part++;
        if (part == length)
            return !arena_part || includes_first_arena(path[arena_part]) ? &controls[index] : NULL;
    }
    return NULL;
}

/* `answer` is jemalloc's, to which this heap's figure is added. */
static inline void apply_control(const struct control *control, size_t *answer)
{
    size_t unit = control->effect == ADD_PAGES   ? page_bytes()
                  : control->effect == ADD_WORDS ? 8
                                                 : 1;
    if (control->effect == TRIM)
        trim();
    else if (control->effect == FLUSH)
        cache_flush_all();
    else if (answer)
        *answer += (figure_of(measure_usage(), control->figure) + unit - 1) / unit;
}

REPLACEABLE int mallctlbymib(const size_t *path, size_t length, void *old, size_t *old_bytes,
                             void *new, size_t new_bytes)
{
    if (!NEXT(mallctlbymib))
        return ENOENT;
    const struct control *control = passes_calls_on() ? NULL : control_at(path, length);
    if (control && control->effect == REFUSE)
        return ENOENT;
    if (control && control->effect == REFUSE_OURS) {
        if (new &&new_bytes == sizeof(void *) && is_ours(*(void **)new))
            return EINVAL; /* as for any address that jemalloc does not have */
        control = NULL;
    }
    int error = NEXT(mallctlbymib)(path, length, old, old_bytes, new, new_bytes);
    if (!control || (error && control->effect != FLUSH)) /* jemalloc's own cache may be off */
        return error;
    apply_control(control, old_bytes ? old : NULL);
    return 0;
}

/* With a single arena, whose number is 0, and 1 or EVERY_ARENA for all. */
static inline bool is_named(const struct control *control, const char *name)
{
    if (!control->arena_part)
        return strcmp(name, control->name) == 0;
    size_t start = (size_t)(strchr(control->name, '0') - control->name);
    if (strncmp(name, control->name, start) != 0)
        return false;
    size_t digits =
        strncmp(name + start, "4096", 4) == 0 ? 4 : name[start] == '0' || name[start] == '1';
    return digits && strcmp(name + start + digits, control->name + start + 1) == 0;
}

static inline int answer_with(size_t value, size_t bytes, void *old, size_t *old_bytes)
{
    if (!old || !old_bytes)
        return 0;
    if (*old_bytes != bytes)
        return EINVAL;
    if (bytes == sizeof value)
        *(size_t *)old = value;
    else
        *(unsigned *)old = (unsigned)value;
    return 0;
}

static inline int control_without_jemalloc(const char *name, void *old, size_t *old_bytes)
{
    const struct {
        const char *name;
        size_t value, bytes;
    } constants[] = {
        {"epoch", 1, sizeof(uint64_t)},
        {"arenas.narenas", 1, sizeof(unsigned)},
        {"arenas.page", page_bytes(), sizeof(size_t)},
        {"arenas.nbins", 1, sizeof(unsigned)},
        {"arenas.bin.0.size", 8, sizeof(size_t)},
        {"arenas.bin.0.nregs", page_bytes() / 8, sizeof(uint32_t)},
    };
    for (size_t index = 0; index < sizeof constants / sizeof *constants; index++)
        if (strcmp(name, constants[index].name) == 0)
            return answer_with(constants[index].value, constants[index].bytes, old, old_bytes);
    for (const struct control *control = controls; control < controls + CONTROL_COUNT; control++) {
        if (control->effect < REFUSE && is_named(control, name)) {
            size_t value = 0;
            apply_control(control, &value);
            return answer_with(value, sizeof value, old, old_bytes);
        }
    }
    return ENOENT;
}

REPLACEABLE int mallctl(const char *name, void *old, size_t *old_bytes, void *new, size_t new_bytes)
{
    /* Looking again would take a lock of the loader's, which the child of a fork may find taken. */
    static _Atomic bool is_absent;
    if (!is_absent && !NEXT(mallctlnametomib))
        is_absent = true;
    if (is_absent)
        return passes_calls_on() ? ENOENT : control_without_jemalloc(name, old, old_bytes);
    size_t path[LONGEST_PATH], length = LONGEST_PATH;
    int error = NEXT(mallctlnametomib)(name, path, &length);
    return error ? error : mallctlbymib(path, length, old, old_bytes, new, new_bytes);
}

static inline size_t total_of(const char *name)
{
    size_t bytes = 0;
    mallctl(name, &bytes, &(size_t){sizeof bytes}, NULL, 0);
    return bytes;
}

/* The totals only, as text or, with the option J, as JSON. */
REPLACEABLE void malloc_stats_print(void (*write_text)(void *, const char *), void *argument,
                                    const char *options)
{
    if (passes_calls_on() && NEXT(malloc_stats_print)) {
        NEXT(malloc_stats_print)(write_text, argument, options);
        return;
    }
    mallctl("epoch", NULL, NULL, &(uint64_t){1}, sizeof(uint64_t));
    char text[320];
    snprintf(text, sizeof text,
             options && strchr(options, 'J')
                 ? "{\"jemalloc\":{\"stats\":{\"allocated\":%zu,\"active\":%zu,\"resident\":%zu,"
                   "\"mapped\":%zu,\"retained\":%zu}}}\n"
                 : "This heap was generated by heapsmith.\n"
                   "Allocated: %zu, active: %zu, resident: %zu, mapped: %zu, retained: %zu\n",
             total_of("stats.allocated"), total_of("stats.active"), total_of("stats.resident"),
             total_of("stats.mapped"), total_of("stats.retained"));
    if (write_text)
        write_text(argument, text);
    else
        fputs(text, stderr);
}
#endif
