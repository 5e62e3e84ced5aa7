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

static int counts_fd;

/* Each handle has a descriptor of its own, which closing a part closes. */
static struct mr_counts_handle open_counts(void)
{
    return (struct mr_counts_handle){.fd = dup(counts_fd)};
}

/* Two threads, one library and one site: 300 bytes were allocated, and 100 freed. */
static int make_counts(void **state)
{
    counts_fd = memfd_create("counts", MFD_CLOEXEC);
    if (ftruncate(counts_fd, sizeof(struct mr_counts_file)) < 0)
        return -1;

    struct mr_counts_file *counts =
        mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED, counts_fd, 0);

    if (counts == MAP_FAILED)
        return -1;
    counts->header = (struct mr_track_header){
        .magic = MR_TRACK_MAGIC,
        .version = MR_TRACK_VERSION,
        .mode = MR_TRACK_DETAIL,
        .module_count = 2,
        .slab_count = 2,
        .site_count = 1,
        .mapping_count = 2,
    };
    strcpy(counts->modules[1].path, "/nowhere/libfoo.so");
    counts->slabs[0].owners[1] = (struct mr_track_counts){300, 3, 0, 0};
    counts->slabs[1].owners[1] = (struct mr_track_counts){0, 0, 100, 1};
    counts->stacks[0] = (struct mr_track_stack){1, 1, 0, {mr_track_frame(1, 0x1001)}};
    counts->sites[0] = (struct mr_track_counts){200, UINT64_C(2) * MR_TRACK_BLOCK_UNIT, 0, 0};
    counts->mappings[0] = (struct mr_track_mapping){.start = 0x5000, .end = 0x6000, .owner = 1};
    counts->mappings[1] = (struct mr_track_mapping){.start = 0x1000, .end = 0x3000, .owner = 1};
    *state = counts;
    return 0;
}

static int free_counts(void **state)
{
    close(counts_fd);
    return munmap(*state, sizeof(struct mr_counts_file));
}

static void assert_bounded(const struct mr_counts_copy *state)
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

static int parse(void)
{
    MR_CLEANUP(mr_counts_close) struct mr_counts_handle file = open_counts();
    MR_CLEANUP(mr_counts_copy_free) struct mr_counts_copy state = {0};
    int result = mr_counts_read(&file, MR_COUNTS_ALL, &state);

    assert_bounded(&state);
    return result;
}

static void threads_are_summed(void **unused)
{
    MR_CLEANUP(mr_counts_close) struct mr_counts_handle file = open_counts();
    MR_CLEANUP(mr_counts_copy_free) struct mr_counts_copy state = {0};

    (void)unused;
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
    struct mr_counts_file *counts = *state;
    struct mr_track_header *header = &counts->header;
    uint32_t *const fields[] = {&header->mode,       &header->module_count, &header->slab_count,
                                &header->site_count, &header->block_count,  &header->mapping_count};

    for (size_t i = 0; i < MR_COUNT_OF(fields); i++) {
        const uint32_t good = *fields[i];

        *fields[i] = UINT32_MAX;
        assert_int_equal(parse(), -EBADMSG);
        *fields[i] = good;
    }
    assert_int_equal(parse(), 0);
    header->version++;
    assert_int_equal(parse(), -EPROTO);
    header->magic = 0;
    assert_int_equal(parse(), -EBADMSG);
}

static void tables_of_garbage_come_out_bounded(void **state)
{
    struct mr_counts_file *counts = *state;

    memset(&counts->modules[1], 0xff, sizeof(counts->modules[1]));
    memset(counts->stacks, 0xff, sizeof(counts->stacks[0]));
    memset(counts->mappings, 0xff, sizeof(counts->mappings[0]));
    counts->mappings[1].owner = 2;
    counts->header.mapping_sequence = 1; /* it died in the middle of a change */
    assert_int_equal(parse(), 0);
    assert_int_equal(ftruncate(counts_fd, MR_COUNTS_OFFSET(modules[1].path) + 3), 0);
    assert_int_equal(parse(), -EBADMSG);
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
static void damage_during_a_run_gives_valid_events(void **state)
{
    struct mr_counts_file *counts = *state;
    const struct {
        void *start;
        size_t size;
    } parts[] = {
        {&counts->header, sizeof(counts->header)},
        {counts->modules, 3 * sizeof(*counts->modules)},
        {counts->slabs, 128},
        {counts->stacks, 3 * sizeof(*counts->stacks)},
        {counts->sites, 128},
        {counts->mappings, 128},
    };
    const struct mr_track_header good = counts->header;
    uint32_t origins = 0;
    uint64_t seed = 1;
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = {check_event, &origins}};
    MR_CLEANUP(mr_aggregate_free) struct mr_aggregate aggregate = {0};
    MR_CLEANUP(mr_naming_free) struct mr_naming naming = {0};

    for (int process = 0; process < 100; process++) {
        struct mr_aggregate_part source = {.file = open_counts()};

        counts->header = good;
        for (int look = 0; look < 20; look++) {
            const size_t part = next_random(&seed) % MR_COUNT_OF(parts);
            const size_t at = next_random(&seed) % parts[part].size;

            ((unsigned char *)parts[part].start)[at] = (unsigned char)next_random(&seed);
            mr_aggregate_send_part(&aggregate, &source, NULL, &naming, &stream);
            assert_bounded(&source.copy);
        }
        mr_aggregate_close(&aggregate, &source, process % 2);
    }
    assert_true(origins > 2);
    assert_int_equal(aggregate.failure, 0);
}

