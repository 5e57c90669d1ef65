/* A fork catches another thread in the middle of a change to the only arena. That thread is held
 * in mmap, which this program defines, from after the fork's handlers until after the fork. */
#define _GNU_SOURCE
#include "check.h"
#include "heapsmith_alloc.h"

#include <semaphore.h>
#include <string.h>
#include <sys/syscall.h>

enum { BLOCKS = 3000 };

static sem_t is_forking, is_inside, has_forked;
static _Thread_local int is_held_in_mmap;
static char *blocks[BLOCKS];

void *mmap(void *hint, size_t bytes, int access, int flags, int file, off_t offset)
{
    if (is_held_in_mmap) {
        is_held_in_mmap = 0;
        sem_post(&is_inside);
        sem_wait(&has_forked);
    }
    return (void *)syscall(SYS_mmap, hint, bytes, access, flags, file, offset);
}

static void *grow_the_heap(void *unused)
{
    sem_wait(&is_forking);
    for (is_held_in_mmap = 1; is_held_in_mmap;)
        CHECK(heapsmith_malloc(100 * KIB));
    return unused;
}

/* As glibc waits for a thread that is in popen, and so in malloc. */
static void wait_for_other_thread(void)
{
    sem_post(&is_forking);
    sem_wait(&is_inside);
}

static void use_inherited_blocks(void)
{
    for (size_t index = 0; index < BLOCKS; index++) {
        CHECK(strcmp(blocks[index], "kept") == 0);
        CHECK((blocks[index] = heapsmith_realloc(blocks[index], 5 + (index * 77) % 9000)));
    }
}

/* Before the allocator's, so that these handlers run nearer to the fork itself. */
static void register_first(void)
{
    pthread_atfork(wait_for_other_thread, NULL, use_inherited_blocks);
}

__attribute__((section(".preinit_array"), used)) static void (*const first)(void) = register_first;

int main(void)
{
    sem_init(&is_forking, 0, 0), sem_init(&is_inside, 0, 0), sem_init(&has_forked, 0, 0);
    for (size_t index = 0; index < BLOCKS; index++)
        blocks[index] = strcpy(heapsmith_malloc(5 + index), "kept");
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, grow_the_heap, NULL) == 0);
    pid_t child = fork();
    if (child) {
        int status;
        sem_post(&has_forked);
        CHECK(pthread_join(thread, NULL) == 0 && wait(&status) == child && status == 0);
    }
    use_inherited_blocks();
    for (size_t index = 0; index < BLOCKS; index++)
        heapsmith_free(blocks[index]);
    heapsmith_malloc_trim(0);
    CHECK(!heapsmith_check());
}
