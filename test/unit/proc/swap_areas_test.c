/* Swap areas, zram and zswap, read from a made-up /proc and /sys. */
#include "proc/pages/swap_areas.h"

#include <ftw.h>
#include <limits.h>
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#include "base/units.h"

#define HEADING "Filename\t\t\t\tType\t\tSize\t\tUsed\t\tPriority\n"
#define SWAP_FILE "/var/my\\040swap                          file\t\t1048572\t\t1024\t\t-2\n"
#define PARTITION "/dev/nvme0n1p3                          partition\t8388604\t\t0\t\t5\n"
#define ZRAM "/dev/zram1                              partition\t262140\t\t65536\t\t100\n"
#define FULL_ZRAM "/dev/zram1                              partition\t262140\t\t262100\t\t100\n"

static char root[64];
static struct mr_swap_areas areas;

static int make_root(void **state)
{
    (void)state;
    snprintf(root, sizeof root, "/tmp/swap-areas.XXXXXX");
    return mkdtemp(root) ? 0 : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int remove_root(void **state)
{
    (void)state;
    return nftw(root, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *name, const char *text)
{
    char path[PATH_MAX];

    snprintf(path, sizeof path, "%s/%s", root, name);
    for (char *slash = path + strlen(root); (slash = strchr(slash + 1, '/')); *slash = '/') {
        *slash = '\0';
        (void)mkdir(path, 0700);
    }

    FILE *file = fopen(path, "we");

    assert_non_null(file);
    fputs(text, file);
    fclose(file);
}

static struct mr_swap_yield read_yield(void)
{
    mr_swap_areas_read(&areas, root);
    return mr_swap_areas_yield(&areas);
}

static void no_swap_frees_nothing_even_with_zswap_on(void **state)
{
    (void)state;
    assert_true(isnan(read_yield().freed_share));
    put("proc/swaps", HEADING "cut short\n");
    put("sys/module/zswap/parameters/enabled", "Y\n");
    assert_true(isnan(read_yield().freed_share));
    assert_int_equal(areas.count, 0);
    assert_false(areas.has_zswap);
}

static void areas_are_named_in_the_order_of_use(void **state)
{
    (void)state;
    put("proc/swaps", HEADING SWAP_FILE ZRAM PARTITION);
    put("sys/block/zram1/comp_algorithm", "lzo lzo-rle [zstd] lz4 \n");
    put("sys/block/zram1/mm_stat", "67108864 15000000 16777216        0 16777216   12   0  3  3\n");

    const struct mr_swap_yield yield = read_yield();

    assert_int_equal(areas.count, 3);
    assert_int_equal(areas.items[0].kind, MR_SWAP_ZRAM);
    assert_string_equal(areas.items[0].zram.algorithm, "zstd");
    assert_int_equal(areas.items[1].kind, MR_SWAP_PARTITION);
    assert_int_equal(areas.items[2].kind, MR_SWAP_FILE);
    assert_string_equal(areas.items[2].path, "/var/my\\040swap");
    assert_int_equal(areas.items[2].size, 1048572 * MR_KIB);
    assert_int_equal(areas.items[2].used, MR_MIB);
    assert_int_equal(areas.items[2].priority, -2);
    assert_string_equal(yield.store, "zram");
    assert_true(yield.freed_share == 0.75 && !yield.assumed);

    put("proc/swaps", HEADING FULL_ZRAM SWAP_FILE);
    assert_null(read_yield().store);
    assert_true(read_yield().freed_share == 1);
}

static void a_store_that_says_too_little_gets_an_assumed_share(void **state)
{
    (void)state;
    put("proc/swaps", HEADING ZRAM);
    assert_true(read_yield().assumed);
    assert_int_equal(areas.items[0].zram.ram, MR_ABSENT);
    put("sys/block/zram1/mm_stat", "4096 74 12288 0 12288 0 0 0 0\n");
    assert_true(read_yield().assumed && read_yield().freed_share == 0.5);
    assert_int_equal(areas.items[0].zram.ram, 12288);

    /* Pages that do not compress take a little more than their size. */
    put("sys/block/zram1/mm_stat", "67108864 67108864 67200000 0 0 0 0 0 0\n");
    assert_true(!read_yield().assumed && read_yield().freed_share == 0);
}

static void zswap_takes_the_pages_first(void **state)
{
    (void)state;
    put("proc/swaps", HEADING PARTITION);
    put("sys/module/zswap/parameters/enabled", "Y\n");
    put("sys/module/zswap/parameters/compressor", "lz4\n");
    assert_true(read_yield().assumed); /* before Linux 5.19, meminfo has no figures */
    put("proc/meminfo", "SwapFree:  8388604 kB\nZswap:   10240 kB\nZswapped:   81920 kB\n");
    assert_string_equal(read_yield().store, "zswap");
    assert_true(read_yield().freed_share == 0.875);
    assert_string_equal(areas.zswap.algorithm, "lz4");
    put("sys/module/zswap/parameters/enabled", "N\n");
    assert_null(read_yield().store);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, make_root, remove_root)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(no_swap_frees_nothing_even_with_zswap_on),
        TEST(areas_are_named_in_the_order_of_use),
        TEST(a_store_that_says_too_little_gets_an_assumed_share),
        TEST(zswap_takes_the_pages_first),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
