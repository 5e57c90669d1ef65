/* Lets the C library allocate in several of its own ways, and then runs out of memory. */
#define _GNU_SOURCE
#include <errno.h>
#include <regex.h>
#include <search.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "heapsmith_alloc.h"

enum { WORDS = 20000 };

static int compare(const void *one, const void *other)
{
    return strcmp(one, other);
}

int main(void)
{
    size_t free_at_start = heapsmith_statistics().free_bytes;
    regex_t pattern;
    if (regcomp(&pattern, "^word 1[0-9]*7$", REG_EXTENDED | REG_NOSUB) != 0)
        return 1;
    void *tree = NULL;
    int matches = 0;
    for (int number = 0; number < WORDS; number++) {
        char *word;
        if (asprintf(&word, "word %d", number * 7919 % WORDS) < 0 || !tsearch(word, &tree, compare))
            return 1;
        matches += regexec(&pattern, word, 0, NULL, 0) == 0;
    }
    printf("%d matches, in %zu KiB\n", matches, heapsmith_statistics().used_bytes >> 10);
    regfree(&pattern);
    while (tree) {
        char *word = *(char **)tree;
        tdelete(word, &tree, compare);
        free(word);
    }

    void *page, *volatile too_large = malloc(free_at_start + 1);
    if (too_large || errno != ENOMEM || posix_memalign(&page, 4096, 100) || (uintptr_t)page % 4096)
        return 1;
    free(page);
    printf("%zu bytes still in use\n", heapsmith_statistics().used_bytes);
    return 0;
}
