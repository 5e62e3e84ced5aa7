/*
 * What the reader in the sandbox replies, which a file that it has parsed may have decided. Each
 * message has two bytes of length before it.
 */
#include <errno.h>

#include "support/fuzz.h"
#include "track/symbols/client.h"

static struct {
    const uint8_t *data;
    size_t size;
    bool is_stopped;
} reader;

/* NOLINTBEGIN(bugprone-reserved-identifier): the linker's names */
__typeof__(mr_sandbox_send) __wrap_mr_sandbox_send;
__typeof__(mr_sandbox_receive) __wrap_mr_sandbox_receive;
__typeof__(mr_sandbox_stop) __wrap_mr_sandbox_stop;

int __wrap_mr_sandbox_send(const struct mr_sandbox *sandbox, const void *bytes, size_t size, int fd)
{
    (void)sandbox, (void)bytes, (void)size;
    assert(fd < 0); /* there is no root to find a file in */
    return 0;
}

ssize_t __wrap_mr_sandbox_receive(struct mr_sandbox *sandbox, void *bytes, size_t size,
                                  int64_t *time_left)
{
    uint16_t length;

    (void)sandbox, (void)time_left;
    if (reader.size < sizeof(length))
        return -EPIPE;
    memcpy(&length, reader.data, sizeof(length));

    const size_t taken = MR_MIN(MR_MIN(length, size), reader.size - sizeof(length));

    memcpy(bytes, reader.data + sizeof(length), taken);
    reader.data += sizeof(length) + taken;
    reader.size -= sizeof(length) + taken;
    return (ssize_t)taken;
}

void __wrap_mr_sandbox_stop(struct mr_sandbox *sandbox)
{
    (void)sandbox;
    reader.is_stopped = true;
}
/* NOLINTEND(bugprone-reserved-identifier) */

static bool has_answered(const struct mr_reader_client *client, int result)
{
    assert(result == (reader.is_stopped ? -ECHILD : 0));
    if (result < 0)
        fuzz_accepted(mr_error_set(&fuzz_refusal, result, "%s", client->problem), &fuzz_refusal);
    return result == 0;
}

static bool is_sound(const char *text, size_t size, const uint8_t *input, size_t input_size)
{
    return !text ||
           (text[0] && strlen(text) < size && memmem(input, input_size, text, strlen(text)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct mr_reader_client client;
    const struct mr_symbols_file file = {.path = "/module", .build_id = (const void *)""};

    /* With a pid here, no sandbox is started. */
    client = (struct mr_reader_client){.sandbox.child.pid = getpid()};
    reader = (__typeof__(reader)){data, size, false};
    if (!has_answered(&client, mr_reader_open(&client, 0, &file, (struct mr_roots){0})))
        return 0;
    while (reader.size > 0 && has_answered(&client, mr_reader_look_up(&client, 0, 0))) {
        assert(client.count >= 1 && client.count <= MR_SYMBOLS_INLINED_MAX);
        for (size_t i = 0; i < client.count; i++)
            assert(is_sound(client.found[i].function, MR_DEMANGLED_BYTES, data, size) &&
                   is_sound(client.found[i].file, PATH_MAX, data, size));
    }
    return 0;
}
