/*
 * libmicrohttpd speaks the protocol, and this file accepts the connections. The library's own
 * limits would let a client stay for ever by sending a byte now and then, and would shut out a
 * scrape while such clients hold every slot. Here a connection gets one request and a deadline, and
 * the oldest is dropped when there is no room.
 */
#include <errno.h>
#include <microhttpd.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/eventfd.h>

#include "base/clock.h"
#include "base/worker.h"
#include "daemon/log.h"
#include "daemon/metrics/export.h"

#define CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"
#define CLIENTS_MAX 32
#define CLIENT_TIME (10 * MR_SECOND) /* Prometheus's usual scrape_timeout */
#define REQUEST_BYTES 16384
#define ACCEPT_PAUSE (100 * MR_MILLISECOND)

struct client {
    int fd; /* the library closes it */
    int64_t deadline;
};

struct daemon_http {
    struct daemon_meters *meters;
    struct MHD_Daemon *server;
    int listen_fd, quit_fd;
    struct mr_worker *worker; /* it owns this struct */
    int64_t accept_after;
    struct client clients[CLIENTS_MAX]; /* the oldest first */
    size_t client_count;
};

static enum MHD_Result respond(struct MHD_Connection *connection, unsigned status, const char *type,
                               struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");

    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result respond_with_text(struct MHD_Connection *connection, unsigned status,
                                         const char *literal)
{
    return respond(
        connection, status, "text/plain; charset=utf-8",
        MHD_create_response_from_buffer(strlen(literal), (void *)literal, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result send_metrics(struct MHD_Connection *connection, struct daemon_meters *meters)
{
    struct mr_buffer text = {0};
    struct MHD_Response *response = NULL;

    if (daemon_exposition_write(&text, meters) == 0)
        response = MHD_create_response_from_buffer(text.length, text.data, MHD_RESPMEM_MUST_FREE);
    if (response)
        return respond(connection, MHD_HTTP_OK, CONTENT_TYPE, response);
    mr_buffer_free(&text);
    return respond_with_text(connection, MHD_HTTP_SERVICE_UNAVAILABLE, "Out of memory.\n");
}

/* The response is queued as soon as the headers are in, so a body is never read. */
static enum MHD_Result
handle_request(void *context, struct MHD_Connection *connection, const char *path,
               const char *method, const char *version, const char *body,
               size_t *body_size, /* NOLINT(readability-non-const-parameter) */
               void **state)
{
    struct daemon_http *http = context;

    (void)version, (void)body, (void)body_size, (void)state;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return respond_with_text(connection, MHD_HTTP_METHOD_NOT_ALLOWED,
                                 "Only GET and HEAD are allowed.\n");
    if (strcmp(path, "/metrics") == 0)
        return send_metrics(connection, http->meters);
    if (strcmp(path, "/") == 0)
        return respond_with_text(connection, MHD_HTTP_OK,
                                 "memrecorderd " MR_VERSION ": see /metrics\n");
    return respond_with_text(connection, MHD_HTTP_NOT_FOUND, "Not found: see /metrics\n");
}

static void remove_client(struct daemon_http *http, size_t index)
{
    http->client_count--;
    memmove(&http->clients[index], &http->clients[index + 1],
            (http->client_count - index) * sizeof(http->clients[0]));
}

/* The library sees the end of the stream, and closes the descriptor. */
static void drop_oldest(struct daemon_http *http)
{
    shutdown(http->clients[0].fd, SHUT_RDWR);
    remove_client(http, 0);
}

static void track_connection(void *context, struct MHD_Connection *connection, void **state,
                             enum MHD_ConnectionNotificationCode change)
{
    struct daemon_http *http = context;
    int fd = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;

    (void)state;
    if (change == MHD_CONNECTION_NOTIFY_STARTED) {
        if (http->client_count == CLIENTS_MAX)
            drop_oldest(http);
        http->clients[http->client_count++] = (struct client){fd, mr_clock_now() + CLIENT_TIME};
        return;
    }
    for (size_t i = 0; i < http->client_count; i++) {
        if (http->clients[i].fd == fd) {
            remove_client(http, i);
            return;
        }
    }
}

static void accept_client(struct daemon_http *http)
{
    struct sockaddr_storage peer;
    socklen_t length = sizeof(peer);
    int fd =
        accept4(http->listen_fd, (struct sockaddr *)&peer, &length, SOCK_CLOEXEC | SOCK_NONBLOCK);

    if (fd >= 0) {
        /* The descriptor is the library's even if this fails. */
        MHD_add_connection(http->server, fd, (struct sockaddr *)&peer, length);
    } else if (errno != EAGAIN && errno != ECONNABORTED) {
        /* With no descriptor to be had, the connection stays queued and poll() would spin. */
        daemon_log(DAEMON_LOG_WARNING, "cannot accept a scrape: %s", strerror(errno));
        http->accept_after = mr_clock_now() + ACCEPT_PAUSE;
    }
}

static int timeout_ms(const struct daemon_http *http, int64_t now)
{
    int64_t until = http->client_count > 0 ? http->clients[0].deadline : INT64_MAX;
    MHD_UNSIGNED_LONG_LONG wanted;

    /* With no timeouts of its own, the library only ever asks to be run again at once. */
    if (MHD_get_timeout(http->server, &wanted) == MHD_YES && wanted == 0)
        return 0;
    if (http->accept_after > now)
        until = MR_MIN(until, http->accept_after);
    return until == INT64_MAX ? -1 : mr_clock_poll_timeout(until);
}

static void serve(void *argument)
{
    struct daemon_http *http = argument;
    int server_fd = MHD_get_daemon_info(http->server, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;

    for (;;) {
        int64_t now = mr_clock_now();
        struct pollfd fds[] = {
            {.fd = http->quit_fd, .events = POLLIN},
            {.fd = now >= http->accept_after ? http->listen_fd : -1, .events = POLLIN},
            {.fd = server_fd, .events = POLLIN},
        };

        poll(fds, MR_COUNT_OF(fds), timeout_ms(http, now));
        if (fds[0].revents)
            return;
        if (fds[1].revents)
            accept_client(http);
        while (http->client_count > 0 && http->clients[0].deadline <= mr_clock_now())
            drop_oldest(http);
        MHD_run(http->server);
    }
}

struct address_text {
    char text[96];
};

static struct address_text format_address(const struct sockaddr *address, socklen_t length)
{
    char host[64] = "?", port[8] = "?";
    bool v6 = address->sa_family == AF_INET6;
    struct address_text result;

    getnameinfo(address, length, host, sizeof(host), port, sizeof(port),
                NI_NUMERICHOST | NI_NUMERICSERV);
    (void)snprintf(result.text, sizeof(result.text), "%s%s%s:%s", v6 ? "[" : "", host,
                   v6 ? "]" : "", port);
    return result;
}

static const char *remedy(int cause)
{
    switch (cause) {
    case EADDRINUSE:
        return "; stop the program that has the port, or change 'listen'";
    case EADDRNOTAVAIL:
        return "; 'listen' needs an address of this host";
    case EACCES:
        return "; a port below 1024 needs CAP_NET_BIND_SERVICE";
    default:
        return "";
    }
}

static int open_listener(struct daemon_http *http, const struct sockaddr *address, socklen_t length,
                         struct mr_error *error)
{
    const int on = 1;

    http->listen_fd = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (http->listen_fd >= 0 &&
        setsockopt(http->listen_fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) == 0 &&
        bind(http->listen_fd, address, length) == 0 && listen(http->listen_fd, SOMAXCONN) == 0)
        return 0;

    int cause = errno;
    return mr_error_set(error, -cause, "cannot listen on %s: %s%s",
                        format_address(address, length).text, strerror(cause), remedy(cause));
}

static int start_serving(struct daemon_http *http, struct mr_error *error)
{
    http->quit_fd = eventfd(0, EFD_CLOEXEC);
    if (http->quit_fd < 0)
        return mr_error_set_errno(error, -errno, "cannot start the HTTP server");

    /* The connection limit leaves room for dropped clients that the library has yet to close. */
    http->server =
        MHD_start_daemon(MHD_USE_EPOLL | MHD_USE_NO_LISTEN_SOCKET, 0, NULL, NULL, handle_request,
                         http, MHD_OPTION_NOTIFY_CONNECTION, track_connection, http,
                         MHD_OPTION_CONNECTION_LIMIT, 2U * CLIENTS_MAX,
                         MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_BYTES, MHD_OPTION_END);
    if (!http->server)
        return mr_error_set(error, -EIO, "cannot start the HTTP server: libmicrohttpd failed");
    mr_worker_start(http->worker);
    return 0;
}

static void destroy(void *context)
{
    struct daemon_http *http = context;

    if (http->server)
        MHD_stop_daemon(http->server);
    mr_closep(&http->listen_fd);
    mr_closep(&http->quit_fd);
    free(http);
}

int daemon_http_new(struct daemon_http **http, const struct sockaddr *address, socklen_t length,
                    struct daemon_meters *meters, struct mr_error *error)
{
    struct daemon_http *made = malloc(sizeof(*made));
    struct sockaddr_storage bound = {0};
    socklen_t bound_length = sizeof(bound);

    if (!made)
        return mr_error_set_errno(error, -ENOMEM, "cannot start the HTTP server");
    *made = (struct daemon_http){.meters = meters, .listen_fd = -1, .quit_fd = -1};

    struct mr_worker *worker = NULL;
    int result = mr_worker_new(&worker, (struct mr_job){serve, destroy, made});
    if (result < 0)
        return mr_error_set_errno(error, result, "cannot start the HTTP server's thread");
    made->worker = worker;

    result = open_listener(made, address, length, error);
    if (result == 0)
        result = start_serving(made, error);
    if (result < 0) {
        mr_worker_freep(&worker);
        return result;
    }
    getsockname(made->listen_fd, (struct sockaddr *)&bound, &bound_length);
    daemon_log(DAEMON_LOG_INFO, "serving metrics at http://%s/metrics",
               format_address((struct sockaddr *)&bound, bound_length).text);
    *http = made;
    return 0;
}

void daemon_http_freep(struct daemon_http **http)
{
    if (!*http)
        return;

    struct mr_worker *worker = (*http)->worker;

    eventfd_write((*http)->quit_fd, 1);
    mr_worker_await(worker, INT64_MAX);
    mr_worker_freep(&worker);
    *http = NULL;
}
