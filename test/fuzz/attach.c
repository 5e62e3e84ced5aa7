/* The replies of HotSpot's and OpenJ9's attach mechanisms. How a reply is cut up must not matter.
 */
#include "attach/hotspot.c" /* NOLINT(bugprone-suspicious-include) */
#include "attach/openj9.c"  /* NOLINT(bugprone-suspicious-include) */
#include "support/fuzz.h"

static const struct mr_deadline never = {.at = INT64_MAX};

static int ask_hotspot(const uint8_t *data, size_t size, size_t piece, struct mr_buffer *output)
{
    MR_CLEANUP(mr_closep) int fd = fuzz_socket(data, size, piece);
    MR_CLEANUP(mr_buffer_free) struct mr_buffer reply = {0};
    struct mr_error error = {0};
    const int result = send_request(fd, "GC.run", &error)
                           ?: read_reply(fd, never, &reply, &error)
                           ?: parse_reply(mr_buffer_text(&reply), "GC.run", output, &error);

    assert(reply.length == size);
    assert(fuzz_accepted(result, &error) ? output->length < size : output->length == 0);
    return result;
}

static void check_hotspot(const uint8_t *data, size_t size)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer whole = {0};
    MR_CLEANUP(mr_buffer_free) struct mr_buffer pieced = {0};

    assert(ask_hotspot(data, size, FUZZ_WHOLE, &whole) == ask_hotspot(data, size, 1, &pieced));
    assert(strcmp(mr_buffer_text(&whole), mr_buffer_text(&pieced)) == 0);
}

/* A message ends at its first zero byte. */
static void check_openj9(const uint8_t *data, size_t size, size_t piece)
{
    MR_CLEANUP(mr_closep) int fd = fuzz_socket(data, size, piece);
    MR_CLEANUP(mr_buffer_free) struct mr_buffer reply = {0};
    const struct client client = {.deadline = never};
    const int result = exchange(&client, fd, "ATTACH_DETACH", &reply, NULL);

    assert(result == (memchr(data, '\0', size) ? 0 : -EPIPE));
    assert(result < 0 || strcmp(reply.data, (const char *)data) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_hotspot(data, size);
    check_openj9(data, size, FUZZ_WHOLE);
    check_openj9(data, size, 3);
    return 0;
}
