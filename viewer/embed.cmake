# cmake -DOUTPUT=FILE.c -P embed.cmake
# Joins main.js and the modules that it imports into one script, and writes that and the styles as C.
# It knows only `import { a, b } from './x.js';` and `export` before a declaration, which is all
# that ESLint lets through. Each module keeps its own scope.
cmake_minimum_required(VERSION 3.18)
set(root ${CMAKE_CURRENT_LIST_DIR})

function(add_module path)
  string(MAKE_C_IDENTIFIER "module_${path}" name)
  get_property(state GLOBAL PROPERTY ${name})
  if(state STREQUAL "open")
    message(FATAL_ERROR "${path} imports itself, by way of other modules")
  elseif(state)
    return()
  endif()
  set_property(GLOBAL PROPERTY ${name} open)
  file(READ ${root}/${path} code)
  get_filename_component(folder ${root}/${path} DIRECTORY)

  while("\n${code}" MATCHES "\n(import ({[^}]*}) from '([^']*)')")
    set(statement "${CMAKE_MATCH_1}")
    set(names "${CMAKE_MATCH_2}")
    get_filename_component(target ${CMAKE_MATCH_3} ABSOLUTE BASE_DIR ${folder})
    file(RELATIVE_PATH target ${root} ${target})
    add_module(${target})
    string(MAKE_C_IDENTIFIER "module_${target}" target)
    string(REPLACE "${statement}" "const ${names} = ${target}" code "${code}")
  endwhile()

  string(REGEX MATCHALL "\nexport (async function|function|class|const) [A-Za-z0-9_]+" exports "${code}")
  list(TRANSFORM exports REPLACE "^.* " "")
  list(JOIN exports ", " exports)
  string(REPLACE "\nexport " "\n" code "${code}")
  set_property(GLOBAL APPEND_STRING PROPERTY script
               "const ${name} = (() => {\n${code}return { ${exports} };\n})();\n")
  set_property(GLOBAL PROPERTY ${name} done)
endfunction()

function(append_asset name text)
  string(TOLOWER "${text}" lower)
  if(lower MATCHES "</script|</style|<!--")
    message(FATAL_ERROR "The ${name} holds ${CMAKE_MATCH_0}, which would end its element")
  endif()
  string(REPLACE "\r" "" text "${text}") # a browser drops them before it checks the hash
  string(HEX "${text}" bytes)
  string(SHA256 hash "${text}")
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${bytes}")
  string(REGEX REPLACE "(..)" "0x\\1," hash "${hash}")
  file(APPEND ${OUTPUT}.new "static const unsigned char ${name}[] = {${bytes}};\n"
       "const struct asset asset_${name} = {${name}, sizeof ${name}, {${hash}}};\n")
endfunction()

add_module(main.js)
get_property(script GLOBAL PROPERTY script)
file(READ ${root}/style.css style)
file(WRITE ${OUTPUT}.new "#include \"output/view/assets.h\"\n")
append_asset(script "${script}")
append_asset(style "${style}")
file(RENAME ${OUTPUT}.new ${OUTPUT})
