/* For RTLD_DEEPBIND: its own calls look for glibc's functions, while glibc calls the program's. */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <malloc.h>
#include <string.h>

__attribute__((constructor)) static void mix_blocks(void)
{
    char *text = strdup("kept"), *line = malloc(2);
    CHECK(malloc_usable_size(text) > 4 && strcmp(text = realloc(text, 5000), "kept") == 0);
    FILE *stream = fmemopen(text, 4, "r");
    CHECK(getline(&line, &(size_t){2}, stream) == 4 && fclose(stream) == 0);
    free(line);
    free(text);
}

int main(void)
{
    mix_blocks();
    CHECK(malloc(MIB / 8) && mallinfo2().uordblks > MIB / 8);
    /* As Python's ctypes does. */
    ((void (*)(void *))dlsym(dlopen("libc.so.6", RTLD_LAZY), "free"))(strdup("text"));
    return 0;
}
