/*
 * .NET's compiled code and its loader heaps, which hold types and stubs. Both are in one memfd, so
 * that no page need be writable and executable at once: the runtime writes code through a second
 * mapping of the same pages. RSS counts such a page twice, and PSS once.
 */
#include "classify/target/read.h"

static bool is_double_mapper(const struct mr_mapping *mapping)
{
    return strcmp(mapping->name, "/memfd:doublemapper") == 0;
}

static struct mr_span offsets_of(const struct mr_mapping *mapping)
{
    return (struct mr_span){mapping->offset, mapping->offset + mr_mapping_bytes(mapping)};
}

/* Lists the parts of the memfd that are mapped as code. Returns false if there is no such memfd. */
static bool list_code(struct mr_classify_ctx *ctx, struct mr_spans *code)
{
    bool found = false;

    MR_FOR_EACH(mapping, ctx->space) {
        if (!is_double_mapper(mapping))
            continue;
        found = true;
        if (mapping->flags & MR_MAP_EXEC)
            ctx->out_of_memory |= MR_APPEND(code, offsets_of(mapping)) < 0;
    }
    mr_spans_merge(code);
    return found;
}

static void claim_mapping(struct mr_classify_ctx *ctx, const struct mr_mapping *mapping,
                          const struct mr_spans *code)
{
    const struct mr_span span = mr_mapping_span(mapping);
    struct mr_span offsets = offsets_of(mapping);

    if ((mapping->flags & MR_MAP_EXEC) || !(mapping->flags & MR_MAP_ACCESS))
        mr_claim(ctx, span, MR_CODE_CACHE, MR_EVIDENCE_NAME, ".NET code");
    else if (mr_spans_hold_first_page(code, ctx->space->page_size, &offsets))
        mr_claim(ctx, span, MR_CODE_CACHE, MR_EVIDENCE_NAME, ".NET code, mapped again");
    else
        mr_claim(ctx, span, MR_CLASS_SEGMENTS, MR_EVIDENCE_NAME, ".NET loader heaps");
}

/* A single-file program has the runtime linked in, so the memfd alone is evidence too. */
static void claim_by_name(struct mr_classify_ctx *ctx, void *state)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans code = {0};

    (void)state;
    if (!list_code(ctx, &code) && !mr_find_module(ctx, "libcoreclr.so"))
        return;
    mr_report_runtime(ctx, MR_RUNTIME_DOTNET);
    MR_FOR_EACH(mapping, ctx->space)
        if (is_double_mapper(mapping))
            claim_mapping(ctx, mapping, &code);
}

/* With DOTNET_EnableWriteXorExecute=0, code is in anonymous memory. */
static void claim_by_shape(struct mr_classify_ctx *ctx, void *state)
{
    (void)state;
    if (ctx->layout->runtime == MR_RUNTIME_DOTNET)
        mr_claim_generated_code(ctx, ".NET code");
}

const struct mr_classifier mr_dotnet_classifier = {
    .passes = {[MR_PASS_TABLES] = claim_by_name, [MR_PASS_SHAPE] = claim_by_shape},
};
