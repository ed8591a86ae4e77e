# An example is built as a user would build it: it needs nothing from Weft.
find_package(OpenMP COMPONENTS C)
if(OpenMP_C_FOUND)
  add_executable(mandelbrot mandelbrot.c)
  target_link_libraries(mandelbrot PRIVATE OpenMP::OpenMP_C)
endif()
