/* Takes malloc's address, which in a program at a fixed address makes a stub for it. With OWN, the
 * program has its own. */
#include <stdlib.h>

#ifdef OWN
#include "bump.c"
#endif

int main(void)
{
    void *(*volatile allocate)(size_t) = malloc;
    return !allocate(1);
}
