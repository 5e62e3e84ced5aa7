/* What has a path, or a name from the kernel: libraries, other files and shared memory. */
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "base/units.h"
#include "classify/modules.h"
#include "classify/table.h"

static const char *const kernel_code[] = {"[vdso]",    "[vvar",     "[vsyscall]",
                                          "[vectors]", "[sigpage]", "[uprobes]"};

/* Files of the kernel's own, which are on no mount that a process can see. */
static const char *const kernel_shared[] = {"/memfd:", "/SYSV", "[anon_shmem:", "/secretmem"};

/* For when the mounts are not known. */
static const char *const usual_tmpfs[] = {"/dev/shm/", "/run/"};

static bool starts_with_any(const char *name, const char *const prefixes[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (mr_text_starts_with(name, prefixes[i]))
            return true;
    }
    return false;
}

static void claim_mapping(struct mr_scene *scene, const struct mr_mapping *mapping,
                          enum mr_category category, enum mr_evidence evidence, const char *label)
{
    mr_scene_claim(scene, mr_mapping_span(mapping), category, evidence, label);
}

static void claim_module(struct mr_scene *scene, const struct mr_module *module)
{
    const struct mr_mapping *const end = scene->space->items + scene->space->count;
    const char *path = module->first->name;
    struct mr_span bss = module->span;

    for (const struct mr_mapping *at = module->first; at < end && at->start < bss.end; at++) {
        if (mr_module_owns(module, at)) {
            claim_mapping(scene, at, MR_LIBRARIES, MR_EVIDENCE_NAME, path);
            bss.start = at->end;
        } else if (mr_mapping_is_anonymous(at) && (at->flags & MR_MAP_EXEC)) {
            /* Code that was copied into huge pages. */
            claim_mapping(scene, at, MR_LIBRARIES, MR_EVIDENCE_HEADER, path);
        }
    }
    mr_scene_claim(scene, bss, MR_LIBRARIES, MR_EVIDENCE_HEADER, path);
}

/* A shared object with nothing but data, such as ICU's, is not among the modules. */
static bool is_shared_object(const struct mr_mapping *mapping)
{
    const char *name = mr_text_base_name(mapping->name);

    return !(mapping->flags & MR_MAP_SHARED) &&
           (mr_text_ends_with(name, ".so") || strstr(name, ".so."));
}

static bool is_shared_memory(const struct mr_scene *scene, const struct mr_mapping *mapping)
{
    if (starts_with_any(mapping->name, kernel_shared, MR_COUNT_OF(kernel_shared)))
        return true;
    if (mapping->name[0] == '\0')
        return mapping->flags & MR_MAP_SHARED;
    if (mapping->name[0] != '/' || (mapping->flags & MR_MAP_DEVICE))
        return false;
    if (scene->view)
        return scene->view->is_tmpfs(scene->view->context, mapping->device);
    return starts_with_any(mapping->name, usual_tmpfs, MR_COUNT_OF(usual_tmpfs));
}

/* Anonymous memory to which the kernel gives a path. */
static bool is_anonymous_with_path(const struct mr_mapping *mapping)
{
    return strcmp(mapping->name, "/dev/zero") == 0 || strcmp(mapping->name, "/anon_hugepage") == 0;
}

static enum mr_category category_of(const struct mr_scene *scene, const struct mr_mapping *mapping)
{
    if (mr_mapping_is_anonymous(mapping))
        return MR_UNKNOWN;
    if (is_anonymous_with_path(mapping))
        return mapping->flags & MR_MAP_SHARED ? MR_SHARED_MEMORY : MR_UNKNOWN;
    if (starts_with_any(mapping->name, kernel_code, MR_COUNT_OF(kernel_code)) ||
        (mr_mapping_is_file(mapping) && is_shared_object(mapping)))
        return MR_LIBRARIES;
    if (is_shared_memory(scene, mapping))
        return MR_SHARED_MEMORY;
    return mapping->inode != 0 || mapping->name[0] == '/' ? MR_MAPPED_FILES : MR_UNKNOWN;
}

static void claim_by_name(struct mr_scene *scene, void *state)
{
    (void)state;
    MR_FOR_EACH(module, scene->modules)
        claim_module(scene, module);
    mr_scene_settle(scene);

    MR_FOR_EACH(mapping, scene->space) {
        struct mr_span gap;

        if (!mr_scene_next_gap(scene, mr_mapping_span(mapping), &gap))
            continue;
        enum mr_category category = category_of(scene, mapping);
        if (category != MR_UNKNOWN)
            claim_mapping(scene, mapping, category, MR_EVIDENCE_NAME, mapping->name);
    }
}

/* The executable lies below the break, where nothing else is mapped that could merge with it. */
static bool is_below_break(const struct mr_space *space, const struct mr_mapping *mapping)
{
    return mapping + 1 < space->items + space->count && strcmp(mapping[1].name, "[heap]") == 0;
}

/* Anonymous memory after the module that is larger has probably merged with something else. */
static uint64_t likely_bss_max(const struct mr_module *module)
{
    const uint64_t share = (module->span.end - module->span.start) / 8;

    if (share < 64 * MR_KIB)
        return 64 * MR_KIB;
    return MR_MIN(share, MR_MIB);
}

/* Without a module's headers, its bss is the anonymous mapping that touches its data. */
static void claim_likely_bss(struct mr_scene *scene)
{
    MR_FOR_EACH(module, scene->modules) {
        const struct mr_mapping *next =
            module->measured ? NULL : mr_space_find(scene->space, module->span.end);

        if (next && next->name[0] == '\0' && mr_mapping_is_anonymous(next) &&
            (next->flags & next[-1].flags & MR_MAP_WRITE) &&
            (next->end - next->start <= likely_bss_max(module) ||
             is_below_break(scene->space, next)))
            claim_mapping(scene, next, MR_LIBRARIES, MR_EVIDENCE_SHAPE, module->first->name);
    }
}

/*
 * pmap -x does not name [heap]. The kernel starts it up to 1 GiB above the program, which is the
 * lowest module, and maps nothing else near it.
 */
static void claim_likely_heap(struct mr_scene *scene)
{
    const struct mr_space *space = scene->space;

    if (scene->modules->count == 0 || !(space->items->flags & MR_MAP_FROM_PMAP))
        return;
    uint64_t end = scene->modules->items->span.end;
    size_t i = mr_space_seek(space, end);

    if (i < space->count && space->items[i].start == end)
        end = space->items[i++].end; /* its bss */
    if (i + 1 >= space->count)
        return;
    const struct mr_mapping *heap = &space->items[i];

    if (heap->name[0] == '\0' && (heap->flags & MR_MAP_OF_HEADER) == (MR_MAP_READ | MR_MAP_WRITE) &&
        heap->start - end <= MR_GIB && heap[1].start - heap->end > MR_GIB)
        claim_mapping(scene, heap, MR_MALLOC_ARENAS, MR_EVIDENCE_SHAPE, "[heap]");
}

static void claim_by_shape(struct mr_scene *scene, void *state)
{
    (void)state;
    claim_likely_bss(scene);
    claim_likely_heap(scene);
}

const struct mr_classifier mr_files_classifier = {
    .name = "files",
    .passes = {[MR_PASS_STRUCTURES] = claim_by_name, [MR_PASS_SHAPE] = claim_by_shape},
};
