/*
 * The findings that end a snapshot or a report:
 *
 * Finding: idle_heap, 219.0 MiB.
 *   The heap has 230.1 MiB resident, and 11.1 MiB was in use after a collection. ...
 *     JAVA_TOOL_OPTIONS=-Xmx80m
 */
#include "output/sections/sections.h"

#include "output/web/web.h"

/* The remedy is never wrapped, so that it can be pasted. */
static void put_text(struct mr_document *doc, const char *title, const char *text,
                     const char *remedy)
{
    mr_doc_unwrapped(doc, "", MR_INK_WARNING, title);
    mr_doc_indented(doc, MR_INK_PLAIN, text);
    mr_doc_unwrapped(doc, "    ", MR_INK_BOLD, remedy);
}

static void put_markdown(struct mr_buffer *out, const char *title, const char *text,
                         const char *remedy)
{
    mr_buffer_puts(out, "\n**");
    mr_markdown_prose(out, title);
    mr_buffer_puts(out, "** ");
    mr_markdown_prose(out, text);
    mr_buffer_puts(out, "\n\n");
    mr_markdown_name(out, remedy);
    mr_buffer_puts(out, "\n");
}

static void put_html(struct mr_buffer *out, const char *title, const char *text, const char *remedy)
{
    mr_web_wrap(out, "<p class='finding'><b>", title, SIZE_MAX, "</b> ");
    mr_web_text(out, text, SIZE_MAX);
    mr_web_wrap(out, "<code>", remedy, SIZE_MAX, "</code></p>\n");
}

void mr_section_findings(struct mr_document *doc, const struct mr_findings *findings)
{
    if (findings->count == 0)
        return;
    mr_doc_section(doc, "findings", "Findings");
    MR_FOR_EACH(finding, findings) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
        const struct mr_phrase title = mr_phrase(
            "%s%s", mr_doc_pick(doc, "Finding: ", "Finding: ", ""), mr_finding_title(finding).text);

        mr_describe_finding(&text, finding);
        if (doc->markup == MR_TEXT)
            put_text(doc, title.text, mr_buffer_text(&text), finding->remedy);
        else if (doc->markup == MR_MARKDOWN)
            put_markdown(doc->out, title.text, mr_buffer_text(&text), finding->remedy);
        else
            put_html(doc->out, title.text, mr_buffer_text(&text), finding->remedy);
        doc->out->failed |= text.failed;
    }
    mr_doc_end_section(doc, NULL);
}

void mr_section_closing(struct mr_document *doc, const struct mr_warnings *warnings,
                        const struct mr_findings *findings)
{
    MR_CLEANUP(mr_warnings_free) struct mr_warnings others = {0};

    mr_findings_other_warnings(findings, warnings, &others);
    mr_doc_warnings_at(doc, &others, MR_BELOW_FIGURES);
    mr_section_findings(doc, findings);
}
