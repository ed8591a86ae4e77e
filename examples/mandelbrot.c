// Computes a piece of the Mandelbrot set with OpenMP, and has two faults for Weft to show:
//  - the rows near the real axis cost most, and a static schedule gives them all to one thread;
//  - threads take turns at a critical section to count the colours of each row.
// Try schedule(dynamic), and a histogram for each thread.
#include <stdio.h>

#define WIDTH 1200
#define HEIGHT 800
#define MAX_STEPS 1000

static int image[HEIGHT][WIDTH];
static long histogram[MAX_STEPS + 1];

static int escape_time(double real, double imaginary)
{
    double x = 0, y = 0;
    int steps = 0;
    for (; steps < MAX_STEPS && x * x + y * y < 4; steps++) {
        double next_x = x * x - y * y + real;
        y = 2 * x * y + imaginary;
        x = next_x;
    }
    return steps;
}

// Weft measures calls, and an inlined function has none.
__attribute__((noinline)) static void draw_row(int row)
{
    for (int column = 0; column < WIDTH; column++)
        image[row][column] = escape_time(2.6 * column / WIDTH - 2, 1.3 * row / HEIGHT);
}

__attribute__((noinline)) static void count_colours(int row)
{
    for (int colour = 0; colour <= MAX_STEPS; colour += 4)
        for (int column = 0; column < WIDTH; column++)
            histogram[colour] += image[row][column] / 4 == colour / 4;
}

__attribute__((noinline)) static void draw(void)
{
#pragma omp parallel for schedule(static)
    for (int row = 0; row < HEIGHT; row++)
        draw_row(row);
}

__attribute__((noinline)) static void measure(void)
{
#pragma omp parallel for schedule(static)
    for (int row = 0; row < HEIGHT; row++) {
#pragma omp critical(histogram)
        count_colours(row);
    }
}

int main(void)
{
    draw();
    measure();
    printf("%ld of %d points are in the set\n", histogram[MAX_STEPS], WIDTH * HEIGHT);
    return 0;
}
