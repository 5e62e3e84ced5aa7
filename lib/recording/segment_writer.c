#include "recording/segment_writer.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/random.h>

#include "base/clock.h"

bool mr_segment_writer_can_begin(const struct mr_segment_writer *writer,
                                 const struct mr_event *next)
{
    return writer->started ? next->time / MR_MICROSECOND > writer->now / MR_MICROSECOND
                           : next->kind == MR_EVENT_START;
}

static void name_run(char run[MR_RUN_ID_BYTES])
{
    uint64_t id = 0;

    /* Early in a boot there is no entropy yet, and the loop must not wait for it. */
    if (getrandom(&id, sizeof(id), GRND_NONBLOCK) != sizeof(id))
        id = (uint64_t)mr_clock_now();
    (void)snprintf(run, MR_RUN_ID_BYTES, "%016" PRIx64, id);
}

static int restate(struct mr_segment_writer *writer)
{
    static const struct mr_recap nothing;
    const struct mr_sink sink = mr_recording_writer_sink(writer->writer);
    int result = sink.take(sink.context,
                           &(struct mr_event){.kind = MR_EVENT_START, .start = &writer->start});

    if (result == 0)
        result = mr_recap_tell_names(&writer->recap, &nothing, writer->now, sink);
    return result < 0 ? result : mr_recap_tell_samples(&writer->recap, writer->now, sink);
}

int mr_segment_writer_begin(struct mr_segment_writer *writer, struct mr_outlet outlet)
{
    mr_segment_writer_end(writer);
    if (!writer->mark.run[0])
        name_run(writer->mark.run);

    /* Only a segment that has the run's real start is the first. */
    writer->mark.number = writer->started ? MR_MAX(writer->mark.number, 1) + 1 : 1;
    writer->mark.from = writer->now;

    int result = mr_recording_writer_new_segment(&writer->writer, &writer->mark, outlet);
    if (result == 0 && writer->started)
        result = restate(writer);
    if (result < 0)
        mr_segment_writer_end(writer);
    return result;
}

static int remember(struct mr_segment_writer *writer, const struct mr_event *event)
{
    writer->now = MR_MAX(writer->now, event->time);
    if (event->kind != MR_EVENT_START)
        return mr_recap_take(&writer->recap, event);

    const int result = mr_target_set_command(&writer->target, event->start->command);
    writer->start = *event->start;
    writer->start.command = writer->target.command;
    writer->started = true;
    return result;
}

int mr_segment_writer_take(struct mr_segment_writer *writer, const struct mr_event *event)
{
    int result = remember(writer, event);

    if (result == 0 && writer->writer) {
        const struct mr_sink sink = mr_recording_writer_sink(writer->writer);

        result = sink.take(sink.context, event);
    }
    if (result < 0)
        mr_segment_writer_end(writer);
    return result;
}

void mr_segment_writer_end(struct mr_segment_writer *writer)
{
    mr_recording_writer_freep(&writer->writer);
}

void mr_segment_writer_free(struct mr_segment_writer *writer)
{
    mr_segment_writer_end(writer);
    mr_target_free(&writer->target);
    mr_recap_free(&writer->recap);
}
