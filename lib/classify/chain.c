#include "classify/chain.h"

#include <string.h>

bool mr_chain_has(const struct mr_chain *chain, size_t field)
{
    return chain->fields[field].found;
}

uint64_t mr_chain_address(struct mr_chain *chain, uint64_t object, size_t field)
{
    if (!mr_chain_has(chain, field))
        chain->failed = true;
    return chain->failed ? 0 : object + chain->fields[field].place;
}

void mr_chain_read(struct mr_chain *chain, uint64_t address, void *bytes, size_t length)
{
    if (chain->failed || !mr_scene_read(chain->scene, address, bytes, length)) {
        chain->failed = true;
        memset(bytes, 0, length);
    }
}

uint64_t mr_chain_word_at(struct mr_chain *chain, uint64_t address)
{
    uint64_t value;

    mr_chain_read(chain, address, &value, sizeof(value));
    return value;
}

uint64_t mr_chain_word(struct mr_chain *chain, uint64_t object, size_t field)
{
    return mr_chain_word_at(chain, mr_chain_address(chain, object, field));
}

int32_t mr_chain_int(struct mr_chain *chain, uint64_t object, size_t field)
{
    int32_t value;

    mr_chain_read(chain, mr_chain_address(chain, object, field), &value, sizeof(value));
    return value;
}

void mr_object_read(struct mr_chain *chain, struct mr_object *object, uint64_t address,
                    size_t length)
{
    object->length = MR_MIN(length, sizeof(object->bytes));
    mr_chain_read(chain, address, object->bytes, object->length);
}

uint64_t mr_object_field(struct mr_chain *chain, const struct mr_object *object, uint64_t base,
                         size_t field, size_t size)
{
    const uint64_t offset = mr_chain_address(chain, base, field);
    union {
        uint8_t byte;
        uint32_t half;
        uint64_t word;
    } value;

    if (offset > object->length || size > object->length - offset)
        chain->failed = true;
    if (chain->failed)
        return 0;
    memcpy(&value, object->bytes + offset, size);
    if (size == sizeof(value.word))
        return value.word;
    return size == sizeof(value.half) ? value.half : value.byte;
}
