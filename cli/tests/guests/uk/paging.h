/* From Unikraft 0.21 on. The double's memory is mapped one to one. */
#pragma once
typedef unsigned long __vaddr_t;
#define uk_paging_virt_to_phys(address) (address)
