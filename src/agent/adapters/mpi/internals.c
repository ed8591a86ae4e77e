// Looks into the library's own objects. No offset is taken on trust: each is found by values that
// are known, or checked against what the library says in public, and nothing is ever written.
#include "agent/adapters/mpi/late.h"
#include "agent/system.h"

#include <elf.h>
#include <string.h>

#define NOT_FOUND SIZE_MAX
#define REQUEST_BYTES 768 // searched, at most

MPI_IMPORT(int, Send_init, (const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *));
MPI_IMPORT(int, Recv_init, (void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *));
MPI_IMPORT(int, Request_free, (MPI_Request *));
MPI_IMPORT(int, Type_size_x, (MPI_Datatype, MPI_Count *));

static bool can_read(uintptr_t start, size_t bytes)
{
    return start % sizeof(int) == 0 && system_can_read(start) &&
           (bytes <= sizeof start || system_can_read(start + bytes - sizeof start));
}

static uint32_t int_at(uintptr_t address)
{
    return *(const uint32_t *)address;
}

static uintptr_t word_at(uintptr_t address)
{
    return *(const uintptr_t *)address;
}

#ifdef OPEN_MPI

MPI_IMPORT(MPI_Comm, Comm_f2c, (MPI_Fint));
MPI_IMPORT(MPI_Datatype, Type_f2c, (MPI_Fint));
MPI_IMPORT(MPI_Fint, Win_c2f, (MPI_Win));
#define ONE_TYPE real_PMPI_Type_f2c(1)
#define OTHER_TYPE real_PMPI_Type_f2c(2)

// Before version 5, a communicator and a window have their names in the same place. These follow.
#define COMMUNICATOR_CONTEXT MPI_MAX_OBJECT_NAME
#define WINDOW_INDEX (MPI_MAX_OBJECT_NAME + 24)
#define WINDOW_MODULE (MPI_MAX_OBJECT_NAME + 48)
#define HEAD_BYTES 384
#define MODULE_BYTES 2048

// The three predefined communicators have the contexts 0, 1 and 2, and then the rank.
static size_t find_name_offset(void)
{
    static size_t offset;
    for (size_t at = sizeof(void *); !offset && at < HEAD_BYTES; at += sizeof(void *))
        if (!memcmp((const char *)NO_COMMUNICATOR + at, "MPI_COMM_NULL", sizeof "MPI_COMM_NULL") &&
            int_at((uintptr_t)WORLD + at + COMMUNICATOR_CONTEXT) == 0 &&
            int_at((uintptr_t)SELF + at + COMMUNICATOR_CONTEXT) == 1 &&
            int_at((uintptr_t)NO_COMMUNICATOR + at + COMMUNICATOR_CONTEXT) == 2)
            offset = at;
    return offset;
}

uint64_t mpi_context_of(MPI_Comm comm)
{
    size_t name = find_name_offset();
    return name ? 1 + int_at((uintptr_t)comm + name + COMMUNICATOR_CONTEXT) : 0;
}

// Every object starts with its class.
static MPI_Comm communicator_at(uintptr_t object)
{
    return can_read(object, sizeof object) && word_at(object) == word_at((uintptr_t)WORLD)
               ? (MPI_Comm)object
               : NULL;
}

// The address of the object's first pointer to a communicator, or 0.
static uintptr_t find_communicator(uintptr_t object, size_t bytes)
{
    for (uintptr_t at = object; at < object + bytes && can_read(at, sizeof at); at += sizeof at)
        if (word_at(at) >= SYSTEM_PAGE_BYTES && communicator_at(word_at(at)))
            return at;
    return 0;
}

// Each component for windows keeps a communicator of its own.
uint64_t mpi_context_of_window(MPI_Win handle)
{
    uintptr_t name = (uintptr_t)handle + find_name_offset();
    if (name == (uintptr_t)handle || !real_PMPI_Win_c2f ||
        (MPI_Fint)int_at(name + WINDOW_INDEX) != real_PMPI_Win_c2f(handle))
        return 0;
    uintptr_t at = find_communicator(word_at(name + WINDOW_MODULE), MODULE_BYTES);
    return at ? mpi_context_of((MPI_Comm)word_at(at)) : 0;
}

