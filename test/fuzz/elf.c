/* A module's headers and symbols: from its file, and from the same bytes as if they were loaded. */
#include <errno.h>

#include "classify/target/read.h"
#include "proc/sandbox.h"
#include "support/fuzz.h"
#include "track/symbols/internal.h"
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

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(mr_sandbox_child_send) __wrap_mr_sandbox_child_send;
__typeof__(mr_sandbox_child_receive) __wrap_mr_sandbox_child_receive;

void __wrap_mr_sandbox_child_send(int socket_fd, const void *bytes, size_t size)
{
    (void)socket_fd;
    assert(size <= MR_READER_REPLY_HEAD + PATH_MAX && ((const char *)bytes)[size - 1] == '\0');
}

/* The input's descriptor stands for the socket, and is given for every path that is asked for. */
void __wrap_mr_sandbox_child_receive(int socket_fd, void *bytes, size_t size, int *fd)
{
    memset(bytes, 0, size);
    *fd = dup(socket_fd);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static void name_symbols(Elf *elf, unsigned type)
{
    struct mr_functions functions = {0};
    uint64_t bytes_left = MR_MIB;
    char name[MR_DEMANGLED_BYTES];

    (void)mr_functions_read(&functions, elf, type, &bytes_left);
    assert(bytes_left <= MR_MIB);
    MR_FOR_EACH(extent, &functions.extents) {
        const char *symbol = mr_functions_find(&functions, extent->start);

        assert(symbol && symbol[0]);
        mr_demangle(symbol, name);
        assert(memchr(name, '\0', sizeof(name)));
    }
    free(functions.extents.items);
}

static void free_file(struct mr_elf_file *file)
{
    if (file->elf)
        free(file->folder);
    elf_end(file->elf);
}

/* What the sandbox does with a file, short of its DWARF. */
static void read_as_sandbox(int fd, const char *build_id)
{
    const struct mr_symbols_file wanted = {"/module", (const void *)build_id, strlen(build_id), 0};
    struct mr_debug_files files;
    struct mr_go_table go = {0};
    uint64_t bytes_left = MR_MIB;

    if (mr_debug_files_open(&files, fd, &wanted) < 0)
        return;
    name_symbols(files.program.elf, SHT_SYMTAB);
    name_symbols(files.program.elf, SHT_DYNSYM);
    mr_go_table_read(&go, files.program.elf, &bytes_left);
    assert(!go.bytes || go.size <= MR_MIB - bytes_left);
    mr_debug_files_close_descriptors(&files);
    free_file(&files.program);
    free_file(&files.debug);
    free_file(&files.common);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    read_file(fuzz_fd(data, size));
    read_loaded((struct memory){data, size});
    if (mr_libdw_load() && elf_version(EV_CURRENT) != EV_NONE) {
        read_as_sandbox(fuzz_fd(data, size), "");
        read_as_sandbox(fuzz_fd(data, size), "seed");
    }
    return 0;
}
