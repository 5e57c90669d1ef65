// Each of two threads makes a list that it walks often, among records of the same size that it never
// reads. Both kinds come through the same wrappers. It prints the percentage of nodes that lie
// beside the one before. Usage: mixed NODES
#include <alloca.h>
#include <dlfcn.h>
#include <malloc.h>

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <new>
#include <thread>

#define APART __attribute__((noinline))

struct Node {
    Node *next;
    long weight;
};

static thread_local volatile long made;

APART static void *checked(size_t size)
{
    if (size > 1000)
        throw std::bad_alloc();
    void *block = operator new(size);
    if (malloc_usable_size(block) < size)
        abort();
    return block;
}

// Its frame has no fixed size, so it is found through rbp.
APART static Node *counted(size_t size)
{
    volatile char *room = static_cast<char *>(alloca(1 + made % 100));
    void *block = checked(size);
    *room = 1;
    made = made + *room;
    return static_cast<Node *>(block);
}

APART static Node *new_node(Node *next, size_t size)
{
    return new (counted(size)) Node{next, 1};
}

APART static Node *new_record(Node *next, size_t size)
{
    return new (counted(size)) Node{next, 2};
}

static void free_all(Node *node)
{
    for (Node *next; node; node = next) {
        next = node->next;
        delete node;
    }
}

static void work(long count, long *beside)
{
    Node *nodes = nullptr, *records = nullptr;
    for (long index = 0; index < count; index++) {
        nodes = new_node(nodes, sizeof(Node));
        for (int record = 0; record < 3; record++)
            records = new_record(records, sizeof(Node));
    }
    for (int lap = 0; lap < 40; lap++)
        for (Node *node = nodes; node; node = node->next)
            made = made + node->weight;
    for (Node *node = nodes; node; node = node->next)
        *beside += labs(intptr_t(node) - intptr_t(node->next)) == sizeof(Node);
    free_all(nodes);
    free_all(records);
}

int main(int argument_count, char **arguments)
{
    try {
        new_node(nullptr, 1000 * argument_count);
        new_record(nullptr, 1000 * argument_count);
    } catch (const std::bad_alloc &) {
        auto *marks = static_cast<volatile uint64_t *>(dlsym(RTLD_DEFAULT, "heapsmith_marks"));
        if (marks && *marks)
            return 1;
    }
    long count = atol(arguments[argument_count - 1]), beside[2] = {0, 0};
    std::thread other(work, count, &beside[0]);
    work(count, &beside[1]);
    other.join();
    printf("%ld\n", (beside[0] + beside[1]) * 50 / count);
}
