#include "output/web.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "analyze/compare/sides.h"
#include "analyze/headline.h"
#include "base/text.h"

/* The path is from the top of the tree, where make runs the compiler. */
#define EMBED(symbol, file)                                                           \
    __asm__(".pushsection .rodata\n.globl " #symbol "\n.hidden " #symbol "\n" #symbol \
            ":\n.incbin \"lib/output/assets/" file "\"\n.byte 0\n.popsection")

EMBED(mr_asset_chart_css, "chart.css");
EMBED(mr_asset_picture_css, "picture.css");
EMBED(mr_asset_page_css, "page.css");
EMBED(mr_asset_chart_js, "chart.js");
EMBED(mr_asset_page_js, "page.js");
EMBED(mr_asset_owners_css, "owners.css");
EMBED(mr_asset_owners_js, "owners.js");
EMBED(mr_asset_flame_js, "flame.js");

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

void mr_web_command(struct mr_buffer *out, const struct mr_target *target, size_t most)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer line = {0};

    for (char **word = target->command; word && *word; word++)
        mr_buffer_printf(&line, "%s%s", word == target->command ? "" : " ", *word);
    if (line.length == 0)
        mr_buffer_printf(&line, "pid %d", (int)target->pid);
    out->failed |= line.failed;
    mr_web_text(out, mr_buffer_text(&line), most);
}

static struct mr_web_words typeset(struct mr_amount amount)
{
    struct mr_web_words words = {0};
    char *end = words.text;

    for (const char *at = amount.text; *at; at++) {
        if (*at == '-')
            end = stpcpy(end, "−");
        else if (*at == '*')
            end = stpcpy(end, "·");
        else
            *end++ = *at;
    }
    return words;
}

struct mr_web_words mr_web_amount(double value, enum mr_unit unit)
{
    return typeset(mr_amount(unit, value, false));
}

struct mr_web_words mr_web_change(double value, enum mr_unit unit)
{
    return typeset(mr_amount(unit, value, true));
}

struct mr_web_words mr_web_percent(double difference, double base)
{
    return typeset(mr_amount_share(difference, base));
}

double mr_web_mean(const struct mr_stats *stats)
{
    return stats->measured ? (double)stats->mean : (double)NAN;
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

    /* It is never null, so it tells whether the categories were measured for most of the run. */
    if (isnan(mr_report_figure(report, &unknown)))
        return NAN;
    return (double)mr_category_mean(&footprint->categories[part->category], part->metric);
}

struct mr_chart_sample mr_web_mix_of_side(const struct mr_comparison *comparison,
                                          const struct mr_runs *side)
{
    const enum mr_metric metric = mr_headline_metric_of_sides(comparison->base, comparison->new);
    struct mr_chart_sample mix = {0};

    for (enum mr_category i = 0; i < MR_CATEGORY_COUNT; i++) {
        mix.categories[i] =
            mr_runs_spread_of(side, mean_of_part, &(struct part_of_mix){metric, i}).mean;
        mix.total += mix.categories[i];
    }
    mr_sides_fold_null_categories(comparison->base, comparison->new, mix.categories);
    return mix;
}

const char *mr_web_metric_name(enum mr_metric metric)
{
    return metric == MR_PSS ? "PSS" : "RSS";
}

void *mr_web_stream_create(struct mr_buffer *out)
{
    struct mr_web_stream *stream = calloc(1, sizeof(*stream));

    if (!stream || mr_charting_new(&stream->charting) < 0) {
        free(stream);
        return NULL;
    }
    stream->out = out;
    return stream;
}

int mr_web_stream_take(void *state, const struct mr_event *event)
{
    struct mr_web_stream *stream = state;

    return mr_charting_take(stream->charting, event);
}

void mr_web_stream_destroy(void *state)
{
    struct mr_web_stream *stream = state;

    mr_charting_freep(&stream->charting);
    free(stream);
}
