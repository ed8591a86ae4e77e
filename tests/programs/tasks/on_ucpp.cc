// Usage: on_ucpp [HOT_ROUNDS | spread | preempt]. The waits of scenario.h in μC++, where a task is
// a class, and those that only μC++ has. `spread` needs u++ -multi.
#include "diary.h"

#include <cstdlib>
#include <cstring>
#include <uFile.h>
#include <uRWLock.h>
#include <uSemaphore.h>

#define STEP_S 0.006

// Only `preempt` is preempted, since a diary cannot tell when that happens.
unsigned int uDefaultPreemption()
{
    return 0;
}

_Monitor Room
{
    uCondition condition;

  public:
    void visit()
    {
    }
    void listen()
    {
        condition.wait();
    }
    void signal()
    {
        condition.signal();
    }
    void occupy(void (*action)(diary &), diary &guest)
    {
        action(guest);
    }
};

static Room room;
static uSemaphore semaphore(0);
static uOwnerLock lock;
static uCondLock cond_lock;
static uRWLock rwlock;

#define WAITER(Name, members, ...)             \
    _Task Name                                 \
    {                                          \
        diary &own;                            \
                                               \
      public:                                  \
        Name(diary &own) : own(own)            \
        {                                      \
        }                                      \
        members                                \
                                               \
            private : void                     \
                      main()                   \
        {                                      \
            diary_arrive(&own);                \
            spin_for(STEP_S / 2);              \
            diary_leave(&own);                 \
            __VA_ARGS__;                       \
            diary_arrive(&own);                \
            diary_print(#Name "::main", &own); \
        }                                      \
    };

_Task Finisher
{
    diary &joiner;

  public:
    Finisher(diary & joiner) : joiner(joiner)
    {
        setName("last");
    }

  private:
    void main()
    {
        _Accept(~Finisher);
        spin_for(STEP_S);
        joiner.woken_s = now_s();
    }
};

// A task that resumes a coroutine is blocked until that suspends.
_Coroutine Generator{void main(){semaphore.P();
suspend();
}

public:
void next()
{
    resume();
}
}
;

_Coroutine Brief
{
    int &count;
    void main()
    {
        count++;
    }

  public:
    Brief(int &count) : count(count)
    {
        resume();
    }
};

WAITER(Contender, , room.visit())
WAITER(Listener, , room.listen())
WAITER(Acceptor, void call(){}, _Accept(call))
WAITER(Taker, , semaphore.P())
WAITER(Locker, , lock.acquire(); lock.release())
WAITER(Waiter, , lock.acquire(); cond_lock.wait(lock); lock.release())
WAITER(Reader, , rwlock.rdacquire(); rwlock.rdrelease())
WAITER(Sleeper, , own.woken_s = now_s() + STEP_S; sleep(uDuration(0, STEP_S * 1e9)))
WAITER(Quitter, , own.woken_s = now_s() + STEP_S; semaphore.P(uDuration(0, STEP_S * 1e9)))
WAITER(Joiner, , { Finisher finisher(own); })
WAITER(Yielder, , yield())

_Task Resumer{void main(){Generator generator;
generator.next();
}
}
;

#define RECEIVER(Name)                  \
    _Task Name                          \
    {                                   \
        uPipe &pipe;                    \
                                        \
      public:                           \
        Name(uPipe &pipe) : pipe(pipe)  \
        {                               \
        }                               \
                                        \
      private:                          \
        void main()                     \
        {                               \
            char byte;                  \
            pipe.left().read(&byte, 1); \
        }                               \
    };
RECEIVER(Poller) // the first to wait polls for both
RECEIVER(Receiver)

static void send_through_pipes()
{
    uPipe first, second;
    Poller poller(first);
    {
        Receiver receiver(second);
        uThisTask().yield();
        second.right().write("", 1);
    }
    first.right().write("", 1);
}

static void let_wait(diary &waiter)
{
    spin_for(STEP_S / 2);
    while (waiter.running_s == 0)
        uThisTask().yield();
    spin_for(STEP_S);
    waiter.woken_s = now_s();
}

// The task is left ready for a while, both before it starts and after `wake`.
#define CONDUCT(Name, wake)                   \
    {                                         \
        diary its = {0, 0, 0, now_s(), 0, 0}; \
        Name task(its);                       \
        wake;                                 \
        spin_for(STEP_S);                     \
    }

static void conduct()
{
    CONDUCT(Contender, room.occupy(let_wait, its))
    CONDUCT(Listener, (let_wait(its), room.signal()))
    CONDUCT(Acceptor, (let_wait(its), task.call()))
    CONDUCT(Taker, (let_wait(its), semaphore.V()))
    CONDUCT(Locker, (lock.acquire(), let_wait(its), lock.release()))
    CONDUCT(Waiter, (let_wait(its), cond_lock.signal()))
    CONDUCT(Reader, (rwlock.wracquire(), let_wait(its), rwlock.wrrelease()))
    CONDUCT(Sleeper, )
    CONDUCT(Quitter, )
    CONDUCT(Joiner, )
    CONDUCT(Yielder, (uThisTask().yield(), spin_for(STEP_S)))
    {
        Resumer resumer;
        uThisTask().yield();
        semaphore.V();
    }
    send_through_pipes();
    int count = 0;
    for (int i = 0; i < 50; i++)
        Brief brief(count);
    printf("%d\n", count);
}

_Task Rover
{
    diary own = {0, 0, 0, now_s(), 0, 0};
    uCluster &other;

  public:
    Rover(uCluster & other) : other(other)
    {
    }

  private:
    void main()
    {
        diary_arrive(&own);
        uCluster *next = &other;
        for (int move = 0; move < 4; move++) {
            spin_for(STEP_S / 2);
            diary_leave(&own);
            next = &migrate(*next);
            diary_arrive(&own);
        }
        diary_print("Rover::main", &own);
    }
};

_Task Emigrant
{
    diary &own;

  public:
    Emigrant(uCluster & other, diary & own) : uBaseTask(other), own(own)
    {
    }

  private:
    void main()
    {
        diary_arrive(&own);
        spin_for(STEP_S);
        diary_leave(&own);
        semaphore.P();
        diary_arrive(&own);
        diary_print("Emigrant::main", &own);
    }
};

static void spread()
{
    uCluster other;
    uProcessor processor(other);
    diary its = {0, 0, 0, now_s(), 0, 0};
    Emigrant emigrant(other, its);
    {
        Rover first(other), second(other), third(other);
    }
    spin_for(STEP_S);
    its.woken_s = now_s();
    semaphore.V();
}

static long hot_rounds, hot_turn, hot_sum;

FN static void count_once(long *count)
{
    ++*count;
    __asm__ volatile("" ::: "memory");
}

// It never yields. With more of them than processors, each is preempted.
_Task Hog{void main(){long count = 0;
while (count < 300000) {
    count_once(&count);
    for (int i = 0; i < 100; i++)
        __asm__ volatile("imul %%rax, %%rax" ::: "rax");
}
__atomic_fetch_add(&hot_sum, count, __ATOMIC_RELAXED);
}
}
;

static void preempt()
{
    uCluster cluster;
    uProcessor first(cluster, 1u), second(cluster, 1u);
    uCluster &home = uBaseTask::migrate(cluster);
    {
        Hog hogs[4];
    }
    uBaseTask::migrate(home);
    printf("%ld\n", hot_sum);
}

_Monitor Turns
{
    uCondition condition;

  public:
    void take(long side, int work)
    {
        if (hot_turn != side)
            condition.wait();
        for (int i = 0; i < work; i++)
            __asm__ volatile("imul %%rax, %%rax" ::: "rax");
        hot_turn = !side;
        hot_sum += errno == EDOM;
        errno = side ? EDOM : ERANGE;
        condition.signal();
    }
};

static Turns turns;

#define PLAYER(Name, side, work)                                                              \
    _Task Name{                                                                               \
        void main(){for (long round = 0; round < hot_rounds; round++) turns.take(side, work); \
    }                                                                                         \
    }                                                                                         \
    ;
PLAYER(Heavy, 0, 1500)
PLAYER(Light, 1, 0)

static void play()
{
    {
        Heavy heavy;
        Light light;
    }
    printf("%ld\n", hot_sum);
}

int main(int argc, char **argv)
{
    const char *mode = argc > 1 ? argv[1] : "";
    hot_rounds = strtol(mode, NULL, 10);
    if (!strcmp(mode, "spread"))
        spread();
    else if (!strcmp(mode, "preempt"))
        preempt();
    else if (hot_rounds)
        play();
    else
        conduct();
}
