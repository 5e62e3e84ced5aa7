/*
 * HotSpot. It describes its own structures for debuggers in the exported tables gHotSpotVMStructs
 * and gHotSpotVMTypes, so that no offset here depends on a version. Metaspace and NMT are not in
 * those tables, and need the local symbols of libjvm.so.
 */
#pragma once

#include "classify/target/read.h"

/* The VMStructs entries that we use. A row without a member stands for the size of the type. */
#define MR_HS_FIELDS(ROW)                                                 \
    ROW(MR_HS_COLLECTED_HEAP, "Universe", "_collectedHeap")               \
    ROW(MR_HS_HEAP_RESERVED, "CollectedHeap", "_reserved")                \
    ROW(MR_HS_HEAP_BARRIER_SET, "CollectedHeap", "_barrier_set")          \
    ROW(MR_HS_SIZE_OF_Z_HEAP, "ZCollectedHeap", NULL)                     \
    ROW(MR_HS_REGION_START, "MemRegion", "_start")                        \
    ROW(MR_HS_REGION_WORDS, "MemRegion", "_word_size")                    \
    ROW(MR_HS_BARRIER_SET, "BarrierSet", "_barrier_set")                  \
    ROW(MR_HS_CARD_TABLE, "CardTableBarrierSet", "_card_table")           \
    ROW(MR_HS_CARDS_HEAP, "CardTable", "_whole_heap")                     \
    ROW(MR_HS_CARDS, "CardTable", "_byte_map")                            \
    ROW(MR_HS_CARDS_BYTES, "CardTable", "_byte_map_size")                 \
    ROW(MR_HS_G1_REGION_BYTES, "G1HeapRegion", "GrainBytes")              \
    ROW(MR_HS_G1_REGION_TYPE, "G1HeapRegion", "_type")                    \
    ROW(MR_HS_G1_MANAGER, "G1CollectedHeap", "_hrm")                      \
    ROW(MR_HS_G1_TABLE, "G1HeapRegionManager", "_regions")                \
    ROW(MR_HS_G1_TABLE_ITEMS, "G1HeapRegionTable", "_base")               \
    ROW(MR_HS_G1_TABLE_LENGTH, "G1HeapRegionTable", "_length")            \
    ROW(MR_HS_PS_OLD, "ParallelScavengeHeap", "_old_gen")                 \
    ROW(MR_HS_PS_OLD_SPACE, "PSOldGen", "_object_space")                  \
    ROW(MR_HS_PS_SPACE_BOTTOM, "MutableSpace", "_bottom")                 \
    ROW(MR_HS_PS_SPACE_TOP, "MutableSpace", "_top")                       \
    ROW(MR_HS_YOUNG_GEN, "SerialHeap", "_young_gen")                      \
    ROW(MR_HS_OLD_GEN, "SerialHeap", "_old_gen")                          \
    ROW(MR_HS_GEN_RESERVED, "Generation", "_reserved")                    \
    ROW(MR_HS_TENURED_SPACE, "TenuredGeneration", "_the_space")           \
    ROW(MR_HS_TENURED_BOTTOM, "ContiguousSpace", "_bottom")               \
    ROW(MR_HS_TENURED_TOP, "ContiguousSpace", "_top")                     \
    ROW(MR_HS_CODE_HEAP, "CodeCache", "_heap")                            \
    ROW(MR_HS_CODE_HEAPS, "CodeCache", "_heaps")                          \
    ROW(MR_HS_ARRAY_LENGTH, "GrowableArrayBase", "_len")                  \
    ROW(MR_HS_ARRAY_DATA, "GrowableArray<int>", "_data")                  \
    ROW(MR_HS_SIZE_OF_CODE_HEAP, "CodeHeap", NULL)                        \
    ROW(MR_HS_CODE_HEAP_MEMORY, "CodeHeap", "_memory")                    \
    ROW(MR_HS_CODE_HEAP_SEGMAP, "CodeHeap", "_segmap")                    \
    ROW(MR_HS_CODE_HEAP_SEGMENT_SHIFT, "CodeHeap", "_log2_segment_size")  \
    ROW(MR_HS_SPACE_LOW_BOUNDARY, "VirtualSpace", "_low_boundary")        \
    ROW(MR_HS_SPACE_HIGH_BOUNDARY, "VirtualSpace", "_high_boundary")      \
    ROW(MR_HS_SPACE_HIGH, "VirtualSpace", "_high")                        \
    ROW(MR_HS_SIZE_OF_HEAP_BLOCK, "HeapBlock", NULL)                      \
    ROW(MR_HS_BLOCK_SEGMENTS, "HeapBlock::Header", "_length")             \
    ROW(MR_HS_BLOCK_USED, "HeapBlock::Header", "_used")                   \
    ROW(MR_HS_BLOB_KIND, "CodeBlob", "_kind")                             \
    ROW(MR_HS_BLOB_MUTABLE_BYTES, "CodeBlob", "_mutable_data_size")       \
    ROW(MR_HS_NMETHOD_IMMUTABLE_BYTES, "nmethod", "_immutable_data_size") \
    ROW(MR_HS_SHARED_BASE, "MetaspaceObj", "_shared_metaspace_base")      \
    ROW(MR_HS_SHARED_TOP, "MetaspaceObj", "_shared_metaspace_top")        \
    ROW(MR_HS_FIRST_LOADER, "ClassLoaderDataGraph", "_head")              \
    ROW(MR_HS_LOADER_NEXT, "ClassLoaderData", "_next")                    \
    ROW(MR_HS_LOADER_KLASSES, "ClassLoaderData", "_klasses")              \
    ROW(MR_HS_KLASS_NEXT, "Klass", "_next_link")                          \
    ROW(MR_HS_KLASS_LAYOUT, "Klass", "_layout_helper")                    \
    ROW(MR_HS_KLASS_CONSTANTS, "InstanceKlass", "_constants")             \
    ROW(MR_HS_KLASS_METHODS, "InstanceKlass", "_methods")                 \
    ROW(MR_HS_OBJECT_KLASS, "vmClasses",                                  \
        "_klasses[static_cast<int>(vmClassID::Object_klass_knum)]")       \
    ROW(MR_HS_KLASS_SUBCLASS, "Klass", "_subklass")                       \
    ROW(MR_HS_KLASS_SIBLING, "Klass", "_next_sibling")                    \
    ROW(MR_HS_KLASS_NAME, "Klass", "_name")                               \
    ROW(MR_HS_KLASS_MIRROR, "Klass", "_java_mirror")                      \
    ROW(MR_HS_KLASS_STATIC_WORDS, "InstanceKlass", "_static_field_size")  \
    ROW(MR_HS_MIRROR_SIZE_OFFSET, "java_lang_Class", "_oop_size_offset")  \
    ROW(MR_HS_SYMBOL_LENGTH, "Symbol", "_length")                         \
    ROW(MR_HS_SYMBOL_TEXT, "Symbol", "_body")                             \
    ROW(MR_HS_OOP_BASE, "CompressedOops", "_base")                        \
    ROW(MR_HS_OOP_SHIFT, "CompressedOops", "_shift")                      \
    ROW(MR_HS_PERF_START, "PerfMemory", "_start")                         \
    ROW(MR_HS_PERF_TOP, "PerfMemory", "_top")                             \
    ROW(MR_HS_PERF_END, "PerfMemory", "_end")                             \
    ROW(MR_HS_SIZE_OF_FLAG, "JVMFlag", NULL)                              \
    ROW(MR_HS_FLAGS, "JVMFlag", "flags")                                  \
    ROW(MR_HS_FLAG_COUNT, "JVMFlag", "numFlags")                          \
    ROW(MR_HS_FLAG_NAME, "JVMFlag", "_name")                              \
    ROW(MR_HS_FLAG_VALUE, "JVMFlag", "_addr")                             \
    ROW(MR_HS_FLAG_ORIGIN, "JVMFlag", "_flags")                           \
    ROW(MR_HS_MAJOR_VERSION, "Abstract_VM_Version", "_vm_major_version")

