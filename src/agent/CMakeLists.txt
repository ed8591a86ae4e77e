# The agent links to no library, so nothing that it does can reach a function that the program has
# replaced or that Weft has patched. The few symbols that it takes from the loader stay undefined.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)
file(GLOB mpi_sources CONFIGURE_DEPENDS adapters/mpi/*.c adapters/mpi/order/*.c)
list(REMOVE_ITEM sources ${mpi_sources})
add_library(weft_agent MODULE ${sources})
# Data is sorted by its alignment, since padding between thread-local variables costs every stack.
set(guest_options -fdata-sections
  -O2 -U_FORTIFY_SOURCE -fno-stack-protector -fasynchronous-unwind-tables -fcf-protection=none
  -fno-sanitize=all $<$<COMPILE_LANGUAGE:C>:-mgeneral-regs-only -fno-strict-aliasing>)
target_compile_options(weft_agent PRIVATE ${guest_options})
target_link_options(weft_agent PRIVATE
  -nostdlib -fno-sanitize=all LINKER:-z,now LINKER:-z,initfirst LINKER:-z,nodelete
  LINKER:--sort-section=alignment LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(weft_agent PROPERTIES
  OUTPUT_NAME weft-agent
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/weft
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS weft_agent DESTINATION lib/weft)

# The MPI adapter is compiled once for each ABI whose mpi.h is found. `pattern` matches a line of
# the versions whose layouts it knows. The first ABI defines the regions, so it has the most calls.
set(mpi_regions MPI_DEFINES_APIS)
function(weft_mpi_abi abi package pattern)
  string(TOUPPER WEFT_${abi} option)
  option(${option} "Measure programs that use ${abi}, if its mpi.h is found" ON)
  if(NOT ${option})
    return()
  endif()
  pkg_check_modules(${option}_PACKAGE QUIET ${package})
  find_path(${option}_HEADERS mpi.h NO_DEFAULT_PATH
            HINTS ${${option}_PACKAGE_INCLUDE_DIRS} ${${option}_PACKAGE_INCLUDEDIR}
            DOC "The folder of ${abi}'s mpi.h")
  if(EXISTS ${${option}_HEADERS}/mpi.h)
    file(STRINGS ${${option}_HEADERS}/mpi.h known REGEX "^#define +${pattern}")
  endif()
  if(NOT known)
    message(STATUS "No mpi.h of a known ${abi}: programs that use it will not have MPI measured")
    return()
  endif()
  message(STATUS "Measuring ${abi}, by ${${option}_HEADERS}/mpi.h")
  add_library(weft_${abi} OBJECT ${mpi_sources})
  set_target_properties(weft_${abi} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  target_include_directories(weft_${abi} SYSTEM PRIVATE ${${option}_HEADERS})
  target_compile_definitions(weft_${abi} PRIVATE ${mpi_regions})
  target_compile_options(weft_${abi} PRIVATE ${guest_options})
  target_sources(weft_agent PRIVATE $<TARGET_OBJECTS:weft_${abi}>)
  set(mpi_regions "" PARENT_SCOPE)
endfunction()

weft_mpi_abi(mpich mpich "MPICH_VERSION \"(3\\.[1-9]|4\\.)")
weft_mpi_abi(openmpi ompi-c "OMPI_MAJOR_VERSION [345]$")
