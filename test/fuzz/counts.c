/* The tracker's counts file. Whatever its process writes there, the recording must replay. */
#include <sys/mman.h>

#include "analyze/analysis.h"
#include "base/io.h"
#include "recording/reader.h"
#include "recording/writer.h"
#include "sample/allocations/aggregate.h"
#include "support/patch.h"

/* The rest of a patch's actions change a word. */
enum action {
    SAMPLE,
    EXIT,
    ACTION_COUNT = 8
};

static struct mr_counts_file *map_counts(int fd)
{
    assert(ftruncate(fd, sizeof(struct mr_counts_file)) == 0);

    struct mr_counts_file *counts =
        mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

    assert(counts != MAP_FAILED);
    counts->header = (struct mr_track_header){
        .magic = MR_TRACK_MAGIC,
        .version = MR_TRACK_VERSION,
        .mode = MR_TRACK_DETAIL,
        .sample_bytes = MR_TRACK_DEFAULT_SAMPLE_BYTES,
        .module_count = 3,
        .slab_count = 2,
        .site_count = 2,
        .mapping_count = 2,
        .name_count = 2,
        .untracked_count = 1,
    };
    counts->modules[1] = (struct mr_track_module){.path = "/lib/libfoo.so"};
    counts->modules[2] = (struct mr_track_module){.path = "/bin/app"};
    for (uint16_t i = 0; i < 2; i++) {
        counts->slabs[i].owners[1 + i] = (struct mr_track_counts){300, 3, 100, 1};
        counts->stacks[i] = (struct mr_track_stack){
            (uint16_t)(1 + i), 2, 0, {mr_track_frame(1U + i, 0x1001), mr_track_frame(2, 0x2001)}};
        counts->sites[i] = (struct mr_track_counts){200, MR_TRACK_BLOCK_UNIT, 0, 0};
        counts->mappings[i] =
            (struct mr_track_mapping){0x5000 - i * 0x2000U, 0x6000 - i * 0x2000U, 1, 0};
    }
    counts->stacks[1].frames[counts->stacks[1].depth++] = mr_track_frame(MR_TRACK_NAMED, 0);
    counts->names[0] = (struct mr_track_name){0, MR_LANGUAGE_JAVA, 7, "App.main", "App.java"};
    counts->names[1] = (struct mr_track_name){mr_track_frame(1, 0x1001), .function = "foo"};
    counts->untracked[0] = (struct mr_track_untracked){MR_UNTRACKED_STATIC, 1, "busybox"};
    return counts;
}

static void apply(struct mr_counts_file *counts, const struct patch *patch)
{
    static const struct {
        size_t offset, words;
    } tables[] = {
        {MR_COUNTS_OFFSET(header), 16},          {MR_COUNTS_OFFSET(header.module_count), 8},
        {MR_COUNTS_OFFSET(modules[1]), 12},      {MR_COUNTS_OFFSET(modules[2].path), 2},
        {MR_COUNTS_OFFSET(slabs[0].owners), 12}, {MR_COUNTS_OFFSET(slabs[1].owners), 12},
        {MR_COUNTS_OFFSET(stacks[0]), 4},        {MR_COUNTS_OFFSET(stacks[1]), 5},
        {MR_COUNTS_OFFSET(sites), 12},           {MR_COUNTS_OFFSET(mappings), 9},
        {MR_COUNTS_OFFSET(names[0]), 4},         {MR_COUNTS_OFFSET(names[1]), 4},
        {MR_COUNTS_OFFSET(untracked), 5},
    };
    const size_t table = patch->place % MR_COUNT_OF(tables);
    char *at = (char *)counts + tables[table].offset +
               patch->place / MR_COUNT_OF(tables) % tables[table].words * sizeof(uint64_t);
    uint64_t word;

    memcpy(&word, at, sizeof(word));
    word = patch_word(patch, word);
    memcpy(at, &word, sizeof(word));
}

