#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/io.h"
#include "base/text.h"
#include "cli/bench/bench.h"

/* The shell's own commands, apart from those that are programs too. */
static const char *const shell_words[] = {
    "!",      ".",    ":",   "alias", "cd",   "command", "eval",  "exec",  "exit",
    "export", "read", "set", "trap",  "type", "ulimit",  "umask", "unset", "wait",
};

static bool is_shell_word(const char *word)
{
    for (size_t i = 0; i < MR_COUNT_OF(shell_words); i++)
        if (strcmp(word, shell_words[i]) == 0)
            return true;
    return false;
}

static bool is_assignment(const char *word)
{
    return word[strcspn(word, "=/")] == '=';
}

/* wordexp() refuses operators and redirections. */
static bool is_one_program(struct cli_words *words, const char *text)
{
    if (wordexp(text, &words->split, WRDE_NOCMD) != 0) {
        words->split = (wordexp_t){0};
        return false;
    }
    for (size_t i = 0; i < words->split.we_wordc; i++)
        if (!is_assignment(words->split.we_wordv[i]))
            return !is_shell_word(words->split.we_wordv[i]);
    return false;
}

bool cli_words_split(struct cli_words *words, const char *text)
{
    if (is_one_program(words, text)) {
        bool assigns = is_assignment(words->split.we_wordv[0]);

        /* Expansions are left to the shell, which makes them anew for each run. */
        if (!assigns && !strpbrk(text, "$#*?[")) {
            words->argv = words->split.we_wordv;
            return true;
        }
        mr_buffer_puts(&words->script, assigns ? "exec env " : "exec ");
    }
    mr_buffer_puts(&words->script, text);
    words->shell[0] = "/bin/sh";
    words->shell[1] = "-c";
    words->shell[2] = words->script.data;
    words->argv = (char *const *)words->shell;
    return !words->script.failed;
}

void cli_words_free(struct cli_words *words)
{
    if (words->split.we_wordv)
        wordfree(&words->split);
    mr_buffer_free(&words->script);
    *words = (struct cli_words){0};
}

bool cli_words_need_shell(const char *word)
{
    return strpbrk(word, MR_SHELL_SYNTAX) && access(word, X_OK) < 0;
}

enum program {
    NO_PROGRAM,
    NOT_BUILT,
    SCRIPT,
    BINARY,
};

static enum program program_of(const char *command)
{
    char path[PATH_MAX], start[3] = "";
    struct stat status;

    (void)snprintf(path, sizeof(path), "%.*s", (int)strcspn(command, " "), command);
    if (!strchr(path, '/'))
        return NO_PROGRAM;
    if (stat(path, &status) < 0)
        return NOT_BUILT;
    if (!S_ISREG(status.st_mode) || access(path, X_OK) < 0)
        return NO_PROGRAM;
    (void)mr_io_read_file(AT_FDCWD, path, start, sizeof(start));
    return strcmp(start, "#!") == 0 ? SCRIPT : BINARY;
}

bool cli_words_are_two_programs(const char *first, const char *second)
{
    const enum program program = program_of(first);

    return program != NO_PROGRAM && program == program_of(second);
}
