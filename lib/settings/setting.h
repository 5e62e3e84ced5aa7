/*
 * A setting is a row of a table: a flag on the command line, a key in the daemon's config, or both.
 * The parsers, --help, the completions, the manual pages and `memrecorderd --check` all read the
 * rows. settings/table.c has those that commands and the config share. A command, and the config,
 * each have a table of their own that includes that one.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/containers.h"
#include "base/error.h"

#define MR_SETTINGS_MAX 64 /* of one command or section */
#define MR_CHOICES_MAX 64

/* The line of a target's --check output that a setting is a part of. */
enum mr_check_line {
    MR_CHECK_OWN_LINE,
    MR_CHECK_MATCH,
    MR_CHECK_SAMPLING,
    MR_CHECK_DISCLAIM,
    MR_CHECK_TRIM,
    MR_CHECK_BY_HAND, /* daemon_config_describe() words it together with others */
};

struct mr_setting {
    const char *flag; /* without the dashes; NULL if it is only a key */
    const char *key;  /* NULL if it is only a flag */

    /* The commands and sections that take it, as in "record [target]". NULL is all of them. */
    const char *used_by;

    const struct mr_value_kind *kind;
    size_t offset, size; /* of the field that it is stored in: write MR_FIELD() */

    /* The default, as a user would type it; NULL leaves the field zero. The config may differ. */
    const char *initial, *key_initial;

    int64_t min, max;           /* the limits of a number; a `max` of 0 is none */
    const char *const *choices; /* for mr_kind_choice: the names from index `min` to index `max` */

    /* What --help calls the value; NULL for a switch. In "[=this|that]" it may be left out. */
    const char *value;

    /* A phrase for --help, which adds the default before the first semicolon. */
    const char *help;

    /*
     * Sentences for the manual page, which adds the default and the limits; NULL stands for `help`.
     * Write `code` in backquotes, and a newline between paragraphs. `key_manual` is for
     * memrecorderd.conf(5), where that differs. `group` names the part of the page that lists it.
     */
    const char *manual, *key_manual, *group;

    /* For --check. "%s" is the value, and a switch has "when on|when off". NULL: "key = value". */
    const char *check;
    enum mr_check_line check_line;

    char letter;     /* the flag's short form, or 0 */
    bool once;       /* a second flag is an error, where it would usually replace the first */
    bool can_be_off; /* in the config, "off" leaves the field zero */

    /* A row with this and an `offset` stands for the rows of another table. */
    const struct mr_setting *include;
};

/* A table ends with a zeroed row. */
#define MR_FIELD(type, member) \
    .offset = offsetof(type, member), .size = sizeof(__typeof__(((type *)0)->member))
#define MR_INCLUDE(table, type, member) .include = (table), MR_FIELD(type, member)

/* The rows that one command or section takes, with offsets into its own struct. */
struct mr_setting_list {
    struct mr_setting items[MR_SETTINGS_MAX];
    size_t count;
};

/* `user` is a command such as "record", which also gets --help, or a section such as "[target]". */
void mr_setting_list_init(struct mr_setting_list *list, const struct mr_setting *table,
                          const char *user);

bool mr_setting_is_used_by(const struct mr_setting *setting, const char *user);

/* Fills one struct from a command line or from a section of the config. */
struct mr_setting_reader {
    const struct mr_setting_list *list;
    void *object;            /* zeroed at first */
    const char *config_path; /* NULL for a command line */
    struct mr_index *inputs; /* collects the paths of the files that will be read; may be NULL */
    uint64_t given;          /* a bit for each row of the list */
};

/* Stores each row's default. */
int mr_setting_reader_start(struct mr_setting_reader *reader, struct mr_error *error);

/*
 * Parses and stores a value for a row of the reader's list. The message starts with the flag or the
 * key. Text from a command line is borrowed. Text from a config is kept until exit, at one address
 * for one content, so that structs can be copied and compared bytewise. One thread at a time.
 */
int mr_setting_read(struct mr_setting_reader *reader, const struct mr_setting *setting,
                    const char *text, struct mr_error *error);

/* True if the user gave the setting that has this flag. */
bool mr_setting_was_given(const struct mr_setting_reader *reader, const char *flag);

/* Fills `names` with the words that the value is made of, and returns their number. */
size_t mr_setting_choices(const struct mr_setting *setting, const char *names[MR_CHOICES_MAX]);

/* The kinds of value (values.c) */

struct mr_value {
    const char *text;
    const struct mr_setting *setting;
    const struct mr_setting_reader *reader;
};

enum mr_completion {
    MR_COMPLETE_CHOICE, /* one of mr_setting_choices(), which may be none */
    MR_COMPLETE_LIST,   /* several of them, with commas */
    MR_COMPLETE_FIGURE,
    MR_COMPLETE_BUDGET, /* a figure, then '=' */
    MR_COMPLETE_FILE,
    MR_COMPLETE_PROGRAM,
    MR_COMPLETE_PID,
    MR_COMPLETE_PROCESS, /* the name of one */
};

struct mr_value_kind {
    size_t size; /* of the field */

    /* Returns a negative errno on failure, with a message that does not name the setting. */
    int (*parse)(void *field, const struct mr_value *value, struct mr_error *error);

    /* For a key: writes the value for --check to an empty `out`, unless it is not set. */
    void (*format)(struct mr_buffer *out, const void *field, const struct mr_setting *setting);

    size_t (*choices)(const char *names[MR_CHOICES_MAX]); /* may be NULL */
    enum mr_completion completion;
    bool help_lists_choices;
};

extern const struct mr_value_kind mr_kind_switch;        /* bool; the flag reverses the default */
extern const struct mr_value_kind mr_kind_choice;        /* an enum */
extern const struct mr_value_kind mr_kind_count;         /* size_t */
extern const struct mr_value_kind mr_kind_size;          /* uint64_t bytes */
extern const struct mr_value_kind mr_kind_duration;      /* int64_t nanoseconds, above zero */
extern const struct mr_value_kind mr_kind_percentage;    /* double, as a fraction above zero */
extern const struct mr_value_kind mr_kind_string;        /* const char *, as are the next three */
extern const struct mr_value_kind mr_kind_shell_command; /* for sh -c */
extern const struct mr_value_kind mr_kind_path;         /* in a config, relative to its directory */
extern const struct mr_value_kind mr_kind_input_path;   /* the same, of a file that will be read */
extern const struct mr_value_kind mr_kind_category_set; /* uint32_t, with a bit for each category */
extern const struct mr_value_kind mr_kind_library_names; /* struct mr_owner_names */

/* Points `*kept` at the copy of `text` that is kept until exit. 0 or -ENOMEM. */
int mr_value_keep(const char **kept, const char *text, struct mr_error *error);

/* Sets bit i of `*set` for each word in `list`, which has commas or spaces, that is names[i]. */
int mr_value_parse_set(uint32_t *set, const char *list, const char *what, const char *const names[],
                       size_t count, struct mr_error *error);
