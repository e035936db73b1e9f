pkg_check_modules(microhttpd REQUIRED IMPORTED_TARGET libmicrohttpd>=0.9.71)

rankscope_helper(rankscope-server main.cpp live PkgConfig::microhttpd)
target_sources(rankscope-server PRIVATE responder.cpp server.cpp)
