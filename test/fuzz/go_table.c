/* Go's table of functions and lines. */
#include "support/fuzz.h"
#include "track/symbols/internal.h"

#define TEXT 0x401000

static bool is_inside(const char *name, const uint8_t *data, size_t size)
{
    return !name || (size_t)((const uint8_t *)name - data) + strlen(name) < size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct mr_go_table table = {data, size, TEXT};

    for (uint64_t address = TEXT - 8; address < TEXT + 80; address += 8) {
        struct mr_symbol found = {0};

        mr_go_table_find(&table, address, &found);
        assert(is_inside(found.function, data, size) && is_inside(found.file, data, size));
    }
    return 0;
}
