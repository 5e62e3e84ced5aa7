/*
 * Finds the J9JavaVM, and loads the offsets to read it by.
 *
 * The VM keeps a record for those who read its core dumps, J9RAS, low in memory or else in its
 * library's data. The record points at the VM and at the DDR blob, and the VM points back.
 *
 * The blob has a header, then each structure with its members and constants, and then a table of
 * strings. All is in the VM's byte order, and names are offsets into that table.
 */
#include <limits.h>
#include <stddef.h>
#include <stdio.h>

#include "classify/openj9/openj9.h"

#define BLOB_BYTES_MAX (16 << 20) /* real ones have about 1 MiB */
#define CONSTANT_BYTES 12
#define ANCESTORS_MAX 8

#define BLOCK_BYTES 4096
#define SEARCH_READS_MAX 16384

/* J9RAS is the first thing allocated in its mapping, or lies in a library's small data. */
#define SEARCH_BYTES_A_MAPPING (1 << 20)

#define WANTED_ROW(id, structure, member) [id] = {structure, member},
static const struct {
    const char *structure, *member;
} wanted[MR_J9_FIELD_COUNT] = {MR_J9_FIELDS(WANTED_ROW)};

struct header {
    uint32_t version;
    uint8_t bool_size, pointer_size, bit_field_format, unused;
    uint32_t structure_bytes, string_bytes, structure_count;
};

struct structure {
    uint32_t name, superclass, size, member_count, constant_count;
};

struct member {
    uint32_t name, type, offset;
};

struct blob {
    const unsigned char *structures, *strings;
    struct header header;
};

/* Returns the blob's size, or 0 unless it is of version 1, for 64 bits, and within the limit. */
static size_t blob_size(const struct header *header)
{
    const uint64_t size =
        sizeof(*header) + (uint64_t)header->structure_bytes + header->string_bytes;

    if (header->version != 1 || header->pointer_size != sizeof(uint64_t) || size > BLOB_BYTES_MAX)
        return 0;
    return (size_t)size;
}

/* A string is its length in 16 bits, then its bytes. */
static bool is_named(const struct blob *blob, uint32_t string, const char *name)
{
    const size_t wanted_length = strlen(name);
    uint16_t length;

    if ((uint64_t)string + sizeof(length) + wanted_length > blob->header.string_bytes)
        return false;
    memcpy(&length, blob->strings + string, sizeof(length));
    return length == wanted_length &&
           memcmp(blob->strings + string + sizeof(length), name, length) == 0;
}

/* Reads the structure at `*at`, and moves on. Returns its members, or NULL if there is no more. */
static const unsigned char *next_structure(const struct blob *blob, uint64_t *at,
                                           struct structure *structure)
{
    const uint64_t members = *at + sizeof(*structure);

    if (members > blob->header.structure_bytes)
        return NULL;
    memcpy(structure, blob->structures + *at, sizeof(*structure));
    *at = members + (uint64_t)structure->member_count * sizeof(struct member) +
          (uint64_t)structure->constant_count * CONSTANT_BYTES;
    return *at <= blob->header.structure_bytes ? blob->structures + members : NULL;
}

/* Searches by `name`, or if that is NULL by the offset of the name's string. */
static const unsigned char *find_structure(const struct blob *blob, const char *name,
                                           uint32_t string, struct structure *structure)
{
    const unsigned char *members;

    for (uint64_t at = 0; (members = next_structure(blob, &at, structure));) {
        if (name ? is_named(blob, structure->name, name) : structure->name == string)
            return members;
    }
    return NULL;
}

static struct mr_vm_field find_field(const struct blob *blob, const char *structure_name,
                                     const char *member_name)
{
    struct structure structure;
    const unsigned char *members = find_structure(blob, structure_name, 0, &structure);

    if (members && !member_name)
        return (struct mr_vm_field){structure.size < MR_VM_OFFSET_MAX, structure.size};
    for (int generation = 0; members && generation < ANCESTORS_MAX; generation++) {
        for (size_t i = 0; i < structure.member_count; i++) {
            struct member member;

            memcpy(&member, members + i * sizeof(member), sizeof(member));
            if (is_named(blob, member.name, member_name))
                return (struct mr_vm_field){member.offset < MR_VM_OFFSET_MAX, member.offset};
        }
        members = find_structure(blob, NULL, structure.superclass, &structure);
    }
    return (struct mr_vm_field){0};
}

bool mr_j9_parse_ddr(const unsigned char *bytes, size_t size,
                     struct mr_vm_field fields[MR_J9_FIELD_COUNT])
{
    struct blob blob;

    if (size < sizeof(blob.header))
        return false;
    memcpy(&blob.header, bytes, sizeof(blob.header));
    if (blob_size(&blob.header) == 0 || blob_size(&blob.header) > size)
        return false;
    blob.structures = bytes + sizeof(blob.header);
    blob.strings = blob.structures + blob.header.structure_bytes;
    if (!find_field(&blob, "J9JavaVM", NULL).found)
        return false;
    for (size_t i = 0; i < MR_J9_FIELD_COUNT; i++)
        fields[i] = find_field(&blob, wanted[i].structure, wanted[i].member);
    return true;
}