// The name follows the communicator.
uint32_t mpi_name_of_file(MPI_File file)
{
    uintptr_t at = find_communicator((uintptr_t)file, HEAD_BYTES);
    const char *name = at ? (const char *)word_at(at + sizeof at) : NULL;
    return can_read((uintptr_t)name, 1) ? text_intern(name, strlen(name)) : 0;
}

static uintptr_t request_object(MPI_Request handle)
{
    return (uintptr_t)handle;
}

#else

#define ONE_TYPE MPI_BYTE
#define OTHER_TYPE MPI_PACKED

#define KIND_OF(handle) ((handle) >> 26 & 15)
#define IS_INDIRECT(handle) ((handle) >> 30 == 3)
#define KIND_COMMUNICATOR 1
#define KIND_REQUEST 11
#define MOST_OBJECT_BYTES 65536
#define HEAD_BYTES 192
#define WINDOW_BYTES 512
#define ROMIO_COOKIE 2487376

extern struct runtime runtime_mpich __attribute__((visibility("hidden")));

// The end of an allocator. Its table of further blocks lies before this, by one of two distances.
struct __attribute__((packed)) allocator {
    uint32_t kind, object_bytes, padding;
    uintptr_t direct;
};

// Every object starts with its handle.
static uintptr_t object_if(uintptr_t object, uint32_t handle)
{
    return can_read(object, sizeof object) && int_at(object) == handle ? object : 0;
}

static uintptr_t object_in(const struct allocator *allocator, uint32_t handle)
{
    if (allocator->kind != KIND_OF(handle) || !allocator->object_bytes ||
        allocator->object_bytes > MOST_OBJECT_BYTES)
        return 0;
    uint32_t index = handle & (KIND_OF(handle) == KIND_REQUEST ? 0xfffff : 0x3ffffff);
    if (!IS_INDIRECT(handle))
        return object_if(allocator->direct + (uintptr_t)index * allocator->object_bytes, handle);
    uintptr_t object = 0;
    for (size_t back = 12; back <= 20 && !object; back += 8) {
        uintptr_t block = word_at((uintptr_t)allocator - back) + (index >> 12) * sizeof block;
        if (can_read(block, sizeof block))
            object = object_if(
                word_at(block) + (uintptr_t)(index & 0xfff) * allocator->object_bytes, handle);
    }
    return object;
}

static uintptr_t search_variables(uint32_t handle, const struct allocator **found)
{
    uintptr_t base = page_floor(runtime_mpich.start), bias = 0, object = 0;
    while (system_can_read(base) && memcmp((const void *)base, ELFMAG, SELFMAG) != 0)
        base -= SYSTEM_PAGE_BYTES;
    const Elf64_Ehdr *file = system_can_read(base) ? (const void *)base : NULL;
    for (size_t i = 0; file && i < file->e_phnum && !object; i++) {
        const Elf64_Phdr *part = (const Elf64_Phdr *)(base + file->e_phoff) + i;
        if (part->p_type == PT_LOAD && !part->p_offset)
            bias = base - part->p_vaddr;
        if (part->p_type != PT_LOAD || !(part->p_flags & PF_W))
            continue;
        uintptr_t start = bias + part->p_vaddr, end = start + part->p_memsz;
        for (uintptr_t at = (start | 7) + 29; at + sizeof **found <= end && !object; at += 8)
            if (int_at(at) == KIND_OF(handle) && (object = object_in((const void *)at, handle)))
                *found = (const void *)at;
    }
    return object;
}

// The library exports none of its allocators, so they are looked for among its variables.
static uintptr_t object_of(uint32_t handle)
{
    static const struct allocator *allocators[16];
    static bool are_hidden;
    const struct allocator **known = &allocators[KIND_OF(handle)];
    uintptr_t object = *known ? object_in(*known, handle) : 0;
    if (!object && handle >> 31 && !are_hidden)
        object = search_variables(handle, known);
    are_hidden |= !object && handle >> 31 && !*known;
    return object;
}

MPI_IMPORT(int, Comm_test_inter, (MPI_Comm, int *));
MPI_IMPORT(int, Comm_remote_size, (MPI_Comm, int *));
MPI_IMPORT(int, Comm_size, (MPI_Comm, int *));
MPI_IMPORT(int, Comm_rank, (MPI_Comm, int *));

