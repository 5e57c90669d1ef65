/* On one core, a lock that is taken twice would spin for ever. This one stops the guest. */
#pragma once

typedef int __spinlock;
#define UKARCH_SPINLOCK_INITIALIZER() 0
#define ukplat_spin_lock_irqsave(lock, flags) \
    ((flags) = 77, (*(lock))++ ? __builtin_trap() : (void)0)
#define ukplat_spin_unlock_irqrestore(lock, flags) \
    (--*(lock) || (flags) != 77 ? __builtin_trap() : (void)0)
#define ukplat_lcpu_idx() 1
