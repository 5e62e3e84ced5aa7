/* Parses a counts file. Finding one in a process is in region_file.c. */
#include "track/counts.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/containers.h"
#include "base/text.h"

#define AT(member) offsetof(struct mr_counts_file, member)

#define ATTEMPTS_MAX 4
#define PREEMPTED (200 * MR_MICROSECOND)
#define STAT_BLOCK_BYTES 512

int mr_counts_read_header(const struct mr_counts_handle *file, struct mr_track_header *header)
{
    int result = mr_counts_fetch(file, AT(header), header, sizeof(*header));

    if (result < 0)
        return result;
    if (header->magic != MR_TRACK_MAGIC)
        return -EBADMSG;
    if (header->version != MR_TRACK_VERSION)
        return -EPROTO;
    if ((header->mode != MR_TRACK_SUMMARY && header->mode != MR_TRACK_DETAIL) ||
        header->module_count > MR_TRACK_MAX_MODULES || header->slab_count > MR_TRACK_MAX_SLABS ||
        header->site_count > MR_TRACK_MAX_SITES || header->block_count > MR_TRACK_MAX_BLOCKS ||
        header->mapping_count > MR_TRACK_MAX_MAPPINGS)
        return -EBADMSG;
    header->module_count = MR_MAX(header->module_count, 1);
    header->allocator[sizeof(header->allocator) - 1] = '\0';
    header->trim.call[sizeof(header->trim.call) - 1] = '\0';
    return 0;
}

static size_t bytes_with(const struct mr_counts_copy *state, const struct mr_track_header *header)
{
    const size_t counts = sizeof(struct mr_track_counts);

    return MR_MAX(state->modules.count, header->module_count) *
               (sizeof(struct mr_track_module) + counts) +
           MR_MAX(state->stacks.count, header->site_count) *
               (sizeof(struct mr_track_stack) + counts) +
           MR_MAX(state->mappings.capacity, header->mapping_count) *
               sizeof(struct mr_track_mapping);
}

size_t mr_counts_copy_bytes(const struct mr_counts_copy *state)
{
    return bytes_with(state, &(struct mr_track_header){0});
}

static int read_header_that_fits(const struct mr_counts_handle *file,
                                 const struct mr_counts_copy *state, struct mr_track_header *header)
{
    const int result = mr_counts_read_header(file, header);

    return result == 0 && state->bytes_max && bytes_with(state, header) > state->bytes_max ? -ENOSPC
                                                                                           : result;
}

/* A module's name never changes, so those that were read stay, with the addresses they had. */
static int read_modules(const struct mr_counts_handle *file, struct mr_counts_copy *state)
{
    const size_t known = state->modules.count, count = state->header.module_count;

    if (count <= known)
        return 0;
    if (!MR_RESERVE(&state->modules, count) || !MR_RESERVE(&state->owners, count))
        return -ENOMEM;

    struct mr_track_module *modules = state->modules.items;
    int result = mr_counts_fetch(file, AT(modules) + known * sizeof(*modules), modules + known,
                                 (count - known) * sizeof(*modules));
    if (result < 0)
        return result;
    for (size_t i = known; i < count; i++) {
        modules[i].path[sizeof(modules[i].path) - 1] = '\0';
        if (modules[i].build_id_size > sizeof(modules[i].build_id))
            modules[i].build_id_size = 0;
        state->owners.items[i] = (struct mr_track_counts){0};
    }
    state->modules.count = state->owners.count = count;
    return 0;
}

static int sum_slabs(const struct mr_counts_handle *file, struct mr_counts_copy *state)
{
    struct mr_track_counts *sums = state->owners.items;
    struct mr_track_slab slab;
    const size_t length = state->owners.count * sizeof(*sums);

    memset(sums, 0, length);
    for (size_t i = 0; i < state->header.slab_count; i++) {
        int result = mr_counts_fetch(file, AT(slabs) + i * sizeof(slab), &slab, length);

        if (result < 0)
            return result;
        for (size_t owner = 0; owner < state->owners.count; owner++)
            mr_track_counts_add(&sums[owner], &slab.owners[owner]);
    }
    return 0;
}

/*
 * One thread may free what another allocates. If we lose the processor between their slabs, all
 * that passed between them meanwhile would show as a spike or a dip.
 */
static int read_owners(const struct mr_counts_handle *file, struct mr_counts_copy *state)
{
    for (int attempt = 1;; attempt++) {
        const int64_t off_cpu = mr_clock_now() - mr_clock_thread_cpu();
        int result = sum_slabs(file, state);

        if (result < 0 || attempt == ATTEMPTS_MAX ||
            mr_clock_now() - mr_clock_thread_cpu() - off_cpu < PREEMPTED)
            return result;
    }
}

static void bound_stack(struct mr_track_stack *stack, size_t module_count)
{
    if (stack->owner >= module_count)
        stack->owner = MR_TRACK_NO_MODULE;
    stack->depth = MR_MIN(stack->depth, MR_TRACK_MAX_FRAMES);
    for (size_t i = 0; i < stack->depth; i++) {
        if (mr_track_frame_module(stack->frames[i]) >= module_count)
            stack->frames[i] = mr_track_frame_address(stack->frames[i]);
    }
}

