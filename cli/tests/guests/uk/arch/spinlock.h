/* On one core, a lock that is taken twice would spin for ever. This one stops the guest. */
#pragma once

typedef int __spinlock;
#define UKARCH_SPINLOCK_INITIALIZER() 0
#define ukarch_spin_lock(lock) ((*(lock))++ ? __builtin_trap() : (void)0)
#define ukarch_spin_unlock(lock) (--*(lock) ? __builtin_trap() : (void)0)
