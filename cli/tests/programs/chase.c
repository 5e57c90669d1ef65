/* Follows a shuffled list that is larger than any L1 cache, for as many laps as its argument says. */
#include <stdlib.h>

#ifndef NODES
#define NODES 20000
#endif

struct node {
    struct node *next;
    long weight[4];
};

static struct node *nodes[NODES];

__attribute__((noinline)) static void build(void)
{
    for (int index = 0; index < NODES; index++) {
        int other = rand() % (index + 1);
        nodes[index] = nodes[other];
        nodes[other] = malloc(sizeof(struct node));
    }
    for (int index = 0; index < NODES; index++)
        *nodes[index] = (struct node){.next = nodes[(index + 1) % NODES]};
}

int main(int argument_count, char **arguments)
{
    build();
    struct node *node = nodes[0];
    for (long step = NODES * atol(arguments[argument_count - 1]); step > 0; step--) {
        node->weight[3] += node->weight[0];
        node = node->next;
    }
    return (int)node->weight[3];
}
