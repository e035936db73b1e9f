#pragma once

#include <cstdio>
#include <string>
#include <string_view>

#include "probes/process/child.hpp"
#include "rankscope/wire.hpp"

/// A question put to a disposable child, for work that loads a vendor's library and so may crash or hang.
namespace rankscope::probes {

class RawProbe {
 public:
  RawProbe(std::string_view helper, std::string_view question, const Environment& extra_env);
  Result<std::string> wait(Deadline deadline);
  /// A further question, for a helper that stays.
  Result<std::string> ask(std::string_view question, Deadline deadline);

 private:
  Result<Child> child_;
};

/// Starts the helper at once, so that several probes run side by side.
template <class Answer>
class Probe {
 public:
  template <class Question>
  Probe(std::string_view helper, const Question& question, const Environment& extra_env = {})
      : raw_(helper, wire::encode(question), extra_env) {}

  /// Call once. The error says how the child crashed or that it hung, with what it printed.
  Result<Answer> wait(Deadline deadline) {
    const Result<std::string> bytes = raw_.wait(deadline);
    if (!bytes) {
      return failure(bytes.error());
    }
    std::optional<Answer> answer = wire::decode<Answer>(*bytes);
    if (!answer) {
      return failure(FailureKind::crashed, "the probe's answer is garbled");
    }
    return std::move(*answer);
  }

 private:
  RawProbe raw_;
};

/// The whole `main` of a helper. It skips exit handlers, in which GPU runtimes spend most of a second.
template <class Question, class Serve>
int serve_channel(int argc, char** argv, Serve serve) {
  Result<Channel> parent = parent_channel(argc, argv);
  const auto question = parent ? wire::decode<Question>(parent->receive().message) : std::nullopt;
  if (!question) {
    std::fprintf(stderr, "%s\n", not_for_users);
    return 2;
  }
  serve(*parent, *question);
  ::_exit(0);
}

/// The same for a helper that gives one answer.
template <class Answer, class Question>
int serve_probe(int argc, char** argv, Answer (*answer)(const Question&)) {
  return serve_channel<Question>(
      argc, argv, [answer](Channel& parent, const Question& question) { parent.send(wire::encode(answer(question))); });
}

}  // namespace rankscope::probes
