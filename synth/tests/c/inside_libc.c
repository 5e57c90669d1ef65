/* The C library's own allocations reach the generated allocator, and can be freed by the program. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <malloc.h>
#include <string.h>

int main(void)
{
    char *copy = strdup("copy"), *formatted, *streamed, *line = NULL;
    size_t bytes, room = 0;
#ifdef __GLIBC__
    CHECK(mallopt(M_ARENA_MAX, 1) == 1 && mallinfo2().uordblks > 0);
#endif
    CHECK(asprintf(&formatted, "%5000d", 1) == 5000);
    FILE *stream = open_memstream(&streamed, &bytes);
    CHECK(fprintf(stream, "%100000d\n", 2) > 0 && fclose(stream) == 0);
    stream = fmemopen(streamed, bytes, "r");
    CHECK(getline(&line, &room, stream) == 100001 && fclose(stream) == 0);
    /* In a static program, another allocator's block would have no usable size. */
    char *blocks[] = {copy, formatted, streamed, line};
    for (char **block = blocks; block < blocks + 4; block++) {
        CHECK(heapsmith_malloc_usable_size(*block) > strlen(*block));
        free(*block);
    }
}
