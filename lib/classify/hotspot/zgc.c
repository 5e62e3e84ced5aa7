#include "classify/hotspot/zgc.h"

#include <sys/stat.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"

/* A memfd; with -XX:AllocateHeapAt, or without memfd_create, a deleted "java_heap.PID". */
static bool is_heap(const struct mr_mapping *mapping)
{
    return (mapping->flags & MR_MAP_SHARED) && (mapping->flags & MR_MAP_DELETED) &&
           (mr_text_starts_with(mapping->name, "/memfd:java_heap") ||
            mr_text_starts_with(mr_text_base_name(mapping->name), "java_heap."));
}

/* ZGC allocates the file's pages when it commits them, so they take RAM before RSS shows them. */
static uint64_t size_of_file(const struct mr_scene *scene, const struct mr_mapping *mapping)
{
    MR_CLEANUP(mr_closep)
    int fd = scene->view ? scene->view->open_mapped(scene->view->context, mapping) : -1;
    struct stat status;

    return fd >= 0 && fstat(fd, &status) == 0 ? (uint64_t)status.st_blocks * 512 : MR_ABSENT;
}

bool mr_vm_claim_z_heap(struct mr_scene *scene)
{
    const struct mr_mapping *first = NULL;
    struct mr_usage usage = {0};

    MR_FOR_EACH(mapping, scene->space) {
        if (!is_heap(mapping))
            continue;
        first = first ? first : mapping;
        mr_usage_add(&usage, &(struct mr_usage){.rss = mapping->rss, .pss = mapping->pss});
        mr_scene_claim(scene, mr_mapping_span(mapping), MR_HEAP, MR_EVIDENCE_NAME,
                       "Java heap (ZGC)");
    }
    if (!first)
        return false;

    mr_gauges_add(&scene->layout->gauges, "heap_real", MR_HEAP, size_of_file(scene, first));
    if (usage.pss != MR_ABSENT && usage.rss > usage.pss + usage.pss / 100)
        mr_warnings_add(&scene->layout->warnings, "zgc_multi_mapped",
                        "ZGC maps the same heap pages several times, so RSS overstates the heap: "
                        "%s where there are %s. Use pss, or the counter heap_real",
                        mr_units_size(usage.rss).text, mr_units_size(usage.pss).text);
    return true;
}
