#include "monitor/remote.h"

// Runs on the other host, with weft as $0 and the ticket as $1. Unless weft starts there and finds
// the recording, the command runs as it is. The check also hands back the environment that this
// shell was given, since a shell adds some variables and drops others. It is one line with no
// quote, glob or `!`, so that sh, csh and fish all pass it on whole.
#define JOIN_OR_GO_ON                                                                \
    "if " REMOTE_ENVIRONMENT                                                         \
    "=$(\"$0\" join --check $$ \"$1\" 2>/dev/null); then export " REMOTE_ENVIRONMENT \
    "; exec \"$0\" join \"$@\"; fi; shift; "

static const char for_shell[] = JOIN_OR_GO_ON "exec \"$@\"";
// Slurm also looks for a program in the working folder.
static const char for_srun[] = JOIN_OR_GO_ON
    "command -v \"$1\" >/dev/null || test ! -x \"./$1\" || exec \"./$@\"; exec \"$@\"";

// srun's options, by whether the next word can be their value. Each long one has a space on
// either side.
static const char srun_valued_letters[] = "AbBcCdDeFGiJLmMnNopqrStTwWx";
static const char srun_optional_letters[] = "IkK";
static const char srun_valued[] =
    " accel-bind account acctg-freq bb bbf bcast-exclude begin chdir cluster-constraint clusters"
    " comment constraint container container-id core-spec cores-per-socket cpu-bind cpu_bind"
    " cpu-freq cpus-per-gpu cpus-per-task deadline delay-boot dependency distribution epilog error"
    " exclude export extra extra-node-info gid gpu-bind gpu-freq gpus gpus-per-node"
    " gpus-per-socket gpus-per-task gres gres-flags het-group hint input job-name jobid licenses"
    " mail-type mail-user mcs-label mem mem-bind mem-per-cpu mem-per-gpu mincpus mpi msg-timeout"
    " network nodefile nodelist nodes ntasks ntasks-per-core ntasks-per-gpu ntasks-per-node"
    " ntasks-per-socket open-mode output partition power prefer priority profile prolog qos"
    " relative reservation signal slurmd-debug sockets-per-node switches task-epilog task-prolog"
    " thread-spec threads threads-per-core time time-min tmp tres-bind tres-per-task uid wait"
    " wckey ";
static const char srun_plain[] =
    " compress contiguous disable-status exact exclusive external-launcher help hold immediate"
    " kill-on-bad-exit label nice no-allocate no-kill overcommit overlap oversubscribe"
    " preserve-env propagate pty quiet quit-on-interrupt reboot resv-ports send-libs spread-job"
    " test-only unbuffered usage use-min-nodes verbose version x11 ";
// With these, the command is not a program that each task runs from where it is.
static const char srun_obscure[] = " bcast multi-prog ";

static void put_word(struct buffer *out, const char *word)
{
    buffer_append(out, word, strlen(word) + 1);
}

static void put_words(struct buffer *out, char **from, char **until)
{
    for (; from != until && *from; from++)
        put_word(out, *from);
}

static void put_quoted(struct buffer *out, const char *text)
{
    buffer_append(out, " '", 2);
    for (; *text; text++)
        buffer_append(out, *text == '\'' ? "'\\''" : text, *text == '\'' ? 4 : 1);
    buffer_append(out, "'", 1);
}

// Puts the join at `place`, inside `word`, which a shell will read.
static enum remote_outcome insert_for_shell(char **words, char **word, const char *place,
                                            struct remote_join join, struct buffer *out)
{
    put_words(out, words, word);
    buffer_append(out, *word, (size_t)(place - *word));
    buffer_append(out, "/bin/sh -c", strlen("/bin/sh -c"));
    put_quoted(out, for_shell);
    put_quoted(out, join.weft);
    put_quoted(out, join.ticket);
    buffer_append(out, " ", 1);
    put_word(out, place);
    put_words(out, word + 1, NULL);
    return REMOTE_REWRITTEN;
}

static char **find_word(char **words, const char *wanted)
{
    while (*words && strcmp(*words, wanted) != 0)
        words++;
    return *words ? words : NULL;
}

static enum remote_outcome rewrite_hydra(char **words, struct remote_join join, struct buffer *out)
{
    char **option = find_word(words, "--control-port");
    // The proxy's path is quoted only when it goes to another host. A rank's command comes here
    // too, and may have such an option of its own.
    if (!option || option - words < 2 || option[-1][0] != '"' || !strstr(option[-1], "hydra_"))
        return REMOTE_LOCAL;
    return insert_for_shell(words, option - 1, option[-1], join, out);
}

