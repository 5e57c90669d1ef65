/* Makes the calls on standard input on a freestanding allocator, given the heap's size and the
 * number of objects.
 * Prints how far apart its lowest and highest blocks lay, plus what
 * aligning may cost at another address, or "full". src/heap_size.rs runs it. */
#define _DEFAULT_SOURCE
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "calls.h"
#include "heapsmith_alloc.h"

#define BOUNDARY ((size_t)1 << 31)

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

int main(int argument_count, char **arguments)
{
    if (argument_count != 3)
        return 2;
    size_t heap_bytes = strtoull(arguments[1], NULL, 10);
    void **blocks = reserve(strtoull(arguments[2], NULL, 10) * sizeof *blocks);
    /* On a fixed boundary, so that the answer does not depend on where the kernel maps it. */
    char *memory = reserve(heap_bytes + BOUNDARY);
    heapsmith_init(memory + -(uintptr_t)memory % BOUNDARY, heap_bytes);
    size_t widest_alignment = 0;
    uintptr_t lowest = UINTPTR_MAX, highest = 0;
    int is_full = 0;
    for (const struct call *call; (call = next_call());) {
        void **block = &blocks[call->object];
        if (is_full)
            continue;
        if (call->kind == FREE) {
            heapsmith_free(*block);
            continue;
        }
        *block = call->kind == REALLOCATE
                     ? heapsmith_realloc(*block, call->size)
                     : heapsmith_aligned_alloc((size_t)1 << call->align_log2, call->size);
        is_full = !*block;
        if ((size_t)1 << call->align_log2 > widest_alignment)
            widest_alignment = (size_t)1 << call->align_log2;
        if ((uintptr_t)*block < lowest)
            lowest = (uintptr_t)*block;
        if ((uintptr_t)*block + call->size > highest)
            highest = (uintptr_t)*block + call->size;
    }
    return (is_full ? puts("full") : printf("%zu\n", highest - lowest + widest_alignment)) < 0;
}
