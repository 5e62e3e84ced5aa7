/* HotSpot's own counters: from its performance data, its code cache, and Native Memory Tracking. */
#include <fnmatch.h>

#include "classify/hotspot/hotspot.h"

/* The format of hsperfdata, version 2, which jstat reads. */
struct perf_prologue {
    unsigned char magic[4], byte_order, major, minor, accessible;
    uint32_t used, overflow;
    uint64_t modified;
    uint32_t first_entry, entry_count;
};

struct perf_entry {
    uint32_t length, name_offset, vector_length;
    unsigned char type, flags, units, variability;
    uint32_t data_offset;
};

#define PERF_ENTRIES_MAX 4096 /* a VM has a few hundred */

#define CODE_BLOCKS_MAX 1000000
#define BLOB_KIND_NMETHOD 1

#define NMT_PREFIX "nmt."
#define NMT_LEVEL_SUMMARY 2
#define NMT_LEVEL_DETAIL 3

/* A tag has counters for malloc and for arenas. Each has a count, bytes and, from 17, peaks. */
#define NMT_SHORT_ENTRY_WORDS 4
#define NMT_LONG_ENTRY_WORDS 8
#define NMT_BYTES_WORD 1

static void index_perf_data(struct mr_classify_ctx *ctx, struct mr_hotspot *vm, uint64_t start,
                            uint64_t top)
{
    struct mr_hotspot_perf_index found = {.indexed_to = top};
    struct perf_prologue prologue;
    struct perf_entry entry;

    if (!mr_read_bytes(ctx, start, &prologue, sizeof(prologue)) ||
        memcmp(prologue.magic, "\xca\xfe\xc0\xc0", 4) != 0 || prologue.major != 2)
        return;

    uint64_t at = start + prologue.first_entry;
    for (size_t i = 0; i < PERF_ENTRIES_MAX && at < top; i++, at += entry.length) {
        char name[80];

        /* The VM may be writing the last entry. The next sample then looks again. */
        if (!mr_read_bytes(ctx, at, &entry, sizeof(entry)) || entry.length < sizeof(entry))
            return;
        if (entry.type != 'J' || !mr_read_string(ctx, at + entry.name_offset, name, sizeof(name)))
            continue;
        if (strcmp(name, "sun.gc.metaspace.used") == 0)
            found.metaspace_used = at + entry.data_offset;
        else if (fnmatch("sun.gc.generation.?.space.?.used", name, 0) == 0 &&
                 found.space_count < MR_COUNT_OF(found.spaces_used))
            found.spaces_used[found.space_count++] = at + entry.data_offset;
    }
    vm->perf = found;
}

static void report_used_bytes(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    struct mr_vm_reader bounds = reader, spaces = reader;
    const uint64_t top = mr_vm_word(&bounds, 0, MR_HS_PERF_TOP);
    uint64_t heap = 0, metaspace = mr_hotspot_metaspace_used(reader.ctx, vm);

    if (top != 0 && top != vm->perf.indexed_to)
        index_perf_data(reader.ctx, vm, mr_vm_word(&bounds, 0, MR_HS_PERF_START), top);
    for (size_t i = 0; i < vm->perf.space_count; i++)
        heap += mr_vm_word_at(&spaces, vm->perf.spaces_used[i]);
    /* G1 counts a region once it is full, so until then no more than the first is in use. */
    if (heap == 0 && vm->perf.space_count > 0 && strcmp(vm->options.traits.collector, "G1") == 0)
        heap = mr_vm_word(&spaces, 0, MR_HS_G1_REGION_BYTES);
    /* Some collectors leave their counters at 0 until the first collection. */
    mr_report_counter(reader.ctx, "heap_used", MR_HEAP,
                      spaces.failed || heap == 0 ? MR_ABSENT : heap);

    /* The performance counter is second best, since only a collection updates it. */
    if (metaspace == 0)
        metaspace = mr_vm_word_at(&reader, vm->perf.metaspace_used);
    mr_report_counter(reader.ctx, "metaspace_used", MR_CLASS_SEGMENTS, metaspace ?: MR_ABSENT);
}

/* A block is a HeapBlock header and then a CodeBlob. */
static uint64_t malloced_bytes_of_block(struct mr_vm_reader *reader,
                                        const struct mr_vm_object *block)
{
    const uint64_t blob = reader->fields[MR_HS_SIZE_OF_HEAP_BLOCK].value;
    uint64_t bytes = 0;

    if (!mr_vm_object_field(reader, block, 0, MR_HS_BLOCK_USED, 1))
        return 0;
    if (reader->fields[MR_HS_BLOB_MUTABLE_BYTES].found)
        bytes += mr_vm_object_field(reader, block, blob, MR_HS_BLOB_MUTABLE_BYTES, 4);
    if (mr_vm_object_field(reader, block, blob, MR_HS_BLOB_KIND, 1) == BLOB_KIND_NMETHOD)
        bytes += mr_vm_object_field(reader, block, blob, MR_HS_NMETHOD_IMMUTABLE_BYTES, 4);
    return bytes;
}

