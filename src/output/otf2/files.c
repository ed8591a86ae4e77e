// Handles for I/O. A file that ranks opened together has one handle for them all. Weft does not see
// other descriptors being opened, so each stands for whatever it was at the time.
#include "format/traffic.h"
#include "output/otf2/archive.h"

#include <inttypes.h>

static uint64_t descriptor_key(const struct archive *archive, uint32_t thread, uint64_t descriptor)
{
    return KEY_OF(process_of(archive, thread), descriptor, 0);
}

uint32_t handle_open(struct archive *archive, uint32_t thread, const struct record_FILE_OPEN *open)
{
    // The members of a communicator open their files in one order.
    uint64_t own = KEY_OF(process_of(archive, thread), open->communicator, 0);
    uint64_t number = map_get(&archive->openings, own) + 1;
    map_put(&archive->openings, own, number);

    uint32_t communicator = communicator_of_row(archive, open->communicator);
    uint64_t key = KEY_OF(open->communicator, number,
                          communicator == NO_REF ? process_of(archive, thread) : 0);
    uint32_t ref = ref_get(&archive->handles_by_file, key);
    if (ref == NO_REF) {
        ref = ref_put(&archive->handles_by_file, key, archive->handles.count);
        vector_push(&archive->handles, (struct handle){FILE_FIRST_SHARED, (uint32_t)open->name,
                                                       communicator, .opened = true});
    }
    return ref_put(&archive->handles_by_descriptor,
                   descriptor_key(archive, thread, open->descriptor), ref);
}

uint32_t handle_of(struct archive *archive, uint32_t thread, uint64_t descriptor)
{
    uint64_t key = descriptor_key(archive, thread, descriptor);
    uint32_t ref = ref_get(&archive->handles_by_descriptor, key);
    if (ref != NO_REF)
        return ref;
    vector_push(&archive->handles, (struct handle){descriptor, .communicator = NO_REF});
    return ref_put(&archive->handles_by_descriptor, key, archive->handles.count - 1);
}

static bool is_shared(const struct handle *handle)
{
    return handle->descriptor >= FILE_FIRST_SHARED;
}

static void define_paradigm(struct archive *archive, OTF2_IoParadigmRef ref, bool shared)
{
    OTF2_StringRef identification = string_ref(archive, shared ? "MPI-IO" : "POSIX");
    OTF2_GlobalDefWriter_WriteIoParadigm(
        archive->definitions, ref, identification,
        string_ref(archive, shared ? "MPI-IO" : "POSIX I/O"),
        shared ? OTF2_IO_PARADIGM_CLASS_PARALLEL : OTF2_IO_PARADIGM_CLASS_SERIAL,
        shared ? OTF2_IO_PARADIGM_FLAG_NONE : OTF2_IO_PARADIGM_FLAG_OS, 0, NULL, NULL, NULL);
}

static OTF2_IoFileRef file_ref(struct archive *archive, struct map *files, OTF2_StringRef name)
{
    uint32_t ref = ref_get(files, name);
    if (ref == NO_REF) {
        ref = ref_put(files, name, files->count);
        OTF2_GlobalDefWriter_WriteIoRegularFile(archive->definitions, ref, name, 0);
    }
    return ref;
}

static void define_handle(struct archive *archive, uint32_t ref, OTF2_IoParadigmRef paradigm,
                          struct map *files)
{
    const struct handle *handle = &archive->handles.items[ref];
    OTF2_StringRef name = handle->opened
                              ? string_ref(archive, archive->defs->texts.items[handle->name].text)
                              : string_printf(archive, "descriptor %" PRIu64, handle->descriptor);
    OTF2_GlobalDefWriter_WriteIoHandle(
        archive->definitions, ref, name, handle->opened ? file_ref(archive, files, name) : NO_REF,
        paradigm, handle->opened ? OTF2_IO_HANDLE_FLAG_NONE : OTF2_IO_HANDLE_FLAG_PRE_CREATED,
        handle->communicator, NO_REF);
    if (!handle->opened)
        OTF2_GlobalDefWriter_WriteIoPreCreatedHandleState(
            archive->definitions, ref, access_mode(handle->reads, handle->writes),
            OTF2_IO_STATUS_FLAG_NONE);
}

OTF2_IoAccessMode access_mode(bool reads, bool writes)
{
    return !writes ? OTF2_IO_ACCESS_MODE_READ_ONLY
           : reads ? OTF2_IO_ACCESS_MODE_READ_WRITE
                   : OTF2_IO_ACCESS_MODE_WRITE_ONLY;
}

void handles_define(struct archive *archive)
{
    WEFT_SCOPED(map_fini) struct map files = {0};
    OTF2_IoParadigmRef paradigms[2] = {OTF2_UNDEFINED_IO_PARADIGM, OTF2_UNDEFINED_IO_PARADIGM};
    OTF2_IoParadigmRef defined = 0;
    for (uint32_t ref = 0; ref < archive->handles.count; ref++) {
        bool shared = is_shared(&archive->handles.items[ref]);
        if (paradigms[shared] == OTF2_UNDEFINED_IO_PARADIGM) {
            paradigms[shared] = defined++;
            define_paradigm(archive, paradigms[shared], shared);
        }
        define_handle(archive, ref, paradigms[shared], &files);
    }
}
