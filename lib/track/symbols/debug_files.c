/* Finds and verifies a module's file, its separate debug file and its dwz file. */
#include <errno.h>
#include <gelf.h>
#include <limits.h>
#include <string.h>

#include "base/buffer.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/sandbox.h"
#include "track/shared.h"
#include "track/symbols/internal.h"

#define DEBUG_FOLDER "/usr/lib/debug"
#define SMALL_SECTION_MAX (16 * MR_MIB)
#define CHECKSUMMED_MAX (512 * MR_MIB)
#define DEFLATE_RATIO_MAX 1032

/* What a file must have to be the right one: this build id, or else this checksum, if any. */
struct identity {
    const void *build_id;
    size_t build_id_size;
    const GElf_Word *crc;
};

static const char *section_name(Elf *elf, const GElf_Shdr *header)
{
    size_t names;
    const char *name =
        elf_getshdrstrndx(elf, &names) == 0 ? elf_strptr(elf, names, header->sh_name) : NULL;

    return name ? name : "";
}

Elf_Scn *mr_elf_find_section(Elf *elf, const char *name)
{
    GElf_Shdr header;

    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS &&
            strcmp(section_name(elf, &header), name) == 0)
            return section;
    return NULL;
}

/* libelf reads a section whole, and these are read before anything is known of the file. */
static bool has_small_sections(Elf *elf)
{
    GElf_Shdr header;
    size_t names;
    uint64_t bytes = 0;

    if (elf_getshdrstrndx(elf, &names) != 0 || !gelf_getshdr(elf_getscn(elf, names), &header) ||
        header.sh_size > SMALL_SECTION_MAX || (header.sh_flags & SHF_COMPRESSED))
        return false;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header))
            return false;
        if (header.sh_type == SHT_NOTE || mr_text_ends_with(section_name(elf, &header), "link"))
            bytes += MR_MIN(header.sh_size, SMALL_SECTION_MAX);
    }
    return bytes < SMALL_SECTION_MAX;
}

static bool has_checksum(int fd, GElf_Word wanted)
{
    char bytes[16384];
    unsigned long crc = 0;
    ssize_t size;

    for (off_t at = 0; (size = pread(fd, bytes, sizeof bytes, at)) > 0; at += size) {
        if ((uint64_t)at > CHECKSUMMED_MAX)
            return false;
        crc = mr_libdw.crc32(crc, bytes, (unsigned)size);
    }
    return size == 0 && crc == wanted;
}

static bool has_identity(const struct mr_elf_file *source, struct identity identity)
{
    const void *id;
    const ssize_t size = mr_libdw.dwelf_elf_gnu_build_id(source->elf, &id);

    if (identity.build_id_size == 0)
        return size <= 0 && (!identity.crc || has_checksum(source->fd, *identity.crc));
    /* The tracker publishes only the start of a longer build id. */
    return (size == (ssize_t)identity.build_id_size ||
            (size > MR_TRACK_MAX_BUILD_ID && identity.build_id_size == MR_TRACK_MAX_BUILD_ID)) &&
           memcmp(id, identity.build_id, identity.build_id_size) == 0;
}

static void close_file(struct mr_elf_file *source)
{
    if (source->elf) {
        elf_end(source->elf);
        mr_closep(&source->fd);
        mr_freep(&source->folder);
    }
    source->elf = NULL;
}

/* Returns a descriptor or a negative errno. */
static int ask_for_file(int socket_fd, enum mr_reader_root root, const char *path,
                        struct mr_reader_file *file)
{
    struct mr_reader_reply question = {.wants_file = 1, .root = root};
    const size_t size = strlen(path) + 1;
    int fd;

    if (size > PATH_MAX)
        return -ENAMETOOLONG;
    memcpy(question.text, path, size);
    mr_sandbox_child_send(socket_fd, &question, MR_READER_REPLY_HEAD + size);
    mr_sandbox_child_receive(socket_fd, file, sizeof *file, &fd);
    return fd >= 0 ? fd : file->result ?: -EMFILE;
}

static int open_under(struct mr_elf_file *source, int socket_fd, enum mr_reader_root root,
                      const char *path, struct identity identity)
{
    struct mr_reader_file file;
    const int fd = ask_for_file(socket_fd, root, path, &file);

    if (fd < 0)
        return fd;
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    if (!elf) {
        close(fd);
        return -ENOEXEC;
    }
    *source = (struct mr_elf_file){elf, fd, strdup(file.folder)};

    const bool is_valid =
        source->folder && gelf_getclass(elf) == ELFCLASS64 && has_small_sections(elf);
    const int result = !is_valid ? -ENOEXEC : !has_identity(source, identity) ? -ESTALE : 0;
    if (result < 0)
        close_file(source);
    return result;
}

static int open_in_roots(struct mr_elf_file *source, int socket_fd, const char *path,
                         struct identity identity)
{
    const int target = open_under(source, socket_fd, MR_READER_TARGET_ROOT, path, identity);

    if (target == 0)
        return 0;
    const int recorder = open_under(source, socket_fd, MR_READER_RECORDER_ROOT, path, identity);
    return recorder == -ENOENT ? target : recorder;
}

