#include "classify/glibc/reader.h"

#include <errno.h>
#include <string.h>

int mr_glibc_read_fresh(struct mr_glibc_reader *reader, uint64_t address, void *bytes,
                        size_t length)
{
    const struct mr_view *view = reader->scene->view;

    if (reader->reads >= reader->reads_max)
        return -E2BIG;
    reader->reads++;
    if (address + length < address)
        return -EAGAIN;
    int result = view->read(view->context, address, bytes, length);
    return result >= 0 ? 0 : result == -ENODATA ? result : -EAGAIN;
}

int mr_glibc_read_word(struct mr_glibc_reader *reader, uint64_t address, uint64_t *word)
{
    const size_t size = sizeof(reader->lines[0]);
    const uint64_t number = address / size + 1;
    const size_t slot = number % MR_GLIBC_LINES;

    if (address % sizeof(*word) != 0)
        return -EAGAIN;
    if (reader->numbers[slot] != number) {
        reader->numbers[slot] = 0;
        int result =
            mr_glibc_read_fresh(reader, address - address % size, reader->lines[slot], size);
        if (result < 0)
            return result;
        reader->numbers[slot] = number;
    }
    *word = reader->lines[slot][address % size / sizeof(*word)];
    return 0;
}

void mr_glibc_reader_refresh(struct mr_glibc_reader *reader)
{
    memset(reader->numbers, 0, sizeof(reader->numbers));
}
