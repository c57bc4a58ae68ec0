package cli

import "slices"

func runClassCommand() command {
	return command{
		name:     "run-class",
		classic:  "kafka-run-class.sh",
		summary:  "Run the command that stands for one of Kafka's Java classes.",
		operands: "[-daemon] [-name NAME] [-loggc] CLASS [options]",
		examples: []string{"kafka-run-class.sh kafka.tools.GetOffsetShell --broker-list localhost:9092 --topic first"},
		rawArgs:  true,
		run:      runClass,
	}
}

func runClass(c *call) error {
	args := c.Args().Slice()
	var passed []string
	for ; len(args) > 0 && len(args[0]) > 0 && args[0][0] == '-'; args = args[1:] {
		switch {
		case args[0] == "-daemon":
			passed = append(passed, args[0])
		case args[0] == "-name" && len(args) > 1:
			args = args[1:]
		case args[0] != "-loggc":
			return usagef("%s is not a recognized option before the class.", args[0])
		}
	}
	if len(args) == 0 {
		return usagef("Name a class.")
	}
	var known []string
	for _, cmd := range commands() {
		if slices.Contains(cmd.classes, args[0]) {
			return c.dispatch("zurau "+cmd.name, cmd, append(passed, args[1:]...))
		}
		known = append(known, cmd.classes...)
	}
	return usagef("Zurau has no command for the class %s.%s", args[0], suggest(args[0], known))
}