// Its contexts for sending and for receiving stand before the number of its peers and its rank.
// The two groups of an inter-communicator have them the other way round.
uint64_t mpi_context_of(MPI_Comm comm)
{
    uintptr_t object = object_of((uint32_t)comm);
    int is_inter = 0, peers = 0, rank = 0;
    if (!object || !real_PMPI_Comm_remote_size || !real_PMPI_Comm_size || !real_PMPI_Comm_rank)
        return 0;
    real_PMPI_Comm_test_inter(comm, &is_inter);
    (is_inter ? real_PMPI_Comm_remote_size : real_PMPI_Comm_size)(comm, &peers);
    real_PMPI_Comm_rank(comm, &rank);
    for (uintptr_t at = object + 8; at < object + HEAD_BYTES; at += sizeof(int)) {
        uint32_t one = int_at(at) >> 16, other = int_at(at) & 0xffff;
        if (other && (int)int_at(at + 4) == peers && (int)int_at(at + 8) == rank)
            return one < other ? one << 16 | other : other << 16 | one;
    }
    return 0;
}

static MPI_Comm communicator_at(uintptr_t object)
{
    uint32_t handle = can_read(object, sizeof object) ? int_at(object) : 0;
    bool is_one =
        handle == (uint32_t)WORLD || handle == (uint32_t)SELF ||
        (KIND_OF(handle) == KIND_COMMUNICATOR && handle >> 31 && object_of(handle) == object);
    return is_one ? (MPI_Comm)handle : 0;
}

// A window has a copy of the communicator that it was made on.
uint64_t mpi_context_of_window(MPI_Win handle)
{
    uintptr_t object = object_of((uint32_t)handle);
    for (uintptr_t at = object; object && at < object + WINDOW_BYTES && can_read(at, sizeof at);
         at += sizeof at) {
        MPI_Comm comm = communicator_at(word_at(at));
        if (comm)
            return mpi_context_of(comm);
    }
    return 0;
}

// ROMIO's file starts with a cookie and the descriptor, which is -1 until it is opened.
uint32_t mpi_name_of_file(MPI_File file)
{
    int descriptor =
        int_at((uintptr_t)file) == ROMIO_COOKIE ? (int)int_at((uintptr_t)file + 4) : -1;
    if (descriptor < 0)
        return 0;
    char link[32] = "/proc/self/fd/", name[256];
    size_t end = strlen(link);
    for (int rest = descriptor; rest >= 10; rest /= 10)
        end++;
    for (; link[end] != '/'; descriptor /= 10)
        link[end--] = (char)('0' + descriptor % 10);
    long length = SYSCALL(readlink, link, name, sizeof name);
    return length > 0 ? text_intern(name, (size_t)length) : 0;
}

static uintptr_t request_object(MPI_Request handle)
{
    return object_of((uint32_t)handle);
}

#endif

// Persistent requests. Weft makes four of its own, never starts them, and sees where their
// arguments went.

enum trial {
    FIRST_SEND,
    SECOND_SEND,
    FIRST_RECEIVE,
    SECOND_RECEIVE,
    TRIALS
};
enum argument {
    COUNT,
    TYPE,
    RANK,
    TAG,
    COMMUNICATOR,
    ARGUMENTS
};

static struct {
    enum {
        LAYOUT_UNTRIED,
        LAYOUT_KNOWN,
        LAYOUT_UNKNOWN
    } state;
    size_t arguments[ARGUMENTS], kind;
    uint32_t send_kind, receive_kind;
} layout;

static uint64_t argument_at(enum argument argument, uintptr_t address)
{
    if (argument == COMMUNICATOR)
        return address % sizeof address ? 0 : MPI_KEY(communicator_at(word_at(address)));
    return argument == TYPE ? MPI_KEY(*(const MPI_Datatype *)address) : int_at(address);
}

static size_t find_argument(const uintptr_t *objects, enum argument argument,
                            uint64_t given[TRIALS][ARGUMENTS])
{
    for (size_t at = 0; at < REQUEST_BYTES; at += sizeof(int)) {
        enum trial trial = 0;
        while (trial < TRIALS &&
               argument_at(argument, objects[trial] + at) == given[trial][argument])
            trial++;
        if (trial == TRIALS)
            return at;
    }
    return NOT_FOUND;
}