static void check_copy(const struct mr_counts_copy *state)
{
    uint64_t floor = 0;

    MR_FOR_EACH(stack, &state->stacks) {
        assert(stack->owner < state->modules.count && stack->depth <= MR_TRACK_MAX_FRAMES);
        for (size_t i = 0; i < stack->depth; i++)
            assert(mr_track_frame_module(stack->frames[i]) == MR_TRACK_NAMED
                       ? mr_track_frame_address(stack->frames[i]) < state->names.count
                       : mr_track_frame_module(stack->frames[i]) < state->modules.count);
    }
    MR_FOR_EACH(name, &state->names)
        assert(name->language < MR_LANGUAGE_COUNT && !name->function[sizeof(name->function) - 1]);
    MR_FOR_EACH(mapping, &state->mappings) {
        assert(mapping->start >= floor && mapping->end > mapping->start);
        assert(mapping->owner < state->modules.count);
        floor = mapping->end;
    }
}

static void check_untracked(const struct mr_aggregate_part *part)
{
    struct mr_track_untracked entries[MR_TRACK_MAX_UNTRACKED];

    for (size_t i = mr_counts_read_untracked(&part->file, &part->copy.header, entries); i-- > 0;)
        assert(memchr(entries[i].name, '\0', sizeof(entries[i].name)));
}

static void sample(struct mr_aggregate *aggregate, struct mr_aggregate_part *part,
                   struct mr_naming *naming, struct mr_stream *stream)
{
    stream->time += 1000;
    mr_aggregate_send_part(aggregate, part, NULL, naming, stream);
    check_copy(&part->copy);
    check_untracked(part);
}

static void record(struct mr_sink sink, const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = sink};
    MR_CLEANUP(mr_aggregate_free) struct mr_aggregate aggregate = {0};
    MR_CLEANUP(mr_naming_free) struct mr_naming naming = {0};
    const struct mr_start start = {.pid = 42, .interval = 1000000, .page_size = 4096};
    MR_CLEANUP(mr_closep) int fd = memfd_create("counts", MFD_CLOEXEC);
    struct mr_counts_file *counts = map_counts(fd);
    struct mr_aggregate_part part = {.file.fd = dup(fd), .pid = 42};

    mr_stream_send(&stream, (struct mr_event){.kind = MR_EVENT_START, .start = &start});
    for (struct patch patch; patch_next(&patch, &data, &size);) {
        if (patch.action % ACTION_COUNT == SAMPLE) {
            sample(&aggregate, &part, &naming, &stream);
        } else if (patch.action % ACTION_COUNT == EXIT) {
            mr_aggregate_close(&aggregate, &part, patch.change % 2);
            part = (struct mr_aggregate_part){.file.fd = dup(fd), .pid = 42};
        } else {
            apply(counts, &patch);
        }
    }
    sample(&aggregate, &part, &naming, &stream);
    assert(stream.failure == 0 && aggregate.failure == 0);
    mr_aggregate_part_free(&part);
    munmap(counts, sizeof(*counts));
}

static int write_to_fd(void *fd, const char *bytes, size_t length)
{
    return mr_io_write_all(*(int *)fd, bytes, length);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_analysis_freep) struct mr_analysis *analysis = NULL;
    MR_CLEANUP(mr_report_free) struct mr_report report = {0};
    int fd = fuzz_fd("", 0);
    struct mr_recording_writer writer = {.outlet = {write_to_fd, &fd}};
    const char *path = fuzz_file("", 0);
    struct mr_error error;

    assert(lseek(fd, 0, SEEK_SET) == 0);
    record(mr_recording_writer_sink(&writer), data, size);
    mr_recording_writer_free(&writer);

    assert(mr_analysis_new(&analysis) == 0);
    assert(mr_recording_read(path, mr_analysis_sink(analysis), &error) == 0);
    assert(mr_analysis_report(analysis, &report) == 0);
    assert(size > 1 || report.allocations.mode == MR_TRACK_DETAIL);
    return 0;
}
