// Leaks a mebibyte through std::string, from a lambda in a method of a template.
#include <string>

namespace shop {
template <typename Key> struct Cache {
    std::string *volatile last;

    __attribute__((noinline)) void fill(Key key)
    {
        auto make = [&]() __attribute__((noinline)) {
            last = new std::string(1 << 20, static_cast<char>(key)); /* line: lambda */
        };
        make();
        last = nullptr;
    }
};
} // namespace shop

int main(int argc, char **)
{
    shop::Cache<int>().fill(argc);
}