static uint64_t malloced_bytes_of_code_heap(struct mr_vm_reader *reader, uint64_t heap,
                                            size_t *blocks)
{
    const uint64_t space = mr_vm_address(reader, heap, MR_HS_CODE_HEAP_MEMORY);
    const uint64_t end = mr_vm_word(reader, space, MR_HS_SPACE_HIGH);
    const uint32_t shift = (uint32_t)mr_vm_int(reader, heap, MR_HS_CODE_HEAP_SEGMENT_SHIFT) % 16;
    struct mr_vm_object block = {.length = sizeof(block.bytes)};
    uint64_t bytes = 0;

    for (uint64_t at = mr_vm_word(reader, space, MR_HS_SPACE_LOW_BOUNDARY), size;
         !reader->failed && at + block.length <= end; at += size) {
        reader->failed = ++*blocks > CODE_BLOCKS_MAX;
        mr_vm_read_object(reader, at, &block);
        size = mr_vm_object_field(reader, &block, 0, MR_HS_BLOCK_SEGMENTS, 4) << shift;
        if (size == 0)
            break; /* the rest has never been used */
        reader->failed |= size > end - at;
        bytes += malloced_bytes_of_block(reader, &block);
    }
    return bytes;
}

/* From Java 23, compiled methods keep some data in malloc's memory and not in the code cache. */
static void report_jit_data(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    if (!vm->fields[MR_HS_NMETHOD_IMMUTABLE_BYTES].found)
        return;
    if (mr_long_walk_begin(reader.ctx, &vm->code_walk)) {
        uint64_t heaps[MR_HS_CODE_HEAPS_MAX], bytes = 0;
        const size_t count = mr_hotspot_list_code_heaps(&reader, heaps);

        for (size_t i = 0, blocks = 0; i < count; i++)
            bytes += malloced_bytes_of_code_heap(&reader, heaps[i], &blocks);
        /* The walk fails if the compilers disturb it. */
        vm->jit_data_bytes = count == 0 || reader.failed ? MR_ABSENT : bytes;
        mr_long_walk_end(reader.ctx, &vm->code_walk);
    }
    mr_report_counter(reader.ctx, "jit_data_allocated", MR_MALLOC_ARENAS, vm->jit_data_bytes);
}

/* After Java 17 the names are in pairs: the constant's name, and then the one that jcmd prints. */
static void read_nmt_names(struct mr_classify_ctx *ctx, struct mr_hotspot *vm)
{
    const bool paired = vm->symbols[MR_HS_NMT_NAME_PAIRS].address != 0;
    const struct mr_elf_symbol *names =
        &vm->symbols[paired ? MR_HS_NMT_NAME_PAIRS : MR_HS_NMT_NAMES];
    const uint64_t stride = (paired ? 2 : 1) * sizeof(uint64_t), count = names->size / stride;

    if (count > MR_HS_NMT_TAGS_MAX)
        return;
    for (size_t i = 0; i < count; i++) {
        char *text = stpcpy(vm->nmt_names[i], NMT_PREFIX);
        uint64_t pointer;

        if (!mr_read_word(ctx, names->address + (i + 1) * stride - sizeof(pointer), &pointer) ||
            !mr_read_string(ctx, pointer, text, sizeof(vm->nmt_names[i]) - strlen(NMT_PREFIX)))
            return;
    }
    vm->nmt_tag_count = count;
}

/* Reports nmt.TAG for each tag, with the bytes of malloc and of arenas together. */
static void report_nmt(struct mr_classify_ctx *ctx, struct mr_hotspot *vm)
{
    const struct mr_elf_symbol *snapshot = &vm->symbols[MR_HS_NMT_SNAPSHOT];
    uint64_t words[MR_HS_NMT_TAGS_MAX * NMT_LONG_ENTRY_WORDS], in_arenas = 0;
    int32_t level;
    const bool is_on =
        mr_read_bytes(ctx, vm->symbols[MR_HS_NMT_LEVEL].address, &level, sizeof(level)) &&
        (level == NMT_LEVEL_SUMMARY || level == NMT_LEVEL_DETAIL);

    if (vm->nmt_tag_count == 0 && is_on)
        read_nmt_names(ctx, vm);
    const size_t count = vm->nmt_tag_count;
    if (count == 0)
        return;

    /* A few words of totals follow the entries. */
    const size_t stride = snapshot->size / sizeof(*words) / count;
    if (!is_on || (stride != NMT_SHORT_ENTRY_WORDS && stride != NMT_LONG_ENTRY_WORDS) ||
        !mr_read_bytes(ctx, snapshot->address, words, count * stride * sizeof(*words))) {
        for (size_t i = 0; i < count; i++)
            mr_report_counter(ctx, vm->nmt_names[i], MR_MALLOC_ARENAS, MR_ABSENT);
        return;
    }

    const uint64_t *malloced = words + NMT_BYTES_WORD, *arenas = malloced + stride / 2;
    for (size_t i = 0; i < count; i++)
        in_arenas += arenas[i * stride];
    for (size_t i = 0; i < count; i++) {
        uint64_t bytes = malloced[i * stride] + arenas[i * stride];

        /* Arenas are made of these chunks. As in jcmd, the tag keeps only the unused ones. */
        if (strcmp(vm->nmt_names[i], NMT_PREFIX "Arena Chunk") == 0)
            bytes -= MR_MIN(bytes, in_arenas);
        mr_report_counter(ctx, vm->nmt_names[i], MR_MALLOC_ARENAS, bytes);
    }
}

void mr_hotspot_report_counters(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    report_used_bytes(reader, vm);
    report_jit_data(reader, vm);
    report_nmt(reader.ctx, vm);
}
