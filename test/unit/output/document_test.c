#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/clock.h"
#include "base/units.h"
#include "output/document.h"

static void write_section(struct mr_document *doc)
{
    static const struct mr_column columns[] = {
        {MR_NAMES, 12, {"name", "Name", "name"}},
        {MR_FIGURES, 0, {"too wide", "Size"}},
        {MR_FIGURES, 8, {"rate", NULL, "rate"}},
        {MR_WORDS, 0, {"result", "Result", ""}},
    };

    mr_doc_section(doc, "id", "Title");
    mr_doc_summary(doc, "Lead", "A sentence.");
    MR_TABLE(doc, columns);
    mr_row(doc, MR_INK_PLAIN);
    MR_CELL(doc, "<b>|`\033", .is_name = true);
    mr_cell_size(doc, MR_MIB);
    mr_cell_amount(doc, MR_UNIT_BYTES_A_SECOND, -2048);
    MR_CELL(doc, "bad", .ink = MR_INK_BAD, .is_bold = true, .is_badge = true);
    mr_row_end(doc);
    mr_row(doc, MR_INK_FAINT);
    MR_CELL(doc, "2 more");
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

static void markdown_paragraphs_stay_plain_text(void **state)
{
    static const char *const cases[][2] = {
        {"anon_swap grew by 1.5 MiB/s ± 2% (see --track=detail).",
         "\nanon_swap grew by 1.5 MiB/s ± 2% (see --track=detail).\n"},
        {"<b> @me #1 :x: _a_ [l](u) www.1a", "\n`<b>` `@me` `#1` `:x:` `_a_` `[l](u)` `www.1a`\n"},
        {"a*b*c `d\n# e", "\na\\*b\\*c `` `d\\x0a# `` e\n"},
        {"    - a - b", "\n`-` a - b\n"},
        {"1. a", "\n`1.` a\n"},
    };

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(cases); i++) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

        mr_doc_paragraph(&(struct mr_document){.out = &out, .markup = MR_MARKDOWN}, MR_INK_PLAIN,
                         cases[i][0]);
        assert_string_equal(out.data, cases[i][1]);
    }
}

static void a_cell_and_its_note_stay_plain_text_without_being_marked_as_names(void **state)
{
    static const char *const expected[MR_MARKUP_COUNT] = {
        [MR_TEXT] = "  <i>|\\x0a",
        [MR_MARKDOWN] = "| `<i>\\|\\x0a` `(<b>)` ",
        [MR_HTML] = "<tr><th>&#60;i&#62;|\\x0a <span class='aside'>&#60;b&#62;</span>",
    };

    (void)state;
    for (enum mr_markup markup = 0; markup < MR_MARKUP_COUNT; markup++) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
        struct mr_document doc = {.out = &out, .markup = markup};

        mr_table_set_columns(&doc, &(struct mr_column){MR_WORDS, 0, {"", "", ""}}, 1);
        MR_CELL(&doc, "<i>|\n", .note = "<b>");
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
        cmocka_unit_test(markdown_paragraphs_stay_plain_text),
        cmocka_unit_test(a_cell_and_its_note_stay_plain_text_without_being_marked_as_names),
        cmocka_unit_test(a_sparkline_starts_at_zero_and_shows_a_gap),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
