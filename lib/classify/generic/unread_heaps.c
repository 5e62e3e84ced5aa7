/* Makes the heap null, and not 0, for a runtime whose heap no other classifier has found. */
#include "classify/target/read.h"

/* Where Go asks for its first arena, until 1.26 made the address random. */
#define GO_HEAP_X86_64 UINT64_C(0xc000000000)
#define GO_HEAP_ARM64 UINT64_C(0x4000000000)

struct state {
    bool has_read_program, is_go_program;
};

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
    const unsigned heap = MR_CATEGORY_BIT(MR_HEAP), tables = MR_CATEGORY_BIT(MR_GC_DATA);
    const unsigned missing =
        mr_missing_categories(ctx, heap | tables | MR_CATEGORY_BIT(MR_RUNTIME_OTHER));
    const char *cause = ctx->readable ? "found. " MR_NAME_IT_WITH_RULES : "read. " MR_READ_IT_LIVE;

    if (ctx->layout->runtime < MR_RUNTIME_GO && has_go(ctx, state))
        mr_report_runtime(ctx, MR_RUNTIME_GO);
    /* A runtime that is starting has no heap yet. An older Ruby has its heap in malloc's memory. */
    if (!(missing & heap) ||
        !(ctx->layout->runtime == MR_RUNTIME_RUBY || mr_has_unexplained_memory(ctx, 0)))
        return;
    if (ctx->layout->runtime == MR_RUNTIME_RUBY)
        mr_mark_unrecognised(ctx, heap, "ruby_unrecognised",
                             "the pages of the heap, as Ruby 3.1 and later map them, were not %s",
                             cause);
    else if (ctx->layout->runtime == MR_RUNTIME_DOTNET)
        mr_mark_unrecognised(ctx, missing & (heap | tables), "dotnet_unrecognised",
                             "the bounds of the heap, as .NET 8 and later keep them, were not %s",
                             cause);
    else if (ctx->layout->runtime == MR_RUNTIME_GO)
        mr_mark_unrecognised(ctx, missing, "go_unrecognised",
                             "this is a Go program, but its index of arenas was not %s", cause);
}

const struct mr_classifier mr_unread_heaps_classifier = {
    .state_size = sizeof(struct state),
    .passes = {[MR_PASS_SUMMARY] = mark_unrecognised},
};
