#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/units.h"
#include "output/document/document.h"

static void write_section(struct mr_document *doc)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, 12, {"name", "Name", "name"}},
        {MR_FIGURES, 0, {"too wide", "Size"}},
        {MR_FIGURES, 8, {"rate", NULL, "rate"}},
        {MR_WORDS, 0, {"result", "Result", ""}},
    };

    mr_doc_section(doc, "id", "Title");
    mr_doc_paragraph(doc, MR_INK_PLAIN, "Lead", "A sentence.");
    MR_TABLE(doc, columns);
    mr_row(doc, MR_INK_PLAIN);
    mr_cell_name(doc, "<b>|`\033");
    mr_cell_size(doc, MR_MIB);
    mr_cell_amount(doc, MR_UNIT_BYTES_A_SECOND, -2048);
    mr_cell_put(
        doc, (struct mr_cell){.text = "bad", .ink = MR_INK_BAD, .is_bold = true, .is_badge = true});
    mr_row_end(doc);
    mr_row(doc, MR_INK_FAINT);
    mr_cell(doc, "2 more");
    mr_row_end(doc);
    mr_doc_end_section(doc, "A note.");
}

static void one_section_is_written_in_each_markup_with_its_names_escaped(void **state)
{
    static const char *const expected[MR_MARKUP_COUNT] = {
        [MR_TEXT] = "\nLead: A sentence.\n"
                    "name            rate  result\n"
                    "<b>|`\\x1b    -2.0 KiB/s  bad\n"
                    "2 more\n",
        [MR_MARKDOWN] = "\n**Lead:** A sentence.\n\n"
                        "| Name | Size | Result |\n|:--|--:|:--|\n"
                        "| `` <b>\\|`\\x1b `` | 1.0 MiB | **bad** |\n"
                        "| 2 more | | |\n",
        [MR_HTML] = "<section id='id'><h2>Title</h2>\n<p class='note'>A sentence.</p>\n"
                    "<div class='scroll'><table><thead><tr><th>name<th>rate<th><tbody>\n"
                    "<tr><th>&#60;b&#62;|`\\x1b<td>−2.0 KiB/s"
                    "<td><span class='badge regressed'>bad</span>\n"
                    "<tr><th>2 more<td><td>\n"
                    "</table></div>\n<p class='note'>A note.</p>\n</section>\n",
    };

    (void)state;
    for (enum mr_markup markup = 0; markup < MR_MARKUP_COUNT; markup++) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

        write_section(&(struct mr_document){.out = &out, .markup = markup, .style.columns = 80});
        assert_string_equal(out.data, expected[markup]);
    }
}

static void a_sparkline_starts_at_zero_and_shows_a_gap(void **state)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    struct mr_document doc = {.out = &out, .style.unicode = true};
    const struct mr_timeline timeline = {MR_SECOND, 5, {0, 300, MR_ABSENT, 590, 600}};

    (void)state;
    mr_table_set_columns(&doc, &(struct mr_column){MR_PICTURE, 7, {""}}, 1);
    mr_cell_sparkline(&doc, &timeline);
    assert_string_equal(out.data, "  ▁▄ ▇▇");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(one_section_is_written_in_each_markup_with_its_names_escaped),
        cmocka_unit_test(a_sparkline_starts_at_zero_and_shows_a_gap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
