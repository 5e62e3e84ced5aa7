/* A module's headers and symbols: from its file, and from the same bytes as if they were loaded. */
#include <errno.h>

#include "classify/target/read.h"
#include "support/fuzz.h"
#include "track/unwind/dynamic.h"

#define BASE UINT64_C(0x7f0000000000)

struct memory {
    const uint8_t *data;
    size_t size;
};

static int read_memory(void *context, uint64_t address, void *bytes, size_t length)
{
    const struct memory *memory = context;

    if (address - BASE > memory->size || length > memory->size - (address - BASE))
        return -EFAULT;
    memcpy(bytes, memory->data + (address - BASE), length);
    return 0;
}

static void check_image(const struct mr_elf_image *image)
{
    assert(image->count > 0 && image->count <= MR_ELF_SEGMENTS_MAX);
    for (size_t i = 0; i < image->count; i++) {
        const struct mr_elf_segment *segment = &image->segments[i];

        assert(segment->address + segment->memory_size >= segment->address);
        assert(i == 0 || segment[-1].address <= segment->address);
    }
}

static void read_file(int fd)
{
    struct mr_elf_symbol symbols[] = {{.name = "exported"}, {.name = "local"}};
    struct mr_elf_image image;

    if (mr_elf_read_image(fd, &image) == 0)
        check_image(&image);

    const int found = mr_elf_find_symbols(fd, symbols, MR_COUNT_OF(symbols));
    assert(found < 0 || found == (symbols[0].address != 0) + (symbols[1].address != 0));
}

static bool read_for_unwinder(void *context, uint64_t address, void *bytes, size_t length)
{
    return read_memory(context, address, bytes, length) == 0;
}

static void name_functions(struct memory memory, uint64_t dynamic_section)
{
    const struct mr_memory reader = {read_for_unwinder, &memory};
    struct mr_dynamic dynamic;
    char name[16];

    if (!mr_dynamic_open(&dynamic, &reader, BASE + dynamic_section, BASE, BASE))
        return;
    if (mr_dynamic_function_at(&dynamic, mr_dynamic_find(&dynamic, "exported", NULL), name,
                               sizeof(name)))
        assert(name[0] && memchr(name, '\0', sizeof(name)));
}

static void read_loaded(struct memory memory)
{
    const struct mr_target_access target = {.context = &memory, .read = read_memory};
    const struct mr_mapping first = {.start = BASE, .end = BASE + memory.size};
    const struct mr_module module = {.first = &first, .span = {BASE, first.end}, .bias = BASE};
    struct mr_elf_symbol symbols[] = {{.name = "exported"}, {.name = "missing"}};
    struct mr_elf_image image;

    if (mr_loaded_read_image(&target, BASE, &image) == 0) {
        check_image(&image);
        name_functions(memory, image.dynamic);
    }
    assert(mr_loaded_find_symbols(&target, &module, symbols, MR_COUNT_OF(symbols)) <= 2);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_file(fuzz_fd(data, size));
    read_loaded((struct memory){data, size});
    return 0;
}
