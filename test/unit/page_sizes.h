/* Lists a test once for each of arm64's page sizes. Its state starts as a pointer to the size. */
#pragma once

#include <stdint.h>

/* clang-format off */
#define TEST_WITH_PAGES(kib, test, setup, teardown) \
    {#test ", " #kib " KiB pages", test, setup, teardown, &(uint64_t){(uint64_t)(kib) << 10}}
/* clang-format on */

#define TEST_WITH_EACH_PAGE_SIZE(...)                                  \
    TEST_WITH_PAGES(4, __VA_ARGS__), TEST_WITH_PAGES(16, __VA_ARGS__), \
        TEST_WITH_PAGES(64, __VA_ARGS__)
