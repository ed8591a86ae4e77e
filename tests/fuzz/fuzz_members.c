// A text of members that parses has only ranks in range, and parses the same once written anew.
#include "format/members.h"
#include "trace/rules.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!size)
        return 0;
    WEFT_SCOPED(memory_drop) char *text = memcpy(memory_zeroed(size, 1), data + 1, size - 1);
    WEFT_SCOPED(buffer_fini) struct buffer again = {0};
    struct id_list members = {0}, same = {0};
    bool sound = members_parse(text, data[0], &members);
    RULE(members.count == (sound ? data[0] : 0));
    VECTOR_EACH (rank, &members)
        RULE(members_append(&again, (struct member_run){*rank, 1, 0}));
    if (members.count)
        RULE(members_parse((const char *)again.items, data[0], &same) &&
             !memcmp(same.items, members.items, members.count * sizeof *members.items));
    vector_fini(&members);
    vector_fini(&same);
    return 0;
}
