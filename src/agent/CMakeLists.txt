# The agent links to no library, so nothing that it does can reach a function that the program has
# replaced or that Weft has patched. The few symbols that it takes from the loader stay undefined.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c *.S)
add_library(weft_agent MODULE ${sources})
target_compile_options(weft_agent PRIVATE
  -O2 -U_FORTIFY_SOURCE -fno-stack-protector -fasynchronous-unwind-tables -fcf-protection=none
  -fno-sanitize=all $<$<COMPILE_LANGUAGE:C>:-mgeneral-regs-only -fno-strict-aliasing>)
target_link_options(weft_agent PRIVATE
  -nostdlib -fno-sanitize=all LINKER:-z,now LINKER:-z,initfirst LINKER:-z,nodelete
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(weft_agent PROPERTIES
  OUTPUT_NAME weft-agent
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib/weft
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
install(TARGETS weft_agent DESTINATION lib/weft)
