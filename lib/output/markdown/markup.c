#include "output/markdown/markup.h"

#include <ctype.h>
#include <string.h>

#include "base/array.h"
#include "base/macros.h"
#include "base/text.h"
#include "output/digest.h"

enum place {
    IN_PROSE,
    IN_TABLE
};

/*
 * Only a code span keeps a name from becoming a link, an emoji or a mention of somebody: the forges
 * look for those after they have undone backslashes. `text` has been through mr_text_escape().
 */
static void put_span(struct mr_buffer *out, enum place place, const char *text, size_t length)
{
    size_t ticks = 1;

    for (size_t i = 0, run = 0; i < length; i++) {
        run = text[i] == '`' ? run + 1 : 0;
        ticks = MR_MAX(ticks, run + 1);
    }
    for (size_t i = 0; i < ticks; i++)
        mr_buffer_puts(out, "`");
    mr_buffer_puts(out, ticks > 1 ? " " : "");
    for (size_t i = 0; i < length; i++)
        mr_buffer_printf(out, "%s%c", place == IN_TABLE && text[i] == '|' ? "\\" : "", text[i]);
    mr_buffer_puts(out, ticks > 1 ? " " : "");
    for (size_t i = 0; i < ticks; i++)
        mr_buffer_puts(out, "`");
}

static void put_name(struct mr_buffer *out, enum place place, const char *name)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};

    mr_text_escape(&plain, name);
    put_span(out, place, mr_buffer_text(&plain), plain.length);
    out->failed |= plain.failed;
}

void mr_markdown_name(struct mr_buffer *out, const char *name)
{
    put_name(out, IN_PROSE, name);
}

static bool is_harmless(const char *word, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        const bool is_last = i + 1 == length;

        if (!isalnum((unsigned char)word[i]) && !strchr(",;()'%+-", word[i]) &&
            !(word[i] == ':' && is_last) &&
            !(word[i] == '.' && (is_last || isdigit((unsigned char)word[i + 1]))))
            return false;
    }
    return true;
}

void mr_markdown_prose(struct mr_buffer *out, const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};

    mr_text_escape(&plain, text);
    for (const char *word = mr_buffer_text(&plain); *word;) {
        const size_t length = strcspn(word, " "), spaces = strspn(word + length, " ");

        if (is_harmless(word, length))
            mr_buffer_append(out, word, length);
        else
            put_span(out, IN_PROSE, word, length);
        mr_buffer_append(out, word + length, spaces);
        word += length + spaces;
    }
    out->failed |= plain.failed;
}

void mr_markdown_warnings(struct mr_buffer *out, const struct mr_warnings *warnings)
{
    MR_FOR_EACH(warning, warnings) {
        mr_buffer_puts(out, "\n> **Warning:** ");
        mr_markdown_prose(out, warning->message);
        mr_buffer_puts(out, "\n");
    }
}

void mr_markdown_cell(struct mr_buffer *out, const char *name)
{
    mr_buffer_puts(out, " ");
    put_name(out, IN_TABLE, name);
    mr_buffer_puts(out, " |");
}

void mr_markdown_begin_row(struct mr_buffer *out, const char *name)
{
    mr_buffer_puts(out, "|");
    mr_markdown_cell(out, name);
}

/* Two of the '*' in "GiB*s" would make emphasis. */
void mr_markdown_amounts(struct mr_buffer *out, const char *text)
{
    for (; *text; text++)
        mr_buffer_printf(out, "%s%c", *text == '*' ? "\\" : "", *text);
}

void mr_markdown_spread(struct mr_buffer *out, const struct mr_figure *figure,
                        const struct mr_spread *spread)
{
    mr_markdown_amounts(out, mr_digest_value(figure, spread->mean).text);
    if (spread->count > 1) {
        mr_buffer_puts(out, " ± ");
        mr_markdown_amounts(out, mr_digest_value(figure, spread->deviation).text);
    }
}

void mr_markdown_spread_cell(struct mr_buffer *out, const struct mr_figure *figure,
                             const struct mr_spread *spread)
{
    mr_buffer_puts(out, " ");
    mr_markdown_spread(out, figure, spread);
    mr_buffer_puts(out, " |");
}
