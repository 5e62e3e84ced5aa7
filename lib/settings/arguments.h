/* Parses and completes a command line, and writes its help, all from a list of settings. */
#pragma once

#include "output/style.h"
#include "settings/setting.h"

/* The meaning of the words that are not options. */
enum mr_operands {
    MR_OPERANDS_NONE,
    MR_OPERANDS_TEXT,
    MR_OPERANDS_FILES,
    MR_OPERANDS_SCRIPTS, /* shell commands */
    MR_OPERANDS_COMMAND, /* a program and its arguments; the options end at the program */
};

/* No parser of a value returns this. */
#define MR_ARGUMENTS_MISUSED (-EPROTO)

struct mr_arguments {
    char **operands;             /* ends with NULL */
    bool operands_follow_dashes; /* there was a "--", and no operand before it */
    bool help;                   /* --help was given, and the rest was not read */
};

/*
 * Parses `words`, which ends with NULL, and moves the operands to its front if there are any.
 * Returns 0; MR_ARGUMENTS_MISUSED if the words are not in the form that --help shows; or the error
 * of a value.
 */
int mr_arguments_parse(struct mr_arguments *arguments, char **words, enum mr_operands operands,
                       struct mr_setting_reader *reader, struct mr_error *error);

/* Appends a term and its wrapped description, which starts in column `indent`. */
void mr_arguments_help_entry(struct mr_buffer *out, const struct mr_style *style, int indent,
                             const char *term, const char *description);

/* Appends such an entry for each option. */
void mr_arguments_help(struct mr_buffer *out, const struct mr_style *style,
                       const struct mr_setting_list *list);

/*
 * Appends what can follow for the last of `words`, for the scripts in scripts/completions. The
 * first line is the start of that word that is already complete. The second says what to offer for
 * the rest: "files", "programs", "pids" or "processes"; "command N" if the last N words are another
 * command; or "words" or "list". Those two are followed by a line for each word, with a tab and a
 * description if it has one. No space is due after a list's word, or one that ends in '.' or '='.
 */
void mr_arguments_complete(struct mr_buffer *out, char *const words[], enum mr_operands operands,
                           const struct mr_setting_list *list);
