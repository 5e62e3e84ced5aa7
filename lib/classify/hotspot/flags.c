#include "classify/hotspot/flags.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"

#define MAX_FLAGS 8192 /* a debug build has about 2,000 */

enum {
    DISABLE_ATTACH,
    REDUCE_SIGNALS,
    ALT_TEMP_DIR,
    WANTED_COUNT
};

static const char *const wanted[WANTED_COUNT] = {
    [DISABLE_ATTACH] = "DisableAttachMechanism",
    [REDUCE_SIGNALS] = "ReduceSignalUsage",
    [ALT_TEMP_DIR] = "AltTempDir", /* from JDK 28 */
};

/* Sets the address of the value of each wanted flag that this VM has. */
static void find_values(struct mr_chain *walk, uint64_t values[WANTED_COUNT])
{
    const uint64_t first = mr_chain_word(walk, 0, MR_VM_FLAGS);
    const uint64_t count = mr_chain_word(walk, 0, MR_VM_FLAG_COUNT);
    const uint64_t stride = mr_chain_address(walk, 0, MR_VM_SIZE_OF_FLAG);

    for (uint64_t i = 0; i < MR_MIN(count, MAX_FLAGS) && !walk->failed; i++) {
        const uint64_t flag = first + i * stride;
        char name[32];

        if (!mr_scene_read_string(walk->scene, mr_chain_word(walk, flag, MR_VM_FLAG_NAME), name,
                                  sizeof(name)))
            continue;
        for (size_t w = 0; w < WANTED_COUNT; w++) {
            if (strcmp(name, wanted[w]) == 0)
                values[w] = mr_chain_word(walk, flag, MR_VM_FLAG_VALUE);
        }
    }
}

static bool read_bool(struct mr_chain *walk, uint64_t address)
{
    uint8_t value = 0;

    mr_chain_read(walk, address, &value, sizeof(value));
    return value != 0;
}

/* The VM ignores a path that is not absolute. */
static void read_temp_dir(struct mr_chain *walk, uint64_t address, struct mr_hotspot_flags *flags)
{
    const uint64_t text = address != 0 ? mr_chain_word_at(walk, address) : 0;
    char path[PATH_MAX];

    if (text == 0)
        return;
    if (!mr_scene_read_string(walk->scene, text, path, sizeof(path)))
        walk->failed = true;
    else if (path[0] == '/')
        snprintf(flags->temp_dir, sizeof(flags->temp_dir), "%.*s", (int)sizeof(flags->temp_dir) - 1,
                 path);
}

void mr_vm_flags_read(struct mr_hotspot_flags *flags, struct mr_chain walk)
{
    struct mr_hotspot_flags found = {.known = true};
    uint64_t values[WANTED_COUNT] = {0};

    find_values(&walk, values);
    if (values[DISABLE_ATTACH] == 0 || values[REDUCE_SIGNALS] == 0)
        return;
    found.version = mr_chain_int(&walk, 0, MR_VM_MAJOR_VERSION);
    found.attach_disabled = read_bool(&walk, values[DISABLE_ATTACH]);
    found.reduced_signals = read_bool(&walk, values[REDUCE_SIGNALS]);
    read_temp_dir(&walk, values[ALT_TEMP_DIR], &found);
    if (!walk.failed)
        *flags = found;
}
