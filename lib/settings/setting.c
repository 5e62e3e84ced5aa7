#include "settings/setting.h"

#include <assert.h>
#include <string.h>

#include "base/containers.h"
#include "base/input/ini.h"

bool mr_setting_is_used_by(const struct mr_setting *setting, const char *user)
{
    for (const char *word = setting->used_by; word && *word; word += strspn(word, " ")) {
        const size_t length = strcspn(word, " ");

        if (length == strlen(user) && strncmp(word, user, length) == 0)
            return true;
        word += length;
    }
    return !setting->used_by;
}

/* NOLINTNEXTLINE(misc-no-recursion): it goes as deep as the tables include each other */
static void add_rows(struct mr_setting_list *list, const struct mr_setting *row, const char *user,
                     size_t offset)
{
    for (; row->flag || row->key || row->include; row++) {
        if (row->include) {
            add_rows(list, row->include, user, offset + row->offset);
        } else if (mr_setting_is_used_by(row, user)) {
            assert(list->count < MR_SETTINGS_MAX && (!row->kind || row->kind->size == row->size));
            struct mr_setting *added = &list->items[list->count++];

            *added = *row;
            added->offset += offset;
            if (user[0] == '[' && row->key_initial)
                added->initial = row->key_initial;
        }
    }
}

void mr_setting_list_init(struct mr_setting_list *list, const struct mr_setting *table,
                          const char *user)
{
    static const struct mr_setting help[] = {
        {.flag = "help", .letter = 'h', .help = "show this help"}, {0}};

    list->count = 0;
    add_rows(list, table, user, 0);
    if (user[0] != '[')
        add_rows(list, help, user, 0);
}

static int store_value(const struct mr_setting_reader *reader, const struct mr_setting *setting,
                       const char *text, struct mr_error *error)
{
    struct mr_value value = {text, setting, reader};
    struct mr_error cause;
    int result = reader->config_path ? mr_value_keep(&value.text, text, &cause) : 0;

    if (result == 0)
        result = setting->kind->parse((char *)reader->object + setting->offset, &value, &cause);
    if (result >= 0)
        return 0;
    if (reader->config_path)
        return mr_error_set(error, result, "%s: %s", setting->key, cause.message);
    return mr_error_set(error, result, "--%s: %s", setting->flag, cause.message);
}

int mr_setting_reader_start(struct mr_setting_reader *reader, struct mr_error *error)
{
    MR_FOR_EACH(setting, reader->list) {
        const int result =
            setting->initial ? store_value(reader, setting, setting->initial, error) : 0;

        if (result < 0)
            return result;
    }
    return 0;
}

int mr_setting_read(struct mr_setting_reader *reader, const struct mr_setting *setting,
                    const char *text, struct mr_error *error)
{
    const uint64_t bit = UINT64_C(1) << (setting - reader->list->items);
    bool on;

    if (setting->once && (reader->given & bit))
        return mr_error_set(error, -EINVAL, "--%s can be given only once", setting->flag);
    reader->given |= bit;
    if (reader->config_path && setting->can_be_off && mr_ini_switch(text, &on, NULL) == 0 && !on) {
        memset((char *)reader->object + setting->offset, 0, setting->size);
        return 0;
    }
    return store_value(reader, setting, text, error);
}

bool mr_setting_was_given(const struct mr_setting_reader *reader, const char *flag)
{
    for (size_t i = 0; i < reader->list->count; i++) {
        if (mr_text_equal(reader->list->items[i].flag, flag))
            return reader->given >> i & 1;
    }
    return false;
}

size_t mr_setting_choices(const struct mr_setting *setting, const char *names[MR_CHOICES_MAX])
{
    size_t count = 0;

    if (setting->kind && setting->kind->choices)
        return setting->kind->choices(names);
    for (int64_t i = setting->min; setting->choices && i <= setting->max; i++)
        names[count++] = setting->choices[i];
    return count;
}
