/* Prints how many pages the parts of its records lie on, which stands in for a time. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

enum { RECORDS = 20000, PARTS = 8 };

int main(void)
{
    long pages = 0;
    for (int record = 0; record < RECORDS; record++) {
        uintptr_t last_page = 0;
        for (int part = 1; part <= PARTS; part++) {
            uintptr_t page = (uintptr_t)malloc(16 * part) / 4096;
            pages += page != last_page;
            last_page = page;
        }
    }
    printf("%ld pages\n", pages);
}
