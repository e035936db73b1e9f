#include "cli/manual.hpp"

#include <fmt/format.h>

#include "app/commands.hpp"
#include "rankscope/text.hpp"
#include "rules/catalog.hpp"

namespace rankscope::cli {
namespace {

/// One line of text, which troff will not take for a request.
std::string troff(std::string_view text) {
  std::string escaped = "\\&";
  for (const char letter : text) {
    escaped += letter == '-' ? "\\-" : letter == '\\' ? "\\e" : std::string(1, letter);
  }
  return escaped;
}

std::string man_section(const Command& command) {
  std::string text = fmt::format(".SS {}\n{}\n", troff("rankscope " + command.name), troff(command.summary));
  for (const Option& option : command.options) {
    const std::string value = option.choices.empty() ? option.value : join(option.choices, "|");
    text += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", troff(option.name),
                        troff(option.name.starts_with('-') ? value : ""), troff(option.help));
  }
  text += ".PP\n.EX\n";
  for (const std::string& example : command.examples) {
    text += troff(example) + '\n';
  }
  return text + ".EE\n";
}

std::string rule_ids() {
  std::vector<std::string> ids;
  for (const rules::RuleGroup& group : rules::catalog()) {
    for (const rules::Rule& rule : group.rules) {
      ids.emplace_back(rule.id);
    }
  }
  return join(ids, " ");
}

/// Cases of "COMMAND:PREVIOUS-WORD", the last of which offers the options.
std::string completion_cases(const Command& command) {
  std::string cases;
  std::vector<std::string> flags;
  for (const Option& option : command.options) {
    if (!option.name.starts_with('-')) {
      continue;
    }
    flags.push_back(option.name);
    if (!option.choices.empty() || option.value == "RULE") {
      cases += fmt::format("    {}:{}) words=\"{}\" ;;\n", command.name, option.name,
                           option.choices.empty() ? "$rules" : join(option.choices, " "));
    }
  }
  return cases +
         fmt::format("    {}:*) [[ $current != -* ]] || words=\"{} --help\" ;;\n", command.name, join(flags, " "));
}

}  // namespace

std::string man_page(const std::vector<Command>& commands) {
  std::string text = fmt::format(R"(.TH RANKSCOPE 1 "" "rankscope {}"
.SH NAME
rankscope \- diagnose multi-GPU MPI jobs
.SH SYNOPSIS
[\fILAUNCHER\fR...] \fBrankscope\fR [\fICOMMAND\fR] [\fIOPTIONS\fR]
.br
[\fILAUNCHER\fR...] \fBrankscope\fR [\fIOPTIONS\fR] \fB\-\-\fR [\fIWRAPPER\fR...] \fIPROGRAM\fR [\fIARGUMENT\fR...]
.SH DESCRIPTION
{}
.SH COMMANDS
)",
                                 app::version_number(), troff(product_summary));
  for (const Command& command : commands) {
    text += man_section(command);
  }
  return text + R"(.SH EXIT STATUS
The status is 0 if no finding is as severe as \fB\-\-fail\-on\fR, 1 if one is, 2 for bad usage or input, and 3 if the
check could not be completed. \fBrun\fR and \fBexec\fR exit as their command does.
.SH ENVIRONMENT
.TP
.B RANKSCOPE_SITE
Names the site file, in place of PREFIX/etc/rankscope.toml or /etc/rankscope.toml.
.TP
.B NO_COLOR
Turns colour off.
.SH SEE ALSO
\fBrankscope explain\fR lists the rules. The manual is in PREFIX/share/doc/rankscope.)";
}

std::string shell_completion(const std::vector<Command>& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += command.name + ' ';
    cases += completion_cases(command);
  }
  return fmt::format(R"(# Completion of rankscope for bash, and for zsh after `autoload bashcompinit && bashcompinit`.
_rankscope() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} command=${{COMP_WORDS[1]}} words=
  local rules="{}"
  [[ $command != -* ]] || command={}
  case $command:${{COMP_WORDS[COMP_CWORD - 1]}} in
    explain:explain) words=$rules ;;
{}  esac
  ((COMP_CWORD > 1)) || words="$words {}--version"
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _rankscope rankscope)",
                     rule_ids(), commands.front().name, cases, names);
}

}  // namespace rankscope::cli
