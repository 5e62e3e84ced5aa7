/*
 * The bytes of Java's direct buffers, as BufferPoolMXBean shows them. The class java.nio.Bits keeps
 * that figure in the first of three static AtomicLongs. A class's static references lie at the
 * start of its static fields, in their order of declaration, and those are the end of its Class
 * object.
 */
#include "classify/hotspot/hotspot.h"

#define BITS_NAME "java/nio/Bits"
#define SUBCLASSES_MAX 1000000
#define REFERENCES_MAX 8 /* the three are among the first of these */
#define COMPACT_CLASS_SHIFT 42

static bool is_bits(struct mr_vm_reader reader, uint64_t klass)
{
    const uint64_t symbol = mr_vm_word(&reader, klass, MR_HS_KLASS_NAME);
    char name[sizeof(BITS_NAME) - 1];

    if ((uint16_t)mr_vm_int(&reader, symbol, MR_HS_SYMBOL_LENGTH) != sizeof(name))
        return false;
    mr_vm_bytes_at(&reader, mr_vm_address(&reader, symbol, MR_HS_SYMBOL_TEXT), name, sizeof(name));
    return memcmp(name, BITS_NAME, sizeof(name)) == 0;
}

/* A class goes to the head of its parent's list as it is loaded, so only new ones are visited. */
static void find_bits(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    const uint64_t newest =
        mr_vm_word(&reader, mr_vm_word(&reader, 0, MR_HS_OBJECT_KLASS), MR_HS_KLASS_SUBCLASS);
    struct mr_list_walk list = {.limit = SUBCLASSES_MAX};

    for (uint64_t at = newest; at != vm->newest_class && mr_list_walk_next(&list, at);
         at = mr_vm_word(&reader, at, MR_HS_KLASS_SIBLING)) {
        if (is_bits(reader, at)) {
            vm->bits_class = at;
            return;
        }
    }
    if (!reader.failed)
        vm->newest_class = newest;
}

static uint64_t find_static_fields(struct mr_vm_reader *reader, uint64_t klass)
{
    const uint64_t handle = mr_vm_word(reader, klass, MR_HS_KLASS_MIRROR);
    const uint64_t mirror =
        mr_hotspot_is_jdk_8(reader->fields) ? handle : mr_vm_word_at(reader, handle);
    const uint32_t size_offset = (uint32_t)mr_vm_int(reader, 0, MR_HS_MIRROR_SIZE_OFFSET);
    const uint32_t static_words = (uint32_t)mr_vm_int(reader, klass, MR_HS_KLASS_STATIC_WORDS);
    uint32_t words;

    mr_vm_bytes_at(reader, mirror + size_offset, &words, sizeof(words));
    return mirror + (uint64_t)(words - static_words) * sizeof(uint64_t);
}

static uint64_t read_reference(struct mr_vm_reader *reader, const struct mr_hotspot *vm,
                               uint64_t fields, size_t index)
{
    uint32_t narrow;

    if (!vm->options.compressed_oops)
        return mr_vm_word_at(reader, fields + index * sizeof(uint64_t));
    mr_vm_bytes_at(reader, fields + index * sizeof(narrow), &narrow, sizeof(narrow));
    return mr_vm_word(reader, 0, MR_HS_OOP_BASE) +
           ((uint64_t)narrow << (uint32_t)mr_vm_int(reader, 0, MR_HS_OOP_SHIFT) % 8);
}

/* Any object, read as if it were an AtomicLong. The class is 0 if it cannot be read. */
struct atomic_long {
    uint32_t klass;
    uint64_t value;
};

static struct atomic_long read_object(struct mr_vm_reader reader, const struct mr_hotspot *vm,
                                      uint64_t address)
{
    uint64_t words[3];

    mr_vm_bytes_at(&reader, address, words, sizeof(words));
    if (vm->options.compact_headers)
        return (struct atomic_long){(uint32_t)(words[0] >> COMPACT_CLASS_SHIFT), words[1]};
    return (struct atomic_long){(uint32_t)words[1], words[2]};
}

/* Returns MR_ABSENT if a collection moves the objects meanwhile. */
static uint64_t read_reserved_bytes(struct mr_vm_reader reader, const struct mr_hotspot *vm)
{
    const uint64_t fields = find_static_fields(&reader, vm->bits_class);
    struct atomic_long reserved = {0}, capacity = {0};

    for (size_t i = 0; i < REFERENCES_MAX && !reader.failed; i++) {
        const uint64_t address = read_reference(&reader, vm, fields, i);
        const struct atomic_long count = read_object(reader, vm, address);

        if (count.klass != 0 && count.klass == reserved.klass && count.klass == capacity.klass)
            return reserved.value;
        reserved = capacity;
        capacity = count;
    }
    return MR_ABSENT;
}

/* ZGC's references are not addresses, and may be out of date until the program uses them. */
void mr_hotspot_report_buffers(struct mr_vm_reader reader, struct mr_hotspot *vm)
{
    if (vm->is_zgc || !vm->options.flags.known)
        return;
    if (vm->bits_class == 0 && mr_long_walk_begin(reader.ctx, &vm->bits_search)) {
        find_bits(reader, vm);
        mr_long_walk_end(reader.ctx, &vm->bits_search);
    }
    if (vm->bits_class != 0)
        mr_report_counter(reader.ctx, MR_BUFFERS_COUNTER, MR_MALLOC_ARENAS,
                          read_reserved_bytes(reader, vm));
}
