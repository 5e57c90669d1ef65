/* The survivors of a burst come from the same call as the rest. As they are replaced one by one,
 * the burst's spans empty. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <string.h>

#ifdef __SANITIZE_THREAD__
enum { BLOCKS = 1 << 17, IS_SANITIZED = 1 };
#else
enum { BLOCKS = 1 << 20, IS_SANITIZED = 0 };
#endif
enum { SURVIVORS = BLOCKS / 32, SIZE = 24 };

static unsigned char *blocks[BLOCKS];

static void make(size_t index)
{
    blocks[index] = memset(heapsmith_malloc(SIZE), (int)(index % 251), SIZE);
}

static void drop(size_t index)
{
    CHECK(blocks[index][0] == index % 251 && blocks[index][SIZE - 1] == index % 251);
    CHECK(heapsmith_malloc_usable_size(blocks[index]) == 32);
    heapsmith_free(blocks[index]);
}

static void for_all_but_survivors(void (*action)(size_t))
{
    for (size_t index = 0; index < BLOCKS; index++)
        if (index % (BLOCKS / SURVIVORS))
            action(index);
}

static void *burst(void *unused)
{
    for (size_t index = 0; index < BLOCKS; index++)
        make(index);
    for_all_but_survivors(drop);
    return unused;
}

static void *replace_survivors(void *unused)
{
    /* The odd step reaches each of them once, in a scattered order. */
    for (size_t count = 0; count < SURVIVORS; count++) {
        size_t index = count * 7919 % SURVIVORS * (BLOCKS / SURVIVORS);
        drop(index);
        make(index);
        CHECK(count % 8192 || !heapsmith_check());
    }
    return unused;
}

static size_t bytes_after_trim(size_t start)
{
    heapsmith_malloc_trim(0);
    CHECK(!heapsmith_check());
    return resident_bytes() - start;
}

static void drain(int has_threads)
{
    size_t start = resident_bytes() + sizeof blocks;
    has_threads ? in_thread(burst, NULL) : (void)burst(NULL);
    CHECK(bytes_after_trim(start) > 24 * MIB);
    replace_survivors(NULL);
    CHECK(bytes_after_trim(start) < 4 * MIB);
}

static void in_one_thread(void)
{
    drain(0);
}

static void after_the_thread_that_made_them_has_ended(void)
{
    drain(1);
}

static void a_second_burst_fills_the_spans_again(void)
{
    burst(NULL);
    size_t start = resident_bytes();
    for_all_but_survivors(make);
    CHECK(resident_bytes() < start + MIB && !heapsmith_check());
}

static void spans_change_class_while_another_thread_frees_their_blocks(void)
{
    pthread_t other;
    burst(NULL);
    CHECK(pthread_create(&other, NULL, replace_survivors, NULL) == 0);
    for_all_but_survivors(make);
    for_all_but_survivors(drop);
    CHECK(pthread_join(other, NULL) == 0 && !heapsmith_check());
}

/* A sanitizer's own memory would spoil the measurements. */
int main(void)
{
    if (!IS_SANITIZED)
        RUN_EACH(in_one_thread, after_the_thread_that_made_them_has_ended,
                 a_second_burst_fills_the_spans_again);
    spans_change_class_while_another_thread_frees_their_blocks();
}
