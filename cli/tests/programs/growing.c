/* Builds so many lines, each in a buffer that doubles. It prints how often one was placed, by malloc
 * or by a realloc that moved it, which stands in for a time. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KEPT_LINES = 1000, WORD_BYTES = 12 };

static long moves;

__attribute__((noinline)) static char *make_line(size_t words)
{
    size_t capacity = 16, length = 0;
    char *line = malloc(capacity);
    for (; line && words; words--, length += WORD_BYTES) {
        if (length + WORD_BYTES > capacity) {
            uintptr_t before = (uintptr_t)line;
            if (!(line = realloc(line, capacity *= 2)))
                break;
            moves += (uintptr_t)line != before;
        }
        memset(line + length, 'a' + words % 26, WORD_BYTES);
    }
    return line;
}

int main(int count, char **arguments)
{
    static char *lines[KEPT_LINES], *names[KEPT_LINES];
    long all = atol(arguments[count - 1]);
    for (long index = 0; index < all; index++) {
        free(lines[index % KEPT_LINES]);
        free(names[index % KEPT_LINES]);
        lines[index % KEPT_LINES] = make_line(24 + (size_t)index % 17);
        names[index % KEPT_LINES] = malloc(16);
    }
    printf("%ld moves\n", moves + all);
}