static bool open_by_build_id(struct mr_elf_file *source, int socket_fd, struct identity identity)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer path = {0};
    const unsigned char *id = identity.build_id;

    if (identity.build_id_size < 2 || identity.build_id_size > NAME_MAX / 2)
        return false;
    mr_buffer_printf(&path, DEBUG_FOLDER "/.build-id/%02x/", id[0]);
    for (size_t i = 1; i < identity.build_id_size; i++)
        mr_buffer_printf(&path, "%02x", id[i]);
    mr_buffer_puts(&path, ".debug");
    return open_in_roots(source, socket_fd, mr_buffer_text(&path), identity) == 0;
}

static void open_by_link(struct mr_debug_files *files, int socket_fd, struct identity identity)
{
    static const struct {
        const char *before, *after;
    } places[] = {{"", ""}, {"", "/.debug"}, {DEBUG_FOLDER, ""}};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer path = {0};
    const char *folder = files->program.folder;
    GElf_Word crc;
    const char *name = mr_libdw.dwelf_elf_gnu_debuglink(files->program.elf, &crc);

    if (!name)
        return;
    identity.crc = &crc;
    for (size_t i = 0; i < MR_COUNT_OF(places) && !files->debug.elf; i++) {
        mr_buffer_clear(&path);
        mr_buffer_printf(&path, "%s%s%s/%s", places[i].before, folder, places[i].after, name);
        if (open_in_roots(&files->debug, socket_fd, mr_buffer_text(&path), identity) == 0 &&
            !mr_elf_find_section(files->debug.elf, ".symtab") &&
            !mr_elf_file_dwarf_bytes(&files->debug))
            close_file(&files->debug); /* the program itself, if the two have one name */
    }
}

/* libdw would open whatever .gnu_debugaltlink names, even a FIFO, unless it is given the file. */
static bool open_common(struct mr_elf_file *common, int socket_fd, const struct mr_elf_file *user)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer path = {0};
    Elf_Scn *section = mr_elf_find_section(user->elf, ".gnu_debugaltlink");

    if (!section)
        return true;
    const Elf_Data *data = elf_getdata(section, NULL); /* a path, a NUL, a build id */
    const char *name = data ? data->d_buf : NULL;
    const size_t length = name ? strnlen(name, data->d_size) : 0;
    if (!name || length + 1 >= data->d_size)
        return false;

    const struct identity identity = {name + length + 1, data->d_size - length - 1, NULL};
    mr_buffer_printf(&path, "%s/%s", name[0] == '/' ? "" : user->folder, name);
    return (open_by_build_id(common, socket_fd, identity) ||
            open_in_roots(common, socket_fd, mr_buffer_text(&path), identity) == 0) &&
           !mr_elf_find_section(common->elf, ".gnu_debugaltlink");
}

int mr_debug_files_open(struct mr_debug_files *files, int socket_fd,
                        const struct mr_symbols_file *file)
{
    const struct identity identity = {file->build_id, file->build_id_size, NULL};

    *files = (struct mr_debug_files){0};
    const int result = open_in_roots(&files->program, socket_fd, file->path, identity);
    if (!mr_elf_file_dwarf_bytes(&files->program) &&
        !open_by_build_id(&files->debug, socket_fd, identity) && result == 0)
        open_by_link(files, socket_fd, identity);

    const struct mr_elf_file *best = files->debug.elf ? &files->debug : &files->program;
    if (!best->elf)
        return result;
    files->lacks_common = !open_common(&files->common, socket_fd, best);
    return 0;
}

static void close_descriptor(struct mr_elf_file *source)
{
    if (source->elf) {
        elf_cntl(source->elf, ELF_C_FDDONE);
        mr_closep(&source->fd);
    }
}

void mr_debug_files_close_descriptors(struct mr_debug_files *files)
{
    close_descriptor(&files->program);
    close_descriptor(&files->debug);
    close_descriptor(&files->common);
}

static uint64_t unpacked_bytes(const struct mr_elf_file *source, const GElf_Shdr *header,
                               const char *name)
{
    const uint64_t huge = 1024 * MR_GIB; /* so that no sum wraps */
    const uint64_t stored = MR_MIN(header->sh_size, huge);
    Elf64_Chdr packing; /* gelf_getchdr() would read the whole section */

    if (mr_text_starts_with(name, ".zdebug"))
        return stored * DEFLATE_RATIO_MAX;
    if (!(header->sh_flags & SHF_COMPRESSED))
        return stored;
    if (pread(source->fd, &packing, sizeof packing, (off_t)header->sh_offset) != sizeof packing)
        return huge;
    return stored + MR_MIN(packing.ch_size, huge);
}

uint64_t mr_elf_file_dwarf_bytes(const struct mr_elf_file *source)
{
    GElf_Shdr header;
    uint64_t bytes = 0;
    bool has_dwarf = false;

    for (Elf_Scn *section = NULL; source->elf && (section = elf_nextscn(source->elf, section));) {
        if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS)
            continue;
        const char *name = section_name(source->elf, &header);
        if (strstr(name, "debug"))
            bytes += unpacked_bytes(source, &header, name);
        has_dwarf |= mr_text_ends_with(name, "debug_info") || mr_text_ends_with(name, "debug_str");
    }
    return has_dwarf ? bytes : 0;
}
