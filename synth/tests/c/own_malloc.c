/* A program that wraps four of glibc's functions, and leaves the others to whoever has them. */
#define _GNU_SOURCE
#include "check.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void __libc_free(void *);

/* clang-format off */
void *malloc(size_t size) { return __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return __libc_calloc(count, size); }
void *realloc(void *block, size_t size) { return __libc_realloc(block, size); }
void free(void *block) { __libc_free(block); }
/* clang-format on */

int main(void)
{
    for (int round = 0; round < 100; round++) {
        void *block;
        CHECK(posix_memalign(&block, 64, 100) == 0);
        free(block);
        free(reallocarray(NULL, 10, 10));
    }
}
