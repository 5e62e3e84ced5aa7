/* Has Node collect its main thread's heap and that of each worker, through its inspector. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "attach/collect.h"
#include "attach/inspector.h"

enum {
    ID_OTHER = 1,
    ID_COLLECT = 2,
};

static const char list_workers[] =
    "{\"id\":1,\"method\":\"NodeWorker.enable\",\"params\":{\"waitForDebuggerOnStart\":false}}";
static const char collect[] = "{\"id\":2,\"method\":\"HeapProfiler.collectGarbage\"}";
static const char close_inspector[] = "{\"id\":1,\"method\":\"Runtime.evaluate\",\"params\":{"
                                      "\"expression\":\"process._debugEnd()\"}}";

static int collect_in_worker(struct mr_inspector *inspector, const cJSON *attached,
                             struct mr_error *error)
{
    MR_CLEANUP(mr_json_freep) cJSON *request = cJSON_CreateObject();
    MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};
    cJSON *params = mr_json_object(request, "params");

    mr_json_integer(request, "id", ID_OTHER);
    mr_json_string(request, "method", "NodeWorker.sendMessageToWorker");
    mr_json_string(params, "sessionId",
                   cJSON_GetStringValue(cJSON_GetObjectItem(attached, "sessionId")));
    mr_json_string(params, "message", collect);
    if (mr_json_print(&text, request, false) < 0)
        return mr_error_set(error, -ENOMEM, "out of memory");
    return mr_inspector_send(inspector, text.data, error);
}

/* Node announces the workers before it answers a later request. Each answers once, or ends. */
static int await_collections(struct mr_inspector *inspector, struct mr_error *error)
{
    int result = 0;

    for (int awaited = 1; result == 0 && awaited > 0;) {
        MR_CLEANUP(mr_json_freep) cJSON *message = NULL;

        result = mr_inspector_receive(inspector, &message, error);

        const char *event = cJSON_GetStringValue(cJSON_GetObjectItem(message, "method")) ?: "";

        if (strcmp(event, "NodeWorker.attachedToWorker") == 0) {
            result = collect_in_worker(inspector, cJSON_GetObjectItem(message, "params"), error);
            awaited++;
        }
        awaited -= strcmp(event, "NodeWorker.receivedMessageFromWorker") == 0 ||
                   strcmp(event, "NodeWorker.detachedFromWorker") == 0 ||
                   cJSON_GetNumberValue(cJSON_GetObjectItem(message, "id")) == ID_COLLECT;
    }
    if (result == -ETIMEDOUT)
        return mr_error_set(error, result,
                            "it did not collect in time. A thread of its may be busy or blocked, "
                            "and never return to its event loop");
    return result;
}

/* Another process of the tree may need the port next. Node hangs up once it has let go of it. */
static void release_port(struct mr_inspector *inspector)
{
    inspector->deadline = mr_deadline_after(MR_SECOND, NULL);
    for (int result = mr_inspector_send(inspector, close_inspector, NULL); result == 0;)
        result = mr_attach_receive(inspector->fd, inspector->deadline, &inspector->received, NULL);
}

int mr_node_collect(const struct mr_process *process, struct mr_deadline deadline,
                    struct mr_error *error)
{
    MR_CLEANUP(mr_inspector_close) struct mr_inspector inspector = {.fd = -1, .deadline = deadline};
    int result = mr_inspector_connect(&inspector, process, error);

    if (result < 0)
        return result;
    result = mr_inspector_send(&inspector, list_workers, error)
                 ?: mr_inspector_send(&inspector, collect, error)
                 ?: await_collections(&inspector, error);
    if (inspector.was_opened)
        release_port(&inspector);
    return result;
}
