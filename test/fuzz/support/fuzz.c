#include "fuzz.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "base/json.h"
#include "base/text.h"

#define SHORT_PIECES_MAX 128

struct mr_error fuzz_refusal;

/* The fake target asserts through cmocka, which outside a test would exit without a word. */
__attribute__((constructor)) static void make_cmocka_abort(void)
{
    setenv("CMOCKA_TEST_ABORT", "1", true);
}

char *fuzz_text(const uint8_t *data, size_t size)
{
    char *text = calloc(1, size + 1);

    assert(text);
    return memcpy(text, data, size);
}

int fuzz_fd(const void *data, size_t size)
{
    static int fd = -1;

    if (fd < 0)
        fd = memfd_create("input", MFD_CLOEXEC);
    assert(pwrite(fd, data, size, 0) == (ssize_t)size && ftruncate(fd, (off_t)size) == 0);
    return fd;
}

const char *fuzz_file(const void *data, size_t size)
{
    static char path[32];

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fuzz_fd(data, size));
    return path;
}

size_t fuzz_next_part(const uint8_t **data, size_t *size)
{
    const uint8_t *feed = memchr(*data, '\f', *size);
    const size_t length = feed ? (size_t)(feed - *data) : *size;

    *data += length + (feed != NULL);
    *size -= length + (feed != NULL);
    return length;
}

const char *fuzz_next_file(const uint8_t **data, size_t *size)
{
    const uint8_t *file = *data;

    return *size == 0 ? NULL : fuzz_file(file, fuzz_next_part(data, size));
}

/* A socket holds a few hundred packets, so only the first pieces are short. */
int fuzz_socket(const uint8_t *data, size_t size, size_t piece)
{
    static int peer = -1;
    int ends[2];

    assert(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    mr_closep(&peer);
    peer = ends[1];
    for (size_t at = 0, count = 0, length; at < size; at += length, count++) {
        length = MR_MIN(size - at, count < SHORT_PIECES_MAX ? piece : FUZZ_WHOLE);
        assert(write(peer, data + at, length) == (ssize_t)length);
    }
    assert(shutdown(peer, SHUT_WR) == 0);
    return ends[0];
}

bool fuzz_accepted(int result, const struct mr_error *error)
{
    assert(result != -ENOMEM);
    assert(result >= 0 || error->message[0] != '\0');
    if (result < 0)
        fuzz_refusal = *error;
    return result >= 0;
}

static void check_encoding(const struct mr_buffer *out)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer repaired = {0};

    mr_text_repair(&repaired, mr_buffer_text(out));
    assert(!out->failed && repaired.length == out->length);
    assert(!strpbrk(mr_buffer_text(out), "\a\b\033"));
}

void fuzz_check_text(struct mr_buffer *out)
{
    check_encoding(out);
    mr_buffer_clear(out);
}

void fuzz_check_json(struct mr_buffer *out)
{
    MR_CLEANUP(mr_json_freep) cJSON *root = cJSON_ParseWithOpts(mr_buffer_text(out), NULL, true);

    assert(root);
    fuzz_check_text(out);
}
