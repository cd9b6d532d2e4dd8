cmake_minimum_required(VERSION 3.19)
project(wire C)

configure_file(src/wire_config.h.in wire_config.h)
add_library(wire src/wire.c)
target_include_directories(wire PUBLIC include ${PROJECT_BINARY_DIR})
target_compile_definitions(wire PUBLIC WIRE_MAGIC=87)
install(FILES include/wire.h DESTINATION include)

option(WIRE_BUILD_TESTS "Build the tests" ON)
if(WIRE_BUILD_TESTS)
  find_package(AbsentTestFramework REQUIRED)
endif()
