/* The live reader takes short cuts. It must give what the parser gives, line by line. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/units.h"
#include "proc/maps/smaps.h"
#include "support/fuzz.h"

#define FIRST_LINE "1000-2000 rw-p 00000000 00:00 0\n"

static const char *const names[] = {"statm", "maps", "smaps"};
static struct mr_process process = {.pid = 1, .pidfd = -1, .dir_fd = -1};
static char folder[] = "/tmp/memrecorder-fuzz-XXXXXX";

static void remove_folder(void)
{
    for (size_t i = 0; i < MR_COUNT_OF(names); i++)
        unlinkat(process.dir_fd, names[i], 0);
    rmdir(folder);
}

/* Of the other two files, only the first byte is read. */
static void make_folder(const char *path)
{
    assert(mkdtemp(folder) && atexit(remove_folder) == 0);
    process.dir_fd = open(folder, O_PATH | O_CLOEXEC);
    for (size_t i = 0; i < MR_COUNT_OF(names); i++)
        assert(symlinkat(path, process.dir_fd, names[i]) == 0);
}

static int add(struct mr_space *space, const struct mr_smaps_record *record)
{
    return record->mapping.rss != MR_ABSENT ? mr_smaps_add(space, record) : -EBADMSG;
}

static int read_plainly(struct mr_buffer *text, struct mr_space *space)
{
    struct mr_smaps_record record = {0}, next;
    char *line = text->data;

    for (char *end; (end = memchr(line, '\n', text->length - (size_t)(line - text->data)));
         line = end + 1) {
        *end = '\0';
        if (mr_smaps_parse_field(line, &record) == 0 || !mr_smaps_parse_header(line, &next))
            continue;
        if (line != text->data && add(space, &record) < 0)
            return -EBADMSG;
        record = next;
    }
    return add(space, &record);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_space_free) struct mr_space space = {0};
    MR_CLEANUP(mr_space_free) struct mr_space expected = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

    mr_buffer_puts(&text, FIRST_LINE);
    mr_buffer_append(&text, data, size);

    const char *path = fuzz_file(text.data, text.length);
    if (process.dir_fd < 0)
        make_folder(path);

    const int result = mr_smaps_read(&process, &space);
    assert(result == read_plainly(&text, &expected));
    assert(space.count == (result < 0 ? 0 : expected.count));
    for (size_t i = 0; i < space.count; i++) {
        struct mr_mapping *got = &space.items[i], *wanted = &expected.items[i];

        assert(strcmp(got->name, wanted->name) == 0);
        wanted->name = got->name;
        assert(memcmp(got, wanted, sizeof(*got)) == 0);
        assert(i == 0 || got[-1].end <= got->start);
    }
    return 0;
}