static bool is_assignment(const char *word)
{
    size_t name = strspn(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_");
    return name && word[name] == '=';
}

// Where the program of a line's last command is named. NULL if the line has more to it than simple
// commands with `;` or `&&` between them.
static const char *last_program(const char *line)
{
    const char *program = NULL;
    bool in_word = false;
    char quote = 0;
    for (const char *at = line; *at; at++) {
        bool separates = !quote && (*at == ';' || !strncmp(at, "&&", 2));
        if (separates || (!quote && *at == ' ')) {
            program = separates ? NULL : program;
            at += *at == '&';
            in_word = false;
            continue;
        }
        if (!in_word && !program && !is_assignment(at) && strncmp(at, "exec ", 5) != 0)
            program = at;
        in_word = true;
        if (*at == '\\' && quote != '\'' && at[1])
            at++;
        else if (quote ? *at == quote : *at == '\'' || *at == '"')
            quote = (char)(quote ? 0 : *at);
        else if (!quote && strchr("&|`\n", *at))
            return NULL;
    }
    return quote || (program && strpbrk(program, "()<>{}")) ? NULL : program;
}

static enum remote_outcome rewrite_orte(char **words, struct remote_join join, struct buffer *out)
{
    char **line = find_word(words, "ess_base_vpid");
    if (!line || line == words || line[-1][0] != '-' || !strstr(line[-1], "mca"))
        return REMOTE_LOCAL;
    // The line always has a space in it, and the parameters up to this one have none.
    while (line > words && !strchr(*line, ' '))
        line--;
    const char *program = line > words ? last_program(*line) : NULL;
    return program ? insert_for_shell(words, line, program, join, out) : REMOTE_OBSCURE;
}

static bool is_listed(const char *list, const char *name)
{
    WEFT_SCOPED(memory_drop) char *spaced = memory_printf(" %.*s ", (int)strcspn(name, "="), name);
    return strstr(list, spaced);
}

// How many words the option at `word` takes up; 0 if that cannot be told.
static int srun_option_words(char **word, bool *names_job)
{
    const char *text = *word + 1;
    if (*text != '-') {
        text += strcspn(text, srun_valued_letters);
        if (!*text || strcspn(*word, srun_optional_letters) < (size_t)(text - *word))
            return 1;
        *names_job |= *text == 'J';
        return text[1] || !word[1] ? 1 : 2;
    }
    text++;
    *names_job |= !strncmp(text, "job-", 4);
    if (is_listed(srun_obscure, text))
        return 0;
    if (!word[1] || strchr(text, '=') || is_listed(srun_plain, text))
        return 1;
    return is_listed(srun_valued, text) ? 2 : word[1][0] == '-';
}

// A heterogeneous step has several sets of options and commands, with `:` between them.
static enum remote_outcome rewrite_srun(char **words, struct remote_join join, struct buffer *out)
{
    enum remote_outcome outcome = REMOTE_LOCAL;
    char **copied = words;
    for (char **word = words; word && *word; word = find_word(word, ":")) {
        bool names_job = join.job_has_name;
        for (word++; *word && **word == '-' && strcmp(*word, "--") != 0;) {
            int taken = srun_option_words(word, &names_job);
            if (!taken)
                return REMOTE_OBSCURE;
            word += taken;
        }
        char **options_end = word;
        word += *word && !strcmp(*word, "--");
        if (!*word || !strcmp(*word, ":") || !strcmp(basename(*word), "weft"))
            continue;
        put_words(out, copied, options_end);
        WEFT_SCOPED(memory_drop) char *name = memory_printf("--job-name=%s", basename(*word));
        if (!names_job) // it would be called sh
            put_word(out, name);
        put_words(out, options_end, word);
        const char *const added[] = {"/bin/sh", "-c", for_srun, join.weft, join.ticket};
        for (size_t i = 0; i < COUNT_OF(added); i++)
            put_word(out, added[i]);
        copied = word;
        outcome = REMOTE_REWRITTEN;
    }
    put_words(out, copied, NULL);
    return outcome;
}

enum remote_outcome remote_rewrite(enum remote_style style, char **words, struct remote_join join,
                                   struct buffer *out)
{
    switch (style) {
    case REMOTE_ORTE:
        return rewrite_orte(words, join, out);
    case REMOTE_HYDRA:
        return rewrite_hydra(words, join, out);
    case REMOTE_SRUN:
        return rewrite_srun(words, join, out);
    default:
        return REMOTE_LOCAL;
    }
}
