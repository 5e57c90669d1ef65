/* An ordinary program, which knows nothing of heapsmith. It ends by asking glibc how much memory
 * glibc's own malloc has taken: none, once the generated allocator is linked in. */
#define _GNU_SOURCE
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { LINE_COUNT = 100000 };

/* Plain mallinfo describes whichever malloc is in use. This is always glibc's. */
struct mallinfo __libc_mallinfo(void);

int main(void)
{
    char **lines = calloc(LINE_COUNT, sizeof *lines);
    if (!lines)
        return EXIT_FAILURE;
    /* These blocks are allocated inside the C library, and freed here. */
    for (int index = 0; index < LINE_COUNT; index++)
        if (asprintf(&lines[index], "%*d", index % 200, index) < 0)
            return EXIT_FAILURE;
    struct mallinfo glibc = __libc_mallinfo();

    size_t characters = 0;
    for (int index = 0; index < LINE_COUNT; index++) {
        characters += strlen(lines[index]);
        free(lines[index]);
    }
    free(lines);
    printf("characters: %zu\nbytes from glibc: %d\n", characters, glibc.arena + glibc.hblkhd);
    return EXIT_SUCCESS;
}
