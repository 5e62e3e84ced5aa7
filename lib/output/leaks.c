#include "output/leaks.h"

#include <inttypes.h>

#include "base/clock.h"
#include "output/document.h"
#include "output/formats/json.h"
#include "output/origin.h"

#define SUSPECTS_MAX 5   /* in text */
#define FIRST_FRAMES 2   /* of a stack, from the blamed one */
#define PROGRAM_FRAMES 5 /* from the program's own */

static const char *const evidence_names[MR_TYPE_EVIDENCE_COUNT] = {
    [MR_TYPE_TEXT] = "text", [MR_TYPE_VTABLE] = "vtable", [MR_TYPE_FUNCTION] = "function"};

/* Bytes that are not printable ASCII become \xNN, so the text is exact and safe anywhere. */
static void put_contents(struct mr_buffer *text, const struct mr_suspect *suspect)
{
    for (size_t i = 0; i < MR_MIN(sizeof(suspect->contents), suspect->size); i++) {
        const unsigned byte = suspect->contents[i];

        mr_buffer_printf(text, byte >= ' ' && byte <= '~' && byte != '\\' ? "%c" : "\\x%02x", byte);
    }
}

static void put_stack(struct mr_document *doc, const struct mr_kept_origin *origin)
{
    const size_t program = mr_origin_program_frame(origin);
    const size_t gap = origin->blamed + FIRST_FRAMES;

    for (size_t i = origin->blamed; i < MR_MIN(origin->depth, program + PROGRAM_FRAMES); i++) {
        const struct mr_frame *frame = &origin->stack[i]->frame;

        if (i > program && mr_is_support_library(frame->library))
            continue;
        if (i < gap || i + 1 >= program || gap + 2 == program)
            mr_doc_unwrapped(doc, "    ", i == program ? MR_INK_BOLD : MR_INK_PLAIN,
                             mr_frame_place(frame).text);
        else if (i == gap)
            mr_doc_unwrapped(doc, "    ", MR_INK_FAINT,
                             mr_count_of(program - 1 - gap, "more frame").text);
        if (strcmp(frame->function, "main") == 0 && i >= program)
            break;
    }
}

static void put_site(struct mr_document *doc, const struct mr_leak_site *site, bool is_first)
{
    mr_doc_indented(doc, MR_INK_PLAIN,
                    mr_phrase("%s; %" PRIu64 " of %s still in use:",
                              !site->is_certain ? "Perhaps from here, where some are freed"
                              : is_first        ? "Allocated here"
                                                : "Also allocated here",
                              site->kept, mr_count_of(site->sampled, "sample").text)
                        .text);
    put_stack(doc, site->origin);
}

static void put_headline(struct mr_document *doc, const struct mr_suspect *suspect)
{
    static const char *const links[MR_TYPE_EVIDENCE_COUNT] = {[MR_TYPE_TEXT] = ", with ",
                                                              [MR_TYPE_VTABLE] = ", of class ",
                                                              [MR_TYPE_FUNCTION] =
                                                                  ", that point to "};
    const struct mr_phrase sizes = suspect->smallest == suspect->largest
                                       ? mr_phrase("blocks of %" PRIu64 " bytes", suspect->size)
                                       : mr_phrase("blocks of %" PRIu64 " to %" PRIu64 " bytes",
                                                   suspect->smallest, suspect->largest);

    mr_style_put(doc->out, &doc->style, MR_INK_BAD, "Suspected leak: ");
    mr_style_put(doc->out, &doc->style, MR_INK_BOLD, sizes.text);
    if (suspect->type_name) {
        mr_buffer_puts(doc->out, links[suspect->evidence]);
        mr_style_put(doc->out, &doc->style, MR_INK_BOLD, suspect->type_name);
    }
    mr_style_end_line(doc->out);
}

static void put_suspect(struct mr_document *doc, const struct mr_leaks *leaks,
                        const struct mr_suspect *suspect)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer contents = {0};

    put_headline(doc, suspect);
    mr_doc_indented(doc, MR_INK_PLAIN,
                    mr_phrase("%s in %s; grows by %s", mr_units_size(suspect->bytes).text,
                              mr_count_of(suspect->blocks, "block").text,
                              mr_amount(MR_UNIT_BYTES_A_SECOND, suspect->rate).text)
                        .text);
    if (leaks->request.contents) {
        put_contents(&contents, suspect);
        mr_doc_unwrapped(doc, "  One begins: ", MR_INK_PLAIN, mr_buffer_text(&contents));
    }
    for (size_t i = 0; i < suspect->site_count; i++)
        put_site(doc, &suspect->sites[i], i == 0);
    mr_buffer_puts(doc->out, "\n");
    doc->out->failed |= contents.failed;
}

