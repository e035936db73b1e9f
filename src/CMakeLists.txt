rankscope_library(core analysis/*.cpp plan/*.cpp rules/*.cpp)
target_link_libraries(core PUBLIC model)

rankscope_library(app app/*.cpp)
get_target_property(sources app SOURCES)
list(FILTER sources EXCLUDE REGEX "/app/server/")
set_target_properties(app PROPERTIES SOURCES "${sources}")
target_link_libraries(app PUBLIC core probes reports PRIVATE spdlog::spdlog_header_only toml_headers)

rankscope_library(cli cli/*.cpp)
target_link_libraries(cli PUBLIC app PRIVATE CLI11::CLI11)

rankscope_program(rankscope cli/main.cpp bin cli)

add_subdirectory(app/server)
add_subdirectory(app/daemon)
