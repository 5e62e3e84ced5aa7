#include "classify/hotspot/flags.h"

#include <string.h>

#include "base/macros.h"

#define MAX_FLAGS 8192 /* a debug build has about 2,000 */

void mr_vm_flags_read(struct mr_hotspot_flags *flags, struct mr_chain walk)
{
    struct mr_hotspot_flags found = {.known = true};
    struct {
        const char *name;
        bool *value;
    } wanted[] = {
        {"DisableAttachMechanism", &found.attach_disabled},
        {"ReduceSignalUsage", &found.reduced_signals},
    };
    const uint64_t first = mr_chain_word(&walk, 0, MR_VM_FLAGS);
    const uint64_t count = mr_chain_word(&walk, 0, MR_VM_FLAG_COUNT);
    const uint64_t stride = mr_chain_address(&walk, 0, MR_VM_SIZE_OF_FLAG);
    size_t missing = MR_COUNT_OF(wanted);

    found.version = mr_chain_int(&walk, 0, MR_VM_MAJOR_VERSION);
    for (uint64_t i = 0; i < MR_MIN(count, MAX_FLAGS) && missing > 0 && !walk.failed; i++) {
        const uint64_t flag = first + i * stride;
        char name[32];

        if (!mr_scene_read_string(walk.scene, mr_chain_word(&walk, flag, MR_VM_FLAG_NAME), name,
                                  sizeof(name)))
            continue;
        for (size_t w = 0; w < MR_COUNT_OF(wanted); w++) {
            uint8_t value;

            if (!wanted[w].value || strcmp(name, wanted[w].name) != 0)
                continue;
            mr_chain_read(&walk, mr_chain_word(&walk, flag, MR_VM_FLAG_VALUE), &value, 1);
            *wanted[w].value = value != 0;
            wanted[w].value = NULL;
            missing--;
        }
    }
    if (missing == 0 && !walk.failed)
        *flags = found;
}
