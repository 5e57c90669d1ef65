/* Prints how many blocks of 7001 bytes it gets before malloc fails. */
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>

int main(void)
{
    long blocks = 0;
    setvbuf(stdout, NULL, _IONBF, 0);
    while (malloc_usable_size(malloc(7001)) >= 7001)
        blocks++;
    printf("%ld\n", blocks);
}
