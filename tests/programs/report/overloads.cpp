// Overloads that call each other, and a name far too long for a column.
#include <map>
#include <string>
#include <vector>

static volatile int sink;

__attribute__((noinline)) void store(int value)
{
    for (int i = 0; i < 100000; i++) // far longer than a probe takes
        sink = value;
}

__attribute__((noinline)) void store(double value)
{
    store(static_cast<int>(value));
    sink = 0;
}

template <typename T> struct holder {
    __attribute__((noinline)) static void visit()
    {
        sink = 1;
    }
};

int main()
{
    for (int i = 0; i < 10; i++)
        store(1.5);
    store(1);
    holder<std::map<std::string, std::vector<std::string>>>::visit();
}
