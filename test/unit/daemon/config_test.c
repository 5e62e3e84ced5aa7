#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/mman.h>

#include <cmocka.h>

#include "daemon/config/config.h"

/* A file that lasts until exit. */
static const char *make_file(char path[32], const char *text)
{
    const int fd = memfd_create("config", MFD_CLOEXEC);

    assert_true(dprintf(fd, "%s", text) > 0);
    (void)snprintf(path, 32, "/proc/self/fd/%d", fd);
    return path;
}

static struct daemon_config load(const char *text)
{
    struct daemon_config config;
    struct mr_error error;
    char path[32];

    if (daemon_config_load(&config, make_file(path, text), &error) < 0)
        fail_msg("%s", error.message);
    return config;
}

/* The result outlives its config. */
static struct daemon_target_config target_with(const char *setting, const char *value)
{
    char text[256];

    (void)snprintf(text, sizeof(text),
                   "[daemon]\nstate_dir=/s\n[target a]\nname=x\ndisclaim=heap\n%s%s", setting,
                   value);
    MR_CLEANUP(daemon_config_free) struct daemon_config config = load(text);
    return config.targets.items[0];
}

static bool same(struct daemon_target_config a, struct daemon_target_config b)
{
    return daemon_target_config_equal(&a, &b);
}

static void each_setting_counts_for_a_reload(void **state)
{
    static const char *const settings[] = {"user=7",
                                           "interval=1s",
                                           "detail=full",
                                           "children=no",
                                           "record=no",
                                           "disclaim_owner=libz",
                                           "disclaim_every=1s",
                                           "disclaim_after=1s",
                                           "disclaim_rate=1M",
                                           "disclaim_gentle=yes",
                                           "disclaim_split_huge=yes",
                                           "trim_every=1s"};

    (void)state;
    for (size_t i = 0; i < MR_COUNT_OF(settings); i++) {
        assert_true(same(target_with(settings[i], ""), target_with(settings[i], "")));
        assert_false(same(target_with(settings[i], ""), target_with("", "")));
    }
    assert_true(same(target_with("interval=", "5000ms"), target_with("", "")));
    assert_false(
        same(target_with("disclaim_owner=", "liba"), target_with("disclaim_owner=", "libb")));
}

static void rules_are_compared_by_content(void **state)
{
    char first[32], twin[32], other[32];

    (void)state;
    make_file(first, "[rule a]\ncategory=heap\nsize=1M");
    make_file(twin, "[rule a]\nsize=1024K\ncategory=heap");
    make_file(other, "[rule a]\ncategory=heap\nsize=2M");
    assert_true(same(target_with("rules=", first), target_with("rules=", twin)));
    assert_false(same(target_with("rules=", first), target_with("rules=", other)));
}

static void the_default_address_and_a_bare_port_are_loopback(void **state)
{
    MR_CLEANUP(daemon_config_free) struct daemon_config usual = load("[daemon]");
    MR_CLEANUP(daemon_config_free) struct daemon_config bare = load("[daemon]\nlisten=9747");
    MR_CLEANUP(daemon_config_free) struct daemon_config six = load("[daemon]\nlisten=[::1]:80");

    (void)state;
    assert_int_equal(usual.listen.address.v4.sin_addr.s_addr, htonl(INADDR_LOOPBACK));
    assert_int_equal(usual.listen.address.v4.sin_port, htons(9747));
    assert_true(daemon_listen_equal(&usual.listen, &bare.listen));
    assert_false(daemon_listen_equal(&usual.listen, &six.listen));
    assert_true(IN6_IS_ADDR_LOOPBACK(&six.listen.address.v6.sin6_addr));
    assert_int_equal(six.listen.address.v6.sin6_port, htons(80));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_setting_counts_for_a_reload),
        cmocka_unit_test(rules_are_compared_by_content),
        cmocka_unit_test(the_default_address_and_a_bare_port_are_loopback),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
