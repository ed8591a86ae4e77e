// Compiled twice, once with -DOTHER so that one program has two static functions of one name.
static volatile int sink;

static void helper(void)
{
    sink++;
}

void other(void);

#ifdef OTHER
void other(void)
{
    for (int i = 0; i < 7; i++)
        helper();
}
#else
int main(void)
{
    for (int i = 0; i < 3; i++)
        helper();
    other();
    return 0;
}
#endif
