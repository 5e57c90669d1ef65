/* A server on the Unix socket `socket`, which first takes the steps in its argument: `f` forks and
 * lets the parent end, `s` starts a session. For each client it makes 100 blocks of 7001 bytes.
 * With a `c` among the steps, it then crashes. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    struct sockaddr_un address = {AF_UNIX, "socket"};
    int own = socket(AF_UNIX, SOCK_STREAM, 0);
    char nothing;
    if (count < 2)
        return connect(own, (struct sockaddr *)&address, sizeof address) || read(own, &nothing, 1);

    for (int block = 0; block < 200; block++)
        free(malloc(50));
    for (const char *step = arguments[1]; *step; step++) {
        if (*step == 'f' && fork() != 0)
            return 0;
        if (*step == 's')
            setsid();
    }
    unlink(address.sun_path);
    if (bind(own, (struct sockaddr *)&address, sizeof address) != 0 || listen(own, 1) != 0)
        return 1;
    alarm(300);
    for (int client; (client = accept(own, NULL, NULL)) >= 0; close(client)) {
        for (int block = 0; block < 100; block++)
            free(malloc(7001));
        if (strchr(arguments[1], 'c'))
            raise(SIGKILL);
    }
    return 1;
}
