#include "cli/arguments.hpp"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>

#include "app/commands.hpp"
#include "app/log.hpp"
#include "cli/manual.hpp"
#include "rankscope/text.hpp"

namespace rankscope::cli {
namespace {

void add_option(CLI::App& parser, const Option& option) {
  if (bool* const* flag = std::get_if<bool*>(&option.target)) {
    parser.add_flag(option.name, **flag, option.help);
    return;
  }
  CLI::Option* const added =
      std::visit([&](auto* target) { return parser.add_option(option.name, *target, option.help); }, option.target);
  added->type_name(option.choices.empty() ? option.value : join(option.choices, "|"))->required(option.required);
  if (option.name.starts_with('-')) {
    added->allow_extra_args(false);
  }
  if (!option.choices.empty()) {
    added->check(CLI::IsMember(option.choices).description(""));
  }
}

void add_command(CLI::App& app, const Command& command, bool& verbose) {
  CLI::App* const parser = app.add_subcommand(command.name, command.summary);
  parser->footer("Examples:\n  " + join(command.examples, "\n  "));
  for (const Option& option : command.options) {
    add_option(*parser, option);
  }
  parser->add_flag("-v,--verbose", verbose, "Log each step to standard error");
}

/// CLI11 takes the words in reverse. With no command named, the default one gets the options.
std::vector<std::string> words_of(int argc, char** argv, const std::string& default_command) {
  std::vector<std::string> words(argv + 1, argv + argc);
  constexpr std::array own_flags{"-h", "--help", "--version", "--man", "--completion"};
  if (words.empty() || (words.front().starts_with('-') && std::ranges::count(own_flags, words.front()) == 0)) {
    words.insert(words.begin(), default_command);
  }
  std::ranges::reverse(words);
  return words;
}

/// Removes another program's command line, which starts after "--" or at the first word that is no option's.
std::vector<std::string> take_rest(std::vector<std::string>& reversed, const Command& command) {
  auto word = command.rest_needs_dashes ? std::find(reversed.rbegin(), reversed.rend(), "--") : reversed.rbegin() + 1;
  while (word != reversed.rend() && word->starts_with('-') && *word != "--") {
    const auto option = std::ranges::find(command.options, *word++, &Option::name);
    const bool has_value = option != command.options.end() && !std::holds_alternative<bool*>(option->target);
    word += has_value && word != reversed.rend() ? 1 : 0;
  }
  std::vector<std::string> rest(word != reversed.rend() && *word == "--" ? word + 1 : word, reversed.rend());
  reversed.erase(reversed.begin(), word.base());
  return rest;
}

Result<app::Exit> parse_and_run(int argc, char** argv) {
  const std::vector<Command> all = commands();
  std::vector<std::string> words = words_of(argc, argv, all.front().name);
  const auto named = std::ranges::find(all, words.back(), &Command::name);
  if (named == all.end() && !words.back().starts_with('-')) {
    return app::refuse_once_per_node("unknown command '" + words.back() +
                                     "'; to check a program, put check -- before it; see rankscope --help");
  }

  if (named != all.end() && named->rest != nullptr) {
    const bool has_dashes = std::ranges::count(words, "--") > 0;
    *named->rest = take_rest(words, *named);
    if (named->rest_needs_dashes && has_dashes && named->rest->empty()) {
      return app::refuse_once_per_node("a command must follow --");
    }
  }

  CLI::App app(std::string(product_summary), "rankscope");
  app.set_version_flag("--version", app::version_text, "Print the version, and the supported MPIs and GPU runtimes");
  const auto print = [](const std::string& text) { throw CLI::CallForVersion(text, 0); };
  app.add_flag_callback("--man", [&] { print(man_page(all)); }, "Print the man page");
  app.add_flag_callback(
      "--completion", [&] { print(shell_completion(all)); }, "Print the completion script for bash and zsh");
  app.require_subcommand(0, 1);
  bool verbose = false;
  for (const Command& command : all) {
    if (named == all.end() || &command == &*named) {
      add_command(app, command, verbose);
    }
  }
  try {
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return app::Exit::clean;
  } catch (const CLI::ParseError& error) {
    return app::refuse_once_per_node(error.what());
  }
  app::log::start(verbose);
  const Result<> equipped = named->needs_helpers ? app::check_helpers() : Result<>();
  return equipped ? named->run() : app::refuse_once_per_node(equipped.error().text);
}

}  // namespace

app::Exit run_command_line(int argc, char** argv) {
  app::log::start(false);
  const Result<app::Exit> status = parse_and_run(argc, argv);
  if (!status) {
    app::log::error(status.error().text);
  }
  return status.value_or(app::Exit::usage);
}

}  // namespace rankscope::cli
