#pragma once

#define uk_pcpuvar_current_get(name) 1
