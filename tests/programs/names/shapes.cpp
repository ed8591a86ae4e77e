// Calls functions with each kind of C++ name, a different number of times each.
#include "../../cases/case.h"

static volatile int total;

namespace geometry
{
struct Grid {
    KEEP_CALLS void refine(int levels) const
    {
        total = total + levels;
    }

    KEEP_CALLS void operator()(long cell) const
    {
        total = total - cell;
    }
};

template <typename Number> KEEP_CALLS void scale(Number factor)
{
    total = total * factor;
}
} // namespace geometry

KEEP_CALLS static void file_local(const char *text)
{
    total = total ^ *text;
}

int main()
{
    geometry::Grid grid;
    for (int i = 0; i < 4; i++) {
        if (i < 1)
            grid.refine(i);
        if (i < 2)
            grid(i);
        if (i < 3)
            geometry::scale<int>(i);
        file_local("x");
    }
    return 0;
}
