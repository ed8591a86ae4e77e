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

add_subdirectory(src)
if(BUILD_TESTING)
  add_subdirectory(tests)
endif()
