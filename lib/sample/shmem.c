#include "sample/shmem.h"

#include <errno.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "model/metric.h"
#include "proc/files.h"

/* The target chooses the file, which may be sparse. This many pages take a second to test. */
#define IMAGE_BYTES_MAX (256 * MR_GIB)

struct listing {
    struct mr_shmem *shmem;
    const struct mr_process *process;
};

static int keep_if_tmpfs(void *context, const struct mr_open_file *file)
{
    const struct listing *listing = context;
    struct mr_shmem *shmem = listing->shmem;

    if (!mr_mounts_is_tmpfs(&shmem->mounts, listing->process, file->device))
        return 0;

    struct mr_shmem_file *kept = MR_PUSH(&shmem->open);
    if (!kept)
        return -ENOMEM;
    *kept = (struct mr_shmem_file){
        .device = (uint32_t)file->device, .inode = file->inode, .allocated = file->allocated};
    return 0;
}

int mr_shmem_read_open(struct mr_shmem *shmem, const struct mr_process *process)
{
    struct listing listing = {shmem, process};

    shmem->open.count = 0;
    const int result = mr_files_each_open(process, keep_if_tmpfs, &listing);
    shmem->listed = result >= 0;
    shmem->descriptors = (unsigned)MR_MAX(result, 0);
    return MR_MIN(result, 0);
}

/* A System V segment has no descriptor, and its inode number is its id, which a memfd may share. */
static bool may_hold_shmem(const struct mr_mapping *mapping)
{
    if (mapping->flags & MR_MAP_IMAGE)
        return true;
    if (mapping->hugetlb > 0 && mapping->hugetlb != MR_ABSENT)
        return mapping->flags & MR_MAP_SHARED;
    return mapping->inode != 0 && major(mapping->device) == 0 &&
           !mr_text_starts_with(mapping->name, "/SYSV");
}

/* The modified pages of a private mapping are copies, and not the file's. */
static struct mr_shmem_file file_part_of(const struct mr_mapping *mapping)
{
    const uint64_t copied = mr_bytes_or_zero(mapping->anonymous);
    const uint64_t swapped = mapping->flags & MR_MAP_SHARED ? mr_bytes_or_zero(mapping->swap) : 0;

    return (struct mr_shmem_file){
        .device = mapping->device,
        .inode = mapping->inode,
        .mapped = mapping->rss - MR_MIN(copied, mapping->rss) + swapped,
        .pss = mr_bytes_or_zero(mapping->pss) - MR_MIN(copied, mr_bytes_or_zero(mapping->pss)),
        .hugetlb = mr_bytes_or_zero(mapping->hugetlb),
        .is_image = mapping->flags & MR_MAP_IMAGE,
    };
}

static int compare_files(const void *left, const void *right)
{
    const struct mr_shmem_file *a = left, *b = right;

    if (a->device != b->device)
        return a->device < b->device ? -1 : 1;
    return (a->inode > b->inode) - (a->inode < b->inode);
}

static int compare_mappings(const void *left, const void *right)
{
    const struct mr_mapping *a = *(const struct mr_mapping *const *)left;
    const struct mr_mapping *b = *(const struct mr_mapping *const *)right;
    const int order =
        compare_files(&(struct mr_shmem_file){.device = a->device, .inode = a->inode},
                      &(struct mr_shmem_file){.device = b->device, .inode = b->inode});

    return order ? order : (a->offset > b->offset) - (a->offset < b->offset);
}

/* All of the file counts, as it must stay for as long as a part of it is mapped. */
static uint64_t cached_bytes_of_image(const struct mr_process *process,
                                      const struct mr_mapping *mapping)
{
    MR_CLEANUP(mr_page_cache_close) struct mr_page_cache cache = MR_PAGE_CACHE(process);
    MR_CLEANUP(mr_closep) int fd = mr_files_open_mapped(process, mapping);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0 || (uint64_t)status.st_size > IMAGE_BYTES_MAX)
        return MR_ABSENT;

    const uint64_t start = mapping->start - mapping->offset;

    return mr_page_cache_bytes(&cache, mapping,
                               (struct mr_span){start, start + ((uint64_t)status.st_size &
                                                                -(uint64_t)sysconf(_SC_PAGESIZE))});
}

