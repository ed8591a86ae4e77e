file(GLOB sources CONFIGURE_DEPENDS main.js style.css data/*.js timeline/*.js ui/*.js views/*.js)
set(assets ${CMAKE_CURRENT_BINARY_DIR}/assets.c)
add_custom_command(OUTPUT ${assets}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${assets} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS embed.cmake ${sources}
  COMMENT "Embedding the viewer" VERBATIM)
add_library(weft_viewer STATIC ${assets})