static bool find_kind(const uintptr_t *objects)
{
    for (layout.kind = 0; layout.kind < REQUEST_BYTES; layout.kind += sizeof(int)) {
        layout.send_kind = int_at(objects[FIRST_SEND] + layout.kind);
        layout.receive_kind = int_at(objects[FIRST_RECEIVE] + layout.kind);
        if (layout.send_kind != layout.receive_kind &&
            layout.send_kind == int_at(objects[SECOND_SEND] + layout.kind) &&
            layout.receive_kind == int_at(objects[SECOND_RECEIVE] + layout.kind))
            return true;
    }
    return false;
}

static bool learn_layout(void)
{
    static char buffer[2048];
    MPI_Request handles[TRIALS];
    uintptr_t objects[TRIALS];
    uint64_t given[TRIALS][ARGUMENTS];
    bool is_known = real_PMPI_Send_init && real_PMPI_Recv_init && real_PMPI_Request_free;
    enum trial made = 0;
    while (is_known && made < TRIALS) {
        int count = 1201 + (int)made, tag = 27441 + (int)made;
        int rank = made == FIRST_SEND      ? (int)books.world_rank
                   : made == FIRST_RECEIVE ? MPI_ANY_SOURCE
                                           : 0;
        MPI_Datatype type = made % 2 ? ONE_TYPE : OTHER_TYPE;
        MPI_Comm comm = made == FIRST_SEND || made == SECOND_RECEIVE ? WORLD : SELF;
        if ((made < FIRST_RECEIVE
                 ? real_PMPI_Send_init(buffer, count, type, rank, tag, comm, &handles[made])
                 : real_PMPI_Recv_init(buffer, count, type, rank, tag, comm, &handles[made])) !=
            MPI_SUCCESS)
            break;
        const uint64_t arguments[] = {(uint32_t)count, MPI_KEY(type), (uint32_t)rank, (uint32_t)tag,
                                      MPI_KEY(comm)};
        memcpy(given[made], arguments, sizeof arguments);
        objects[made] = request_object(handles[made]);
        is_known = can_read(objects[made++], REQUEST_BYTES + sizeof(void *));
    }
    is_known = is_known && made == TRIALS && find_kind(objects);
    for (enum argument argument = 0; is_known && argument < ARGUMENTS; argument++)
        is_known =
            (layout.arguments[argument] = find_argument(objects, argument, given)) != NOT_FOUND;
    while (made--) // last first, which leaves the library's free list as it was
        real_PMPI_Request_free(&handles[made]);
    return is_known;
}

bool mpi_describe_persistent(MPI_Request handle, struct persistent *out)
{
    static spin_lock learning;
    spin_take(&learning);
    if (layout.state == LAYOUT_UNTRIED)
        layout.state = learn_layout() ? LAYOUT_KNOWN : LAYOUT_UNKNOWN;
    spin_release(&learning);
    uintptr_t object = layout.state == LAYOUT_KNOWN ? request_object(handle) : 0;
    if (!object)
        return false;
    uint32_t kind = int_at(object + layout.kind);
    *out = (struct persistent){.work = WORK_COLLECTIVE};
    if (kind != layout.send_kind && kind != layout.receive_kind)
        return true;
    uint64_t values[ARGUMENTS];
    for (enum argument argument = 0; argument < ARGUMENTS; argument++)
        values[argument] = argument_at(argument, object + layout.arguments[argument]);
    *out =
        (struct persistent){kind == layout.send_kind ? WORK_SEND : WORK_RECEIVE,
                            (MPI_Comm)values[COMMUNICATOR], (int)values[RANK], (int)values[TAG], 0};
    MPI_Count size = 0;
    if (out->work == WORK_SEND && out->comm && values[COUNT] && out->rank != MPI_PROC_NULL)
        real_PMPI_Type_size_x((MPI_Datatype)values[TYPE], &size);
    out->bytes = values[COUNT] * (uint64_t)size;
    return out->comm || out->rank == MPI_PROC_NULL;
}
