package cli

import (
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
	"github.com/xrash/smetrics"
)

// In a flag's usage, the word in backquotes names its value in the help.

// toggle is a flag without a value, read with Bool.
func toggle(name, usage string) cli.Flag { return &cli.BoolFlag{Name: name, Usage: usage} }

// text is a flag with one value, read with String.
func text(name, usage string) cli.Flag { return textOr(name, "", usage) }

func textOr(name, fallback, usage string) cli.Flag {
	return &cli.StringFlag{Name: name, Value: fallback, DefaultText: fallback, Usage: usage}
}

// texts is a flag that may be repeated, read with StringSlice.
func texts(name, usage string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true}
}

// number is a decimal flag that fits 32 bits, read with Int.
func number(name, usage string) cli.Flag { return &cli.IntFlag{Name: name, Usage: usage, Base: 10} }

func numberOr(name string, fallback int, usage string) cli.Flag {
	return &cli.IntFlag{Name: name, Value: fallback, DefaultText: strconv.Itoa(fallback), Usage: usage, Base: 10}
}

// bigNumber is a decimal flag that fits 64 bits, read with Int64.
func bigNumber(name, usage string) cli.Flag {
	return &cli.Int64Flag{Name: name, Usage: usage, Base: 10}
}

// optionalText is a flag whose value may be left out, and is then empty.
func optionalText(name, usage string) cli.Flag {
	return optionalFlag{&cli.StringFlag{Name: name, Usage: usage}}
}

type optionalFlag struct{ *cli.StringFlag }

// A commandLine is a command's arguments with the flags, each as one word,
// apart from the operands.
type commandLine struct {
	flags, operands []string
	help, version   bool
}

// splitArgs reads arguments as Kafka's tools do, where urfave/cli would quietly
// do something else: flags may follow operands, a single-valued flag may not be
// repeated, and some values may be left out.
func splitArgs(cmd command, args []string) (commandLine, error) {
	var line commandLine
	if cmd.rawArgs && (len(args) == 0 || !isHelp(args[0])) {
		return commandLine{operands: args}, nil
	}
	seen := map[string]bool{}
	for len(args) > 0 {
		word := args[0]
		args = args[1:]
		name, value, hasValue := strings.Cut(strings.TrimLeft(word, "-"), "=")
		flag := findFlag(cmd, name)
		switch {
		case word == "--":
			line.operands, args = append(line.operands, args...), nil
			continue
		case word == "-" || !strings.HasPrefix(word, "-"):
			line.operands = append(line.operands, word)
			continue
		case isHelp(word):
			return commandLine{help: true}, nil
		case flag == nil && name == "version":
			return commandLine{version: true}, nil
		case flag == nil:
			return line, unknownFlag(cmd, name)
		}
		if _, repeatable := flag.(*cli.StringSliceFlag); seen[name] && !repeatable && takesValue(flag) {
			return line, usagef("Option --%s is given more than once.", name)
		}
		seen[name] = true
		if !hasValue {
			var err error
			if value, args, err = takeValue(cmd, flag, args); err != nil {
				return line, err
			}
		}
		if err := checkValue(flag, value); err != nil {
			return line, err
		}
		line.flags = append(line.flags, "--"+name+"="+value)
	}
	return line, checkOperands(cmd, line.operands)
}

func unknownFlag(cmd command, name string) error {
	hint := suggest("--"+name, flagNames(cmd))
	// Kafka's tools have had four names for where to connect.
	ways := []string{"bootstrap-server", "zookeeper", "zkconnect", "broker-list"}
	if i := slices.IndexFunc(ways, func(way string) bool { return findFlag(cmd, way) != nil }); i >= 0 && slices.Contains(ways, name) {
		hint = " This command connects by --" + ways[i] + "."
	}
	return usagef("--%s is not a recognized option.%s", name, hint)
}

func isHelp(word string) bool { return word == "--help" || word == "-help" || word == "-h" }

func takesValue(flag cli.Flag) bool {
	_, isToggle := flag.(*cli.BoolFlag)
	return !isToggle
}

// takeValue takes flag's value from the words that follow it.
func takeValue(cmd command, flag cli.Flag, args []string) (value string, rest []string, err error) {
	_, optional := flag.(optionalFlag)
	switch {
	case !takesValue(flag):
		return "true", args, nil
	case optional && (len(args) == 0 || strings.HasPrefix(args[0], "-")):
		return "", args, nil
	case len(args) == 0 || slices.Contains(flagNames(cmd), args[0]):
		return "", nil, usagef("Option --%s needs a value.", flag.Names()[0])
	}
	return args[0], args[1:], nil
}

func checkValue(flag cli.Flag, value string) error {
	var bits int
	switch flag.(type) {
	case *cli.BoolFlag:
		// Commands ask whether a toggle is given, so --delete=false would delete.
		if value != "true" {
			return usagef("Option --%s takes no value.", flag.Names()[0])
		}
		return nil
	case *cli.IntFlag:
		bits = 32
	case *cli.Int64Flag:
		bits = 64
	default:
		return nil
	}
	if _, err := strconv.ParseInt(value, 10, bits); err != nil {
		return usagef("Option --%s needs a whole number that fits %d bits, not %q.", flag.Names()[0], bits, value)
	}
	return nil
}

func checkOperands(cmd command, operands []string) error {
	if len(operands) == 0 || cmd.operands != "" {
		return nil
	}
	if len(cmd.subcommands) > 0 {
		return usagef("There is no command %q.%s", operands[0], suggest(operands[0], subcommandNames(cmd)))
	}
	return usagef("Unexpected argument %q.%s", operands[0], suggest("--"+operands[0], flagNames(cmd)))
}

func findFlag(cmd command, name string) cli.Flag {
	for _, flag := range cmd.flags {
		if flag.Names()[0] == name {
			return flag
		}
	}
	return nil
}

func flagNames(cmd command) []string {
	names := []string{"--help"}
	for _, flag := range cmd.flags {
		names = append(names, "--"+flag.Names()[0])
	}
	return names
}

func subcommandNames(cmd command) []string {
	var names []string
	for _, sub := range cmd.subcommands {
		if !sub.hidden {
			names = append(names, sub.name)
		}
	}
	return names
}

// suggest returns " Did you mean X?" for the choice that word is a slip for,
// or nothing.
func suggest(word string, choices []string) string {
	word = strings.ToLower(word)
	best, least := "", min(len(word)/4+2, len(word))
	for _, choice := range choices {
		distance := smetrics.WagnerFischer(word, strings.ToLower(choice), 1, 1, 1)
		if len(word) > 4 && strings.Contains(choice, word) {
			distance = min(distance, 2)
		}
		if distance < least {
			best, least = choice, distance
		}
	}
	if best == "" {
		return ""
	}
	return " Did you mean " + best + "?"
}
