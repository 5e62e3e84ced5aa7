#include "proc/pages/idle.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/io.h"
#include "base/text.h"
#include "proc/fields.h"
#include "proc/maps/smaps_parser.h"
#include "proc/pages/pagemap.h"
#include "proc/process.h"

#define BITMAP_PATH "/sys/kernel/mm/page_idle/bitmap"
#define FRAME_MASK ((UINT64_C(1) << 55) - 1)
#define CHECK_INTERVAL (100 * MR_MILLISECOND) /* nothing signals an exec */
#define WORD_BITS 64
#define ENTRIES_AT_ONCE 512
#define WORDS_AT_ONCE 512 /* sysfs moves at most a page in one call */

void mr_idle_open(struct mr_idle *idle, const struct mr_process *process,
                  const struct mr_pagemap *pagemap)
{
    *idle = (struct mr_idle){
        .process = process,
        .pagemap = pagemap,
        .bitmap_fd = open(BITMAP_PATH, O_RDWR | O_CLOEXEC),
        .flags_fd = mr_page_flags_open(),
    };
}

void mr_idle_close(struct mr_idle *idle)
{
    mr_closep(&idle->bitmap_fd);
    mr_closep(&idle->flags_fd);
    mr_freep(&idle->frames.items);
    idle->frames.count = idle->frames.capacity = 0;
}

/* The method by page: /sys/kernel/mm/page_idle. */

typedef int page_visitor(void *context, uint64_t address, uint64_t frame);

static int visit_run(const struct mr_pagemap *pagemap, struct mr_span run, page_visitor *visit,
                     void *context)
{
    const uint64_t own = MR_PAGE_PRESENT | MR_PAGE_EXCLUSIVE;
    uint64_t entries[ENTRIES_AT_ONCE];
    int result = 0;

    while (result >= 0 && run.start < run.end) {
        size_t count = (size_t)MR_MIN((run.end - run.start) / pagemap->page_size, ENTRIES_AT_ONCE);

        result = mr_pagemap_read(pagemap, run.start, entries, count);
        for (size_t i = 0; result >= 0 && i < count; i++, run.start += pagemap->page_size)
            if ((entries[i] & own) == own)
                result = visit(context, run.start, entries[i] & FRAME_MASK);
    }
    return result;
}

/* Shared pages are left out: to mark them would clear the accessed bits of other processes. */
static int visit_own_pages(const struct mr_pagemap *pagemap, const struct mr_spans *spans,
                           page_visitor *visit, void *context)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};

    MR_FOR_EACH(span, spans) {
        int result = mr_pagemap_find(pagemap, *span, MR_PAGE_PRESENT, true, &runs);

        for (size_t i = 0; result >= 0 && i < runs.count; i++)
            result = visit_run(pagemap, runs.items[i], visit, context);
        if (result < 0)
            return result;
    }
    return 0;
}

static int add_frame(void *context, uint64_t address, uint64_t frame)
{
    struct mr_idle *idle = context;
    const size_t word = (size_t)(frame / WORD_BITS);

    (void)address;
    if (!frame)
        return -EPERM; /* pagemap hides them without CAP_SYS_ADMIN */
    if (!MR_EXTEND(&idle->frames, word + 1))
        return -ENOMEM;
    idle->frames.items[word] |= UINT64_C(1) << frame % WORD_BITS;
    return 0;
}

/* Moves `*word` to the next run of words that have marked frames. Returns its bytes, or 0. */
static size_t next_words(const struct mr_idle *idle, size_t *word)
{
    size_t count = 0;

    while (*word < idle->frames.count && !idle->frames.items[*word])
        ++*word;
    while (count < WORDS_AT_ONCE && *word + count < idle->frames.count &&
           idle->frames.items[*word + count])
        count++;
    return count * sizeof(uint64_t);
}

static int mark_frames(struct mr_idle *idle, const struct mr_spans *spans)
{
    int result = visit_own_pages(idle->pagemap, spans, add_frame, idle);

    for (size_t word = 0, size; result >= 0 && (size = next_words(idle, &word));) {
        const off_t offset = (off_t)(word * sizeof(uint64_t));

        if (pwrite(idle->bitmap_fd, &idle->frames.items[word], size, offset) < 0)
            result = -errno;
        word += size / sizeof(uint64_t);
    }
    return result;
}

/* Clears the bits of the frames that were used. A frame that the kernel omits counts as used. */
static int read_frames(struct mr_idle *idle)
{
    for (size_t word = 0, size; (size = next_words(idle, &word));) {
        uint64_t still[WORDS_AT_ONCE] = {0};

        if (pread(idle->bitmap_fd, still, size, (off_t)(word * sizeof(uint64_t))) < 0)
            return -errno;
        for (size_t i = 0; i < size / sizeof(uint64_t); i++)
            idle->frames.items[word++] &= still[i];
    }
    return 0;
}

static bool has_frame(const struct mr_idle *idle, uint64_t frame)
{
    return frame / WORD_BITS < idle->frames.count &&
           idle->frames.items[frame / WORD_BITS] >> frame % WORD_BITS & 1;
}

static bool is_tail(const struct mr_idle *idle, uint64_t frame)
{
    return mr_page_flags_test(idle->flags_fd, frame, KPF_COMPOUND_TAIL) > 0;
}

