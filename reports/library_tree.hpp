#pragma once

#include <string>
#include <vector>

#include "rankscope/snapshot.hpp"

namespace rankscope::reports {

/// One file of a closure. Its text is as found, so each renderer must escape it.
struct LibraryRow {
  int depth = 0;
  bool last = true;  ///< among its siblings
  bool missing = false;
  std::string name;
  std::string path;                  ///< empty if it is missing, or is the name
  std::string source;                ///< how it was found: "runpath"
  std::vector<std::string> details;  ///< what it is and what device code it holds, or where it was sought
};

struct LibraryTree {
  std::vector<LibraryRow> rows;  ///< depth first
  int hidden = 0;                ///< ordinary libraries
};

/// One tree for each closure. Unless `all`, system libraries of which there is nothing to say are left out, and for a
/// directory or many files, all such libraries.
std::vector<LibraryTree> library_trees(const Libraries& libraries, bool all);

/// What the application's runtimes and OpenCL platforms answered, a line each.
std::vector<std::string> runtime_answers(const Libraries& libraries);

/// The trees for a terminal.
std::string library_text(const Libraries& libraries, bool all);

/// Those of a whole job, under their hosts and ranks where they differ.
std::string library_text(const Snapshot& snapshot);

/// Each of NVIDIA's libraries has a CUDA runtime linked in. One stays, and only if there is no shared one.
std::vector<Component> without_private_runtimes(std::vector<Component> components);

}  // namespace rankscope::reports
