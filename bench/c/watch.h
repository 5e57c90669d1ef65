/* Watches one run for anything by which two copies of the program could get in each other's way.
 *
 * A filter passes the system calls that concern only the process itself, or a file that is open
 * already. Every other waits for a thread of the meter, which takes note of it and lets it go on. So the
 * run does just what it would have done. This is no sandbox. */
#pragma once
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/un.h>
#include <unistd.h>

#ifndef SYS_faccessat2
#define SYS_faccessat2 439
#endif
#ifndef SYS_close_range
#define SYS_close_range 436
#endif

/* clang-format off */
static const int private_calls[] = {
    SYS_read, SYS_pread64, SYS_readv, SYS_preadv, SYS_write, SYS_writev, SYS_pwrite64, SYS_lseek,
    SYS_close, SYS_dup, SYS_dup3, SYS_pipe2, SYS_fcntl, SYS_ioctl, SYS_sendfile, SYS_splice,
    SYS_copy_file_range, SYS_fadvise64, SYS_ftruncate, SYS_fsync, SYS_fdatasync, SYS_fstat,
    SYS_newfstatat, SYS_statx, SYS_statfs, SYS_fstatfs, SYS_faccessat, SYS_readlinkat,
    SYS_getdents64, SYS_getcwd, SYS_chdir, SYS_fchdir, SYS_umask, SYS_getxattr, SYS_lgetxattr,
    SYS_fgetxattr, SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_mincore,
    SYS_msync, SYS_brk, SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy, SYS_membarrier,
    SYS_memfd_create, SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_rt_sigsuspend,
    SYS_rt_sigtimedwait, SYS_sigaltstack, SYS_tgkill, SYS_restart_syscall, SYS_execve, SYS_exit,
    SYS_exit_group, SYS_wait4, SYS_waitid, SYS_futex, SYS_set_tid_address, SYS_set_robust_list,
    SYS_rseq, SYS_prctl, SYS_sched_yield, SYS_sched_getaffinity, SYS_sched_setaffinity,
    SYS_sched_getparam, SYS_sched_getscheduler, SYS_sched_get_priority_max,
    SYS_sched_get_priority_min, SYS_getpriority, SYS_getcpu, SYS_getpid, SYS_getppid, SYS_gettid,
    SYS_getpgid, SYS_getsid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getresuid,
    SYS_getresgid, SYS_getgroups, SYS_capget, SYS_uname, SYS_sysinfo, SYS_times, SYS_getrusage,
    SYS_getrlimit, SYS_prlimit64, SYS_getrandom, SYS_clock_gettime, SYS_clock_getres,
    SYS_gettimeofday, SYS_nanosleep, SYS_clock_nanosleep, SYS_setitimer, SYS_timer_create,
    SYS_timer_settime, SYS_timer_delete, SYS_ppoll, SYS_pselect6, SYS_eventfd2, SYS_epoll_create1,
    SYS_epoll_ctl, SYS_epoll_pwait, SYS_socket, SYS_socketpair, SYS_getpeername, SYS_getsockname,
    SYS_faccessat2, SYS_close_range,
#ifdef __x86_64__
    SYS_access, SYS_stat, SYS_lstat, SYS_readlink, SYS_getdents, SYS_dup2, SYS_pipe, SYS_poll,
    SYS_select, SYS_epoll_wait, SYS_alarm, SYS_time, SYS_getpgrp, SYS_arch_prctl, SYS_fork,
    SYS_vfork,
#endif
};
/* clang-format on */

/* The call numbers above are those of one kind of program. Any other kind counts as sharing. */
#ifdef __x86_64__
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#else
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#endif

static struct {
    _Atomic bool shares;       /* it writes a file, or uses a socket or the like */
    _Atomic bool leaves_group; /* so a signal to its process group would miss a part of it */
    _Atomic bool has_threads;
} watched;

static int listener;
static sem_t has_listener;

/* Leaves zeroes where it cannot. */
static inline void read_from(pid_t process, uint64_t address, void *copy, size_t bytes)
{
    memset(copy, 0, bytes);
    process_vm_readv(process, &(struct iovec){copy, bytes}, 1,
                     &(struct iovec){(void *)(uintptr_t)address, bytes}, 1, 0);
}

/* Shells and the C library open or try these all the time. */
static inline bool names_nothing_shared(pid_t process, uint64_t path)
{
    static const char *const harmless[] = {"/dev/null", "/dev/tty", "/dev/stdout", "/dev/stderr",
                                           "/var/run/nscd/socket"};
    for (size_t index = 0; index < sizeof harmless / sizeof *harmless; index++) {
        char text[32];
        read_from(process, path, text, strlen(harmless[index]) + 1);
        if (strcmp(text, harmless[index]) == 0)
            return true;
    }
    return false;
}

static inline void take_note(pid_t process, const struct seccomp_data *call)
{
    uint64_t flags = call->args[0];
    switch (call->arch == OWN_ARCHITECTURE ? call->nr : -1) {
    case SYS_clone3:
        read_from(process, call->args[0], &flags, sizeof flags);
        /* fall through */
    case SYS_clone:
        watched.has_threads |= (flags & CLONE_THREAD) != 0;
        break;
    case SYS_setpgid:
    case SYS_setsid:
        watched.leaves_group = true;
        break;
    case SYS_openat:
        watched.shares |= !names_nothing_shared(process, call->args[1]);
        break;
    case SYS_connect:
        watched.shares |=
            !names_nothing_shared(process, call->args[1] + offsetof(struct sockaddr_un, sun_path));
        break;
    default:
        watched.shares = true;
    }
}

static inline void *watch(void *unused)
{
    while (sem_wait(&has_listener) != 0)
        continue;
    while (listener >= 0) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) != 0)
            continue;
        take_note((pid_t)call.pid, &call.data);
        struct seccomp_notif_resp go_on = {call.id, 0, 0, SECCOMP_USER_NOTIF_FLAG_CONTINUE};
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &go_on);
    }
    return unused;
}

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define PASS BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)
#define HOLD BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF)
#define UNLESS_EQUAL_SKIP(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)

/* For the calling thread and all that it starts, once `watch` runs on another. It takes Linux 5.5, so
 * the filter also asks for a flag of 5.7. Returns whether it could. */
static inline bool start_watching(void)
{
    enum { COUNT = sizeof private_calls / sizeof *private_calls };
    const struct sock_filter head[] = {
        LOAD(arch), BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ARCHITECTURE, 1, 0), HOLD, LOAD(nr)};
    const struct sock_filter tail[] = {
        UNLESS_EQUAL_SKIP(SYS_openat, 3), LOAD(args[2]),
        BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, O_WRONLY | O_RDWR | O_CREAT | O_TRUNC, 1, 0), PASS,
        HOLD};
    struct sock_filter steps[(sizeof head + sizeof tail) / sizeof *head + 2 * COUNT], *next = steps;
    next = mempcpy(next, head, sizeof head);
    for (size_t index = 0; index < COUNT; index++) {
        const struct sock_filter test[] = {UNLESS_EQUAL_SKIP(private_calls[index], 1), PASS};
        next = mempcpy(next, test, sizeof test);
    }
    memcpy(next, tail, sizeof tail);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    int flags = SECCOMP_FILTER_FLAG_NEW_LISTENER | SECCOMP_FILTER_FLAG_TSYNC_ESRCH;
    listener = (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
                            &(struct sock_fprog){sizeof steps / sizeof *steps, steps});
    sem_post(&has_listener);
    return listener >= 0;
}