struct page_finder {
    const struct mr_idle *idle;
    struct mr_spans *unused;
    uint64_t last_frame, last_head;
};

/* A huge page or a large folio has one bit, that of its head, and is aligned to its size. */
static uint64_t head_of(const struct page_finder *finder, uint64_t frame)
{
    if (frame == finder->last_frame + 1)
        return is_tail(finder->idle, frame) ? finder->last_head : frame;
    while (frame && is_tail(finder->idle, frame))
        frame &= frame - 1;
    return frame;
}

static int add_page_if_idle(void *context, uint64_t address, uint64_t frame)
{
    struct page_finder *finder = context;
    const struct mr_idle *idle = finder->idle;

    finder->last_head = has_frame(idle, frame) ? frame : head_of(finder, frame);
    finder->last_frame = frame;
    if (!has_frame(idle, finder->last_head))
        return 0;
    return mr_spans_append(finder->unused,
                           (struct mr_span){address, address + idle->pagemap->page_size});
}

static int find_pages(struct mr_idle *idle, const struct mr_spans *spans, struct mr_spans *unused)
{
    struct page_finder finder = {.idle = idle, .unused = unused};
    int result = read_frames(idle);

    return result < 0 ? result : visit_own_pages(idle->pagemap, spans, add_page_if_idle, &finder);
}

/* The method by mapping: clear_refs, and then the Referenced lines of smaps. */

int mr_idle_clear_references(const struct mr_process *process)
{
    MR_CLEANUP(mr_closep) int fd = mr_process_open_file(process, "clear_refs", O_WRONLY);

    return fd < 0 ? fd : mr_io_write_all(fd, "1", 1);
}

struct count_reader {
    struct mr_smaps_record record; /* of the latest mapping */
    struct mr_reference_counts *counts;
};

/* smaps shows a mapping that was merged during the pass again, from its start. The later wins. */
static int add_mapping(struct mr_reference_counts *counts, struct mr_span span)
{
    if (span.end <= span.start)
        return -EBADMSG;
    while (counts->count && counts->items[counts->count - 1].span.end > span.start)
        counts->count--;
    if (counts->count == MR_SMAPS_MAPPINGS_MAX)
        return -E2BIG;

    return MR_APPEND(counts, (struct mr_reference_count){.span = span, .referenced = UINT64_MAX});
}

static int read_count_line(void *context, char *line)
{
    static const char key[] = "Referenced:";
    struct count_reader *reader = context;
    struct mr_smaps_record header, *record = &reader->record;

    if (mr_smaps_parse_header(line, &header)) {
        *record = header;
        return add_mapping(reader->counts, mr_mapping_span(&header.mapping));
    }
    if (reader->counts->count == 0)
        return 0;

    struct mr_reference_count *count = &reader->counts->items[reader->counts->count - 1];

    if (mr_text_starts_with(line, key))
        mr_field_parse_size(line + strlen(key), &count->referenced);
    else
        (void)mr_smaps_parse_field(line, record);
    count->rss = record->mapping.rss;
    count->dirty_file =
        record->private_dirty - MR_MIN(record->mapping.anonymous, record->private_dirty);
    return 0;
}

int mr_idle_count_references(const struct mr_idle *idle, struct mr_reference_counts *counts)
{
    struct count_reader reader = {.counts = counts};
    const int result = mr_process_each_line(idle->process, "smaps", read_count_line, &reader);

    return result < 0 ? result : mr_pagemap_check_space(idle->pagemap);
}

void mr_reference_counts_free(struct mr_reference_counts *counts)
{
    free(counts->items);
    *counts = (struct mr_reference_counts){0};
}

static int find_mappings(const struct mr_idle *idle, struct mr_spans *unused)
{
    MR_CLEANUP(mr_reference_counts_free) struct mr_reference_counts counts = {0};
    int result = mr_idle_count_references(idle, &counts);

    MR_FOR_EACH(count, &counts)
        if (result >= 0 && count->referenced == 0)
            result = mr_spans_append(unused, count->span);
    return result;
}

int mr_idle_mark(struct mr_idle *idle, const struct mr_spans *spans)
{
    if (idle->bitmap_fd >= 0 && idle->flags_fd >= 0) {
        int result = mark_frames(idle, spans);

        idle->method = MR_IDLE_PAGE_IDLE;
        if (result != -EPERM)
            return result;
    }
    idle->method = MR_IDLE_CLEAR_REFS;
    return mr_idle_clear_references(idle->process);
}

int64_t mr_idle_wait(const struct mr_idle *idle, int64_t duration,
                     const volatile sig_atomic_t *stop)
{
    const int64_t start = mr_clock_now();

    for (int64_t waited = 0; waited < duration; waited = mr_clock_now() - start) {
        if (stop && *stop)
            return waited;

        int result = mr_process_sleep(idle->process, MR_MIN(duration - waited, CHECK_INTERVAL));

        if (result >= 0)
            result = mr_pagemap_check_space(idle->pagemap);
        if (result < 0)
            return result;
    }
    return duration;
}

int mr_idle_find(struct mr_idle *idle, const struct mr_spans *spans, struct mr_spans *unused)
{
    unused->count = 0;
    return idle->method == MR_IDLE_PAGE_IDLE ? find_pages(idle, spans, unused)
                                             : find_mappings(idle, unused);
}
