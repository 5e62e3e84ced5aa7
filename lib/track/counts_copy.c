/* Copies and validates the tables of a counts file. */
#include "track/counts.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/text.h"

#define ATTEMPTS_MAX 4
#define PREEMPTED (200 * MR_MICROSECOND)
#define STAT_BLOCK_BYTES 512

static size_t bytes_needed(const struct mr_counts_copy *copy, const struct mr_track_header *header)
{
    const size_t counts = sizeof(struct mr_track_counts);

    return MR_MAX(copy->modules.count, header->module_count) *
               (sizeof(struct mr_track_module) + counts) +
           MR_MAX(copy->stacks.count, header->site_count) *
               (sizeof(struct mr_track_stack) + counts) +
           MR_MAX(copy->names.count, header->name_count) * sizeof(struct mr_track_name) +
           MR_MAX(copy->mappings.capacity, header->mapping_count) * sizeof(struct mr_track_mapping);
}

size_t mr_counts_copy_bytes(const struct mr_counts_copy *copy)
{
    return bytes_needed(copy, &(struct mr_track_header){0});
}

static int read_header_that_fits(const struct mr_counts_handle *file,
                                 const struct mr_counts_copy *copy, struct mr_track_header *header)
{
    const int result = mr_counts_read_header(file, header);

    if (result == 0 && copy->bytes_max && bytes_needed(copy, header) > copy->bytes_max)
        return -ENOSPC;
    return result;
}

/* A module's name never changes, so only the new entries are read. */
static int read_modules(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    const size_t known = copy->modules.count, count = copy->header.module_count;

    if (count <= known)
        return 0;
    if (!MR_RESERVE(&copy->modules, count) || !MR_RESERVE(&copy->owners, count))
        return -ENOMEM;

    struct mr_track_module *modules = copy->modules.items;
    int result = mr_counts_fetch(file, MR_COUNTS_OFFSET(modules) + known * sizeof(*modules),
                                 modules + known, (count - known) * sizeof(*modules));
    if (result < 0)
        return result;
    for (size_t i = known; i < count; i++) {
        modules[i].path[sizeof(modules[i].path) - 1] = '\0';
        if (modules[i].build_id_size > sizeof(modules[i].build_id))
            modules[i].build_id_size = 0;
        copy->owners.items[i] = (struct mr_track_counts){0};
    }
    copy->modules.count = copy->owners.count = count;
    return 0;
}

static int sum_slabs(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    struct mr_track_counts *sums = copy->owners.items;
    struct mr_track_slab slab;
    const size_t length = copy->owners.count * sizeof(*sums);

    memset(sums, 0, length);
    for (size_t i = 0; i < copy->header.slab_count; i++) {
        int result =
            mr_counts_fetch(file, MR_COUNTS_OFFSET(slabs) + i * sizeof(slab), &slab, length);

        if (result < 0)
            return result;
        for (size_t owner = 0; owner < copy->owners.count; owner++)
            mr_track_counts_add(&sums[owner], &slab.owners[owner]);
    }
    return 0;
}

/*
 * One thread may free what another allocates. If the reader is preempted between their slabs, the
 * blocks that passed between them meanwhile would show as a spike or a dip, so it reads again.
 */
static int read_owners(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    for (int attempt = 1;; attempt++) {
        const int64_t off_cpu = mr_clock_now() - mr_clock_thread_cpu();
        int result = sum_slabs(file, copy);

        if (result < 0 || attempt == ATTEMPTS_MAX ||
            mr_clock_now() - mr_clock_thread_cpu() - off_cpu < PREEMPTED)
            return result;
    }
}

static void bound_name(struct mr_track_name *name, size_t module_count)
{
    name->function[sizeof(name->function) - 1] = name->file[sizeof(name->file) - 1] = '\0';
    if (name->language >= MR_LANGUAGE_COUNT)
        name->language = MR_LANGUAGE_NATIVE;
    if (mr_track_frame_module(name->native_frame) >= module_count)
        name->native_frame = 0;
}

/* The count is read again, so that it covers the names of all the sites that the header had. */
static int read_names(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    const size_t known = copy->names.count;
    uint32_t count;
    int result = mr_counts_fetch(file, MR_COUNTS_OFFSET(header.name_count), &count, sizeof(count));

    if (result < 0 || count <= known)
        return result;
    if (count > MR_TRACK_MAX_NAMES)
        return -EBADMSG;
    if (!MR_RESERVE(&copy->names, count))
        return -ENOMEM;

    struct mr_track_name *names = copy->names.items;

    result = mr_counts_fetch(file, MR_COUNTS_OFFSET(names) + known * sizeof(*names), names + known,
                             (count - known) * sizeof(*names));
    for (; result == 0 && copy->names.count < count; copy->names.count++)
        bound_name(&names[copy->names.count], copy->modules.count);
    return result;
}

static void bound_stack(struct mr_track_stack *stack, const struct mr_counts_copy *copy)
{
    if (stack->owner >= copy->modules.count)
        stack->owner = MR_TRACK_NO_MODULE;
    stack->depth = MR_MIN(stack->depth, MR_TRACK_MAX_FRAMES);
    for (size_t i = 0; i < stack->depth; i++) {
        const uint32_t module = mr_track_frame_module(stack->frames[i]);
        const uint64_t address = mr_track_frame_address(stack->frames[i]);

        if (module == MR_TRACK_NAMED ? address >= copy->names.count : module >= copy->modules.count)
            stack->frames[i] = address;
    }
}

