/* Makes records of four small parts, and reads whole records in a random order.
 *
 *     records COUNT READS */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

struct part {
    struct part *next;
    size_t value;
};

int main(int count, char **arguments)
{
    if (count != 3)
        return 2;
    size_t record_count = strtoul(arguments[1], NULL, 10), sum = 0;
    struct part **records = malloc(record_count * sizeof *records);
    for (size_t index = 0; index < record_count; index++) {
        struct part **link = &records[index];
        for (size_t number = 0; number < 4; number++, link = &(*link)->next) {
            *link = malloc(24 + 16 * number);
            **link = (struct part){NULL, index + number};
        }
    }
    uint64_t random = 1;
    for (size_t reads = strtoul(arguments[2], NULL, 10); reads; reads--) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        for (struct part *part = records[(random >> 24) % record_count]; part; part = part->next)
            sum += part->value;
    }
    printf("%zu\n", sum);
}
