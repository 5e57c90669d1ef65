/* In Unikraft 0.17. The double's memory is mapped one to one. */
#pragma once
#define ukplat_virt_to_phys(address) ((unsigned long)(address))
