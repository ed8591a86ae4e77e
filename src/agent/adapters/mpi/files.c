// MPI-IO. The library's own reads and writes lie inside its calls, and are not recorded again.
#include "agent/adapters/mpi/late.h"
#include "agent/adapters/mpi/notes.h"

static struct handles descriptors;

MPI_IMPORT(int, File_get_group, (MPI_File, MPI_Group *));
MPI_IMPORT(int, File_get_amode, (MPI_File, int *));

static uint64_t add_descriptor(MPI_File file)
{
    static _Atomic uint64_t opened;
    uint64_t descriptor = FILE_FIRST_SHARED + opened++;
    handles_put(&descriptors, MPI_KEY(file), (void *)descriptor);
    return descriptor;
}

// For one that was opened before the recording.
static COLD uint64_t adopt(MPI_File file)
{
    static const char nameless[] = "(opened before the recording)";
    MPI_Group group;
    int mode = MPI_MODE_RDWR;
    struct communicator *members = NULL;
    if (real_PMPI_File_get_group && real_PMPI_File_get_group(file, &group) == MPI_SUCCESS)
        members = mpi_communicator_of_group(group);
    if (real_PMPI_File_get_amode)
        real_PMPI_File_get_amode(file, &mode);
    uint32_t name = mpi_name_of_file(file);
    uint64_t descriptor = add_descriptor(file);
    struct emit e;
    emit_begin(&e);
    EMIT_RECORD(&e, FILE_OPEN, descriptor, name ? name : text_intern(nameless, sizeof nameless - 1),
                members ? members->key : 0, !(mode & MPI_MODE_WRONLY), !(mode & MPI_MODE_RDONLY),
                true);
    emit_commit(&e);
    communicator_release(members);
    return descriptor;
}

static uint64_t descriptor_of(MPI_File file)
{
    uint64_t descriptor = (uintptr_t)handles_get(&descriptors, MPI_KEY(file));
    return descriptor || !agent_started_late() ? descriptor : adopt(file);
}

void mpi_files_forget(void)
{
    handles_clear(&descriptors, NULL);
}

void mpi_file_opened(struct exchange *x, MPI_Comm comm, const char *name, int mode, MPI_File file)
{
    struct mailbox *box = mpi_mailbox(comm);
    uint64_t descriptor = add_descriptor(file);
    EXCHANGE_RECORD(x, FILE_OPEN, descriptor, text_intern(name, strlen(name)),
                    box ? box->communicator->key : 0, !(mode & MPI_MODE_WRONLY),
                    !(mode & MPI_MODE_RDONLY));
    if (box)
        mpi_gathering(x, box, COLLECTIVE_CREATE, NULL);
}

// The handle is forgotten first, since another thread may be given it before the call returns.
MPI_CALL(File_close, IO, NONE, (MPI_File * file))
{
    uint64_t key = file ? MPI_KEY(*file) : 0;
    void *descriptor = handles_put(&descriptors, key, NULL);
    struct exchange x;
    if (!MPI_ENTER(&x, File_close))
        return real_PMPI_File_close(file);
    int result = real_PMPI_File_close(file);
    exchange_return(&x);
    if (result != MPI_SUCCESS)
        handles_put(&descriptors, key, descriptor);
    else if (descriptor)
        EXCHANGE_RECORD(&x, FILE_CLOSE, (uintptr_t)descriptor);
    exchange_leave(&x);
    return result;
}

void mpi_file_moved(struct exchange *x, MPI_File file, enum io_operation operation,
                    const MPI_Status *status)
{
    uint64_t descriptor = descriptor_of(file);
    if (descriptor)
        EXCHANGE_RECORD(x, IO, operation, descriptor, mpi_status_bytes(status));
}

void mpi_file_started(MPI_File file, enum io_operation operation, MPI_Request handle)
{
    uint64_t descriptor = descriptor_of(file);
    books_open();
    struct pending *request = descriptor ? request_add(MPI_KEY(handle), WORK_FILE, NULL) : NULL;
    if (request) {
        request->id = exchange_new_request();
        request->file.descriptor = descriptor;
        request->file.operation = operation;
        books.open_transfers++;
    } else if (books.turn % 2) {
        books_lose_transfer();
    }
    books_close();
}
