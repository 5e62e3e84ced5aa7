/*
 * j9mock PADDING [cycle|wild|wild-span|category-cycle|no-blob|sparse-heap|new-category|no-classes]
 *
 * Lays out OpenJ9's structures around memory of known size, and describes them in a blob. Members
 * get their offsets as they are first used, after PADDING bytes, so none is where a real VM has it.
 * Run a copy that is called libj9vm29.so. It leaves the blob in the file "blob" too.
 */
#include "subject.h"

#include <stdbool.h>

#define MIB ((size_t)1 << 20)
#define WILD ((uintptr_t)0x123456789000)
#define OMR UINT32_C(0x80000000)

enum {
    OBJECT_BYTES = 4096,
    MAX_STRUCTURES = 32,
    MAX_MEMBERS = 16,
    SEGMENT_BYTES = 200,
    TAG_BYTES = 32,
};

static struct structure {
    const char *name;
    uint32_t size, count;
    struct {
        const char *name;
        uint32_t offset;
    } members[MAX_MEMBERS];
} structures[MAX_STRUCTURES];
static uint32_t structure_count, padding;
static const char *variant = "";

static struct {
    char eyecatcher[8];
    uint32_t patterns[2], version, length;
    void *blob, *unused[7], *vm;
} volatile ras = {.eyecatcher = "J9VMRAS", .patterns = {0xaa55aa55, 0xaa55aa55}};

static bool is_variant(const char *name)
{
    return strcmp(variant, name) == 0;
}

static struct structure *structure(const char *name)
{
    for (uint32_t i = 0; i < structure_count; i++) {
        if (strcmp(structures[i].name, name) == 0)
            return &structures[i];
    }
    structures[structure_count] = (struct structure){.name = name, .size = padding};
    return &structures[structure_count++];
}

static char *member(char *object, const char *type, const char *name, uint32_t size)
{
    struct structure *owner = structure(type);
    uint32_t i = 0;

    while (i < owner->count && strcmp(owner->members[i].name, name) != 0)
        i++;
    if (i == owner->count) {
        owner->members[owner->count].name = name;
        owner->members[owner->count++].offset = owner->size;
        owner->size += size;
    }
    return object + owner->members[i].offset;
}

static void set_word(char *object, const char *type, const char *name, uintptr_t value)
{
    memcpy(member(object, type, name, sizeof(value)), &value, sizeof(value));
}

#define SET(object, type, name, value) set_word(object, #type, #name, (uintptr_t)(value))
#define INNER(object, type, name, size) member(object, #type, #name, size)

static char *allocate(size_t size)
{
    char *block = calloc(1, size);

    if (!block)
        err(1, "calloc");
    touch(block, size);
    return memset(block, 0, size);
}

static char *object(void)
{
    return allocate(OBJECT_BYTES);
}

static char *resident(size_t size)
{
    char *start = map_anonymous(size);

    touch(start, size);
    return start;
}

static char *segment(uintptr_t type, const char *start, size_t size, const char *next)
{
    char *self = allocate(SEGMENT_BYTES);

    SET(self, J9MemorySegment, nextSegment, next);
    SET(self, J9MemorySegment, heapTop, (uintptr_t)start + size);
    SET(self, J9MemorySegment, type, type);
    SET(self, J9MemorySegment, heapBase, start);
    return self;
}

static char *list(const char *first)
{
    char *self = object();

    SET(self, J9MemorySegmentList, totalSegmentSize, 0);
    SET(self, J9MemorySegmentList, nextSegment, first);
    return self;
}

/* 1000 RAM segments of 1000 bytes, inside malloc's arena; 2 MiB of ROM; a view of the cache. */
static char *class_segments(const char *cache)
{
    char *last = segment(0x20040, resident(2 * MIB), 2 * MIB, NULL);
    char *first = segment(0x20104, cache, MIB, last);

    for (int i = 0; i < 1000; i++)
        first = segment(0x10040, allocate(1000), 1000, first);
    if (is_variant("cycle"))
        SET(last, J9MemorySegment, nextSegment, first);
    if (is_variant("wild"))
        SET(last, J9MemorySegment, nextSegment, WILD);
    if (is_variant("wild-span"))
        first = segment(0x10040, first, (uintptr_t)cache - (uintptr_t)first + 4096 * MIB, first);
    return list(is_variant("no-classes") ? NULL : first);
}

