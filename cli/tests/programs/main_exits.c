/* A server whose main thread ends first, so that /proc shows it as a zombie while it runs. */
#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

static void *serve(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    creat("ready", 0600);
    sleep(20);
    return NULL;
}

int main(void)
{
    static pthread_t main_thread, worker;
    main_thread = pthread_self();
    pthread_create(&worker, NULL, serve, &main_thread);
    pthread_exit(NULL);
}
