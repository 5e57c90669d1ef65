#include "usage.h"

/* ==== glibc's other functions: statistics of this heap ========================================
 * glibc's own would describe its unused heap, and can abort if two threads are the first to call
 * them. In a static program they would link its malloc as well. */

#if REPLACES_MALLOC && defined __GLIBC__

/* The design has settled all that these options would. */
REPLACEABLE int mallopt(UNUSED int option, UNUSED int value)
{
    return 1;
}

/* The fields mean what they do for glibc: `arena` is `uordblks` + `fordblks`. */
#define MALLINFO(type, field_type)                                                \
    if (passes_calls_on() && NEXT(type))                                          \
        return NEXT(type)();                                                      \
    struct usage usage = measure_usage();                                         \
    size_t in_use = usage.small_bytes + usage.large_bytes;                        \
    return (struct type){.arena = (field_type)usage.resident_bytes,               \
                         .uordblks = (field_type)in_use,                          \
                         .fordblks = (field_type)(usage.resident_bytes - in_use), \
                         .keepcost = (field_type)figure_of(usage, KEPT),          \
                         .hblks = (field_type)usage.direct_count,                 \
                         .hblkhd = (field_type)usage.direct_bytes};

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
REPLACEABLE struct mallinfo mallinfo(void){MALLINFO(mallinfo, int)}
#pragma GCC diagnostic pop

#if __GLIBC_PREREQ(2, 33)
REPLACEABLE struct mallinfo2 mallinfo2(void){MALLINFO(mallinfo2, size_t)}
#endif

REPLACEABLE void malloc_stats(void)
{
    if (passes_calls_on() && NEXT(malloc_stats)) {
        NEXT(malloc_stats)();
        return;
    }
    struct usage usage = measure_usage();
    fprintf(stderr,
            "Arena 0:\nsystem bytes     = %10zu\nin use bytes     = %10zu\n"
            "Total (incl. mmap):\nsystem bytes     = %10zu\nin use bytes     = %10zu\n"
            "mmap regions     = %10zu\nmmap bytes       = %10zu\n",
            usage.resident_bytes, usage.small_bytes + usage.large_bytes, figure_of(usage, RESIDENT),
            figure_of(usage, ALLOCATED), usage.direct_count, usage.direct_bytes);
}

/* The totals of glibc's document. Counts of free blocks are not kept, and are left out. */
REPLACEABLE int malloc_info(int options, FILE *stream)
{
    if (passes_calls_on() && NEXT(malloc_info))
        return NEXT(malloc_info)(options, stream);
    if (options)
        return errno = EINVAL, -1;
    struct usage usage = measure_usage();
    int written =
        fprintf(stream,
                "<malloc version=\"1\">\n"
                "<total type=\"fast\" count=\"0\" size=\"0\"/>\n"
                "<total type=\"rest\" size=\"%zu\"/>\n"
                "<total type=\"mmap\" count=\"%zu\" size=\"%zu\"/>\n"
                "<system type=\"current\" size=\"%zu\"/>\n"
                "<aspace type=\"total\" size=\"%zu\"/>\n"
                "</malloc>\n",
                usage.resident_bytes - usage.small_bytes - usage.large_bytes, usage.direct_count,
                usage.direct_bytes, usage.resident_bytes, usage.mapped_bytes);
    return written < 0 ? -1 : 0;
}
#endif
