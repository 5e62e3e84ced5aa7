#include "output/origin.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"
#include "output/summary.h"

#define CALLERS_MAX 3

static bool has_symbol(const struct mr_frame *frame)
{
    return !mr_text_starts_with(frame->function, "0x");
}

/* Appends both strings to the label, and cuts off what does not fit. */
static void append(struct mr_label *label, const char *before, const char *text)
{
    strncat(label->text, before, sizeof(label->text) - strlen(label->text) - 1);
    strncat(label->text, text, sizeof(label->text) - strlen(label->text) - 1);
}

/* Returns the length of "os::malloc" in "os::malloc(size_t, MEMFLAGS) const". */
static size_t without_parameters(const char *function)
{
    const char *at = strrchr(function, ')');

    if (!at || strchr(at, ':'))
        return strlen(function);
    for (int depth = 0; at > function; at--) {
        depth += (*at == ')') - (*at == '(');
        if (depth == 0)
            return (size_t)(at - function);
    }
    return strlen(function);
}

struct mr_label mr_frame_label(const struct mr_frame *frame)
{
    const bool is_offset = !has_symbol(frame) && frame->library[0];
    struct mr_label label;

    (void)snprintf(label.text, sizeof(label.text), "%s%s%.*s", is_offset ? frame->library : "",
                   is_offset ? "+" : "", (int)without_parameters(frame->function), frame->function);
    return label;
}

static bool has_language(const struct mr_frame *frame)
{
    return strcmp(frame->library, MR_JAVA_LIBRARY) == 0 ||
           strcmp(frame->library, MR_PYTHON_LIBRARY) == 0 ||
           strcmp(frame->library, MR_JAVASCRIPT_LIBRARY) == 0;
}

static struct mr_label label_with_line(const struct mr_frame *frame)
{
    struct mr_label label = mr_frame_label(frame);

    if (frame->file[0])
        append(&label, " at ", mr_text_base_name(frame->file));
    if (frame->file[0] && frame->line > 0)
        append(&label, ":", mr_phrase("%" PRIu32, frame->line).text);
    return label;
}

struct mr_label mr_frame_place(const struct mr_frame *frame)
{
    struct mr_label label = label_with_line(frame);

    if (has_symbol(frame) && frame->library[0] && frame->library[0] != '[')
        append(&label, " in ", frame->library);
    return label;
}

struct mr_label mr_origin_label(const struct mr_kept_origin *origin)
{
    struct mr_label label = {""};

    if (origin->depth > 0)
        return mr_frame_place(&origin->stack[origin->blamed]->frame);
    append(&label, "", origin->library);
    return label;
}

/* Returns true for a language's standard library, its installed packages, and cgo's glue. */
static bool is_library_code(const struct mr_frame *frame)
{
    static const char *const functions[] = {"java.", "javax.", "jdk.", "sun.", "runtime."};
    static const char *const files[] = {
        "/lib/python3",        "/lib64/python3", "-packages/",     "<frozen ",
        "<__array_function__", "node:",          "/node_modules/", "_cgo_gotypes.go"};

    for (size_t i = 0; i < MR_COUNT_OF(functions); i++)
        if (mr_text_starts_with(frame->function, functions[i]))
            return true;
    for (size_t i = 0; i < MR_COUNT_OF(files); i++)
        if (strstr(frame->file, files[i]))
            return true;
    return false;
}

size_t mr_origin_program_frame(const struct mr_kept_origin *origin)
{
    size_t innermost = SIZE_MAX;
    bool is_in_go = false;

    for (size_t i = origin->blamed; i < origin->depth; i++) {
        const struct mr_frame *frame = &origin->stack[i]->frame;

        is_in_go |= strcmp(frame->function, "runtime.asmcgocall") == 0;
        if (!is_in_go && !has_language(frame))
            continue;
        if (!is_library_code(frame) && frame->line > 0)
            return i;
        innermost = MR_MIN(innermost, i);
    }
    return innermost == SIZE_MAX ? origin->blamed : innermost;
}

struct mr_label mr_origin_callers(const struct mr_kept_origin *origin)
{
    const size_t program = mr_origin_program_frame(origin);
    const size_t first = MR_MAX(program, origin->blamed + 1);
    struct mr_label label = {""};

    for (size_t i = first; i < MR_MIN(origin->depth, first + CALLERS_MAX); i++) {
        const struct mr_frame *frame = &origin->stack[i]->frame;

        if (i > program && strcmp(origin->stack[i - 1]->frame.function, "main") == 0)
            break;
        append(&label, i > first ? " < " : "",
               (i == program ? label_with_line : mr_frame_label)(frame).text);
    }
    return label;
}

struct mr_label mr_origin_label_from(const struct mr_kept_origin *origin, size_t lead)
{
    struct mr_label label = label_with_line(&origin->stack[lead]->frame);

    append(&label, " via ", mr_frame_label(&origin->stack[origin->blamed]->frame).text);
    return label;
}

static bool read_alike(const struct mr_kept_origin *a, const struct mr_kept_origin *b, size_t room)
{
    const struct mr_label label = mr_origin_label(a);
    const size_t used = strlen(label.text) + MR_CALLERS_WIDTH_MIN;

    return strcmp(label.text, mr_origin_label(b).text) == 0 &&
           (used > room || strncmp(mr_origin_callers(a).text, mr_origin_callers(b).text,
                                   room - strlen(label.text) - strlen(" < ...")) == 0);
}

size_t mr_origin_choose_lead(const struct mr_kept_origin *site, const struct mr_shown_sites *shown,
                             size_t room)
{
    size_t lead = mr_origin_program_frame(site);

    for (size_t i = 0; i < shown->count; i++) {
        const struct mr_kept_origin *other = shown->items[i];
        size_t at = site->blamed, other_at = other->blamed;

        while (at < site->depth && other_at < other->depth &&
               site->stack[at] == other->stack[other_at++])
            at++;
        if (at > lead && at < site->depth &&
            (mr_origin_program_frame(site) > site->blamed || read_alike(site, other, room)))
            lead = at;
    }
    return lead;
}
