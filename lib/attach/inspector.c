#include "attach/inspector.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <string.h>
#include <sys/socket.h>

#include "base/text.h"

#define ID_CHARACTERS "0123456789abcdef-"

/* The first two bytes of a WebSocket frame. */
enum {
    FINAL_TEXT = 0x81,
    MASKED = 0x80,
    LENGTH_IN_16_BITS = 126,
    LENGTH_IN_64_BITS = 127,
};

void mr_inspector_close(struct mr_inspector *inspector)
{
    mr_closep(&inspector->fd);
    mr_buffer_free(&inspector->received);
}

static void drop_received(struct mr_inspector *inspector, size_t length)
{
    struct mr_buffer *received = &inspector->received;

    received->length -= length;
    memmove(received->data, received->data + length, received->length + 1);
}

/* Makes a new connection, and reads the response until it holds `wanted`. */
static int http_get(struct mr_inspector *inspector, int port, const char *path, const char *headers,
                    const char *wanted, struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer request = {0};
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)port),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    const struct timeval patience = {.tv_sec = 5};

    mr_inspector_close(inspector);
    inspector->fd = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (inspector->fd < 0 ||
        setsockopt(inspector->fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience) < 0 ||
        connect(inspector->fd, (const struct sockaddr *)&address, sizeof address) < 0 ||
        fcntl(inspector->fd, F_SETFL, O_NONBLOCK) < 0)
        return mr_error_set_errno(error, -errno, "its port %d takes no connection", port);
    mr_buffer_printf(&request, "GET %s HTTP/1.1\r\nHost: 127.0.0.1:%d\r\n%s\r\n", path, port,
                     headers);

    int result = mr_attach_send(inspector->fd, request.data, request.length, error);

    while (result == 0 && !strstr(mr_buffer_text(&inspector->received), wanted))
        result = mr_attach_receive(inspector->fd, inspector->deadline, &inspector->received, error);
    return result;
}

static int fail_with_protocol(struct mr_error *error)
{
    return mr_error_set(error, -EPROTO, "its answer is not that of an inspector");
}

int mr_inspector_connect(struct mr_inspector *inspector, const struct mr_process *process,
                         struct mr_error *error)
{
    static const char id_key[] = "\"id\": \"";
    const int port = mr_inspector_find_port(inspector, process, error);
    int result = port < 0 ? port : http_get(inspector, port, "/json/list", "", "} ]", error);
    char path[64] = "/";

    if (result < 0)
        return result;

    const char *id = strstr(inspector->received.data, id_key);

    if (!id)
        return fail_with_protocol(error);
    id += strlen(id_key);
    memcpy(path + 1, id, MR_MIN(strspn(id, ID_CHARACTERS), sizeof path - 2));

    /* The key only guards against caching proxies, so any will do. */
    result = http_get(inspector, port, path,
                      "Connection: Upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Version: 13\r\n"
                      "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n",
                      "\r\n\r\n", error);
    if (result < 0)
        return result;

    const char *response = inspector->received.data;

    if (!mr_text_starts_with(response, "HTTP/1.1 101 "))
        return fail_with_protocol(error);
    drop_received(inspector, (size_t)(strstr(response, "\r\n\r\n") - response) + 4);
    return 0;
}

/* A client must mask what it sends. A mask of zeros leaves the text as it is. */
int mr_inspector_send(struct mr_inspector *inspector, const char *json, struct mr_error *error)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer frame = {0};
    const size_t length = strlen(json);
    const uint8_t header[] = {
        FINAL_TEXT, MASKED | LENGTH_IN_16_BITS, (uint8_t)(length >> 8), (uint8_t)length, 0, 0, 0,
        0};

    mr_buffer_append(&frame, header, sizeof header);
    mr_buffer_puts(&frame, json);
    return mr_attach_send(inspector->fd, frame.data, frame.length, error);
}

/* Returns the size of the first frame with its header, or SIZE_MAX until that can be told. */
static size_t frame_size(const struct mr_buffer *received, size_t *header)
{
    const uint8_t *bytes = (const uint8_t *)received->data;

    /* A frame whose length needs 64 bits is past the limit on a reply, and so never ends. */
    if (received->length < 2 || bytes[1] >= LENGTH_IN_64_BITS)
        return SIZE_MAX;
    *header = bytes[1] == LENGTH_IN_16_BITS ? 4 : 2;
    if (received->length < *header)
        return SIZE_MAX;
    return *header + (*header == 2 ? bytes[1] : (size_t)bytes[2] << 8 | bytes[3]);
}

int mr_inspector_receive(struct mr_inspector *inspector, cJSON **message, struct mr_error *error)
{
    struct mr_buffer *received = &inspector->received;
    size_t header = 0, size;

    while ((size = frame_size(received, &header)) > received->length) {
        const int result = mr_attach_receive(inspector->fd, inspector->deadline, received, error);

        if (result < 0)
            return result;
    }
    *message = cJSON_ParseWithLength(received->data + header, size - header);
    drop_received(inspector, size);
    return 0;
}