static char *region(uintptr_t type, size_t size, const char *next)
{
    char *self = object(), *subspace = object(), *start = resident(size);

    SET(subspace, MM_MemorySubSpace, _memoryType, type);
    SET(self, MM_HeapRegionDescriptor, _memorySubSpace, subspace);
    SET(self, MM_HeapRegionDescriptor, _nextRegion, next);
    SET(self, MM_HeapRegionDescriptor, _highAddress, start + size);
    SET(self, MM_HeapRegionDescriptor, _lowAddress, start);
    return self;
}

static void fill_handle(char *handle, const char *gc, size_t size)
{
    char *memory = object(), *start = resident(size);

    SET(memory, MM_VirtualMemory, _extensions, gc);
    SET(memory, MM_VirtualMemory, _reserveSize, size);
    SET(memory, MM_VirtualMemory, _baseAddress, start);
    SET(handle, MM_MemoryHandle, _memoryTop, start + size);
    SET(handle, MM_MemoryHandle, _memoryBase, start);
    SET(handle, MM_MemoryHandle, _virtualMemory, memory);
}

static char *collector(void)
{
    char *gc = object(), *regions = object(), *cards = object();
    char *global = object(), *marking = object(), *marks = object();

    SET(regions, MM_HeapRegionManager, _highTableEdge, 0);
    SET(regions, MM_HeapRegionManager, _lowTableEdge, 0);
    SET(regions, MM_HeapRegionManager, _auxRegionDescriptorList,
        region(1, 12 * MIB, region(2, 4 * MIB, NULL)));
    fill_handle(INNER(cards, MM_CardTable, _cardTableMemoryHandle, 256), gc, MIB / 4);
    fill_handle(INNER(marks, MM_HeapMap, _heapMapMemoryHandle, 256), gc, MIB / 2);
    SET(marking, MM_MarkingScheme, _markMap, marks);
    SET(global, MM_ParallelGlobalGC, _markingScheme, marking);
    SET(gc, MM_GCExtensionsBase, _globalCollector, global);
    SET(gc, MM_GCExtensionsBase, cardTable, cards);
    SET(gc, MM_GCExtensionsBase, heapRegionManager, regions);
    return gc;
}

static char *shared_classes(const char *start, size_t size)
{
    char *config = object(), *cache = object();

    SET(cache, J9SharedClassCacheDescriptor, next, cache);
    SET(cache, J9SharedClassCacheDescriptor, cacheSizeBytes, size);
    SET(cache, J9SharedClassCacheDescriptor, cacheStartAddress, start);
    SET(config, J9SharedClassConfig, cacheDescriptorList, cache);
    return config;
}

static char *threads(void)
{
    char *ring[] = {object(), object()};

    for (size_t i = 0; i < 2; i++) {
        char *stack = allocate(MIB / 16);

        SET(stack, J9JavaStack, end, stack + MIB / 16);
        SET(ring[i], J9VMThread, stackObject, stack);
        SET(ring[i], J9VMThread, linkNext, ring[1 - i]);
    }
    return ring[0];
}

static char *category(const char *name, size_t bytes, const uint32_t *children, size_t count)
{
    char *self = object();

    SET(self, OMRMemCategory, children, children);
    SET(self, OMRMemCategory, numberOfChildren, count);
    SET(self, OMRMemCategory, liveBytes, bytes);
    SET(self, OMRMemCategory, name, name);
    return self;
}

static void fill_set(char *set, char *const *categories, size_t count)
{
    SET(set, OMRMemCategorySet, categories, categories);
    SET(set, OMRMemCategorySet, numberOfCategories, count);
}

static char *port_library(void)
{
    static const uint32_t of_root[] = {OMR | 0xb, 2, OMR | 0x13, OMR | 0x14};
    static const uint32_t of_jit[] = {OMR | 0xc, 0, OMR | 0xb, 999};
    static char *language[3], *omr[0x15];
    char *port = object(), *globals = object();
    char *control = INNER(globals, OMRPortLibraryGlobalData, control, 1024);

    language[0] = category("JRE", 0, of_root, 4);
    language[2] = category("Classes", MIB, NULL, 0);
    omr[0xb] = category("JIT", 2 * MIB, of_jit, is_variant("category-cycle") ? 4 : 1);
    omr[0xc] = category("JIT Code Cache", 256 * MIB, NULL, 0);
    omr[0x13] = category("Java Heap Sparse", is_variant("sparse-heap") ? 1024 * MIB : 0, NULL, 0);
    omr[0x14] = category("New", is_variant("new-category") ? 1024 * MIB : 0, NULL, 0);
    fill_set(INNER(control, J9PortControlData, omr_memory_categories, 256), omr, 0x15);
    fill_set(INNER(control, J9PortControlData, language_memory_categories, 256), language, 3);
    SET(INNER(port, J9PortLibrary, omrPortLibrary, 256), OMRPortLibrary, portGlobals, globals);
    return port;
}

