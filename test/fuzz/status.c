/* stat, status and smaps_rollup. A process chooses its name, which must change no figure. */
#include "base/units.h"
#include "proc/maps/smaps.h"
#include "proc/process.h"
#include "support/fuzz.h"

static void try_as_name(const char *name)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    struct mr_status status;
    struct mr_stat stat;

    mr_buffer_printf(&text, "42 (%s) S 7 0 0 0 0 64 93 0 5 0 0 0 0 0 0 0 1 0 1234\n", name);
    assert(mr_stat_parse(text.data, &stat) == 0);
    assert(stat.state == 'S' && stat.ppid == 7 && stat.start_ticks == 1234);

    mr_buffer_clear(&text);
    mr_buffer_puts(&text, "Name:\t");
    for (const char *at = name; *at; at++) {
        if (*at == '\n' || *at == '\\')
            mr_buffer_puts(&text, "\\");
        mr_buffer_append(&text, *at == '\n' ? "n" : at, 1);
    }
    mr_buffer_puts(&text, "\nVmRSS:\t8 kB\n");
    assert(mr_status_parse(text.data, &status) == 0);
    assert(status.rss == 8 * MR_KIB && status.swap == MR_ABSENT);
    assert(strncmp(status.name, name, sizeof(status.name) - 1) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_freep) char *text = fuzz_text(data, size);
    struct mr_status status;
    struct mr_totals totals;
    struct mr_stat stat;

    if (mr_status_parse(text, &status) == 0)
        assert(status.rss % MR_KIB == 0);
    assert(memchr(status.name, '\0', sizeof(status.name)));
    if (mr_rollup_parse(text, &totals) == 0)
        assert(totals.metrics[MR_RSS] % MR_KIB == 0);
    if (mr_stat_parse(text, &stat) == 0)
        assert(stat.state != '\0');
    try_as_name(text);
    return 0;
}
