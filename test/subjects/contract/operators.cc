// operators forms|out-of-memory|own-new|own-malloc: C++'s ways to allocate. The last two are
// for a program that is linked with own_new.cc or own_malloc.c.
#include <cstdint>
#include <new>
#include <string>

#define _Alignas alignas
#define _Static_assert static_assert
extern "C" {
#include "counts.h"
}

int own_news, own_deletes; // counted by own_new.cc

namespace
{

volatile std::size_t too_much = SIZE_MAX / 4;
constexpr std::align_val_t wide{128};

template <class Delete> void check(void *block, std::size_t alignment, Delete release)
{
    EXPECT(block && reinterpret_cast<std::uintptr_t>(block) % alignment == 0);
    EXPECT_LIVE(128, 1);
    release(block);
    EXPECT_LIVE(0, 0);
}

void every_form()
{
    using std::nothrow;

    check(operator new(128), 16, [](void *p) { operator delete(p); });
    check(operator new(128), 16, [](void *p) { operator delete(p, 128); });
    check(operator new(128, nothrow), 16, [](void *p) { operator delete(p, nothrow); });
    check(operator new[](128), 16, [](void *p) { operator delete[](p); });
    check(operator new[](128), 16, [](void *p) { operator delete[](p, 128); });
    check(operator new[](128, nothrow), 16, [](void *p) { operator delete[](p, nothrow); });
    check(operator new(128, wide), 128, [](void *p) { operator delete(p, wide); });
    check(operator new(128, wide), 128, [](void *p) { operator delete(p, 128, wide); });
    check(operator new(128, wide, nothrow), 128,
          [](void *p) { operator delete(p, wide, nothrow); });
    check(operator new[](128, wide), 128, [](void *p) { operator delete[](p, wide); });
    check(operator new[](128, wide), 128, [](void *p) { operator delete[](p, 128, wide); });
    check(operator new[](128, wide, nothrow), 128,
          [](void *p) { operator delete[](p, wide, nothrow); });

    void *empty = operator new(0), *another = operator new(0);
    EXPECT(empty && another && empty != another);
    operator delete(empty);
    operator delete(another);

    std::string text(1000, 'x'); // its buffer is asked for by libstdc++'s code
    EXPECT_LIVE(1001, 1);
}

template <class New> bool throws(New allocate)
{
    try {
        allocate();
    } catch (const std::bad_alloc &) {
        return true;
    }
    return false;
}

void out_of_memory()
{
    static int calls;

    EXPECT(throws([] { return operator new(too_much); }));
    EXPECT(throws([] { return operator new[](too_much, wide); }));
    EXPECT(!operator new(too_much, std::nothrow));

    std::set_new_handler([] {
        if (++calls == 3)
            std::set_new_handler(nullptr);
    });
    EXPECT(throws([] { return operator new[](too_much); }) && calls == 3);

    std::set_new_handler([] { throw std::bad_alloc(); });
    EXPECT(!operator new[](too_much, std::nothrow));
    EXPECT(!operator new(too_much, wide, std::nothrow));
    EXPECT_LIVE(0, 0);
}

void derived_forms()
{
    operator delete[](operator new[](10), 10);
    operator delete(operator new(10, std::nothrow), 10);
}

} // namespace

int main(int, char **argv)
{
    const std::string scenario = argv[1];

    if (scenario == "forms") {
        every_form();
    } else if (scenario == "out-of-memory") {
        out_of_memory();
    } else if (scenario == "own-new") {
        derived_forms();
        EXPECT(own_news == 2 && own_deletes == 2 &&
               (counts_file()->header.flags & ~MR_TRACK_GLIBC_MALLOC) == MR_TRACK_OWN_NEW);
    } else {
        derived_forms();
        free(reallocarray(strdup("text"), 10, 10));
        EXPECT(counts_file()->header.flags & MR_TRACK_OWN_MALLOC);
    }
    puts("passed");
}