int mr_shmem_read_mapped(struct mr_shmem *shmem, const struct mr_process *process,
                         const struct mr_space *space)
{
    MR_CLEANUP(mr_freep)
    const struct mr_mapping **sorted = calloc(space->count + 1, sizeof(void *));
    struct mr_shmem_file *file = NULL;
    uint64_t counted_to = 0;
    size_t count = 0;

    if (!sorted)
        return -ENOMEM;
    MR_FOR_EACH(mapping, space)
        if (may_hold_shmem(mapping))
            sorted[count++] = mapping;
    qsort((void *)sorted, count, sizeof(void *), compare_mappings);

    shmem->mapped.count = 0;
    shmem->has_mappings = space->count > 0;
    for (size_t i = 0; i < count; i++) {
        const struct mr_shmem_file part = file_part_of(sorted[i]);

        if (part.mapped + part.hugetlb == 0 && !part.is_image)
            continue;
        if (!file || compare_files(file, &part) != 0) {
            file = MR_PUSH(&shmem->mapped);
            if (!file)
                return -ENOMEM;
            *file = (struct mr_shmem_file){
                .device = part.device, .inode = part.inode, .is_image = part.is_image};
            if (part.is_image)
                file->allocated = cached_bytes_of_image(process, sorted[i]);
            counted_to = 0;
        }
        file->pss += part.pss;
        file->hugetlb += part.hugetlb;

        /* ZGC and .NET map the same pages at several addresses. */
        if (sorted[i]->offset >= counted_to) {
            file->mapped += part.mapped;
            counted_to = sorted[i]->offset + (sorted[i]->end - sorted[i]->start);
        }
    }
    return 0;
}

void mr_shmem_free(struct mr_shmem *shmem)
{
    free(shmem->open.items);
    free(shmem->mapped.items);
    mr_mounts_free(&shmem->mounts);
    *shmem = (struct mr_shmem){0};
}

static void add_files(struct mr_shmem_sum *sum, const struct mr_shmem_files *files)
{
    MR_FOR_EACH(file, files) {
        struct mr_shmem_file *copy = MR_PUSH(&sum->files);

        if (copy)
            *copy = *file;
        sum->incomplete |= !copy;
    }
}

void mr_shmem_sum_add(struct mr_shmem_sum *sum, const struct mr_shmem *shmem)
{
    sum->incomplete |= !shmem->listed;
    sum->lacks_mappings |= !shmem->has_mappings;
    add_files(sum, &shmem->open);
    add_files(sum, &shmem->mapped);
}

void mr_shmem_sum_finish(struct mr_shmem_sum *sum, uint64_t *metrics)
{
    const uint64_t page_size = (uint64_t)sysconf(_SC_PAGESIZE);
    const struct mr_shmem_file *items = sum->files.items;
    const size_t count = items ? sum->files.count : 0;
    uint64_t unmapped = 0, cached = 0, repeated_hugetlb = 0;

    if (items)
        qsort(sum->files.items, count, sizeof(*items), compare_files);
    for (size_t i = 0; i < count;) {
        struct mr_shmem_file file = items[i];

        while (++i < count && compare_files(&file, &items[i]) == 0) {
            file.allocated = MR_MAX(file.allocated, items[i].allocated);
            file.mapped = MR_MAX(file.mapped, items[i].mapped);
            file.pss += items[i].pss;
            file.is_image |= items[i].is_image;
            repeated_hugetlb += MR_MIN(file.hugetlb, items[i].hugetlb);
            file.hugetlb = MR_MAX(file.hugetlb, items[i].hugetlb);
        }

        /*
         * smaps does not say which pages a process maps. The sum of PSS is their number if no other
         * process maps them, and the largest mapping is if it includes the rest.
         */
        const uint64_t mapped = MR_MIN(MR_MAX(file.mapped, file.pss), file.allocated);
        const uint64_t rest = (file.allocated - mapped) / page_size * page_size;

        if (file.is_image)
            cached = mr_bytes_add(cached, file.allocated == MR_ABSENT ? MR_ABSENT : rest);
        else
            unmapped += rest;
    }
    metrics[MR_UNMAPPED_SHMEM] = sum->incomplete ? MR_ABSENT : unmapped;
    metrics[MR_IMAGE_CACHED] = sum->incomplete || sum->lacks_mappings ? MR_ABSENT : cached;
    if (metrics[MR_HUGETLB] != MR_ABSENT)
        metrics[MR_HUGETLB] -= MR_MIN(repeated_hugetlb, metrics[MR_HUGETLB]);
    free(sum->files.items);
    *sum = (struct mr_shmem_sum){0};
}
