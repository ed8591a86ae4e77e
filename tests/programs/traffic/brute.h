// A brute-force count of the granules that a rank's accesses touch. The program marks an access's
// bytes in `marks`, and then calls count_marked().
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PART_BYTES 16384
#define MOST_RANKS 4

enum {
    READ,
    WRITE,
    ATOMIC
};

static char marks[PART_BYTES];
static long truth[MOST_RANKS][3][PART_BYTES / 8], accesses;
static int granule_bytes;
static unsigned long seed;

static inline int draw(int limit)
{
    seed = seed * 6364136223846793005u + 1442695040888963407u;
    return (int)(seed >> 33) % limit;
}

static inline void mark(long offset, long bytes)
{
    memset(marks + offset, 1, (size_t)bytes);
}

static inline void count_marked(int target, int operation)
{
    for (char *at = marks; (at = memchr(at, 1, (size_t)(marks + PART_BYTES - at)));) {
        long granule = (at - marks) / granule_bytes;
        truth[target][operation][granule]++;
        memset(marks + granule * granule_bytes, 0, (size_t)granule_bytes);
    }
    accesses++;
}

// Into the file truth.RANK: the accesses, and then lines of target, operation, offset and count.
static inline void write_truth(int rank)
{
    static const char *const words[] = {"read", "write", "atomic"};
    char name[32];
    snprintf(name, sizeof name, "truth.%d", rank);
    FILE *out = fopen(name, "w");
    fprintf(out, "%ld\n", accesses);
    for (int target = 0; target < MOST_RANKS; target++)
        for (int operation = READ; operation <= ATOMIC; operation++)
            for (int i = 0; i < PART_BYTES / granule_bytes; i++)
                if (truth[target][operation][i])
                    fprintf(out, "%d %s %d %ld\n", target, words[operation], i * granule_bytes,
                            truth[target][operation][i]);
    fclose(out);
}
