#include "track/perf_map.h"

#include <fcntl.h>
#include <string.h>

#include "base/containers.h"
#include "base/text.h"
#include "base/units.h"
#include "proc/files.h"

#define FILE_BYTES_MAX MR_GIB
#define ENTRIES_MAX (4 << 20)
#define READ_BYTES 16384 /* a longer line is skipped */
#define OVERLAPS_MAX 64

/* Names stay in the file, since few of them are ever needed. */
struct entry {
    uint64_t start;
    uint32_t size;
    uint32_t name_at;
};

struct mr_perf_map {
    int fd;
    uint64_t read_to;
    bool in_long_line;
    struct entry *items; /* by address */
    size_t count, capacity;
};

struct mr_perf_map *mr_perf_map_adopt(int fd)
{
    struct mr_perf_map *map = calloc(1, sizeof(*map));

    if (map)
        map->fd = fd;
    else
        close(fd);
    return map;
}

/*
 * The process chose the path, so under our own root it may lead neither out of /tmp nor to a link.
 */
static int open_ours(const char *path)
{
    struct stat file;

    if (!mr_text_starts_with(path, "/tmp/perf-") ||
        mr_text_base_name(path) != path + strlen("/tmp/") || lstat(path, &file) < 0)
        return -ENOENT;
    return mr_files_open_at(AT_FDCWD, path, file.st_ino);
}

struct mr_perf_map *mr_perf_map_open(const struct mr_process *process, const char *path)
{
    struct mr_status owner;
    struct stat file;
    const bool is_alive = process && mr_status_read(process, &owner) == 0;
    const int fd = is_alive ? mr_files_open_path(process, path) : open_ours(path);

    if (fd < 0)
        return NULL;
    if (fstat(fd, &file) == 0 && file.st_uid == (is_alive ? owner.uid : geteuid()))
        return mr_perf_map_adopt(fd);
    close(fd);
    return NULL;
}

void mr_perf_map_freep(struct mr_perf_map **map)
{
    if (!*map)
        return;
    close((*map)->fd);
    free((*map)->items);
    mr_freep(map);
}

/* 7f3b9c0c5a40 1c8 JS:*remember /srv/app.js:12:18 */
static void parse_line(struct mr_perf_map *map, const char *line, uint64_t offset)
{
    char *size_text, *name;
    const uint64_t start = strtoull(line, &size_text, 16), size = strtoull(size_text, &name, 16);
    struct entry *entry = size > 0 && size <= UINT32_MAX && *name == ' ' ? MR_PUSH(map) : NULL;

    if (entry)
        *entry =
            (struct entry){start, (uint32_t)size, (uint32_t)(offset + (size_t)(name + 1 - line))};
}

static int compare_entries(const void *left, const void *right)
{
    const struct entry *a = left, *b = right;

    return a->start != b->start ? (a->start > b->start) - (a->start < b->start)
                                : (a->name_at > b->name_at) - (a->name_at < b->name_at);
}

/* A last line without its newline is still being written, and is left for the next update. */
void mr_perf_map_update(struct mr_perf_map *map)
{
    const size_t known = map->count;
    char text[READ_BYTES];
    ssize_t length = READ_BYTES;

    while (length == READ_BYTES && map->read_to < FILE_BYTES_MAX && map->count < ENTRIES_MAX &&
           (length = pread(map->fd, text, sizeof(text), (off_t)map->read_to)) > 0) {
        char *line = text;

        for (char *end; (end = memchr(line, '\n', (size_t)(text + length - line)));
             line = end + 1) {
            *end = '\0';
            if (!map->in_long_line)
                parse_line(map, line, map->read_to + (size_t)(line - text));
            map->in_long_line = false;
        }
        map->in_long_line |= line == text && length == READ_BYTES;
        map->read_to += map->in_long_line ? (size_t)length : (size_t)(line - text);
    }
    if (map->count > known)
        MR_SORT(map, compare_entries);
}

/* A JIT reuses addresses and never takes a line back, so the latest line counts. */
static const struct entry *find_entry(const struct mr_perf_map *map, uint64_t address)
{
    const struct entry *latest = NULL;
    const size_t after = MR_SEEK(entry, map, entry->start > address);

    for (size_t back = 1; back <= MR_MIN(after, OVERLAPS_MAX); back++) {
        const struct entry *entry = &map->items[after - back];

        if (address - entry->start < entry->size && (!latest || entry->name_at > latest->name_at))
            latest = entry;
    }
    return latest;
}

/* Cuts ":12" off the text, and returns that number; or returns 0. */
static uint32_t take_last_number(char *text)
{
    char *colon = strrchr(text, ':');

    if (!colon || !colon[1] || colon[1 + strspn(colon + 1, "0123456789")] != '\0')
        return 0;
    *colon = '\0';
    return (uint32_t)strtoul(colon + 1, NULL, 10);
}

/* V8 writes a kind, a mark for the compiler, the function, and the file, line and column. */
static bool parse_javascript(char *text, struct mr_frame *frame)
{
    static const char *const kinds[] = {
        "JS:", "LazyCompile:", "Function:", "InterpretedFunction:", "Script:", "Eval:"};
    bool is_javascript = false;

    for (size_t i = 0; i < MR_COUNT_OF(kinds); i++)
        is_javascript |= mr_text_starts_with(text, kinds[i]);
    if (!is_javascript)
        return false;
    text = strchr(text, ':') + 1;
    text += strspn(text, "~^+*'?");

    char *gap = strstr(text, " /") ?: strstr(text, " file:") ?: strrchr(text, ' ');

    if (gap) {
        const uint32_t last = take_last_number(gap + 1);

        *gap = '\0';
        frame->line = take_last_number(gap + 1) ?: last;
        frame->file = gap + 1;
    }
    frame->function = text[0] ? text : "<anonymous>";
    frame->library = MR_JAVASCRIPT_LIBRARY;
    return true;
}

void mr_perf_map_find(const struct mr_perf_map *map, uint64_t address,
                      char text[MR_PERF_MAP_NAME_BYTES], struct mr_frame *frame)
{
    const struct entry *entry = find_entry(map, address);
    const ssize_t length =
        entry ? pread(map->fd, text, MR_PERF_MAP_NAME_BYTES - 1, entry->name_at) : 0;

    text[MR_MAX(length, 0)] = '\0';
    text[strcspn(text, "\r\n")] = '\0';
    if (text[0] && !parse_javascript(text, frame))
        frame->function = text;
}