static int read_sites(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    const size_t known = copy->stacks.count, count = MR_MAX(known, copy->header.site_count);

    if (count == 0)
        return 0;
    if (!MR_RESERVE(&copy->stacks, count) || !MR_RESERVE(&copy->sites, count))
        return -ENOMEM;

    struct mr_track_stack *stacks = copy->stacks.items;
    int result = count > known ? read_names(file, copy) : 0;
    if (result == 0)
        result = mr_counts_fetch(file, MR_COUNTS_OFFSET(stacks) + known * sizeof(*stacks),
                                 stacks + known, (count - known) * sizeof(*stacks));
    if (result == 0)
        result = mr_counts_fetch(file, MR_COUNTS_OFFSET(sites), copy->sites.items,
                                 count * sizeof(*copy->sites.items));
    if (result < 0)
        return result;
    for (size_t i = known; i < count; i++)
        bound_stack(&stacks[i], copy);
    copy->stacks.count = copy->sites.count = count;
    return 0;
}

/* `found` is highest first. A process that died in mid-change leaves an entry twice. */
static void keep_mappings(struct mr_counts_copy *copy, const struct mr_track_mapping *found,
                          size_t count)
{
    uint64_t floor = 0;

    copy->mappings.count = 0;
    for (size_t i = count; i-- > 0;) {
        if (found[i].start < floor || found[i].end <= found[i].start)
            continue;
        struct mr_track_mapping *kept = &copy->mappings.items[copy->mappings.count++];

        *kept = found[i];
        if (kept->owner >= copy->modules.count)
            kept->owner = MR_TRACK_NO_MODULE;
        floor = kept->end;
    }
}

/* If the table changes during every attempt, the last reading is kept. */
static int read_mappings(const struct mr_counts_handle *file, struct mr_counts_copy *copy)
{
    struct mr_track_header before = copy->header, after = {0};

    for (int attempt = 1;; attempt++, before = after) {
        const size_t count = before.mapping_count;
        MR_CLEANUP(mr_freep) struct mr_track_mapping *found = calloc(count + 1, sizeof(*found));

        if (!found || !MR_RESERVE(&copy->mappings, count + 1))
            return -ENOMEM;
        int result =
            mr_counts_fetch(file, MR_COUNTS_OFFSET(mappings), found, count * sizeof(*found));
        if (result == 0)
            result = read_header_that_fits(file, copy, &after);
        if (result < 0)
            return result;
        if (attempt == ATTEMPTS_MAX || (before.mapping_sequence % 2 == 0 &&
                                        after.mapping_sequence == before.mapping_sequence)) {
            keep_mappings(copy, found, count);
            return 0;
        }
    }
}

int mr_counts_read(const struct mr_counts_handle *file, unsigned parts, struct mr_counts_copy *copy)
{
    struct mr_track_header header;
    int result = read_header_that_fits(file, copy, &header);

    if (result < 0)
        return result;
    copy->header = header;
    result = read_modules(file, copy);
    if (result == 0 && (parts & MR_COUNTS_OWNERS))
        result = read_owners(file, copy);
    if (result == 0 && (parts & MR_COUNTS_SITES))
        result = read_sites(file, copy);
    if (result == 0 && (parts & MR_COUNTS_MAPPINGS))
        result = read_mappings(file, copy);
    return result;
}

void mr_counts_copy_free(struct mr_counts_copy *copy)
{
    free(copy->modules.items);
    free(copy->owners.items);
    free(copy->stacks.items);
    free(copy->names.items);
    free(copy->sites.items);
    free(copy->mappings.items);
    *copy = (struct mr_counts_copy){0};
}

const char *mr_counts_owner_name(const struct mr_counts_copy *copy, uint32_t owner)
{
    if (owner == MR_TRACK_NO_MODULE || owner >= copy->modules.count)
        return MR_COUNTS_NO_LIBRARY;

    const char *name = mr_text_base_name(copy->modules.items[owner].path);

    return name[0] ? name : MR_COUNTS_NO_LIBRARY;
}

const char *mr_counts_program_name(const struct mr_counts_copy *copy)
{
    MR_FOR_EACH(module, &copy->modules) {
        if (module->flags & MR_TRACK_MODULE_PROGRAM)
            return mr_text_base_name(module->path);
    }
    return "a program";
}

/* Estimates the size of a counts file that is read through /proc/PID/mem, from its used entries. */
static uint64_t estimate_pages(const struct mr_track_header *header)
{
    return header->module_count * (sizeof(struct mr_track_module) +
                                   header->slab_count * sizeof(struct mr_track_counts)) +
           header->site_count * (sizeof(struct mr_track_stack) + sizeof(struct mr_track_counts)) +
           header->name_count * sizeof(struct mr_track_name) +
           header->mapping_count * sizeof(struct mr_track_mapping) +
           header->block_count * sizeof(struct mr_track_block);
}

uint64_t mr_counts_overhead(const struct mr_counts_handle *file, const struct mr_counts_copy *copy)
{
    struct stat status;
    uint64_t bytes = file->base == 0 && fstat(file->fd, &status) == 0
                         ? (uint64_t)status.st_blocks * STAT_BLOCK_BYTES
                         : estimate_pages(&copy->header);

    if (copy->header.flags & MR_TRACK_NO_TRAILERS)
        return bytes;
    MR_FOR_EACH(owner, &copy->owners)
        bytes +=
            mr_counts_live(owner->allocated_blocks, owner->freed_blocks) * MR_TRACK_TRAILER_BYTES;
    return bytes;
}
