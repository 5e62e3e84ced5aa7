#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "base/containers.h"
#include "sample/allocations/aggregate.h"
#include "track/counts.h"

/* Two threads, one library and one site: 300 bytes were allocated, and 100 freed. */
static int make_region(void **state)
{
    struct mr_counts_file *region = mmap(NULL, sizeof(*region), PROT_READ | PROT_WRITE,
                                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (region == MAP_FAILED)
        return -1;
    region->header = (struct mr_track_header){
        .magic = MR_TRACK_MAGIC,
        .version = MR_TRACK_VERSION,
        .mode = MR_TRACK_DETAIL,
        .module_count = 2,
        .slab_count = 2,
        .site_count = 1,
        .mapping_count = 2,
    };
    strcpy(region->modules[1].path, "/nowhere/libfoo.so");
    region->slabs[0].owners[1] = (struct mr_track_counts){300, 3, 0, 0};
    region->slabs[1].owners[1] = (struct mr_track_counts){0, 0, 100, 1};
    region->stacks[0] = (struct mr_track_stack){1, 1, 0, {mr_track_frame(1, 0x1001)}};
    region->sites[0] = (struct mr_track_counts){200, UINT64_C(2) * MR_TRACK_BLOCK_UNIT, 0, 0};
    region->mappings[0] = (struct mr_track_mapping){.start = 0x5000, .end = 0x6000, .owner = 1};
    region->mappings[1] = (struct mr_track_mapping){.start = 0x1000, .end = 0x3000, .owner = 1};
    *state = region;
    return 0;
}

static int free_region(void **state)
{
    return munmap(*state, sizeof(struct mr_counts_file));
}

static void assert_sound(const struct mr_counts_copy *state)
{
    uint64_t floor = 0;

    assert_int_equal(state->owners.count, state->modules.count);
    assert_int_equal(state->sites.count, state->stacks.count);
    MR_FOR_EACH(module, &state->modules) {
        assert_non_null(memchr(module->path, 0, sizeof(module->path)));
        assert_true(module->build_id_size <= sizeof(module->build_id));
    }
    MR_FOR_EACH(stack, &state->stacks) {
        assert_true(stack->owner < state->modules.count && stack->depth <= MR_TRACK_MAX_FRAMES);
        for (size_t i = 0; i < stack->depth; i++)
            assert_true(mr_track_frame_module(stack->frames[i]) < state->modules.count);
    }
    MR_FOR_EACH(mapping, &state->mappings) {
        assert_true(mapping->start >= floor && mapping->end > mapping->start);
        assert_true(mapping->owner < state->modules.count);
        floor = mapping->end;
    }
}

static int parse(const struct mr_counts_file *region, size_t size)
{
    const struct mr_counts_handle file = mr_counts_of_bytes(region, size);
    MR_CLEANUP(mr_counts_copy_free) struct mr_counts_copy state = {0};
    int result = mr_counts_read(&file, MR_COUNTS_ALL, &state);

    assert_sound(&state);
    return result;
}

static void threads_are_summed(void **region)
{
    const struct mr_counts_handle file = mr_counts_of_bytes(*region, sizeof(struct mr_counts_file));
    MR_CLEANUP(mr_counts_copy_free) struct mr_counts_copy state = {0};

    assert_int_equal(mr_counts_read(&file, MR_COUNTS_ALL, &state), 0);
    assert_string_equal(mr_counts_owner_name(&state, 1), "libfoo.so");
    assert_int_equal(state.owners.items[1].allocated_bytes, 300);
    assert_int_equal(state.owners.items[1].freed_bytes, 100);
    assert_int_equal(state.mappings.count, 2);
    assert_int_equal(state.mappings.items[0].start, 0x1000);
    assert_int_equal(mr_counts_live(100, 300), 0);
}

static void a_bad_header_is_refused(void **state)
{
    struct mr_counts_file *region = *state;
    struct mr_track_header *header = &region->header;
    uint32_t *const fields[] = {&header->mode,       &header->module_count, &header->slab_count,
                                &header->site_count, &header->block_count,  &header->mapping_count};

    for (size_t i = 0; i < MR_COUNT_OF(fields); i++) {
        const uint32_t good = *fields[i];

        *fields[i] = UINT32_MAX;
        assert_int_equal(parse(region, sizeof(*region)), -EBADMSG);
        *fields[i] = good;
    }
    assert_int_equal(parse(region, sizeof(*region)), 0);
    assert_int_equal(parse(region, 0), -EBADMSG);
    header->version++;
    assert_int_equal(parse(region, sizeof(*region)), -EPROTO);
}

static void tables_of_garbage_come_out_bounded(void **state)
{
    struct mr_counts_file *region = *state;

    memset(&region->modules[1], 0xff, sizeof(region->modules[1]));
    memset(region->stacks, 0xff, sizeof(region->stacks[0]));
    memset(region->mappings, 0xff, sizeof(region->mappings[0]));
    region->mappings[1].owner = 2;
    region->header.mapping_sequence = 1; /* it died in the middle of a change */
    assert_int_equal(parse(region, sizeof(*region)), 0);
    assert_int_equal(parse(region, offsetof(struct mr_counts_file, modules[1].path) + 3), 0);
}

static int check_event(void *context, const struct mr_event *event)
{
    uint32_t *origins = context;

    if (event->kind == MR_EVENT_ORIGIN) {
        assert_int_equal(event->origin->id, (*origins)++);
        assert_true(strlen(event->origin->library) < MR_ORIGIN_NAME_BYTES);
    }
    for (size_t i = 0; event->kind == MR_EVENT_ALLOCATIONS && i < event->allocations->count; i++) {
        const struct mr_account *account = &event->allocations->changed[i];

        assert_true(account->origin < *origins);
        assert_true(account->live <= MR_ACCOUNT_MAX && account->left <= MR_ACCOUNT_MAX);
    }
    return 0;
}

static uint64_t next_random(uint64_t *seed)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return *seed >> 33;
}

