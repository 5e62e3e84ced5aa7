#include "sample/stream.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/containers.h"

void mr_stream_send_late(struct mr_stream *stream, struct mr_event event, int64_t time)
{
    if (stream->muted)
        return;
    event.time = stream->sent_at = MR_MAX(time - time % MR_MICROSECOND, stream->sent_at);
    int result = stream->sink.take(stream->sink.context, &event);
    if (result < 0 && !stream->failure)
        stream->failure = result;
}

void mr_stream_send(struct mr_stream *stream, struct mr_event event)
{
    mr_stream_send_late(stream, event, stream->time);
}

void mr_stream_warn(struct mr_stream *stream, const char *code, const char *format, ...)
{
    struct mr_warning text;
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text.message, sizeof(text.message), format, arguments);
    va_end(arguments);

    const struct mr_warning *warning = mr_warnings_add(&stream->warned, code, "%s", text.message);
    if (warning)
        mr_stream_send(stream, (struct mr_event){.kind = MR_EVENT_WARNING, .warning = warning});
}

void mr_stream_move_warnings(struct mr_stream *stream, struct mr_warnings *warnings)
{
    MR_FOR_EACH(warning, warnings)
        mr_stream_warn(stream, warning->code, "%s", warning->message);
    mr_warnings_free(warnings);
}

void mr_stream_free(struct mr_stream *stream)
{
    mr_warnings_free(&stream->warned);
}
