/* OpenJ9's description of its own structures. */
#include "classify/openj9/ddr.h"

#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct mr_field fields[MR_J9_FIELD_COUNT] = {0};
    const bool parsed = mr_ddr_parse(data, size, fields);

    assert(!parsed || mr_ddr_size(data) <= size);
    for (size_t i = 0; i < MR_J9_FIELD_COUNT; i++)
        assert(!fields[i].found || (parsed && fields[i].place < MR_CHAIN_OFFSET_MAX));
    return 0;
}