/* One byte after another goes bad under a reader that keeps its state, as in a recording. */
static void damage_during_a_run_gives_sound_events(void **state)
{
    struct mr_counts_file *region = *state;
    const struct {
        void *start;
        size_t size;
    } parts[] = {
        {&region->header, sizeof(region->header)},
        {region->modules, 3 * sizeof(*region->modules)},
        {region->slabs, 128},
        {region->stacks, 3 * sizeof(*region->stacks)},
        {region->sites, 128},
        {region->mappings, 128},
    };
    const struct mr_track_header good = region->header;
    uint32_t origins = 0;
    uint64_t seed = 1;
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = {check_event, &origins}};
    MR_CLEANUP(mr_aggregate_freep) struct mr_aggregate *aggregate = mr_aggregate_new();
    MR_CLEANUP(mr_naming_free) struct mr_naming naming = {0};

    for (int process = 0; process < 100; process++) {
        struct mr_aggregate_part source = {.file = mr_counts_of_bytes(region, sizeof(*region))};

        region->header = good;
        for (int look = 0; look < 20; look++) {
            const size_t part = next_random(&seed) % MR_COUNT_OF(parts);
            const size_t at = next_random(&seed) % parts[part].size;

            ((unsigned char *)parts[part].start)[at] = (unsigned char)next_random(&seed);
            mr_aggregate_read(aggregate, &source, NULL, &stream);
            assert_sound(&source.state);
            mr_aggregate_begin(aggregate);
            mr_aggregate_add(aggregate, &source);
            while (mr_aggregate_ask(aggregate, &naming)) {
                mr_naming_run(&naming);
                mr_aggregate_learn(aggregate, &naming, &stream);
            }
            mr_aggregate_send(aggregate, &stream);
        }
        mr_aggregate_close(aggregate, &source, process % 2);
    }
    assert_true(origins > 2);
    assert_int_equal(mr_aggregate_failure(aggregate), 0);
}

static int adopt_memfd(off_t size, int seals)
{
    MR_CLEANUP(mr_counts_close) struct mr_counts_handle file = MR_COUNTS_HANDLE_NONE;
    int fd = memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING);

    assert_int_equal(ftruncate(fd, size), 0);
    assert_int_equal(fcntl(fd, F_ADD_SEALS, seals), 0);
    return mr_counts_adopt(&file, fd);
}

static void only_a_sealed_memfd_of_bounded_size_is_adopted(void **state)
{
    const int sealed = F_SEAL_SHRINK | F_SEAL_GROW;
    struct mr_counts_handle file;
    int ends[2];

    (void)state;
    assert_int_equal(adopt_memfd(sizeof(struct mr_counts_file), sealed), 0);
    assert_int_equal(adopt_memfd(sizeof(struct mr_counts_file), F_SEAL_GROW), -EBADMSG);
    assert_int_equal(adopt_memfd(1, sealed), -EBADMSG);
    assert_int_equal(adopt_memfd((off_t)1 << 40, sealed), -EBADMSG);
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(mr_counts_adopt(&file, ends[0]), -EBADMSG);
    close(ends[1]);
}

static int note_warning(void *code, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_WARNING)
        snprintf(code, 64, "%s", event->warning->code);
    return 0;
}

/* A header alone claims full tables. Each part is freed unclosed, so it goes on counting. */
static void sparse_regions_share_one_limit(void **state)
{
    MR_CLEANUP(mr_aggregate_freep) struct mr_aggregate *aggregate = mr_aggregate_new();
    struct mr_track_header header = ((struct mr_counts_file *)*state)->header;
    char code[64] = "";
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = {note_warning, code}};
    size_t taken = 0;

    header.site_count = MR_TRACK_MAX_SITES;
    for (int i = 0; i < 64; i++) {
        struct mr_aggregate_part part = {.file = mr_counts_of_bytes(&header, sizeof(header))};

        mr_aggregate_read(aggregate, &part, NULL, &stream);
        taken += mr_counts_copy_bytes(&part.state);
        mr_aggregate_part_free(&part);
    }
    assert_in_range(taken, 500 << 20, 512 << 20);
    assert_string_equal(code, "track_overflow");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(threads_are_summed, make_region, free_region),
        cmocka_unit_test_setup_teardown(a_bad_header_is_refused, make_region, free_region),
        cmocka_unit_test_setup_teardown(tables_of_garbage_come_out_bounded, make_region,
                                        free_region),
        cmocka_unit_test_setup_teardown(damage_during_a_run_gives_sound_events, make_region,
                                        free_region),
        cmocka_unit_test_setup_teardown(sparse_regions_share_one_limit, make_region, free_region),
        cmocka_unit_test(only_a_sealed_memfd_of_bounded_size_is_adopted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