static void put_totals(struct mr_document *doc, const struct mr_leaks *leaks)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    if (leaks->suspects.count > SUSPECTS_MAX)
        mr_buffer_printf(&text, "JSON has %zu more. ", leaks->suspects.count - SUSPECTS_MAX);
    mr_buffer_printf(&text, "malloc has %s in %s.", mr_units_size(leaks->bytes).text,
                     mr_count_of(leaks->blocks, "block").text);
    if (leaks->hits > 0)
        mr_buffer_printf(&text, " Breakpoints were hit %s, which cost the process %s.",
                         mr_count_of(leaks->hits, "time").text,
                         mr_units_duration(leaks->hit_cost).text);
    if (leaks->suspects.count > 0)
        mr_buffer_puts(&text, " A cache that is still filling looks like a leak.");
    if (leaks->suspects.count > 0 && !leaks->request.stacks)
        mr_buffer_puts(&text, " --stacks names the line.");
    mr_doc_sentences(doc, MR_INK_FAINT, &text);
}

void mr_output_leaks_text(struct mr_buffer *out, const struct mr_leaks *leaks,
                          const struct mr_style *style)
{
    struct mr_document doc = {.out = out, .style = *style};

    mr_style_title(
        out, style, &leaks->target,
        mr_phrase("%zu censuses in %s", leaks->censuses, mr_units_duration(leaks->duration).text)
            .text);
    mr_buffer_puts(out, "\n");
    if (leaks->suspects.count == 0)
        mr_doc_paragraph(&doc, MR_INK_GOOD, "No suspect: no size of block accumulates.");
    for (size_t i = 0; i < MR_MIN(leaks->suspects.count, SUSPECTS_MAX); i++)
        put_suspect(&doc, leaks, &leaks->suspects.items[i]);
    put_totals(&doc, leaks);
    mr_doc_warnings(&doc, &leaks->warnings);
}

static void add_sites(cJSON *object, const struct mr_leaks *leaks, const struct mr_suspect *suspect)
{
    if (suspect->site_count > 0)
        mr_output_stack_json(object, suspect->sites[0].origin);
    else
        mr_json_null(object, "stack");

    cJSON *sites =
        mr_json_array_if(object, "sites", leaks->has_breakpoints || suspect->site_count > 0);

    for (const struct mr_leak_site *site = suspect->sites;
         site < suspect->sites + suspect->site_count; site++) {
        cJSON *item = mr_json_object(sites, NULL);

        mr_output_origin_json(item, site->origin);
        mr_json_bytes(item, "sampled_blocks", site->sampled);
        mr_json_bytes(item, "kept_blocks", site->kept);
        mr_json_bool(item, "certain", site->is_certain);
    }
}

static void add_suspect(struct mr_buffer *out, cJSON *object, const struct mr_leaks *leaks,
                        const struct mr_suspect *suspect)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer contents = {0};

    mr_json_bytes(object, "block_bytes", suspect->size);
    mr_json_bytes(object, "smallest_block_bytes", suspect->smallest);
    mr_json_bytes(object, "largest_block_bytes", suspect->largest);
    mr_json_bytes(object, "blocks", suspect->blocks);
    mr_json_bytes(object, "bytes", suspect->bytes);
    mr_json_number(object, "growth_bytes_per_second", suspect->rate);
    mr_json_number(object, "since_seconds", mr_clock_seconds(suspect->since));
    mr_json_string(object, "type", suspect->type_name);
    mr_json_string(object, "type_evidence",
                   suspect->type_name ? evidence_names[suspect->evidence] : NULL);
    if (leaks->request.contents)
        put_contents(&contents, suspect);
    mr_json_string(object, "contents", leaks->request.contents ? mr_buffer_text(&contents) : NULL);
    add_sites(object, leaks, suspect);
    out->failed |= contents.failed;
}

int mr_output_leaks_json(struct mr_buffer *out, const struct mr_leaks *leaks)
{
    cJSON *root = mr_output_json_begin("memrecorder.leaks/1"), *part;

    mr_output_json_target(root, &leaks->target);
    mr_json_number(root, "duration_seconds", mr_clock_seconds(leaks->duration));
    mr_json_bytes(root, "censuses", leaks->censuses);

    part = mr_json_array(root, "suspects");
    for (size_t i = 0; i < leaks->suspects.count; i++)
        add_suspect(out, mr_json_object(part, NULL), leaks, &leaks->suspects.items[i]);

    part = mr_json_object(root, "malloc");
    mr_json_bytes(part, "blocks", leaks->blocks);
    mr_json_bytes(part, "bytes", leaks->bytes);
    mr_json_bytes(part, "swapped_bytes", leaks->swapped_bytes);

    part = mr_json_object_if(root, "breakpoints", leaks->has_breakpoints || leaks->hits > 0);
    mr_json_bytes(part, "hits", leaks->hits);
    mr_json_number(part, "cost_seconds", mr_clock_seconds(leaks->hit_cost));
    return mr_output_json_finish(out, root, &leaks->warnings);
}
