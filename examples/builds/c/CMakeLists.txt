# Check in design.toml; the allocator's C is generated from it.
cmake_minimum_required(VERSION 3.18)
project(app C)

find_program(HEAPSMITH heapsmith REQUIRED)
find_package(Threads REQUIRED)

set(design ${CMAKE_CURRENT_SOURCE_DIR}/design.toml)
set(allocator ${CMAKE_CURRENT_BINARY_DIR}/allocator)
add_custom_command(
    OUTPUT ${allocator}/heapsmith_alloc.c ${allocator}/heapsmith_alloc.h
    COMMAND ${HEAPSMITH} synth ${design} -o ${allocator}
    DEPENDS ${design} ${HEAPSMITH}
    VERBATIM)

# Not a static library, which the linker skips if the program's own code never names malloc.
add_library(heapsmith_alloc OBJECT ${allocator}/heapsmith_alloc.c)
# The allocator stays fast in a debug build.
target_compile_options(heapsmith_alloc PRIVATE -O2)
target_include_directories(heapsmith_alloc INTERFACE ${allocator})
target_link_libraries(heapsmith_alloc PUBLIC Threads::Threads)

add_executable(app app.c)
target_link_libraries(app PRIVATE heapsmith_alloc)
