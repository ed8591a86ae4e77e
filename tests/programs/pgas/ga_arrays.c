// Two ranks, each with four rows of an 8 by 8 array, work on each other's.
#include <ga.h>
#include <macdecls.h>
#include <mpi.h>
#include <stdio.h>

// Not the library's, whatever its name suggests.
__attribute__((noinline)) static double ga_fitness(double value)
{
    return value / 2;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    GA_Initialize();
    MA_init(C_DBL, 100000, 100000);
    int other = 1 - GA_Nodeid(), shape[] = {8, 8}, rows[] = {-1, 8}, width[] = {8};
    int field = NGA_Create(C_DBL, 2, shape, "field", rows); // made: field
    int copy = GA_Duplicate(field, "copy of it"), product = GA_Duplicate(field, "product");
    int tickets = GA_Create_handle();
    GA_Set_data(tickets, 1, (int[]){2}, C_LONG);
    GA_Set_array_name(tickets, "tickets");
    GA_Allocate(tickets);
    GA_Zero(field);
    GA_Zero(tickets);

    double values[32], half = 0.5;
    for (int i = 0; i < 32; i++)
        values[i] = i + 1;
    int low[] = {4 * other + 1, 2}, high[] = {4 * other + 2, 4};
    for (int i = 0; i < 5; i++)
        NGA_Put(field, low, high, values, width); // puts
    GA_Sync();
    NGA_Acc(field, low, high, values, width, &half);
    GA_Sync();
    ga_nbhdl_t handle;
    NGA_NbGet(field, low, high, values, width, &handle);
    NGA_NbWait(&handle);
    for (int i = 0; i < 3; i++)
        NGA_Read_inc(tickets, &other, 1);

    GA_Fill(copy, &half);
    GA_Zero(product);
    GA_Dgemm('N', 'N', 8, 8, 8, 1.5, copy, copy, 0.25, product);
    double sum = ga_fitness(values[0]) + GA_Ddot(product, product);
    GA_Dgop(&sum, 1, "+");
    if (other)
        printf("%.3f\n", sum);
    GA_Destroy(tickets);
    GA_Destroy(product);
    GA_Destroy(copy);
    GA_Destroy(field);
    GA_Terminate();
    MPI_Finalize();
}
