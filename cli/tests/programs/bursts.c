/* Makes bursts of so many objects, of which a few from another function survive. Then it prints its
 * resident KiB. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { BURSTS = 4, OBJECTS_PER_SURVIVOR = 110 };

static void *volatile latest;

__attribute__((noinline)) static void *filled(void)
{
    size_t size = 32 + (size_t)rand() % 200;
    void *block = malloc(size);
    if (!block)
        abort();
    return latest = memset(block, 1, size);
}

__attribute__((noinline)) static void keep_one(void)
{
    latest = filled();
}

int main(int count, char **arguments)
{
    long objects = atol(arguments[count - 1]), pages = 0;
    void **passing = malloc((size_t)objects * sizeof *passing);
    for (int burst = 0; burst < BURSTS; burst++) {
        for (long index = 0; index < objects; index++) {
            passing[index] = filled();
            if (index % OBJECTS_PER_SURVIVOR == 0)
                keep_one();
        }
        for (long index = 0; index < objects; index++)
            free(passing[index]);
    }
    free(passing);
    FILE *sizes = fopen("/proc/self/statm", "r");
    return !sizes || fscanf(sizes, "%*d %ld", &pages) != 1 || printf("%ld\n", pages * 4) < 0;
}
