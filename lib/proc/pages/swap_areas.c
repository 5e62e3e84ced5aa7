#include "proc/pages/swap_areas.h"

#include <fcntl.h>
#include <limits.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/containers.h"
#include "base/io.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/fields.h"

/* Below this, a store's RAM is mostly the unfilled parts of its allocator's size classes. */
#define REPRESENTATIVE_BYTES (16 * MR_MIB)

/* The pages of a JVM's heap compress a little better than this with lz4, and zbud no better. */
#define ASSUMED_FREED_SHARE 0.5

/* An area with less room counts as full, as the kernel holds back a cluster for each CPU. */
#define USEFUL_ROOM MR_MIB

const char *const mr_swap_kind_names[MR_SWAP_KIND_COUNT] = {"file", "partition", "zram"};

struct small_file {
    char text[8192]; /* "" if it could not be read */
};

static void read_file(struct small_file *file, const char *folder, const char *name)
{
    char path[2 * PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (mr_io_read_file(AT_FDCWD, path, file->text, sizeof file->text) < 0)
        file->text[0] = '\0';
}

static void set_algorithm(struct mr_compressed_store *store, const char *name)
{
    snprintf(store->algorithm, sizeof store->algorithm, "%.*s", (int)strcspn(name, "]\n"), name);
}

static void read_zram(struct mr_compressed_store *zram, const char *root, const char *device)
{
    char folder[PATH_MAX], *at;
    struct small_file file;

    snprintf(folder, sizeof folder, "%s/sys/block/%s", root, device);
    /* lzo [lzo-rle] lz4 */
    read_file(&file, folder, "comp_algorithm");
    at = strchr(file.text, '[');
    set_algorithm(zram, at ? at + 1 : "");

    /* "  4096  74  12288  0 ...": the data, its compressed size, and the RAM used for that. */
    read_file(&file, folder, "mm_stat");
    zram->stored = strtoull(file.text, &at, 10);
    (void)strtoull(at, &at, 10);

    const char *last = at;

    zram->ram = strtoull(last, &at, 10);
    if (at == last)
        zram->stored = zram->ram = MR_ABSENT;
}

static uint64_t find_size(const char *meminfo, const char *key)
{
    const char *line = strstr(meminfo, key);
    uint64_t bytes = MR_ABSENT;

    if (line)
        mr_field_parse_size(line + strlen(key), &bytes);
    return bytes;
}

static void read_zswap(struct mr_swap_areas *areas, const char *root)
{
    struct small_file file;

    read_file(&file, root, "sys/module/zswap/parameters/enabled");
    areas->has_zswap = file.text[0] == 'Y' && areas->count > 0;
    read_file(&file, root, "sys/module/zswap/parameters/compressor");
    set_algorithm(&areas->zswap, file.text);
    read_file(&file, root, "proc/meminfo"); /* it has these since Linux 5.19 */
    areas->zswap.stored = find_size(file.text, "\nZswapped:");
    areas->zswap.ram = find_size(file.text, "\nZswap:");
}

/* "/dev/zram0    partition\t1048572\t\t512\t\t-2". The sizes are KiB, and a space is \040. */
static bool parse_area(struct mr_swap_area *area, char *line)
{
    char *fields[5], *rest;
    size_t count = 0;

    for (char *field = strtok_r(line, " \t", &rest); field && count < MR_COUNT_OF(fields);
         field = strtok_r(NULL, " \t", &rest))
        fields[count++] = field;
    *area = (struct mr_swap_area){0};
    if (count < MR_COUNT_OF(fields) || mr_units_parse_count(fields[2], &area->size) < 0 ||
        mr_units_parse_count(fields[3], &area->used) < 0 ||
        MR_MAX(area->size, area->used) > INT64_MAX / MR_KIB)
        return false;
    snprintf(area->path, sizeof area->path, "%s", fields[0]);
    if (strcmp(fields[1], "partition") == 0)
        area->kind = mr_text_starts_with(mr_text_base_name(area->path), "zram") ? MR_SWAP_ZRAM
                                                                                : MR_SWAP_PARTITION;
    area->size *= MR_KIB;
    area->used *= MR_KIB;
    area->priority = (int)strtol(fields[4], NULL, 10);
    return true;
}

static void insert_by_priority(struct mr_swap_areas *areas, const struct mr_swap_area *area)
{
    size_t at = areas->count++;

    for (; at > 0 && areas->items[at - 1].priority < area->priority; at--)
        areas->items[at] = areas->items[at - 1];
    areas->items[at] = *area;
}

void mr_swap_areas_read(struct mr_swap_areas *areas, const char *root)
{
    struct small_file swaps;
    char *rest;

    areas->count = 0;
    read_file(&swaps, root, "proc/swaps");
    for (char *line = strtok_r(swaps.text, "\n", &rest); line && areas->count < MR_SWAP_AREAS_MAX;
         line = strtok_r(NULL, "\n", &rest)) {
        struct mr_swap_area area;

        if (!parse_area(&area, line))
            continue;
        if (area.kind == MR_SWAP_ZRAM)
            read_zram(&area.zram, root, mr_text_base_name(area.path));
        insert_by_priority(areas, &area);
    }
    read_zswap(areas, root);
}

const struct mr_swap_area *mr_swap_areas_next(const struct mr_swap_areas *areas)
{
    for (size_t i = 0; i < areas->count; i++)
        if (areas->items[i].used + USEFUL_ROOM <= areas->items[i].size)
            return &areas->items[i];
    return NULL;
}

static struct mr_swap_yield yield_of(const char *name, const struct mr_compressed_store *store)
{
    if (store->stored == MR_ABSENT || store->ram == MR_ABSENT ||
        store->stored < REPRESENTATIVE_BYTES)
        return (struct mr_swap_yield){name, ASSUMED_FREED_SHARE, true};
    return (struct mr_swap_yield){
        name, 1 - (double)MR_MIN(store->ram, store->stored) / (double)store->stored, false};
}

struct mr_swap_yield mr_swap_areas_yield(const struct mr_swap_areas *areas)
{
    const struct mr_swap_area *next = mr_swap_areas_next(areas);

    if (!next)
        return (struct mr_swap_yield){.freed_share = NAN};
    if (areas->has_zswap)
        return yield_of("zswap", &areas->zswap);
    if (next->kind == MR_SWAP_ZRAM)
        return yield_of("zram", &next->zram);
    return (struct mr_swap_yield){.freed_share = 1};
}
