/* Makes the calls on standard input on a freestanding allocator, given the heap's size, the number of
 * objects and the class of each context.
 * Prints how far apart its lowest and highest blocks lay, plus what aligning may cost at another
 * address, or "full". Given the size of fast memory too, it writes each placement instead. */
#define _DEFAULT_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "heapsmith_alloc.h"
#include "placements.h"

#define BOUNDARY ((size_t)1 << 31)

struct region {
    char *start;
    size_t bytes, lowest, highest;
};

static void *reserve(size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (memory == MAP_FAILED) {
        perror("cannot reserve a heap to replay in");
        exit(1);
    }
    return memory;
}

/* On a fixed boundary, so that the answer does not depend on where the kernel maps it. */
static struct region new_region(const char *size)
{
    size_t bytes = strtoull(size, NULL, 10);
    char *memory = reserve(bytes + BOUNDARY);
    return (struct region){memory + -(uintptr_t)memory % BOUNDARY, bytes, SIZE_MAX, 0};
}

static size_t bytes_in_use(const struct region *region)
{
    return region->highest ? region->highest - region->lowest : 0;
}

int main(int argument_count, char **arguments)
{
    if (argument_count != 4 && argument_count != 5)
        return 2;
    bool writes_placements = argument_count == 5;
    void **blocks = reserve(strtoull(arguments[2], NULL, 10) * sizeof *blocks);
    read_classes(arguments[3]);
    struct region usual = new_region(arguments[1]);
    struct region fast = new_region(writes_placements ? arguments[4] : "0");
    heapsmith_init(usual.start, usual.bytes);
    heapsmith_add_fast_memory(fast.start, fast.bytes);
    size_t widest_alignment = 0;
    for (const struct call *call; (call = next_call());) {
        void **block = &blocks[call->object];
        if (call->kind == FREE) {
            heapsmith_free(*block);
            frees_since_placement++;
            continue;
        }
        replayed_class = class_of_context[call->context];
        *block = call->kind == REALLOCATE
                     ? heapsmith_realloc(*block, call->size)
                     : heapsmith_aligned_alloc((size_t)1 << call->align_log2, call->size);
        if (!*block) {
            while (next_call())
                ;
            return puts("full") < 0;
        }
        if ((size_t)1 << call->align_log2 > widest_alignment)
            widest_alignment = (size_t)1 << call->align_log2;
        bool is_fast = (uintptr_t)*block - (uintptr_t)fast.start < fast.bytes;
        struct region *region = is_fast ? &fast : &usual;
        size_t offset = (size_t)((char *)*block - region->start);
        if (offset < region->lowest)
            region->lowest = offset;
        if (offset + call->size > region->highest)
            region->highest = offset + call->size;
        if (writes_placements)
            write_placement(call, ((uint64_t)1 << (is_fast ? 44 : 45)) + offset, is_fast,
                            heapsmith_malloc_usable_size(*block),
                            bytes_in_use(&usual) + bytes_in_use(&fast));
    }
    return !writes_placements && printf("%zu\n", bytes_in_use(&usual) + widest_alignment) < 0;
}
