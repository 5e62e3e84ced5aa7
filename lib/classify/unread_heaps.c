/*
 * Runtimes whose heap no other classifier found: Ruby's and .NET's are never read, and Go's is not
 * in every version. Their heap is null and not 0.
 */
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "classify/table.h"

/* Where Go asks for its first arena, until 1.26 made the address random. */
#define GO_HEAP_X86_64 UINT64_C(0xc000000000)
#define GO_HEAP_ARM64 UINT64_C(0x4000000000)

struct state {
    bool has_read_program, is_go_program;
};

static bool has_ruby(const struct mr_scene *scene)
{
    MR_FOR_EACH(module, scene->modules) {
        const char *name = module->name;

        /* ruby, ruby3.1, libruby.so.3.4, libruby-3.1.so.3.1 */
        if (mr_text_starts_with(name, "libruby.") || mr_text_starts_with(name, "libruby-") ||
            (mr_text_starts_with(name, "ruby") && !name[4 + strspn(name + 4, "0123456789.")]))
            return true;
    }
    return false;
}

/* A single-file program has the runtime linked in, but maps its compiled code in the same way. */
static bool has_dotnet(const struct mr_scene *scene)
{
    MR_FOR_EACH(mapping, scene->space) {
        if (strcmp(mapping->name, "/memfd:doublemapper") == 0)
            return true;
    }
    return mr_scene_find_module(scene, "libcoreclr.so") != NULL;
}

/* Go's linker puts a note with the build id in the program's first page. Stripping keeps it. */
static bool has_go_note(const struct mr_scene *scene, const struct mr_module *program)
{
    static const struct {
        uint32_t type;
        char name[4];
    } note = {4, "Go"};
    MR_CLEANUP(mr_closep) int fd = scene->view->open_mapped(scene->view->context, program->first);
    char page[4096];
    const ssize_t length = fd < 0 ? -1 : pread(fd, page, sizeof(page), 0);

    return length > 0 && memmem(page, (size_t)length, &note, sizeof(note));
}

static bool starts_anonymous_mapping(const struct mr_scene *scene, uint64_t address)
{
    const struct mr_mapping *mapping = mr_space_find(scene->space, address);

    return mapping && mapping->start == address && mr_mapping_is_anonymous(mapping);
}

static bool has_go(const struct mr_scene *scene, struct state *state)
{
    /* The lowest module is the program. */
    if (!state->has_read_program && scene->view && scene->modules->count > 0) {
        state->has_read_program = true;
        state->is_go_program = has_go_note(scene, scene->modules->items);
    }
    return state->is_go_program || starts_anonymous_mapping(scene, GO_HEAP_X86_64) ||
           (!scene->readable && starts_anonymous_mapping(scene, GO_HEAP_ARM64));
}

static void mark_unrecognised(struct mr_scene *scene, void *state)
{
    const unsigned heap = MR_CATEGORY_BIT(MR_HEAP);
    const unsigned missing = ~mr_scene_claimed_categories(scene);

    if (!(missing & heap))
        return;
    if (has_ruby(scene))
        mr_scene_mark_unrecognised(scene, heap, "ruby_unrecognised",
                                   "memrecorder does not read Ruby's heap. GC.stat in the program "
                                   "gives its size. " MR_NAME_IT_WITH_RULES);
    else if (has_dotnet(scene))
        mr_scene_mark_unrecognised(scene, heap, "dotnet_unrecognised",
                                   "memrecorder does not read .NET's heap. dotnet-counters gives "
                                   "its size. " MR_NAME_IT_WITH_RULES);
    else if (has_go(scene, state) && mr_scene_has_unexplained_memory(scene, 0))
        mr_scene_mark_unrecognised(
            scene,
            missing & (heap | MR_CATEGORY_BIT(MR_GC_DATA) | MR_CATEGORY_BIT(MR_RUNTIME_OTHER)),
            "go_unrecognised", "this is a Go program, but its index of arenas was not %s",
            scene->readable ? "found. " MR_NAME_IT_WITH_RULES : "read. " MR_READ_IT_LIVE);
}

const struct mr_classifier mr_unread_heaps_classifier = {
    .name = "unread heaps",
    .state_size = sizeof(struct state),
    .passes = {[MR_PASS_SUMS] = mark_unrecognised},
};
