set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  assets/report.css assets/report.js status/status.css status/status.js)
file(READ assets/report.css REPORT_STYLE)
file(READ assets/report.js REPORT_SCRIPT)
file(READ status/status.css STATUS_STYLE)
file(READ status/status.js STATUS_SCRIPT)
configure_file(assets/assets.hpp.in generated/reports/assets.hpp @ONLY)

rankscope_library(reports *.cpp)
target_include_directories(reports PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
target_link_libraries(reports PUBLIC core PRIVATE nlohmann_json::nlohmann_json)

