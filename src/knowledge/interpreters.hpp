#pragma once

#include <string_view>

/// Programs whose own file does not tell what they will load.
namespace rankscope::knowledge {

enum class Language {
  none,  ///< no interpreter
  python,
  pypy,  ///< takes Python's command line, but keeps its modules elsewhere
  julia,
  shell,  ///< starts other programs, as `env` does too
  other,
};

/// Up to its version or variant: "python" for /usr/bin/python3.12, "julia-" for julia-1.10, "mpirun" for
/// mpirun.openmpi. A script keeps its whole name.
std::string_view program_stem(std::string_view path);

/// By the file's name.
Language language_of(std::string_view path);

}  // namespace rankscope::knowledge
