// A scope's region ends when an exception leaves it.
#include <weft/annotate.h>

#include <unistd.h>

static void fail()
{
    WEFT_SCOPE("failing");
    throw 1;
}

int main()
{
    WEFT_SCOPE("whole");
    for (int i = 0; i < 4; i++) {
        try {
            fail();
        } catch (int) {
            usleep(1000);
        }
    }
}
