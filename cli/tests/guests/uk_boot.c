/* Stands in for ukboot and an application, on the machine of examples/unikernel. */
#include <stdint.h>
#include <uk/alloc_impl.h>

#include "machine.h"

#define CHECK(condition) ((condition) ? (void)0 : (print("failed: " #condition "\n"), halt()))

struct uk_alloc *uk_allocbbuddy_init(void *base, __sz bytes);
extern struct uk_alloc *default_allocator;
extern void (*constructors_start[])(void), (*constructors_end[])(void);
static struct uk_alloc *heap;

enum { PAGE = 4096 };

/* As in Unikraft, the first region is under 640 KiB and the rest of RAM comes later. */
void add_memory(void *base, size_t bytes)
{
    if (heap)
        CHECK(!heap->addmem ||
              (heap->addmem(heap, base, bytes) == 0 && heap->addmem(heap, base, bytes) == -EINVAL));
    else
        CHECK((heap = uk_allocbbuddy_init(base, bytes)) && heap == default_allocator && !errno);
}

__attribute__((noinline)) static char *make_buffer(void)
{
    char *buffer = heap->calloc(heap, 3, 1000);
    CHECK(buffer && buffer[2999] == 0);
    buffer[0] = 'k';
    return buffer;
}

static void use_every_hook(void)
{
    __ssz available = heap->availmem(heap);
    CHECK(available > 8 << 20 && heap->maxalloc(heap) > available - (640 << 10));

    char *buffer = heap->realloc(heap, make_buffer(), 8 << 20), *odd = heap->malloc(heap, 4072);
    void *aligned = heap->memalign(heap, 64, 10), *pages = heap->palloc(heap, 2), *stack;
    CHECK(heap->posix_memalign(heap, &stack, 65536, 65536) == 0 && (uintptr_t)stack % 65536 == 0);
    CHECK(buffer[0] == 'k' && (uintptr_t)odd % 16 == 0 && (uintptr_t)aligned % 64 == 0);
    CHECK(pages && (uintptr_t)pages % 4096 == 0 && heap->availmem(heap) < available - (8 << 20));

    CHECK(heap->posix_memalign(heap, &stack, 24, 8) == EINVAL && !heap->palloc(heap, 1 << 20));
    CHECK(!heap->realloc(heap, buffer, 1 << 30) && errno == ENOMEM);
    unsigned long most_pages = (unsigned long)heap->pmaxalloc(heap);
    void *rest = heap->palloc(heap, most_pages);
    CHECK(rest && most_pages > 1000);
#if CONFIG_LIBUKALLOC_IFSTATS
    CHECK(heap->counted_blocks == 6 && heap->counted_bytes > 8 << 20 &&
          heap->counted_failures == 2);
#endif

    heap->pfree(heap, rest, most_pages);
    heap->pfree(heap, pages, 2);
    CHECK(!heap->realloc(heap, buffer, 0));
    heap->free(heap, odd);
    heap->free(heap, aligned);
    heap->free(heap, stack);
    heap->free(heap, NULL);
    CHECK(heap->availmem(heap) == available && !heap->counted_blocks && !heap->counted_bytes);
}

/* As ramfs does when files are cut short and removed. The rounds take far more than the RAM. */
static void free_pages_piecemeal(void)
{
    long available = heap->pavailmem(heap);
    for (int round = 0; round < 400; round++) {
        char *file = uk_palloc(heap, 1000), *next = uk_palloc(heap, 200);
        CHECK(file && next == file + 1000 * PAGE);
        file[10 * PAGE - 1] = file[20 * PAGE] = 'k';
        heap->pfree(heap, file + 10 * PAGE, 10);
        heap->pfree(heap, file, 2);
        heap->pfree(heap, file + 900 * PAGE, 110);
        CHECK(file[10 * PAGE - 1] == 'k' && file[20 * PAGE] == 'k');
        heap->pfree(heap, file + 2 * PAGE, 8);
        heap->pfree(heap, file + 20 * PAGE, 880);
        heap->pfree(heap, next + 10 * PAGE, 190);
    }
    CHECK(heap->pavailmem(heap) == available && !heap->counted_bytes);
}

static void churn(void)
{
    for (int count = 0; count < 600; count++)
        heap->free(heap, heap->malloc(heap, 24));
}

/* Each letter is a step. The machine then resets, as it does after a crash. */
void run(const char *command_line)
{
    for (const char *step = command_line; *step; step++) {
        void *block;
        switch (*step) {
        case 'c':
            churn();
            break;
        case 'e':
            use_every_hook();
            break;
        case 'f':
            free_pages_piecemeal();
            break;
        case 'p':
            if ((block = uk_palloc(heap, 2)))
                heap->pfree(heap, block, 2);
            print(block ? "pages\n" : "no pages\n");
            break;
        case 's': /* the boot is over, and the program starts */
            for (void (**call)(void) = constructors_start; call < constructors_end; call++)
                (*call)();
            break;
        case 't':
            heap->free(heap, block = heap->malloc(heap, 10));
            heap->free(heap, block);
        }
    }
    print("all held\n");
}