static int read_sites(const struct mr_counts_handle *file, struct mr_counts_copy *state)
{
    const size_t known = state->stacks.count, count = MR_MAX(known, state->header.site_count);

    if (count == 0)
        return 0;
    if (!MR_RESERVE(&state->stacks, count) || !MR_RESERVE(&state->sites, count))
        return -ENOMEM;

    struct mr_track_stack *stacks = state->stacks.items;
    int result = mr_counts_fetch(file, AT(stacks) + known * sizeof(*stacks), stacks + known,
                                 (count - known) * sizeof(*stacks));
    if (result == 0)
        result = mr_counts_fetch(file, AT(sites), state->sites.items,
                                 count * sizeof(*state->sites.items));
    if (result < 0)
        return result;
    for (size_t i = known; i < count; i++)
        bound_stack(&stacks[i], state->modules.count);
    state->stacks.count = state->sites.count = count;
    return 0;
}

/* `found` is highest first. A process that died in mid-change leaves an entry twice. */
static void keep_mappings(struct mr_counts_copy *state, const struct mr_track_mapping *found,
                          size_t count)
{
    uint64_t floor = 0;

    state->mappings.count = 0;
    for (size_t i = count; i-- > 0;) {
        if (found[i].start < floor || found[i].end <= found[i].start)
            continue;
        struct mr_track_mapping *kept = &state->mappings.items[state->mappings.count++];

        *kept = found[i];
        if (kept->owner >= state->modules.count)
            kept->owner = MR_TRACK_NO_MODULE;
        floor = kept->end;
    }
}

/* If the table never holds still, the last reading is near enough. */
static int read_mappings(const struct mr_counts_handle *file, struct mr_counts_copy *state)
{
    struct mr_track_header before = state->header, after = {0};

    for (int attempt = 1;; attempt++, before = after) {
        const size_t count = before.mapping_count;
        MR_CLEANUP(mr_freep) struct mr_track_mapping *found = calloc(count + 1, sizeof(*found));

        if (!found || !MR_RESERVE(&state->mappings, count + 1))
            return -ENOMEM;
        int result = mr_counts_fetch(file, AT(mappings), found, count * sizeof(*found));
        if (result == 0)
            result = read_header_that_fits(file, state, &after);
        if (result < 0)
            return result;
        if (attempt == ATTEMPTS_MAX || (before.mapping_sequence % 2 == 0 &&
                                        after.mapping_sequence == before.mapping_sequence)) {
            keep_mappings(state, found, count);
            return 0;
        }
    }
}

int mr_counts_read(const struct mr_counts_handle *file, unsigned parts,
                   struct mr_counts_copy *state)
{
    struct mr_track_header header;
    int result = read_header_that_fits(file, state, &header);

    if (result < 0)
        return result;
    state->header = header;
    result = read_modules(file, state);
    if (result == 0 && (parts & MR_COUNTS_OWNERS))
        result = read_owners(file, state);
    if (result == 0 && (parts & MR_COUNTS_SITES))
        result = read_sites(file, state);
    if (result == 0 && (parts & MR_COUNTS_MAPPINGS))
        result = read_mappings(file, state);
    return result;
}

void mr_counts_copy_free(struct mr_counts_copy *state)
{
    free(state->modules.items);
    free(state->owners.items);
    free(state->stacks.items);
    free(state->sites.items);
    free(state->mappings.items);
    *state = (struct mr_counts_copy){0};
}

const char *mr_counts_owner_name(const struct mr_counts_copy *state, uint32_t owner)
{
    if (owner == MR_TRACK_NO_MODULE || owner >= state->modules.count)
        return MR_COUNTS_NO_LIBRARY;

    const char *name = mr_text_base_name(state->modules.items[owner].path);

    return name[0] ? name : MR_COUNTS_NO_LIBRARY;
}

const char *mr_counts_program_name(const struct mr_counts_copy *state)
{
    MR_FOR_EACH(module, &state->modules) {
        if (module->flags & MR_TRACK_MODULE_PROGRAM)
            return mr_text_base_name(module->path);
    }
    return "a program";
}

size_t mr_counts_read_untracked(const struct mr_counts_handle *file,
                                const struct mr_track_header *header,
                                struct mr_track_untracked entries[MR_TRACK_MAX_UNTRACKED])
{
    const size_t count = MR_MIN(header->untracked_count, MR_TRACK_MAX_UNTRACKED);

    if (mr_counts_fetch(file, AT(untracked), entries, count * sizeof(*entries)) < 0)
        return 0;
    for (size_t i = 0; i < count; i++)
        entries[i].name[sizeof(entries[i].name) - 1] = '\0';
    return count;
}

/* For a counts file that can be read only from the process's memory: its tables, as far as used. */
static uint64_t estimate_pages(const struct mr_track_header *header)
{
    return header->module_count * (sizeof(struct mr_track_module) +
                                   header->slab_count * sizeof(struct mr_track_counts)) +
           header->site_count * (sizeof(struct mr_track_stack) + sizeof(struct mr_track_counts)) +
           header->mapping_count * sizeof(struct mr_track_mapping) +
           header->block_count * sizeof(struct mr_track_block);
}

uint64_t mr_counts_overhead(const struct mr_counts_handle *file, const struct mr_counts_copy *state)
{
    struct stat status;
    uint64_t bytes = file->base == 0 && fstat(file->fd, &status) == 0
                         ? (uint64_t)status.st_blocks * STAT_BLOCK_BYTES
                         : estimate_pages(&state->header);

    if (state->header.flags & MR_TRACK_NO_TRAILERS)
        return bytes;
    MR_FOR_EACH(owner, &state->owners)
        bytes +=
            mr_counts_live(owner->allocated_blocks, owner->freed_blocks) * MR_TRACK_TRAILER_BYTES;
    return bytes;
}
