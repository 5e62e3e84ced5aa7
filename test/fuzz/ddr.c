/* OpenJ9's description of its own structures. */
#include "classify/openj9/openj9.h"

#include "support/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct mr_vm_field fields[MR_J9_FIELD_COUNT] = {0};
    const bool parsed = mr_j9_parse_ddr(data, size, fields);

    for (size_t i = 0; i < MR_J9_FIELD_COUNT; i++)
        assert(!fields[i].found || (parsed && fields[i].value < MR_VM_OFFSET_MAX));
    return 0;
}
