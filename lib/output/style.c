#include "output/style.h"

#include <locale.h>
#include <string.h>
#include <wchar.h>

#include "base/text.h"

static const char *const ink_codes[] = {
    [MR_INK_BOLD] = "1",  [MR_INK_FAINT] = "2",    [MR_INK_ACCENT] = "36",
    [MR_INK_GOOD] = "32", [MR_INK_WARNING] = "33", [MR_INK_BAD] = "31",
};

/* The parsers need the C locale, so a UTF-8 locale is set only for the call of wcwidth(). */
static int columns_of(wchar_t character)
{
    static _Thread_local locale_t utf8;
    const wchar_t first_combining = 0x300;

    if (character < first_combining)
        return 1;
    if (!utf8)
        utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
    if (!utf8)
        return 1;

    locale_t before = uselocale(utf8);
    int columns = wcwidth(character);

    uselocale(before);
    return columns < 0 ? 1 : columns;
}

struct extent {
    size_t bytes;
    int columns;
};

/* Returns the longest start of `text`, which is valid UTF-8, that fits in `limit` columns. */
static struct extent fitting_prefix(const char *text, int limit)
{
    struct extent extent = {0};

    while (text[extent.bytes]) {
        const unsigned char *at = (const unsigned char *)text + extent.bytes;
        size_t length = 1;

        while ((at[length] & 0xc0) == 0x80)
            length++;

        unsigned character = length == 1 ? at[0] : at[0] & (0x7fU >> length);

        for (size_t i = 1; i < length; i++)
            character = character << 6 | (at[i] & 0x3fU);

        int columns = columns_of((wchar_t)character);

        if (columns > limit - extent.columns)
            break;
        extent.bytes += length;
        extent.columns += columns;
    }
    return extent;
}

static void append_in_ink(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                          const char *safe, size_t length)
{
    bool colored = style->color && ink != MR_INK_PLAIN && length > 0;

    if (colored)
        mr_buffer_printf(out, "\033[%sm", ink_codes[ink]);
    mr_buffer_append(out, safe, length);
    if (colored)
        mr_buffer_puts(out, "\033[0m");
}

static const char *escape(struct mr_buffer *safe, const char *text, struct mr_buffer *out)
{
    mr_text_escape(safe, text);
    out->failed |= safe->failed;
    return mr_buffer_text(safe);
}

int mr_style_width(const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer safe = {0};

    mr_text_escape(&safe, text);
    return fitting_prefix(mr_buffer_text(&safe), INT32_MAX).columns;
}

const char *mr_style_separator(const struct mr_style *style)
{
    return style->unicode ? " · " : ", ";
}

int mr_style_count_lines(const struct mr_buffer *text)
{
    int lines = 0;

    for (size_t i = 0; i < text->length; i++)
        lines += text->data[i] == '\n';
    return lines;
}

void mr_style_put(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink,
                  const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer storage = {0};
    const char *safe = escape(&storage, text, out);

    append_in_ink(out, style, ink, safe, storage.length);
}

void mr_style_cell(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink, int width,
                   const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer storage = {0};
    const char *safe = escape(&storage, text, out);
    const char *ellipsis = "";
    int room = abs(width);
    struct extent shown = fitting_prefix(safe, room);

    if (safe[shown.bytes] && room > 3) {
        ellipsis = style->unicode ? "…" : "...";
        room -= style->unicode ? 1 : 3;
        shown = fitting_prefix(safe, room);
    }
    mr_buffer_printf(out, "%*s", width > 0 ? room - shown.columns : 0, "");
    append_in_ink(out, style, ink, safe, shown.bytes);
    append_in_ink(out, style, ink, ellipsis, strlen(ellipsis));
    mr_buffer_printf(out, "%*s", width < 0 ? room - shown.columns : 0, "");
}

void mr_style_end_line(struct mr_buffer *out)
{
    while (out->length > 0 && out->data[out->length - 1] == ' ')
        out->data[--out->length] = '\0';
    mr_buffer_puts(out, "\n");
}

/* A word longer than the line stays whole: it is a path or a command that someone will copy. */
static size_t line_length(const char *text, int room)
{
    size_t fits = fitting_prefix(text, room).bytes;

    if (!text[fits])
        return fits;

    const char *space = memrchr(text, ' ', fits + 1);

    return space ? (size_t)(space - text) : strcspn(text, " ");
}

void mr_style_wrap(struct mr_buffer *out, const struct mr_style *style, enum mr_ink ink, int indent,
                   const char *text)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer storage = {0};
    const char *rest = escape(&storage, text, out);

    for (;;) {
        size_t length = line_length(rest, style->columns - indent);

        append_in_ink(out, style, ink, rest, length);
        mr_style_end_line(out);
        rest += length + strspn(rest + length, " ");
        if (!*rest)
            return;
        mr_buffer_printf(out, "%*s", indent, "");
    }
}

static void add_fact(struct mr_buffer *facts, const struct mr_style *style, const char *fact)
{
    if (fact)
        mr_buffer_printf(facts, "%s%s", facts->length ? mr_style_separator(style) : "", fact);
}

void mr_style_command(struct mr_buffer *text, const struct mr_target *target)
{
    for (char **word = target->command; word && *word; word++) {
        if (word != target->command)
            mr_buffer_printf(text, " %s", *word);
        else /* A program that sets its title has all of it, slashes too, in the first word. */
            mr_buffer_puts(text, strchr(*word, ' ') ? *word : mr_text_base_name(*word));
    }
}

void mr_style_title(struct mr_buffer *out, const struct mr_style *style,
                    const struct mr_target *target, const char *note)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer command = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer facts = {0};
    int room = style->columns;

    mr_style_command(&command, target);
    if (target->pid > 0)
        mr_buffer_printf(&facts, "pid %d", (int)target->pid);
    add_fact(&facts, style, mr_runtime_name(target->runtime));
    add_fact(&facts, style, note);

    int facts_width = mr_style_width(mr_buffer_text(&facts));

    if (command.length > 0) {
        int spare = MR_MAX(room - facts_width - 2, room / 4);
        int width = mr_style_width(command.data);

        width = MR_MIN(width, spare);
        mr_style_cell(out, style, MR_INK_BOLD, -width, command.data);
        mr_buffer_puts(out, "  ");
        room -= width + 2;
    }
    mr_style_cell(out, style, MR_INK_FAINT, -MR_MIN(facts_width, room), mr_buffer_text(&facts));
    mr_style_end_line(out);
    out->failed |= command.failed || facts.failed;
}

void mr_style_warnings(struct mr_buffer *out, const struct mr_style *style,
                       const struct mr_warnings *warnings)
{
    static const char label[] = "warning: ";

    if (warnings->count > 0)
        mr_buffer_puts(out, "\n");
    for (size_t i = 0; i < warnings->count; i++) {
        mr_style_put(out, style, MR_INK_WARNING, label);
        mr_style_wrap(out, style, MR_INK_PLAIN, sizeof(label) - 1, warnings->items[i].message);
    }
}
