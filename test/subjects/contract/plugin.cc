#include <new>

extern "C" void *plugin_allocate(std::size_t size)
{
    try {
        return new char[size];
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}
