#include "routing.h"

/* ==== The witness: only in the image with which heapsmith checks that this heap takes over ==== */

__attribute__((constructor)) static void bear_witness(void)
{
    static const char line[] = "heapsmith: the generated allocator serves malloc\n";
    /* The C library calls the malloc that the whole program gets. */
    char *(*volatile copy_of)(const char *) = strdup;
    char *copy = copy_of(line);
    if (is_in_heap(copy) && write(STDERR_FILENO, copy, sizeof line - 1) < 0)
        abort();
    free(copy);
}
