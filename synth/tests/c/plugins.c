/* Private heaps in the plugins 0.so to 39.so, which are copies of the prefixed allocator. */
#define _GNU_SOURCE
#include "check.h"

#include <dlfcn.h>
#include <string.h>

enum { PLUGINS = 40, THREADS = 4, BLOCKS = 100 };

static void *open_plugin(int number)
{
    char name[20];
    sprintf(name, "./%d.so", number);
    void *plugin = dlopen(name, RTLD_NOW | RTLD_GLOBAL);
    CHECK(plugin);
    return plugin;
}

static void *use(void *plugin)
{
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(plugin, "heapsmith_malloc");
    void (*release)(void *) = (void (*)(void *))dlsym(plugin, "heapsmith_free");
    void *blocks[BLOCKS];
    for (size_t index = 0; index < BLOCKS; index++)
        blocks[index] = memset(allocate(index * 10), 1, index * 10);
    for (size_t index = 0; index < BLOCKS; index++)
        release(blocks[index]);
    return NULL;
}

static void many_at_once(void)
{
    for (int number = 0; number < PLUGINS; number++) {
        in_thread(use, open_plugin(number));
        use(open_plugin(number));
    }
    CHECK(statm_bytes(DATA_AND_STACK) < 60 * MIB);
}

static void *use_while_cancelled(void *plugin)
{
    pthread_cancel(pthread_self());
    return use(plugin);
}

/* The second heap has to look for a place of its own. */
static void malloc_is_no_cancellation_point(void)
{
    void *result;
    pthread_t thread;
    use(open_plugin(0));
    CHECK(pthread_create(&thread, NULL, use_while_cancelled, open_plugin(1)) == 0);
    CHECK(pthread_join(thread, &result) == 0 && result != PTHREAD_CANCELED);
}

static void *use_and_close(void *kept)
{
    void *plugin = open_plugin(0);
    use(plugin);
    if (kept)
        *(char **)kept = strcpy(((void *(*)(size_t))dlsym(plugin, "heapsmith_malloc"))(9), "kept");
    CHECK(dlclose(plugin) == 0 && !dlopen("./0.so", RTLD_NOW | RTLD_NOLOAD));
    return NULL;
}

/* More often than a process has keys. */
static void closing_leaves_only_live_blocks(void)
{
    char *kept;
    in_thread(use_and_close, &kept);
    size_t start = statm_bytes(ADDRESS_SPACE);
    for (int round = 0; round < 400; round++)
        in_thread(use_and_close, NULL);
    CHECK(statm_bytes(ADDRESS_SPACE) < start + MIB && strcmp(kept, "kept") == 0);
    CHECK(pthread_key_create(&(pthread_key_t){0}, NULL) == 0);
}

static pthread_barrier_t used;

static void *use_and_end(void *plugin)
{
    use(plugin);
    pthread_barrier_wait(&used);
    return NULL;
}

static void closed_while_threads_end(void)
{
    /* Gaps among the keys. */
    for (pthread_key_t key = 0, count = 0; count < 20; count++)
        CHECK(pthread_key_create(&key, NULL) == 0);
    for (pthread_key_t key = 5; key < 15; key += 2)
        pthread_key_delete(key);
    pthread_barrier_init(&used, NULL, THREADS + 1);
    for (int round = 0; round < 200; round++) {
        void *plugin = open_plugin(0);
        pthread_t threads[THREADS];
        for (int index = 0; index < THREADS; index++)
            CHECK(pthread_create(&threads[index], NULL, use_and_end, plugin) == 0);
        pthread_barrier_wait(&used);
        dlclose(plugin);
        for (int index = 0; index < THREADS; index++)
            pthread_join(threads[index], NULL);
    }
}

static void *_Atomic open_now;

static void *serve(void *unused)
{
    for (;;) {
        pthread_barrier_wait(&used);
        use(open_now);
        pthread_barrier_wait(&used);
    }
    return unused;
}

static void closed_while_threads_go_on(void)
{
    pthread_barrier_init(&used, NULL, THREADS + 1);
    for (int index = 0; index < THREADS; index++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, serve, NULL) == 0);
    size_t start = resident_bytes();
    for (int round = 0; round < 100; round++) {
        open_now = open_plugin(0);
        pthread_barrier_wait(&used);
        pthread_barrier_wait(&used);
        dlclose(open_now);
    }
    CHECK(resident_bytes() < start + MIB);
}

static void *(*_Atomic allocate_now)(size_t);
static void (*_Atomic release_now)(void *);

static void *allocate_for_ever(void *unused)
{
    for (long calls = 0;; calls++) {
        long *volatile block = allocate_now(16 + calls % 200);
        *block = calls;
        CHECK(*(volatile long *)block == calls);
        release_now(block);
        if (calls == 1000)
            pthread_barrier_wait(&used);
    }
    return unused;
}

static void exit_while_threads_allocate(void)
{
    for (int round = 0; round < 20; round++) {
        int status;
        if (fork() == 0) {
            allocate_now = (void *(*)(size_t))dlsym(open_plugin(0), "heapsmith_malloc");
            release_now = (void (*)(void *))dlsym(open_plugin(0), "heapsmith_free");
            pthread_barrier_init(&used, NULL, 2);
            CHECK(pthread_create(&(pthread_t){0}, NULL, allocate_for_ever, NULL) == 0);
            pthread_barrier_wait(&used);
            exit(0);
        }
        CHECK(wait(&status) > 0 && status == 0);
    }
}

static void ended_threads_leave_nothing(void)
{
    void *plugin = open_plugin(0);
    in_thread(use, plugin);
    size_t start = resident_bytes();
    for (int round = 0; round < 300; round++)
        in_thread(use, plugin);
    CHECK(resident_bytes() < start + MIB);
}

int main(void)
{
    RUN_EACH(many_at_once, malloc_is_no_cancellation_point, closing_leaves_only_live_blocks,
             closed_while_threads_end, closed_while_threads_go_on, exit_while_threads_allocate,
             ended_threads_leave_nothing);
}
