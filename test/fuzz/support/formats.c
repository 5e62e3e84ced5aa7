#include "formats.h"

#include "fuzz.h"
#include "output/summary.h"

void fuzz_check_format(enum mr_format_id id, struct mr_buffer *out)
{
    if (id == MR_FORMAT_JSON || id == MR_FORMAT_PERFETTO || id == MR_FORMAT_BENCHER ||
        id == MR_FORMAT_BENCHER_V1 || id == MR_FORMAT_GITHUB_BENCHMARK)
        fuzz_check_json(out);
    else
        fuzz_check_text(out);
}

void fuzz_write_runs(struct mr_runs *runs, const struct mr_style *style)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};

    for (enum mr_format_id id = 0; id < MR_FORMAT_COUNT; id++) {
        const struct mr_format *format = &mr_formats[id];

        if (!format->runs || (format->needs_sound_runs && mr_runs_failure(runs).text[0]))
            continue;
        format->runs(&out, style, runs);
        fuzz_check_format(id, &out);
    }
}
