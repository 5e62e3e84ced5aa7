/*
 * Makes the heap null, and not 0, for a runtime whose heap no other classifier has found. Ruby's
 * and .NET's heaps are never read, and Go's is not recognised in every version.
 */
#include "base/text.h"
#include "classify/target/read.h"

/* Where Go asks for its first arena, until 1.26 made the address random. */
#define GO_HEAP_X86_64 UINT64_C(0xc000000000)
#define GO_HEAP_ARM64 UINT64_C(0x4000000000)

struct state {
    bool has_read_program, is_go_program;
};

static bool has_ruby(const struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(module, &ctx->modules) {
        const char *name = module->name;

        /* ruby, ruby3.1, libruby.so.3.4, libruby-3.1.so.3.1 */
        if (mr_text_starts_with(name, "libruby.") || mr_text_starts_with(name, "libruby-") ||
            (mr_text_starts_with(name, "ruby") && !name[4 + strspn(name + 4, "0123456789.")]))
            return true;
    }
    return false;
}

/* A single-file program has the runtime linked in, but maps its compiled code in the same way. */
static bool has_dotnet(const struct mr_classify_ctx *ctx)
{
    MR_FOR_EACH(mapping, ctx->space) {
        if (strcmp(mapping->name, "/memfd:doublemapper") == 0)
            return true;
    }
    return mr_find_module(ctx, "libcoreclr.so") != NULL;
}

/* Go's linker puts a note with the build id in the program's first page. Stripping keeps it. */
static bool has_go_note(struct mr_classify_ctx *ctx, const struct mr_module *program)
{
    static const struct {
        uint32_t type;
        char name[4];
    } note = {4, "Go"};
    const int fd = mr_module_fd(ctx, program);
    char page[4096];
    const ssize_t length = fd < 0 ? -1 : pread(fd, page, sizeof(page), 0);

    return length > 0 && memmem(page, (size_t)length, &note, sizeof(note));
}

static bool starts_anonymous_mapping(const struct mr_classify_ctx *ctx, uint64_t address)
{
    const struct mr_mapping *mapping = mr_space_find(ctx->space, address);

    return mapping && mapping->start == address && mr_mapping_is_anonymous(mapping);
}

static bool has_go(struct mr_classify_ctx *ctx, struct state *state)
{
    if (!state->has_read_program && ctx->target && ctx->modules.count > 0) {
        state->has_read_program = true;
        state->is_go_program = has_go_note(ctx, ctx->modules.items);
    }
    return state->is_go_program || starts_anonymous_mapping(ctx, GO_HEAP_X86_64) ||
           (!ctx->readable && starts_anonymous_mapping(ctx, GO_HEAP_ARM64));
}

static void mark_unrecognised(struct mr_classify_ctx *ctx, void *state)
{
    const unsigned heap = MR_CATEGORY_BIT(MR_HEAP);
    const unsigned missing = mr_missing_categories(ctx, heap | MR_CATEGORY_BIT(MR_GC_DATA) |
                                                            MR_CATEGORY_BIT(MR_RUNTIME_OTHER));

    if (!(missing & heap))
        return;
    if (has_ruby(ctx))
        mr_mark_unrecognised(ctx, heap, "ruby_unrecognised",
                             "memrecorder does not read Ruby's heap. GC.stat in the program "
                             "gives its size. " MR_NAME_IT_WITH_RULES);
    else if (has_dotnet(ctx))
        mr_mark_unrecognised(ctx, heap, "dotnet_unrecognised",
                             "memrecorder does not read .NET's heap. dotnet-counters gives "
                             "its size. " MR_NAME_IT_WITH_RULES);
    else if (has_go(ctx, state) && mr_has_unexplained_memory(ctx, 0))
        mr_mark_unrecognised(ctx, missing, "go_unrecognised",
                             "this is a Go program, but its index of arenas was not %s",
                             ctx->readable ? "found. " MR_NAME_IT_WITH_RULES
                                           : "read. " MR_READ_IT_LIVE);
}

const struct mr_classifier mr_unread_heaps_classifier = {
    .state_size = sizeof(struct state),
    .passes = {[MR_PASS_SUMMARY] = mark_unrecognised},
};