/* The symbols that we use. They are numbered after those of the tables. */
#define MR_HS_SYMBOLS(ROW)                                                                    \
    ROW(MR_HS_SPACE_LIST, "_ZN9Metaspace11_space_listE")                                      \
    ROW(MR_HS_CLASS_SPACE_LIST, "_ZN9Metaspace17_class_space_listE")                          \
    ROW(MR_HS_NONCLASS_CONTEXT, "_ZN9metaspace16MetaspaceContext23_nonclass_space_contextE")  \
    ROW(MR_HS_CLASS_CONTEXT, "_ZN9metaspace16MetaspaceContext20_class_space_contextE")        \
    ROW(MR_HS_AUX_USED_WORDS, "_ZN12MetaspaceAux11_used_wordsE")                              \
    ROW(MR_HS_UTILS_USED_WORDS, "_ZN14MetaspaceUtils11_used_wordsE")                          \
    ROW(MR_HS_CLASS_USED_WORDS, "_ZN9metaspace15RunningCounters19_used_class_counterE")       \
    ROW(MR_HS_NONCLASS_USED_WORDS, "_ZN9metaspace15RunningCounters22_used_nonclass_counterE") \
    ROW(MR_HS_PARALLEL_BITMAP, "_ZN17PSParallelCompact12_mark_bitmapE")                       \
    ROW(MR_HS_PARALLEL_SUMMARY, "_ZN17PSParallelCompact13_summary_dataE")                     \
    ROW(MR_HS_POOLS, "_ZN13MemoryService11_pools_listE")                                      \
    ROW(MR_HS_NMT_LEVEL, "_ZN10MemTracker15_tracking_levelE")                                 \
    ROW(MR_HS_NMT_SNAPSHOT, "_ZN19MallocMemorySummary9_snapshotE")                            \
    ROW(MR_HS_NMT_NAMES, "_ZN7NMTUtil18_memory_type_namesE")                                  \
    ROW(MR_HS_NMT_NAME_PAIRS, "_ZN7NMTUtil8_stringsE")

