#include "output/web/web.h"

#include <math.h>
#include <string.h>

#include "analyze/compare/compare.h"
#include "analyze/compare/runs.h"
#include "base/text.h"

/* The path is from the top of the tree, where make runs the compiler. */
#define EMBED(symbol, file)                                                           \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol \
            ":\n.incbin \"lib/output/assets/" file "\"\n.byte 0\n.popsection")

EMBED(mr_asset_chart_css, "chart.css");
EMBED(mr_asset_picture_css, "picture.css");
EMBED(mr_asset_page_css, "page.css");
EMBED(mr_asset_page_js, "page.js");
EMBED(mr_asset_chart_js, "chart.js");
EMBED(mr_asset_flame_js, "flame.js");

const char *const mr_mix_names[MR_MIX_COUNT] = {"base", "new", "grew", "shrank"};

void mr_web_text(struct mr_buffer *out, const char *text, size_t most)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer plain = {0};
    size_t characters = 0;

    mr_text_escape(&plain, text);
    out->failed |= plain.failed;
    for (const char *at = mr_buffer_text(&plain); *at; at++) {
        if ((*at & 0xc0) != 0x80 && characters++ == most) {
            mr_buffer_puts(out, "…");
            return;
        }
        if (strchr("<>&\"'", *at)) {
            mr_buffer_printf(out, "&#%d;", *at);
        } else if (mr_text_starts_with(at, "\xef\xbf\xbe") ||
                   mr_text_starts_with(at, "\xef\xbf\xbf")) { /* valid UTF-8, but not XML */
            mr_buffer_puts(out, "\xef\xbf\xbd");
            at += 2;
        } else {
            mr_buffer_append(out, at, 1);
        }
    }
}

void mr_web_wrap(struct mr_buffer *out, const char *before, const char *text, size_t most,
                 const char *after)
{
    mr_buffer_puts(out, before);
    mr_web_text(out, text, most);
    mr_buffer_puts(out, after);
}

void mr_web_command(struct mr_buffer *out, const struct mr_target *target, size_t most)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};

    for (char **word = target->command; word && *word; word++)
        mr_buffer_printf(&line, "%s%s", word == target->command ? "" : " ", *word);
    if (line.length == 0 && target->pid > 0)
        mr_buffer_printf(&line, "pid %d", (int)target->pid);
    else if (line.length == 0)
        mr_buffer_puts(&line, "A cgroup");
    out->failed |= line.failed;
    mr_web_text(out, mr_buffer_text(&line), most);
}

struct mr_phrase mr_web_typeset(struct mr_phrase figure)
{
    char text[3 * sizeof(figure.text)] = "", *end = text; /* A minus has three bytes. */

    for (const char *at = figure.text; *at; at++) {
        if (*at == '-' || *at == '*')
            end = stpcpy(end, *at == '-' ? "−" : "·");
        else
            *end++ = *at;
    }
    return mr_phrase("%s", text);
}

struct mr_phrase mr_web_amount(enum mr_unit unit, double value)
{
    return mr_web_typeset(mr_amount(unit, value));
}

struct mr_chart_sample mr_web_mix(const struct mr_footprint *footprint, enum mr_metric metric)
{
    struct mr_chart_sample mix = {.total = footprint->classified ? 0 : (double)NAN};

    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        mix.categories[i] = (double)mr_category_mean(&footprint->categories[i], metric);
        mix.total += mix.categories[i];
    }
    return mix;
}

struct part_of_mix {
    enum mr_metric metric;
    enum mr_category category;
};

static double mean_of_part(const struct mr_report *report, const void *what)
{
    const struct part_of_mix *part = what;
    const struct mr_footprint *footprint = &report->footprint;
    const struct mr_figure unknown = {.subject = MR_SUBJECT_CATEGORY, .index = MR_UNKNOWN};

    /* `unknown` is never null, so it has a figure if the run was classified for long enough. */
    if (isnan(mr_report_figure(report, &unknown)))
        return NAN;
    return (double)mr_category_mean(&footprint->categories[part->category], part->metric);
}

void mr_web_compare_mixes(struct mr_chart_sample mixes[MR_MIX_COUNT],
                          const struct mr_comparison *comparison)
{
    const struct mr_runs *base = comparison->base, *new = comparison->new;
    const enum mr_metric metric = mr_headline_metric_of_sides(base, new);

    memset(mixes, 0, MR_MIX_COUNT * sizeof(*mixes));
    for (int side = MR_MIX_BASE; side <= MR_MIX_NEW; side++) {
        for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
            const struct part_of_mix part = {metric, i};

            mixes[side].categories[i] =
                mr_runs_spread_of(side == MR_MIX_BASE ? base : new, mean_of_part, &part).mean;
            mixes[side].total += mixes[side].categories[i];
        }
        mr_sides_fold_null_categories(base, new, mixes[side].categories);
    }
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double change = mixes[MR_MIX_NEW].categories[i] - mixes[MR_MIX_BASE].categories[i];

        /* Unlike fmax(), these keep a NaN. */
        mixes[MR_MIX_GREW].total += mixes[MR_MIX_GREW].categories[i] = change < 0 ? 0 : change;
        mixes[MR_MIX_SHRANK].total += mixes[MR_MIX_SHRANK].categories[i] = change > 0 ? 0 : -change;
    }
}

void mr_web_bar(struct mr_buffer *out, const struct mr_chart_sample *mix, double whole)
{
    double x = 0;

    mr_buffer_puts(out, "<svg class='chart bar'><rect class='under' width='100%' height='100%'/>");
    for (int i = 0; i < MR_CATEGORY_COUNT; i++) {
        const double percent = 100 * mix->categories[i] / whole;

        if (percent >= 0.05) {
            mr_buffer_printf(out,
                             "<rect class='layer %s' x='%.2f%%' width='%.2f%%' height='100%%'>"
                             "<title>%s %s</title></rect>",
                             mr_categories[i].name, x, percent, mr_categories[i].name,
                             mr_amount(MR_UNIT_BYTES, mix->categories[i]).text);
            x += percent;
        }
    }
    mr_buffer_puts(out, "</svg>");
}

void mr_web_swatch(struct mr_buffer *out, const struct mr_category_info *category)
{
    mr_buffer_printf(out, "<i class='swatch %s' title=\"%s\"></i>", category->name, category->help);
}
