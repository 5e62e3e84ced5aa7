#include "classify/openj9/segment.h"

bool mr_j9_describe_segment(enum mr_j9_list list, uint64_t type, struct mr_area *area)
{
    /* The first row that fits. */
    static const struct {
        enum mr_j9_list list;
        uint32_t bits;
        enum mr_category category;
        const char *label;
    } kinds[] = {
        {MR_J9_INTERNAL, MR_J9_JIT_PERSISTENT, MR_JIT_DATA, "persistent"},
        {MR_J9_INTERNAL, MR_J9_JIT_SCRATCH, MR_JIT_DATA, "scratch"},
        {MR_J9_INTERNAL, MR_J9_ALLOCATED, MR_RUNTIME_OTHER, "internal segments"},
        {MR_J9_CLASSES, MR_J9_ALLOCATED | MR_J9_RAM_CLASS, MR_CLASS_SEGMENTS, "RAM classes"},
        {MR_J9_CLASSES, MR_J9_ALLOCATED | MR_J9_ROM_CLASS, MR_CLASS_SEGMENTS, "ROM classes"},
        {MR_J9_CLASSES, MR_J9_ALLOCATED, MR_CLASS_SEGMENTS, "unloaded classes"},
        {MR_J9_CODE_CACHE, 0, MR_CODE_CACHE, "compiled code"},
        {MR_J9_DATA_CACHE, 0, MR_JIT_DATA, "data cache"},
    };

    for (size_t i = 0; i < MR_COUNT_OF(kinds); i++) {
        if (kinds[i].list == list && (type & kinds[i].bits) == kinds[i].bits) {
            area->category = kinds[i].category;
            area->label = kinds[i].label;
            return true;
        }
    }
    return false;
}

const struct mr_module *mr_j9_find_vm_library(const struct mr_scene *scene)
{
    return mr_scene_find_module(scene, "libj9vm2");
}