static int keep_site_account(void *account, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_ORIGIN)
        assert_int_equal(event->origin->depth, event->origin->id); /* the library, then the site */
    for (size_t i = 0; event->kind == MR_EVENT_ALLOCATIONS && i < event->allocations->count; i++)
        if (event->allocations->changed[i].origin == 1)
            *(struct mr_account *)account = event->allocations->changed[i];
    return 0;
}

/* Code in no module has one name, whatever its address. */
static void stacks_with_equal_names_are_one_site(void **state)
{
    struct mr_counts_file *counts = *state;
    struct mr_account site = {0};
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = {keep_site_account, &site}};
    MR_CLEANUP(mr_aggregate_free) struct mr_aggregate aggregate = {0};
    MR_CLEANUP(mr_naming_free) struct mr_naming naming = {0};
    struct mr_aggregate_part part = {.file = open_counts()};

    counts->header.site_count = 2;
    counts->stacks[0].frames[0] = 0x1001;
    counts->stacks[1] = (struct mr_track_stack){1, 1, 0, {0x2001}};
    counts->sites[1].allocated_bytes = 50;
    mr_aggregate_send_part(&aggregate, &part, NULL, &naming, &stream);
    assert_int_equal(site.live, 250);

    mr_aggregate_close(&aggregate, &part, true);
    mr_aggregate_begin(&aggregate);
    mr_aggregate_send(&aggregate, &stream);
    assert_int_equal(site.live, 0);
    assert_int_equal(site.left, 250);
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

static int keep_warning_code(void *code, const struct mr_event *event)
{
    if (event->kind == MR_EVENT_WARNING)
        snprintf(code, 64, "%s", event->warning->code);
    return 0;
}

/* A header alone claims full tables. Each part is freed unclosed, so it goes on counting. */
static void sparse_counts_files_share_one_limit(void **state)
{
    MR_CLEANUP(mr_aggregate_free) struct mr_aggregate aggregate = {0};
    struct mr_counts_file *counts = *state;
    char code[64] = "";
    MR_CLEANUP(mr_stream_free) struct mr_stream stream = {.sink = {keep_warning_code, code}};
    size_t taken = 0;

    counts->header.site_count = MR_TRACK_MAX_SITES;
    for (int i = 0; i < 64; i++) {
        struct mr_aggregate_part part = {.file = open_counts()};

        mr_aggregate_read(&aggregate, &part, NULL, &stream);
        taken += mr_counts_copy_bytes(&part.copy);
        mr_aggregate_part_free(&part);
    }
    assert_in_range(taken, 500 << 20, 512 << 20);
    assert_string_equal(code, "track_overflow");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(threads_are_summed, make_counts, free_counts),
        cmocka_unit_test_setup_teardown(a_bad_header_is_refused, make_counts, free_counts),
        cmocka_unit_test_setup_teardown(tables_of_garbage_come_out_bounded, make_counts,
                                        free_counts),
        cmocka_unit_test_setup_teardown(damage_during_a_run_gives_valid_events, make_counts,
                                        free_counts),
        cmocka_unit_test_setup_teardown(sparse_counts_files_share_one_limit, make_counts,
                                        free_counts),
        cmocka_unit_test_setup_teardown(stacks_with_equal_names_are_one_site, make_counts,
                                        free_counts),
        cmocka_unit_test(only_a_sealed_memfd_of_bounded_size_is_adopted),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
