/* make_recording FILE KERNELS NODES: a simulated recording of launches of NODES kernels each. */
#include "collector/recording/file.h"
#include "common/hash.h"
#include "tests/unit/script.h"

int main(int argc, char **argv)
{
    struct recording_file file;
    struct script script;
    uint64_t random = 1;

    if (argc != 4 || recording_create(&file, argv[1]))
        return 2;

    uint64_t kernels = strtoull(argv[2], NULL, 10), nodes = strtoull(argv[3], NULL, 10);
    script_start(&script, recording_append, &file);
    for (uint32_t id = 0; id * nodes < kernels; id++) {
        uint32_t site = (uint32_t)(random_next(&random) % (nodes > 1 ? 30 : 2000));
        script_launch(&script, id, script_site(&script, site, site % 300, nodes > 1 ? site + 1 : 0),
                      10, nodes > 1);
        for (uint32_t node = 0; node < nodes; node++)
            join_kernel(
                &script.join, &script.process, id,
                script_kernel(&script, (site + node) % 300, 1000 + random_next(&random) % 100000),
                0);
        join_sweep(&script.join, &script.process, 3600 * NS_PER_S);
    }
    script_finish(&script);
    return recording_close(&file) ? 1 : 0;
}