enum mr_hotspot_field {
    MR_HS_FIELDS(MR_ROW_ID) MR_HS_FIELD_COUNT
};

enum mr_hotspot_symbol {
    MR_HS_LAST_OF_TABLES = MR_VMSTRUCTS_SYMBOL_COUNT - 1,
    MR_HS_SYMBOLS(MR_ROW_ID) MR_HS_SYMBOL_COUNT
};

#define MR_HS_CODE_HEAPS_MAX 8
#define MR_HS_NMT_TAGS_MAX 48

/* Where the collectors keep the record of their last collection. It is fixed once the VM is up. */
struct mr_hotspot_collectors {
    struct mr_hotspot_collector {
        uint64_t record_slot; /* the address of its GCMemoryManager::_last_gc_stat */
        bool is_full;         /* it collects the whole heap */
    } items[4];
    size_t count;
    size_t pool_count;
    unsigned heap_pools; /* a bit for each index in the list of pools */
    uint64_t g1_old_pool;
    size_t g1_old_index;
};

/* What the -XX flags say. Those that we read do not change once the VM has a heap. */
struct mr_hotspot_options {
    struct mr_hotspot_flags flags;
    struct mr_traits traits;
    bool compressed_oops, compact_headers;
};

/* The classifier's state. */
struct mr_hotspot {
    uint64_t library; /* where libjvm.so was when the rest was found */
    struct mr_elf_symbol symbols[MR_HS_SYMBOL_COUNT];
    struct mr_vm_field fields[MR_HS_FIELD_COUNT];
    bool has_vmstructs, is_stripped, is_zgc;

    /* What the VM reserves while it starts, and never moves. */
    struct mr_claims fixed;
    bool has_heap, has_code_cache, has_archive, has_card_table, has_perf_memory;

    struct mr_claims metaspace, gc_tables;
    struct mr_vm_history metaspace_history, generation_history;
    struct mr_long_walk class_walk, gc_walk, code_walk, pool_search, flag_search, bits_search;
    struct mr_hotspot_options options; /* zeros until they have been read */
    uint64_t bits_class;               /* java.nio.Bits, or 0 */
    uint64_t newest_class;             /* of Object's subclasses, when they were last searched */
    struct mr_hotspot_collectors collectors;

