#pragma once
#define __PAGE_SIZE 4096ul
