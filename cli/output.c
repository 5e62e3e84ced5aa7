#include "cli/output.h"

#include "base/array.h"
#include "output/digest.h"

static int take_format(struct cli_output *output, const struct cli_option *option,
                       const char *value)
{
    const char *names[MR_FORMAT_COUNT];
    size_t index = 0;

    for (size_t i = 0; i < MR_FORMAT_COUNT; i++)
        names[i] = mr_formats[i].name;

    int status = cli_choice(option, value, names, MR_FORMAT_COUNT, &index);

    output->format = &mr_formats[index];
    return status;
}

int cli_output_take(struct cli_output *output, const struct cli_option *option, const char *value)
{
    if (option->id == CLI_FORMAT)
        return take_format(output, option, value);
    if (option->id == CLI_JSON)
        output->json = value;
    else
        output->path = value;
    return CLI_OK;
}

void cli_output_list_formats(struct mr_buffer *out, enum mr_result_kind kind)
{
    const char *separator = "";

    for (size_t i = 0; i < MR_FORMAT_COUNT; i++) {
        if (mr_format_shows(&mr_formats[i], kind)) {
            mr_buffer_printf(out, "%s%s", separator, mr_formats[i].name);
            separator = ", ";
        }
    }
}

static int check_format(const struct mr_format *format, enum mr_result_kind kind)
{
    static const char *const kinds[] = {
        [MR_RESULT_RECORDING] = "a recording",
        [MR_RESULT_RUNS] = "runs without their samples",
        [MR_RESULT_COMPARISON] = "a comparison",
    };
    MR_CLEANUP(mr_buffer_free) struct mr_buffer others = {0};

    if (!format || mr_format_shows(format, kind))
        return CLI_OK;
    cli_output_list_formats(&others, kind);
    return cli_fail(CLI_USAGE, "the format %s cannot show %s; these can: %s", format->name,
                    kinds[kind], mr_buffer_text(&others));
}

int cli_output_settle(struct cli_output *output, enum mr_result_kind kind, char *const inputs[])
{
    if (!output->path && (output->format || !mr_destination_is_stdout(output->json)))
        output->path = "-";
    if (output->path && !output->format)
        output->format = mr_format_for_path(output->path);

    int status = check_format(output->format, kind);

    for (char *const *input = inputs; *input && status == CLI_OK; input++)
        status = cli_protect_input(*input);
    if (status == CLI_OK)
        status = cli_check_output_as(output->path, output->format == &mr_formats[MR_FORMAT_JSON]
                                                       ? MR_FILE_JSON
                                                       : MR_FILE_TEXT);
    if (status == CLI_OK)
        status = cli_check_output(output->json);
    return status;
}

struct mr_style cli_output_style(const char *path)
{
    return cli_style(mr_destination_is_stdout(path) ? STDOUT_FILENO : -1);
}

void cli_output_warnings(const struct mr_format *format, const struct mr_warnings *warnings)
{
    if (format->shows_warnings)
        return;
    MR_FOR_EACH(warning, warnings)
        cli_notice("warning: %s", warning->message);
}

int cli_output_runs(const struct cli_output *output, const struct mr_runs *runs)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    MR_CLEANUP(mr_warnings_free) struct mr_warnings warnings = {0};
    const struct mr_format *format = output->format;
    const struct mr_style style = cli_output_style(output->path);
    const struct mr_phrase trouble = mr_digest_trouble(runs);

    if (format->needs_sound_runs && trouble.text[0])
        return cli_fail(CLI_FAILED,
                        "%s; nothing was written, since %s would take the figures for good ones",
                        trouble.text, format->name);
    if (format->report && runs->count == 1)
        format->report(&out, &style, runs->items);
    else
        format->runs(&out, &style, runs);
    mr_digest_warnings(&warnings, runs);
    cli_output_warnings(format, &warnings);
    return cli_write(output->path, &out);
}

static int write_comparison(const char *path, const struct mr_format *format,
                            const struct mr_comparison *comparison)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer out = {0};
    const struct mr_style style = cli_output_style(path);

    format->comparison(&out, &style, comparison);
    cli_output_warnings(format, &comparison->warnings);
    return cli_write(path, &out);
}

int cli_output_comparison(const struct cli_output *output, const struct mr_comparison *comparison)
{
    int status = CLI_OK;

    if (output->json)
        status = write_comparison(output->json, &mr_formats[MR_FORMAT_JSON], comparison);
    if (output->path && write_comparison(output->path, output->format, comparison) != CLI_OK)
        status = CLI_FAILED;
    return status;
}
