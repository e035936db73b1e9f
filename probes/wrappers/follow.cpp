#include "probes/wrappers/follow.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "probes/elf/inspect.hpp"
#include "probes/process/child.hpp"
#include "probes/process/files.hpp"
#include "probes/process/forked.hpp"
#include "probes/wrappers/file_guard.hpp"
#include "probes/wrappers/process_tree.hpp"
#include "probes/wrappers/steps.hpp"
#include "rankscope/names.hpp"

namespace rankscope::probes {
namespace {

constexpr double undecided_seconds = 0.002;
/// For a program that the first process started in the background just before it ended.
constexpr double background_seconds = 0.5;

class Follower {
 public:
  explicit Follower(const FollowRequest& request) : request_(request), deadline_(after(request.timeout_seconds)) {}

  Followed run() {
    const Result<pid_t> first = tree_.start(request_.command, request_.guards_files);
    if (!first) {
      return {.stop = WrapperStop{StopReason::untraceable, "", first.error().text}};
    }
    first_ = *first;
    while (!is_over() && Clock::now() < deadline_) {
      if (const auto event = tree_.next(undecided_.empty() ? deadline_ : after(undecided_seconds))) {
        handle(*event);
      }
      std::ranges::for_each(std::exchange(undecided_, {}), [this](pid_t pid) { decide(pid); });
    }
    if (!is_over()) {
      followed_.stop =
          ending_.value_or(WrapperStop{StopReason::timed_out, wrapper_, fmt::format("{} s", request_.timeout_seconds)});
    }
    followed_.output = tree_.output();
    return std::move(followed_);
  }

 private:
  bool is_over() const { return followed_.stop || !followed_.program.empty(); }

  void handle(const ProcessTree::Event& event) {
    switch (event.kind) {
      case ProcessTree::Event::Kind::executed:
        return on_execution(event.pid);
      case ProcessTree::Event::Kind::file_call:
        return on_file_call(event.pid);
      case ProcessTree::Event::Kind::ended:
        return event.pid == first_ ? on_end(event.status) : void();
    }
  }

  void on_execution(pid_t pid) {
    const std::optional<Execution> execution = execution_of(pid);
    if (!execution) {
      return stop_if_hidden(pid);
    }
    const bool is_last = pid == first_ || ends_in(request_.command, *execution) || ends_in(first_words_, *execution);
    const Result<Step> step = Forked<Step>("reading " + execution->program, [&]() -> Result<Step> {
                                return ::chdir(proc_path(pid, "cwd").c_str()) == 0
                                           ? Result<Step>(classify(*execution, is_last))
                                           : system_failure("chdir");
                              }).wait(deadline_);
    if (pid == first_) {
      wrapper_ = file_name(execution->file);
      first_words_ = execution->arguments;
      followed_.inheritance = inheritance_of(pid, *execution);
    }
    if (step) {
      take(*step, pid);
    } else if (step.error().kind != FailureKind::hung) {
      stop_if_hidden(pid);
    }
  }

  void take(Step step, pid_t pid) {
    switch (step) {
      case Step::wrapper:
        return ProcessTree::resume(pid);
      case Step::program:
        return reach(pid);
      case Step::program_unless_captured:
        return decide(pid);
      case Step::container:
        return stop(pid, StopReason::starts_container);
      case Step::out_of_reach:
        return stop(pid, StopReason::untraceable);
    }
  }

  void decide(pid_t pid) {
    if (const Capture capture = output_capture(pid); capture == Capture::undecided) {
      undecided_.push_back(pid);
    } else if (!is_over()) {
      take(capture == Capture::yes ? Step::wrapper : Step::program, pid);
    }
  }

  void on_file_call(pid_t pid) {
    const Result<std::string> file = endangered_file(pid, followed_.new_files);
    if (!file) {
      stop_if_hidden(pid);
    } else if (file->empty()) {
      ProcessTree::resume(pid);
    } else {
      stop(pid, StopReason::destroys_file, *file);
    }
  }

  void on_end(int status) {
    ending_ = {StopReason::ended, wrapper_, status == 0 ? "" : describe_ending(status)};
    deadline_ = std::min(deadline_, after(status == 0 ? background_seconds : 0));
  }

  void reach(pid_t pid) {
    if (const std::optional<Execution> execution = execution_of(pid)) {
      followed_.program = execution->program;
      followed_.arguments = execution->arguments;
      followed_.inheritance = inheritance_of(pid, *execution);
    }
  }

  void stop(pid_t pid, StopReason reason, std::string detail = {}) {
    const std::optional<Execution> execution = execution_of(pid);
    followed_.stop = {reason, execution ? std::string(file_name(execution->file)) : wrapper_, std::move(detail)};
    if (execution) {
      followed_.inheritance = inheritance_of(pid, *execution);
    }
  }

  /// A process that cannot be read may also have been killed by its wrapper, which is no reason to stop.
  void stop_if_hidden(pid_t pid) {
    if (ProcessTree::is_stopped(pid)) {
      stop(pid, StopReason::untraceable);
    }
  }

  const FollowRequest& request_;
  Deadline deadline_;
  ProcessTree tree_;
  pid_t first_ = 0;
  std::string wrapper_{file_name(request_.command.front())};  ///< what the first process executes now
  Words first_words_;                                         ///< and its arguments
  std::vector<pid_t> undecided_;
  std::optional<WrapperStop> ending_;
  Followed followed_;
};

/// What is missing or damaged counts as the program, and is then reported as that of `--app` is.
Result<Step> classify_first_word(const FollowRequest& request) {
  const std::string path = find_program(request.command.front(), request.env);
  std::error_code missing;
  if (!std::filesystem::exists(path, missing)) {
    return Step::program;
  }
  if (!std::filesystem::is_regular_file(path, missing)) {
    return failure(path + " is not a program");
  }
  std::string magic(4, '\0');
  std::ifstream(path).read(magic.data(), std::ssize(magic));
  if (magic == "\177ELF") {
    return classify({path, path, Words(request.command.begin() + 1, request.command.end()), request.env}, true);
  }
  return ::access(path.c_str(), X_OK) == 0 ? Result<Step>(Step::wrapper) : system_failure("cannot execute " + path);
}

}  // namespace

Result<Followed> follow_command(const FollowRequest& request) {
  const Words& command = request.command;
  const Result<Step> first = Forked<Step>("reading " + command.front(), [&] {
                               return classify_first_word(request);
                             }).wait(after(request.timeout_seconds));
  if (!first && first.error().kind != FailureKind::hung) {
    return failure(first.error());
  }
  if (first.value_or(Step::program) == Step::program) {
    return Followed{.program = command.front(), .arguments = Words(command.begin() + 1, command.end())};
  }
  return Follower(request).run();
}

}  // namespace rankscope::probes
