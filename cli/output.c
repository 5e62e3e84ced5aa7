/* Where a result goes, and in what format. */
#include "base/containers.h"
#include "base/input/names.h"
#include "cli/cli.h"
#include "output/format.h"

static size_t list_formats(const char *names[MR_CHOICES_MAX], enum mr_result_kind kind)
{
    size_t count = 0;

    for (size_t i = 0; i < MR_FORMAT_COUNT; i++) {
        if (mr_format_shows(&mr_formats[i], kind))
            names[count++] = mr_formats[i].name;
    }
    return count;
}

static size_t list_report_formats(const char *names[MR_CHOICES_MAX])
{
    return list_formats(names, MR_RESULT_RECORDING);
}

static size_t list_comparison_formats(const char *names[MR_CHOICES_MAX])
{
    return list_formats(names, MR_RESULT_COMPARISON);
}

/* Any format is accepted here, so that cli_output_prepare() can say why one does not fit. */
static int parse_format(void *field, const struct mr_value *value, struct mr_error *error)
{
    const char *names[MR_FORMAT_COUNT];

    for (size_t i = 0; i < MR_FORMAT_COUNT; i++)
        names[i] = mr_formats[i].name;

    const int found = mr_names_choose(value->text, "value", names, MR_FORMAT_COUNT, error);
    if (found >= 0)
        *(const struct mr_format **)field = &mr_formats[found];
    return found;
}

const struct mr_value_kind cli_kind_report_format = {.size = sizeof(struct mr_format *),
                                                     .parse = parse_format,
                                                     .choices = list_report_formats,
                                                     .help_lists_choices = true};
const struct mr_value_kind cli_kind_comparison_format = {.size = sizeof(struct mr_format *),
                                                         .parse = parse_format,
                                                         .choices = list_comparison_formats,
                                                         .help_lists_choices = true};

void cli_output_list_formats(struct mr_buffer *out, enum mr_result_kind kind)
{
    const char *names[MR_CHOICES_MAX];
    const size_t count = list_formats(names, kind);

    for (size_t i = 0; i < count; i++)
        mr_buffer_printf(out, "%s%s", i > 0 ? ", " : "", names[i]);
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

int cli_output_prepare(struct cli_request *request, enum mr_result_kind kind)
{
    struct cli_output *output = &request->output;

    if (!output->path && (output->format || !mr_destination_is_stdout(output->json)))
        output->path = "-";
    if (output->path && !output->format)
        output->format = mr_format_for_path(output->path);

    int status = check_format(output->format, kind);

    for (char **input = request->arguments.operands; *input && status == CLI_OK; input++)
        status = cli_protect_input(*input);
    if (status == CLI_OK)
        status = cli_check_output_as(output->path, output->format == &mr_formats[MR_FORMAT_JSON]
                                                       ? MR_CONTENT_RESULT
                                                       : MR_CONTENT_OTHER);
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

void cli_output_findings(const struct mr_format *format, const struct mr_findings *findings)
{
    if (format->shows_warnings)
        return;
    MR_FOR_EACH(finding, findings) {
        MR_CLEANUP(mr_buffer_free) struct mr_buffer text = {0};

        mr_describe_finding(&text, finding);
        cli_notice("finding: %s %s Remedy: %s", mr_finding_title(finding).text,
                   mr_buffer_text(&text), finding->remedy);
    }
}

int cli_write_report_json(const char *path, const struct mr_report *report)
{
    MR_CLEANUP(mr_buffer_free) struct mr_buffer json = {0};

    mr_output_report_json(&json, report);
    return cli_write(path, &json);
}

int cli_result_write(const struct cli_request *request, struct cli_result *result)
{
    const char *json_path = request->output.json;
    int status = json_path ? cli_write(json_path, &result->json) : CLI_OK;

    if (!mr_destination_is_stdout(json_path) && cli_write("-", &result->text) != CLI_OK)
        status = CLI_FAILED;
    mr_buffer_free(&result->json);
    mr_buffer_free(&result->text);
    return status;
}
