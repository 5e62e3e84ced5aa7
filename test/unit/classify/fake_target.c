#include "classify/fake_target.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

#include "base/containers.h"
#include "base/io.h"

struct page {
    uint64_t address;
    enum mr_residency state;
    char *bytes; /* NULL for zeros */
};

struct file {
    const char *path;
    int fd;
};

struct fake_private {
    struct {
        struct page *items; /* by address */
        size_t count, capacity;
    } pages;
    struct {
        struct file *items;
        size_t count, capacity;
    } files;
    struct mr_tasks threads;
    struct mr_classify_state *state;
};

uint64_t fake_page_size;

/* Unlike cmocka's assertions, this is known not to return. */
static void *checked(void *pointer)
{
    if (!pointer)
        abort();
    return pointer;
}

static size_t seek_page(const struct fake_private *fake, uint64_t address)
{
    size_t low = 0;

    for (size_t high = fake->pages.count; low < high;) {
        size_t middle = (low + high) / 2;

        if (fake->pages.items[middle].address + FAKE_PAGE <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static struct page *find_page(const struct fake_private *fake, uint64_t address)
{
    size_t at = seek_page(fake, address);

    if (at == fake->pages.count || fake->pages.items[at].address > address)
        return NULL;
    return &fake->pages.items[at];
}

static struct page *set_page(struct fake_target *target, uint64_t address, enum mr_residency state)
{
    struct fake_private *fake = target->private;
    struct page *page = find_page(fake, address);

    assert_non_null(mr_space_find(&target->space, address));
    if (!page) {
        size_t at = seek_page(fake, address);

        checked(MR_PUSH(&fake->pages));
        page = &fake->pages.items[at];
        memmove(page + 1, page, (fake->pages.count - 1 - at) * sizeof(*page));
        *page = (struct page){.address = address - address % FAKE_PAGE};
    }
    page->state = state;
    return page;
}

static size_t within_page(uint64_t address, size_t length)
{
    return (size_t)MR_MIN(length, FAKE_PAGE - address % FAKE_PAGE);
}

static int access_read(void *context, uint64_t address, void *bytes, size_t length)
{
    struct fake_target *target = context;

    target->reads++;
    if (!target->access.readable)
        return -EACCES;
    for (size_t done = 0, part; done < length; done += part) {
        const uint64_t at = address + done;
        const struct mr_mapping *mapping = mr_space_find(&target->space, at);
        const struct page *page = find_page(target->private, at);

        part = within_page(at, length - done);
        if (!mapping || !(mapping->flags & MR_MAP_READ))
            return -EFAULT;
        if (page ? page->state != MR_PAGES_RESIDENT : !mr_mapping_is_anonymous(mapping))
            return -ENODATA;
        if (page && page->bytes)
            memcpy((char *)bytes + done, page->bytes + at % FAKE_PAGE, part);
        else
            memset((char *)bytes + done, 0, part);
    }
    return 0;
}

static int access_find_pages(void *context, struct mr_span span, enum mr_residency state,
                             struct mr_spans *runs)
{
    struct fake_target *target = context;
    const struct fake_private *fake = target->private;

    assert_int_equal((span.start | span.end) % FAKE_PAGE, 0);
    runs->count = 0;
    if (target->no_pagemap)
        return -ENOENT;
    target->walked_bytes += span.end - span.start;
    for (size_t i = seek_page(fake, span.start); i < fake->pages.count; i++) {
        const struct page *page = &fake->pages.items[i];

        if (page->address >= span.end)
            break;
        if (page->state != state)
            continue;
        if (runs->count == 0 || runs->items[runs->count - 1].end != page->address)
            ((struct mr_span *)checked(MR_PUSH(runs)))->start = page->address;
        runs->items[runs->count - 1].end = page->address + FAKE_PAGE;
    }
    return 0;
}

static int access_open_path(void *context, const char *path)
{
    struct fake_target *target = context;

    target->opens++;
    MR_FOR_EACH(file, &target->private->files) {
        if (strcmp(file->path, path) == 0)
            return fcntl(file->fd, F_DUPFD_CLOEXEC, 0);
    }
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

static int access_open_mapped(void *context, const struct mr_mapping *mapping)
{
    return access_open_path(context, mapping->name);
}

static const struct mr_tasks *access_threads(void *context)
{
    return &((struct fake_target *)context)->private->threads;
}

static bool access_is_tmpfs(void *context, dev_t device)
{
    return device == ((struct fake_target *)context)->tmpfs;
}

int fake_setup_with_pages(void **state)
{
    struct fake_target *target = checked(calloc(1, sizeof(*target)));

    target->private = checked(calloc(1, sizeof(*target->private)));
    target->private->state = checked(mr_classify_new());
    target->space.page_size = fake_page_size = *(const uint64_t *)*state;
    target->tmpfs = 25;
    target->access = (struct mr_target_access){
        .context = target,
        .read = access_read,
        .find_pages = access_find_pages,
        .open_mapped = access_open_mapped,
        .open_path = access_open_path,
        .threads = access_threads,
        .is_tmpfs = access_is_tmpfs,
        .pid = 42,
        .readable = true,
    };
    *state = target;
    return 0;
}

int fake_setup(void **state)
{
    static uint64_t usual = 4 * MR_KIB;

    *state = &usual;
    return fake_setup_with_pages(state);
}

int fake_teardown(void **state)
{
    struct fake_target *target = *state;
    struct fake_private *fake = target->private;

    MR_FOR_EACH(page, &fake->pages)
        free(page->bytes);
    MR_FOR_EACH(file, &fake->files)
        close(file->fd);
    free(fake->pages.items);
    free(fake->files.items);
    free(fake->threads.items);
    mr_classify_freep(&fake->state);
    free(fake);
    mr_layout_free(&target->layout);
    mr_space_free(&target->space);
    free(target);
    return 0;
}

static const char *copy_name(struct fake_target *target, const char *name)
{
    return checked((void *)mr_arena_copy(&target->space.names, name, strlen(name)));
}

struct mr_mapping *fake_map(struct fake_target *target, uint64_t start, uint64_t size,
                            unsigned flags, const char *name)
{
    struct mr_space *space = &target->space;
    const size_t at = mr_space_seek(space, start);
    struct mr_mapping mapping = {.start = start,
                                 .end = start + size,
                                 .name = copy_name(target, name),
                                 .flags = flags | MR_MAP_HAS_VMFLAGS};

    assert_true(at == space->count || space->items[at].start >= mapping.end);
    if (name[0] == '/')
        mapping.inode = space->count + 1;
    MR_FOR_EACH(other, space) {
        if (strcmp(other->name, name) == 0)
            mapping.inode = other->inode;
    }
    checked(MR_PUSH(space));
    memmove(&space->items[at + 1], &space->items[at], (space->count - 1 - at) * sizeof(mapping));
    space->items[at] = mapping;
    return &space->items[at];
}

void fake_file(struct fake_target *target, const char *path, const void *bytes, size_t length)
{
    struct file *file = checked(MR_PUSH(&target->private->files));

    *file = (struct file){copy_name(target, path), memfd_create("fake", MFD_CLOEXEC)};
    assert_int_equal(mr_io_write_all(file->fd, bytes, length), 0);
}

void fake_library(struct fake_target *target, uint64_t start, const char *path, const void *data,
                  uint64_t bss_size)
{
    const Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64,
                    __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? ELFDATA2MSB : ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_DYN,
        .e_version = EV_CURRENT,
        .e_phoff = sizeof(header),
        .e_ehsize = sizeof(header),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = 2,
    };
    const Elf64_Phdr segments[] = {
        {PT_LOAD, PF_R | PF_X, 0, 0, 0, FAKE_PAGE, FAKE_PAGE, FAKE_PAGE},
        {PT_LOAD, PF_R | PF_W, FAKE_PAGE, FAKE_PAGE, 0, FAKE_PAGE, FAKE_PAGE + bss_size, FAKE_PAGE},
    };
    MR_CLEANUP(mr_freep) char *bytes = checked(calloc(2, FAKE_PAGE));

    memcpy(bytes, &header, sizeof(header));
    memcpy(bytes + sizeof(header), segments, sizeof(segments));
    if (data)
        memcpy(bytes + FAKE_PAGE, data, FAKE_DATA_BYTES);
    fake_file(target, path, bytes, 2 * FAKE_PAGE);
    fake_map(target, start, FAKE_PAGE, FAKE_RX, path);
    fake_map(target, start + FAKE_PAGE, FAKE_PAGE, FAKE_RW, path)->offset = FAKE_PAGE;
}

void fake_touch(struct fake_target *target, uint64_t address, uint64_t length)
{
    for (uint64_t at = address - address % FAKE_PAGE; at < address + length; at += FAKE_PAGE)
        set_page(target, at, MR_PAGES_RESIDENT);
}

void fake_write(struct fake_target *target, uint64_t address, const void *bytes, size_t length)
{
    for (size_t done = 0, part; done < length; done += part) {
        struct page *page = set_page(target, address + done, MR_PAGES_RESIDENT);

        part = within_page(address + done, length - done);
        if (!page->bytes)
            page->bytes = checked(calloc(1, FAKE_PAGE));
        memcpy(page->bytes + (address + done) % FAKE_PAGE, (const char *)bytes + done, part);
    }
}

void fake_write_word(struct fake_target *target, uint64_t address, uint64_t word)
{
    fake_write(target, address, &word, sizeof(word));
}

void fake_swap_out(struct fake_target *target, uint64_t address, uint64_t length)
{
    for (uint64_t at = address - address % FAKE_PAGE; at < address + length; at += FAKE_PAGE)
        set_page(target, at, MR_PAGES_SWAPPED);
}

void fake_thread(struct fake_target *target, pid_t tid, const char *name, uint64_t robust_list)
{
    struct mr_tasks *threads = &target->private->threads;
    struct mr_task *thread = checked(MR_PUSH(threads));

    *thread = (struct mr_task){.tid = tid, .robust_list = robust_list};
    (void)snprintf(thread->name, sizeof(thread->name), "%s", name);
}

/* What smaps would say. Half of every page is some other process's. */
static void count_pages(struct fake_target *target)
{
    MR_FOR_EACH(mapping, &target->space)
        mapping->rss = mapping->pss = mapping->swap = 0;
    MR_FOR_EACH(page, &target->private->pages) {
        struct mr_mapping *mapping =
            &target->space.items[mr_space_seek(&target->space, page->address)];

        *(page->state == MR_PAGES_RESIDENT ? &mapping->rss : &mapping->swap) += FAKE_PAGE;
        mapping->pss = mapping->rss / 2;
    }
}

static void assert_same_usage(const struct mr_usage *a, const struct mr_usage *b)
{
    assert_int_equal(a->rss, b->rss);
    assert_int_equal(a->pss, b->pss);
    assert_int_equal(a->swap, b->swap);
}

void fake_check_layout(const struct fake_target *target)
{
    const struct mr_ranges *ranges = &target->layout.ranges;
    struct mr_usage of_mappings = {0};
    struct mr_usage of_categories = {0};
    size_t next = 0;

    MR_FOR_EACH(mapping, &target->space) {
        struct mr_usage sum = {0};
        uint64_t at = mapping->start;

        for (; next < ranges->count && ranges->items[next].mapping == mapping; next++) {
            const struct mr_range *range = &ranges->items[next];

            assert_int_equal(range->start, at);
            assert_true(range->end > at);
            assert_int_equal(range->category == MR_UNKNOWN, range->evidence == MR_EVIDENCE_NONE);
            mr_usage_add(&sum, &range->usage);
            at = range->end;
        }
        assert_int_equal(at, mapping->end);
        assert_same_usage(&sum, &(struct mr_usage){mapping->rss, mapping->pss, mapping->swap});
        mr_usage_add(&of_mappings, &sum);
    }
    assert_int_equal(next, ranges->count);
    for (size_t i = 0; i < MR_CATEGORY_COUNT; i++)
        mr_usage_add(&of_categories, &target->layout.categories[i]);
    assert_same_usage(&of_categories, &of_mappings);
}

/* Taken together, the spans are sorted, disjoint and in the heap. */
static void check_generations(const struct fake_target *target)
{
    const struct mr_spans *old = &target->layout.old_generation;
    const struct mr_spans *young = &target->layout.young_generation;
    uint64_t at = 0;

    assert_true(target->generations || old->count + young->count == 0);
    for (size_t i = 0, j = 0; i < old->count || j < young->count;) {
        const bool is_old =
            j == young->count || (i < old->count && old->items[i].start < young->items[j].start);
        const struct mr_span span = is_old ? old->items[i++] : young->items[j++];

        assert_true(at <= span.start && span.start < span.end);
        for (at = span.start; at < span.end;) {
            const struct mr_range *range = fake_range_at(target, at);

            assert_int_equal(range->category, MR_HEAP);
            at = MR_MIN(range->end, span.end);
        }
    }
}

struct mr_classify_state *fake_state(const struct fake_target *target)
{
    return target->private->state;
}

void fake_classify(struct fake_target *target, bool thorough)
{
    const struct mr_classify_options options = {
        .thorough = thorough, .exhaustive = target->exhaustive, .generations = target->generations};

    count_pages(target);
    target->reads = target->opens = 0;
    target->walked_bytes = 0;
    assert_int_equal(mr_classify(target->private->state, &target->space,
                                 target->saved ? NULL : &target->access, &options, &target->layout),
                     0);
    fake_check_layout(target);
    check_generations(target);
}

uint64_t fake_generation_bytes(const struct mr_spans *generation)
{
    uint64_t bytes = 0;

    MR_FOR_EACH(span, generation)
        bytes += span->end - span->start;
    return bytes;
}

const struct mr_range *fake_range_at(const struct fake_target *target, uint64_t address)
{
    MR_FOR_EACH(range, &target->layout.ranges) {
        if (range->start <= address && address < range->end)
            return range;
    }
    fail_msg("no range holds %#llx", (unsigned long long)address);
    abort();
}

uint64_t fake_rss(const struct fake_target *target, enum mr_category category)
{
    return target->layout.categories[category].rss;
}

uint64_t fake_counter(const struct fake_target *target, const char *name)
{
    const struct mr_counter *counter = mr_counter_find(&target->layout.counters, name);

    return counter ? counter->bytes : MR_ABSENT;
}

bool fake_has_warning(const struct fake_target *target, const char *code)
{
    return mr_warnings_find(&target->layout.warnings, code) != NULL;
}
