package cli

import "strings"

func completionCommand() command {
	return command{
		name:     "completion",
		summary:  "Print a script that completes commands and options in bash or zsh.",
		operands: "bash|zsh",
		examples: []string{`eval "$(zurau completion bash)"`},
		run:      printCompletion,
	}
}

func printCompletion(c *call) error {
	switch strings.Join(c.Args().Slice(), " ") {
	case "bash":
	case "zsh":
		c.printf("(( $+functions[compdef] )) || { autoload -U compinit && compinit; }\nautoload -U bashcompinit && bashcompinit\n")
	default:
		return usagef("Name the shell: bash or zsh.")
	}
	root := command{subcommands: commands()}
	programs := []string{"zurau"}
	c.printf("_zurau() {\n  local words\n  case \"${COMP_WORDS[0]##*/} ${COMP_WORDS[*]:1:$((COMP_CWORD - 1))} \" in\n")
	for _, cmd := range root.subcommands {
		printCompletions(c, "zurau "+cmd.name, cmd)
		if cmd.classic != "" {
			printCompletions(c, cmd.classic, cmd)
			programs = append(programs, cmd.classic)
		}
	}
	printCompletions(c, "zurau", command{subcommands: root.subcommands})
	c.printf("  esac\n  COMPREPLY=($(compgen -W \"$words\" -- \"${COMP_WORDS[COMP_CWORD]}\"))\n}\n")
	c.printf("complete -o default -F _zurau %s\n", strings.Join(programs, " "))
	return nil
}

// printCompletions prints the case for a line that starts with typed, after
// the cases of its subcommands, since the shell takes the first that matches.
func printCompletions(c *call, typed string, cmd command) {
	if cmd.name != "" {
		for _, sub := range cmd.subcommands {
			printCompletions(c, typed+" "+sub.name, sub)
		}
	}
	c.printf("    '%s '*) words='%s' ;;\n", typed, strings.Join(append(subcommandNames(cmd), flagNames(cmd)...), " "))
}
