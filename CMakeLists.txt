cmake_minimum_required(VERSION 3.18)
project(weft VERSION 0.1.0 LANGUAGES C ASM)

include(CTest)
option(WEFT_WERROR "Treat compiler warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_definitions(_GNU_SOURCE WEFT_VERSION="${PROJECT_VERSION}")
add_compile_options(-Wall -Wextra $<$<BOOL:${WEFT_WERROR}>:-Werror>)
include_directories(src include)

# Recording needs an agent for this CPU. Reading a recording works everywhere.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  set(can_record ON)
endif()
option(WEFT_RECORDER "Build the agent and the monitor" ${can_record})

option(WEFT_FUZZ "Build the fuzz targets with clang's libFuzzer and sanitizers" OFF)
if(WEFT_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
  add_link_options(-fsanitize=address,undefined)
endif()

add_subdirectory(src)
add_subdirectory(examples)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()

install(DIRECTORY include/weft DESTINATION include)
install(DIRECTORY docs DESTINATION share/doc/weft)
install(DIRECTORY share/paraver DESTINATION share/weft)
install(FILES LICENSE DESTINATION share/doc/weft RENAME copyright)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The Weft developers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Performance tool for unmodified parallel programs")
set(CPACK_PACKAGE_DESCRIPTION "Weft records a program that uses threads, OpenMP, MPI or one-sided
communication without recompiling it, reports where its time goes, and exports OTF2.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libpfm4, libncursesw6")
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
include(CPack)
