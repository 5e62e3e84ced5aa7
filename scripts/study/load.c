/*
 * load SECONDS RATE CONNECTIONS PORT:PATH:PID[,PID...]...
 *
 * Loads several HTTP servers on loopback at once, and prints a JSON array with an object for each:
 * its responses, their 99th percentile, and the CPU time of each PID meanwhile.
 *
 * With a RATE of 0 every connection sends as fast as it is answered. Otherwise each server gets
 * that many requests a second at random times, and a latency counts from the time when the request
 * was due, so that a server that stalls cannot slow its own load down.
 */
#include <arpa/inet.h>
#include <err.h>
#include <math.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define SERVERS_MAX 4
#define PIDS_MAX 4
#define CONNECTIONS_MAX 8 /* for each server */

static size_t connection_count;

struct connection {
    double due; /* of the request that is under way; 0 if there is none */
    size_t length;
    char response[16384];
};

struct server {
    char request[256];
    struct connection connections[CONNECTIONS_MAX];
    struct pollfd *sockets;
    double next_due;
    double *latencies;
    size_t responses, capacity;
    clockid_t clocks[PIDS_MAX];
    double cpu_at_start[PIDS_MAX];
    size_t pid_count;
};

static double seconds(clockid_t clock)
{
    struct timespec now;

    if (clock_gettime(clock, &now) < 0)
        err(1, "a process has ended");
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void open_server(struct server *server, struct pollfd *sockets, char *description)
{
    const char *port = strsep(&description, ":"), *path = strsep(&description, ":");

    if (!description)
        errx(2, "a server is PORT:PATH:PID[,PID...]");

    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons((uint16_t)strtol(port, NULL, 10)),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    snprintf(server->request, sizeof server->request, "GET %s HTTP/1.1\r\nHost: localhost\r\n\r\n",
             path);
    for (; description && server->pid_count < PIDS_MAX; server->pid_count++) {
        const char *pid = strsep(&description, ",");

        if (clock_getcpuclockid((pid_t)strtol(pid, NULL, 10), &server->clocks[server->pid_count]))
            errx(1, "no process %s", pid);
        server->cpu_at_start[server->pid_count] = seconds(server->clocks[server->pid_count]);
    }
    server->sockets = sockets;
    for (size_t i = 0; i < connection_count; i++) {
        sockets[i] = (struct pollfd){.fd = socket(AF_INET, SOCK_STREAM, 0), .events = POLLIN};
        if (connect(sockets[i].fd, (const struct sockaddr *)&address, sizeof address) < 0)
            err(1, "port %s", port);
    }
}

/* Returns whether a connection is left free, to wait for the next request's time. */
static bool send_requests(struct server *server, double rate, double now)
{
    for (size_t i = 0; i < connection_count; i++) {
        if (server->connections[i].due > 0)
            continue;
        if (server->next_due > now)
            return true;
        if (send(server->sockets[i].fd, server->request, strlen(server->request), MSG_NOSIGNAL) < 0)
            err(1, "send");
        server->connections[i].due = rate > 0 ? server->next_due : now;
        if (rate > 0)
            server->next_due -= log(1 - drand48()) / rate;
    }
    return false;
}

static bool is_whole(const struct connection *connection)
{
    static const char key[] = "Content-Length:", status[] = "HTTP/1.1 200";
    const char *text = connection->response, *end = strstr(text, "\r\n\r\n");

    if (!end)
        return false;

    const char *length = strstr(text, key);

    if (strncmp(text, status, strlen(status)) != 0 || !length)
        errx(1, "a request failed: %.*s", (int)(end - text), text);
    return connection->length >= (size_t)(end + 4 - text) + strtoul(length + strlen(key), NULL, 10);
}

static void receive(struct server *server, size_t number)
{
    struct connection *connection = &server->connections[number];
    const ssize_t got = read(server->sockets[number].fd, connection->response + connection->length,
                             sizeof connection->response - connection->length - 1);

    if (got <= 0)
        errx(1, "a server closed its connection, or its response is too long");
    connection->length += (size_t)got;
    connection->response[connection->length] = '\0';
    if (!is_whole(connection))
        return;
    if (server->responses == server->capacity) {
        server->capacity = 2 * server->capacity + 65536;
        server->latencies = reallocarray(server->latencies, server->capacity, sizeof(double));
        if (!server->latencies)
            err(1, "latencies");
    }
    server->latencies[server->responses++] = seconds(CLOCK_MONOTONIC) - connection->due;
    connection->due = 0;
    connection->length = 0;
}

static int compare_times(const void *left, const void *right)
{
    const double a = *(const double *)left, b = *(const double *)right;

    return (a > b) - (a < b);
}

static void print_figures(struct server *servers, size_t count, double duration)
{
    double cpu[SERVERS_MAX][PIDS_MAX] = {{0}};

    for (size_t i = 0; i < count; i++)
        for (size_t pid = 0; pid < servers[i].pid_count; pid++)
            cpu[i][pid] = seconds(servers[i].clocks[pid]) - servers[i].cpu_at_start[pid];
    for (size_t i = 0; i < count; i++) {
        struct server *server = &servers[i];

        if (server->responses == 0)
            errx(1, "a server did not answer");
        qsort(server->latencies, server->responses, sizeof(double), compare_times);
        printf("%c{\"seconds\": %f, \"requests\": %zu, \"p99_seconds\": %f, \"cpu_seconds\": ",
               i ? ',' : '[', duration, server->responses,
               server->latencies[server->responses * 99 / 100]);
        for (size_t pid = 0; pid < server->pid_count; pid++)
            printf("%c%f", pid ? ',' : '[', cpu[i][pid]);
        fputs("]}", stdout);
    }
    puts("]");
}

int main(int argc, char **argv)
{
    static struct server servers[SERVERS_MAX];
    static struct pollfd sockets[SERVERS_MAX * CONNECTIONS_MAX];

    if (argc < 5 || argc > 4 + SERVERS_MAX)
        errx(2, "usage: load SECONDS RATE CONNECTIONS PORT:PATH:PID[,PID...]...");

    const size_t count = (size_t)argc - 4;
    const double duration = strtod(argv[1], NULL), rate = strtod(argv[2], NULL);

    connection_count = strtoul(argv[3], NULL, 10);
    if (connection_count < 1 || connection_count > CONNECTIONS_MAX)
        errx(2, "a server takes 1 to %d connections", CONNECTIONS_MAX);
    for (size_t i = 0; i < count; i++)
        open_server(&servers[i], &sockets[i * connection_count], argv[4 + i]);

    const double start = seconds(CLOCK_MONOTONIC);

    for (size_t i = 0; i < count; i++)
        servers[i].next_due = start;
    for (double now; (now = seconds(CLOCK_MONOTONIC)) < start + duration;) {
        double wait = 0.1;

        for (size_t i = 0; i < count; i++)
            if (send_requests(&servers[i], rate, now))
                wait = fmin(wait, servers[i].next_due - now);
        if (ppoll(sockets, count * connection_count, &(struct timespec){0, (long)(wait * 1e9)},
                  NULL) < 0)
            err(1, "ppoll");
        for (size_t i = 0; i < count * connection_count; i++)
            if (sockets[i].revents)
                receive(&servers[i / connection_count], i % connection_count);
    }
    print_figures(servers, count, duration);
    return 0;
}
