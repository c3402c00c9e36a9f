/*
 * Follows the GPU memory that the program allocates, from the driver and from PyTorch's cache, and
 * sends who holds it. It sees nothing while CUPTI is resident, since the front is then gone.
 */
#pragma once

#include "agent/sources/source.h"

extern const struct source_type memory_source;
