/*
 * A library to load late. It is linked to the driver, and binds each entry point at its first use.
 */
#include "tests/sim/driver.h"

/* The thread must have a current context. Gives the driver's result. */
int plugin_launch(struct sim_kernel *kernel, struct sim_stream *stream, int count);

int plugin_launch(struct sim_kernel *kernel, struct sim_stream *stream, int count)
{
    const __u32 *grid = kernel->geometry.grid, *block = kernel->geometry.block;
    void *arguments[] = {&kernel};
    int result = SIM_OK;

    while (count-- > 0 && !result)
        result =
            cuLaunchKernel(sim_kernel_handle(kernel), grid[0], grid[1], grid[2], block[0], block[1],
                           block[2], kernel->geometry.shared_bytes, stream, arguments, NULL);
    return result;
}