/* This much of J9RAS must be the same in every version, since the blob is found through it. */
struct ras {
    char eyecatcher[8];
    uint32_t patterns[2];
    uint32_t version, length;
    uint64_t blob;
    uint64_t unused[7];
    uint64_t vm;
};

struct search {
    struct mr_classify_ctx *ctx;
    struct mr_j9 *j9;
    const struct mr_module *libj9vm;
    bool has_blob, lacks_blob;
};

/* Reads from the start of a file, or with a negative `fd` from the target's memory. */
static bool read_blob(struct mr_classify_ctx *ctx, int fd, uint64_t address, void *bytes,
                      size_t size)
{
    return fd >= 0 ? pread(fd, bytes, size, 0) == (ssize_t)size
                   : mr_read_bytes(ctx, address, bytes, size);
}

static bool load_blob(const struct search *search, int fd, uint64_t address)
{
    struct header header;
    const size_t size =
        read_blob(search->ctx, fd, address, &header, sizeof(header)) ? blob_size(&header) : 0;
    MR_CLEANUP(mr_freep) unsigned char *blob = size > 0 ? malloc(size) : NULL;

    search->ctx->reads += size / BLOCK_BYTES; /* it costs as much as that many small reads */
    return blob && read_blob(search->ctx, fd, address, blob, size) &&
           mr_j9_parse_ddr(blob, size, search->j9->fields);
}

static bool load_blob_from_file(const struct search *search)
{
    const struct mr_target_access *target = search->ctx->target;
    const struct mr_mapping *library = search->libj9vm->first;
    const int folder_length = (int)(search->libj9vm->name - library->name);
    char path[PATH_MAX];

    /* If the library has been replaced, the file beside it belongs to another build. */
    if ((library->flags & MR_MAP_DELETED) ||
        snprintf(path, sizeof(path), "%.*sj9ddr.dat", folder_length, library->name) >= PATH_MAX)
        return false;

    MR_CLEANUP(mr_closep) int fd = target->open_path(target->context, path);
    return fd >= 0 && load_blob(search, fd, 0);
}

static void try_ras(struct search *search, uint64_t address)
{
    struct mr_vm_reader reader = {.ctx = search->ctx, .fields = search->j9->fields};
    struct ras ras;

    if (!mr_read_bytes(search->ctx, address, &ras, sizeof(ras)) ||
        !mr_space_find(search->ctx->space, ras.vm))
        return;

    /* The VM's own copy cannot be out of date, but it is cold, and may have been paged out. */
    if (!search->has_blob && !search->lacks_blob) {
        search->has_blob = load_blob(search, -1, ras.blob) || load_blob_from_file(search);
        search->lacks_blob = !search->has_blob;
    }
    /* The VM does not point back at a stale copy of the record. */
    if (search->has_blob && mr_vm_word(&reader, ras.vm, MR_J9_VM_RAS) == address) {
        search->j9->vm = ras.vm;
        mr_note_table_page(search->ctx, address);
        mr_note_table_page(search->ctx, address + sizeof(ras) - 1);
        mr_note_table_page(search->ctx, mr_vm_address(&reader, ras.vm, MR_J9_VM_RAS));
    }
}

static void search_block(struct search *search, uint64_t address)
{
    static const struct ras signature = {.eyecatcher = "J9VMRAS",
                                         .patterns = {0xaa55aa55, 0xaa55aa55}};
    unsigned char block[BLOCK_BYTES];

    if (!mr_read_bytes(search->ctx, address, block, sizeof(block)))
        return;
    for (size_t at = 0; at < sizeof(block) && search->j9->vm == 0; at += sizeof(uint64_t)) {
        const size_t length = MR_MIN(offsetof(struct ras, version), sizeof(block) - at);

        if (memcmp(block + at, &signature, length) == 0)
            try_ras(search, address + at);
    }
}

static void search_mapping(struct search *search, const struct mr_mapping *mapping)
{
    MR_CLEANUP(mr_spans_free) struct mr_spans runs = {0};
    uint64_t left = SEARCH_BYTES_A_MAPPING;

    if (!mr_find_readable_pages(search->ctx, mr_mapping_span(mapping), &runs))
        return;
    MR_FOR_EACH(run, &runs) {
        for (uint64_t at = run->start; at < run->end && left > 0 && search->j9->vm == 0;
             at += BLOCK_BYTES, left -= BLOCK_BYTES)
            search_block(search, at);
    }
}

int mr_j9_find_vm(struct mr_classify_ctx *ctx, struct mr_j9 *j9, const struct mr_module *libj9vm)
{
    struct search search = {.ctx = ctx, .j9 = j9, .libj9vm = libj9vm};
    const uint64_t first_read = ctx->reads;

    MR_FOR_EACH(mapping, ctx->space) {
        const bool is_low = mapping->start < 4 * MR_GIB;
        const bool is_library =
            mapping->start < libj9vm->span.end && mapping->end > libj9vm->span.start;

        if ((is_low || is_library) && (mapping->flags & MR_MAP_WRITE) && mapping->rss > 0 &&
            j9->vm == 0 && ctx->reads - first_read < SEARCH_READS_MAX)
            search_mapping(&search, mapping);
    }
    if (j9->vm != 0)
        return 0;
    return search.lacks_blob ? -ENODATA : -ENOENT;
}
