// Every form of new and delete, and a new that throws.
#include "apart.h"

#include <cstdint>
#include <cstdio>
#include <new>
#include <vector>

// NOLINTBEGIN(clang-analyzer-cplusplus.NewDeleteLeaks): the leaks are planted

struct Plain {
    char bytes[100];
};

struct alignas(64) Wide {
    char bytes[128];
};

template <class T> APART static T *use(T *block)
{
    return block;
}

template <class T> APART static void each_form()
{
    delete use(new T);
    delete[] use(new T[2]);
    delete use(new (std::nothrow) T);
    delete[] use(new (std::nothrow) T[2]);
}

APART static void unsized()
{
    ::operator delete(use(::operator new(10)));
    ::operator delete(use(::operator new(64, std::align_val_t(64))), std::align_val_t(64));
}

APART static void after_failure()
{
    std::vector<char> kept(500);
    try {
        ::operator delete(use(::operator new(SIZE_MAX / 4)));
    } catch (const std::bad_alloc &) {
        std::puts("caught");
    }
    use(kept.data());
    use(new Plain);
}

int main()
{
    each_form<Plain>();
    each_form<Wide>();
    unsized();
    after_failure();
    return 0;
}
// NOLINTEND(clang-analyzer-cplusplus.NewDeleteLeaks)
