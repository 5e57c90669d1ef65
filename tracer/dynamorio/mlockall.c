#include "mlockall.h"

#include "../c/system/locking.h"

#include <dr_api.h>
#include <drmgr.h>
#include <errno.h>
#include <sys/syscall.h>

INTERNAL bool belongs_to_dynamorio(uintptr_t address)
{
    return dr_memory_is_dr_internal((const byte *)address) ||
           dr_memory_is_in_client((const byte *)address);
}

static bool is_mlockall(void *context, int number)
{
    (void)context;
    return number == SYS_mlockall;
}

/* Returns whether the kernel should still get the call. */
static bool replace_mlockall(void *context, int number)
{
    if (number != SYS_mlockall)
        return true;
    int flags = (int)dr_syscall_get_param(context, 0);
    dr_syscall_set_result(context, (reg_t)(lock_program_memory(flags) == 0 ? 0 : -errno));
    return false;
}

INTERNAL void watch_mlockall(void)
{
    dr_register_filter_syscall_event(is_mlockall);
    drmgr_register_pre_syscall_event(replace_mlockall);
}
