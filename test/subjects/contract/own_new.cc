// Only the plain forms are replaced. Their blocks are not ones that free would take.
#include <cstdlib>
#include <new>

extern int own_news, own_deletes;

void *operator new(std::size_t size)
{
    own_news++;
    return static_cast<char *>(std::malloc(size + 32)) + 32;
}

void operator delete(void *block) noexcept
{
    own_deletes++;
    std::free(static_cast<char *>(block) - 32);
}
