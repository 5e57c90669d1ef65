/* Runs a program with a `seccomp` filter that allows everything, or `traced` by this process. The
 * file `pid` gets the program's id. */
#define _GNU_SOURCE
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    pid_t child = count > 2 ? fork() : -1;
    if (child == 0) {
        FILE *id = fopen("pid", "w");
        fprintf(id, "%d\n", getpid());
        fclose(id);
        struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
        if (strcmp(arguments[1], "traced") == 0)
            ptrace(PTRACE_TRACEME);
        else if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
            prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &allow});
        return execv(arguments[2], arguments + 2);
    }
    int status = 1;
    while (waitpid(child, &status, 0) == child && WIFSTOPPED(status))
        ptrace(PTRACE_CONT, child, NULL, NULL);
    return status != 0;
}
