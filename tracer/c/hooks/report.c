/* The functions of heapsmith_record.h. */
#include "../calls/log.h"

#include "../heapsmith_record.h"

static void report(enum record_kind kind, const void *block, size_t size, size_t alignment,
                   const struct caller *caller)
{
    if (block)
        recorder()->log(kind, block, size, alignment, caller);
}

void heapsmith_record_malloc(const void *block, size_t size)
{
    report(RECORD_MALLOC, block, size, 0, CALLER);
}

void heapsmith_record_calloc(const void *block, size_t size)
{
    report(RECORD_CALLOC, block, size, 0, CALLER);
}

void heapsmith_record_aligned(const void *block, size_t size, size_t alignment)
{
    report(RECORD_MALLOC, block, size, alignment, CALLER);
}

void heapsmith_record_free(const void *block)
{
    report(RECORD_FREE, block, 0, 0, NULL);
}

void heapsmith_record_realloc_begin(const void *old_block)
{
    report(RECORD_REALLOC_BEGIN, old_block, 0, 0, NULL);
}

void heapsmith_record_realloc_end(const void *old_block, const void *block, size_t size)
{
    if (!old_block)
        report(RECORD_MALLOC, block, size, 0, CALLER);
    else if (block || size == 0)
        recorder()->log(RECORD_REALLOC_END, block, size, 0, CALLER);
    else
        report(RECORD_REALLOC_FAILED, old_block, 0, 0, NULL);
}

void heapsmith_record_pause(void)
{
    recorder()->pause(1);
}

void heapsmith_record_resume(void)
{
    recorder()->pause(-1);
}
