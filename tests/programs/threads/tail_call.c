// The last call of each parallel body is a jump, so it returns straight into the runtime.
#include <pthread.h>
#include <unistd.h>

pthread_mutex_t the_mutex = PTHREAD_MUTEX_INITIALIZER;

int main(void)
{
#pragma omp parallel num_threads(2)
    usleep(1000);
#pragma omp parallel num_threads(2)
    {
        pthread_mutex_lock(&the_mutex);
        pthread_mutex_unlock(&the_mutex);
    }
    return 0;
}
