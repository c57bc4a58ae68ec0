package command

import (
	"slices"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zurau-mq/zurau/broker/config"
)

// In a flag's usage, the word in backquotes names its value in the help.

// Toggle is a flag without a value, read with Bool.
func Toggle(name, usage string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, DisableDefaultText: true}
}

// Text is a flag with one value, read with String.
func Text(name, usage string) cli.Flag { return textFlag(name, "", usage) }

// TextOr is Text with a default.
func TextOr(name, fallback, usage string) cli.Flag { return textFlag(name, fallback, usage) }

// Texts is a flag that may be repeated, read with StringSlice.
func Texts(name, usage string) cli.Flag {
	return repeatableFlag{&cli.StringSliceFlag{Name: name, Usage: usage, KeepSpace: true}}
}

// OptionalText is a flag whose value may be left out, and is then empty.
func OptionalText(name, usage string) cli.Flag { return optionalFlag{textFlag(name, "", usage)} }

// Number is a decimal flag that fits 32 bits, read with Int.
func Number(name, usage string) cli.Flag { return numberFlag{textFlag(name, "", usage), 32} }

// NumberOr is Number with a default.
func NumberOr(name string, fallback int, usage string) cli.Flag {
	return numberFlag{textFlag(name, strconv.Itoa(fallback), usage), 32}
}

// BigNumber is a decimal flag that fits 64 bits, read with Int64.
func BigNumber(name, usage string) cli.Flag { return numberFlag{textFlag(name, "", usage), 64} }

// JSONFlag is the flag that PrintList reads.
func JSONFlag() cli.Flag { return Toggle("json", "print JSON") }

func textFlag(name, fallback, usage string) *cli.StringFlag {
	return &cli.StringFlag{Name: name, Value: fallback, DefaultText: fallback, Usage: usage}
}

// A numberFlag is held as text, because the help would give a cli.IntFlag the default 0.
type numberFlag struct {
	*cli.StringFlag
	bits int
}

type repeatableFlag struct{ *cli.StringSliceFlag }

func (f repeatableFlag) String() string {
	return textFlag(f.Name, "", f.Usage+" (repeatable)").String()
}

type optionalFlag struct{ *cli.StringFlag }

func (f optionalFlag) String() string {
	return strings.Replace(strings.Replace(f.StringFlag.String(), " ", " [", 1), "\t", "]\t", 1)
}

// Given returns those of the named flags that the user gave.
func (c *Call) Given(names ...string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !c.IsSet(name) })
}

// Require fails unless every named flag is given.
func (c *Call) Require(names ...string) error {
	for _, name := range names {
		if !c.IsSet(name) {
			return Usagef("Missing required option --%s.", name)
		}
	}
	return nil
}

// OneOf returns the one named flag that is given.
func (c *Call) OneOf(names ...string) (string, error) {
	given := c.Given(names...)
	if len(given) != 1 {
		return "", Usagef("Give exactly one of --%s.", strings.Join(names, ", --"))
	}
	return given[0], nil
}

// Excludes fails if flag is given together with one of the others.
func (c *Call) Excludes(flag string, others ...string) error {
	if given := c.Given(others...); c.IsSet(flag) && len(given) > 0 {
		return Usagef("Option --%s cannot be used with --%s.", given[0], flag)
	}
	return nil
}

// OnlyWith fails if one of the dependent flags is given without flag.
func (c *Call) OnlyWith(flag string, dependent ...string) error {
	if given := c.Given(dependent...); !c.IsSet(flag) && len(given) > 0 {
		return Usagef("Option --%s can be used only with --%s.", given[0], flag)
	}
	return nil
}

// OnlyClass fails if the flag names another Java class than the one that is built in.
// Kafka has moved its classes between packages, so only the end of the name counts.
func (c *Call) OnlyClass(flag, class string) error {
	if name := c.String(flag); name != "" && (!strings.HasSuffix(name, class) || !strings.HasPrefix(strings.TrimPrefix(name, "org.apache."), "kafka.")) {
		return Usagef("Zurau cannot run Java plug-ins, and --%s can only be Kafka's %s.", flag, class)
	}
	return nil
}

// Pairs returns the key=value settings given to a repeatable flag.
func (c *Call) Pairs(flag string) (map[string]string, error) {
	pairs := map[string]string{}
	for _, pair := range c.StringSlice(flag) {
		key, value, ok := strings.Cut(pair, "=")
		key = strings.TrimSpace(key)
		if !ok || key == "" {
			return nil, Usagef("Option --%s needs key=value, not %q.", flag, pair)
		}
		pairs[key] = value
	}
	return pairs, nil
}

// SplitList splits a list at commas, and drops spaces and empty items.
func SplitList(list string) []string {
	return slices.DeleteFunc(config.SplitList(list), func(item string) bool { return item == "" })
}

// ParseIDs reads broker ids or partition numbers with sep between them.
func ParseIDs(list, sep string) ([]int32, error) {
	var ids []int32
	for item := range strings.SplitSeq(list, sep) {
		id, err := strconv.ParseInt(strings.TrimSpace(item), 10, 32)
		if err != nil || id < 0 {
			return nil, Usagef("%q in %q is not a number from 0 up.", item, list)
		}
		ids = append(ids, int32(id))
	}
	return ids, nil
}