    /* The addresses of the performance counters that we read. */
    struct mr_hotspot_perf_index {
        uint64_t indexed_to; /* PerfMemory::_top when they were last searched */
        uint64_t spaces_used[8];
        size_t space_count;
        uint64_t metaspace_used;
    } perf;
    uint64_t jit_data_bytes; /* from the last walk of the code cache */
    size_t nmt_tag_count;    /* 0 until the names have been read */
    char nmt_names[MR_HS_NMT_TAGS_MAX][40];
};

/* vmstructs.c */

void mr_hotspot_find_symbols(struct mr_classify_ctx *ctx, struct mr_hotspot *vm,
                             const struct mr_module *libjvm);

/* Returns false if the tables are invalid, as they are until libjvm's constructors have run. */
bool mr_hotspot_load_vmstructs(struct mr_classify_ctx *ctx, struct mr_hotspot *vm);

/* Adds to `vm->fixed` what the VM has reserved since the last call. */
void mr_hotspot_find_fixed(struct mr_vm_reader reader, struct mr_hotspot *vm);

/* Reads a MemRegion that is a member of `owner`. */
struct mr_span mr_hotspot_read_region(struct mr_vm_reader *reader, uint64_t owner, size_t field);

/* The Java heap's reservation. It means nothing under ZGC. */
struct mr_span mr_hotspot_heap_span(struct mr_vm_reader *reader);

/* Copies a GrowableArray of pointers, and returns its length; 0 on a failure or if it is longer. */
size_t mr_hotspot_read_array(struct mr_vm_reader *reader, uint64_t array, uint64_t *items,
                             size_t most);

/* Fills in the addresses of the CodeHeap objects, and returns their number; 0 on a failure. */
size_t mr_hotspot_list_code_heaps(struct mr_vm_reader *reader,
                                  uint64_t heaps[MR_HS_CODE_HEAPS_MAX]);

/* JDK 8 gives its VM the version 25. It alone has no list of code heaps. */
static inline bool mr_hotspot_is_jdk_8(const struct mr_vm_field *fields)
{
    return !fields[MR_HS_CODE_HEAPS].found;
}

/* flags.c */

/* Fills in `vm->options` if all of the table of flags can be read. */
void mr_hotspot_read_flags(struct mr_vm_reader reader, struct mr_hotspot *vm);

/* buffers.c */

void mr_hotspot_report_buffers(struct mr_vm_reader reader, struct mr_hotspot *vm);

/* metaspace.c */

/* Replaces `vm->metaspace` if the VM's lists of nodes can be read, and sets `vm->is_stripped`. */
void mr_hotspot_list_metaspace(struct mr_classify_ctx *ctx, struct mr_hotspot *vm);

/* For a stripped Java 17 or later: claims the chunks that hold classes. CDS must be claimed. */
void mr_hotspot_claim_class_chunks(struct mr_vm_reader reader, struct mr_hotspot *vm);

/* Returns the bytes in use; 0 if they cannot be read. */
uint64_t mr_hotspot_metaspace_used(struct mr_classify_ctx *ctx, const struct mr_hotspot *vm);

/* gc_tables.c */

/* Adds to `vm->gc_tables`. It takes only unclaimed memory, so call it when all else is claimed. */
void mr_hotspot_find_gc_tables(struct mr_vm_reader reader, struct mr_hotspot *vm);

/* generations.c */

void mr_hotspot_report_generations(struct mr_vm_reader reader, struct mr_hotspot *vm);

/* collections.c */

void mr_hotspot_report_heap_live(struct mr_vm_reader reader, struct mr_hotspot *vm,
                                 const struct mr_module *libjvm);

/* counters.c */

void mr_hotspot_report_counters(struct mr_vm_reader reader, struct mr_hotspot *vm);

/* mappings.c: what smaps alone shows. */

bool mr_hotspot_claim_z_heap(struct mr_classify_ctx *ctx); /* false under any other collector */
void mr_hotspot_claim_archive_files(struct mr_classify_ctx *ctx);
void mr_hotspot_guess_heap(struct mr_classify_ctx *ctx, const struct mr_module *libjvm);
void mr_hotspot_guess_code_cache(struct mr_classify_ctx *ctx);
void mr_hotspot_guess_metaspace(struct mr_classify_ctx *ctx);