/* The header has a marker, a checksum, and three words whose order is ours. */
static char *tagged_block(const char *site, size_t size)
{
    char *tag = allocate(TAG_BYTES + size);
    uint32_t words[TAG_BYTES / sizeof(uint32_t)];

    structure("J9MemTag")->size = 2 * sizeof(uint64_t);
    SET(tag, J9MemTag, callSite, site);
    SET(tag, J9MemTag, allocSize, size);
    structure("J9MemTag")->size = TAG_BYTES;
    memcpy(words, tag, sizeof(words));
    words[0] = 0xb1234567;

    uint32_t sum = (uint32_t)(uintptr_t)tag ^ (uint32_t)((uintptr_t)tag >> 32);
    for (size_t i = 0; i < TAG_BYTES / sizeof(uint32_t); i++)
        sum ^= words[i];
    words[1] = sum;
    return memcpy(tag, words, sizeof(words));
}

static uint32_t put_string(FILE *strings, const char *text)
{
    const uint32_t at = (uint32_t)ftell(strings);
    const uint16_t length = (uint16_t)strlen(text);

    (void)fwrite(&length, sizeof(length), 1, strings);
    (void)fwrite(text, 1, length + length % 2U, strings);
    return at;
}

static void *make_blob(void)
{
    static uint32_t words[4096] = {1, 0x010801};
    char *text = NULL;
    size_t text_bytes = 0, count = 5;
    FILE *strings = open_memstream(&text, &text_bytes), *file = fopen("blob", "we");

    if (!strings || !file)
        err(1, "blob");
    for (const struct structure *type = structures; type->name; type++) {
        words[count++] = put_string(strings, type->name);
        words[count++] = UINT32_MAX;
        words[count++] = type->size;
        words[count++] = type->count;
        words[count++] = 0;
        for (uint32_t i = 0; i < type->count; i++) {
            words[count++] = put_string(strings, type->members[i].name);
            words[count++] = UINT32_MAX;
            words[count++] = type->members[i].offset;
        }
    }
    (void)fclose(strings);
    words[2] = (uint32_t)((count - 5) * sizeof(*words));
    words[3] = (uint32_t)text_bytes;
    words[4] = structure_count;
    memcpy(words + count, text, text_bytes);
    free(text);
    if (fwrite(words, count * sizeof(*words) + text_bytes, 1, file) != 1 || fclose(file) != 0)
        err(1, "blob");
    return words;
}

int main(int argc, char **argv)
{
    if (argc < 2 || number(argv[1]) > 128)
        errx(2, "usage: j9mock PADDING [DAMAGE]");
    padding = (uint32_t)number(argv[1]);
    variant = argc > 2 ? argv[2] : "";

    char *vm = object(), *jit = object(), *cache = resident(3 * MIB);
    char *scratch = segment(0x1000440, resident(MIB), MIB, NULL);

    SET(jit, J9JITConfig, dataCacheList, list(segment(0x448, resident(2 * MIB), 2 * MIB, NULL)));
    SET(jit, J9JITConfig, codeCacheList, list(segment(0x68, resident(5 * MIB), 5 * MIB, NULL)));
    SET(vm, J9JavaVM, jitConfig, jit);
    SET(vm, J9JavaVM, gcExtensions, collector());
    SET(vm, J9JavaVM, sharedClassConfig, shared_classes(cache, 3 * MIB));
    SET(vm, J9JavaVM, classMemorySegments, class_segments(cache));
    SET(vm, J9JavaVM, memorySegments, list(segment(0x800040, allocate(MIB), MIB, scratch)));
    SET(vm, J9JavaVM, mainThread, threads());
    SET(vm, J9JavaVM, portLibrary, port_library());
    SET(vm, J9JavaVM, j9ras, &ras);

    /* The copy of a header is no block. */
    for (int i = 0; i < 100; i++)
        memcpy(object(), tagged_block("/build/vm/many.c:12", 3000), TAG_BYTES);
    tagged_block("one.c:34", MIB);

    void *blob = make_blob();
    ras.blob = is_variant("no-blob") ? NULL : blob;
    ras.vm = vm;
    puts("ready");
    (void)fflush(stdout);
    sleep(LIFETIME_SECONDS);
    return 0;
}
