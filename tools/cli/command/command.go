// Package command is what every zurau command is made of: its description and flags, the Call
// that it runs in, and the ways to read its input, print its output and report its errors.
//
// urfave/cli finds the subcommand, holds the flags' values, prints the help and completes a line.
// Only the reading of a command's own arguments is done here, since Kafka's syntax differs.
//
// Runs share nothing, so tests make many at once in one process.
package command

import (
	"bufio"
	"context"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// A Command is one tool, or a family of subcommands.
type Command struct {
	Name        string
	Classic     string   // the name of Kafka's script, if there is one
	Classes     []string // the Java classes that kafka-run-class.sh maps to it
	Summary     string   // its first line is shown in the list of commands
	Operands    string   // such as "FILE"; if it is empty, a stray word is a usage error
	Examples    []string
	Flags       []cli.Flag
	Required    []string // the flags that must be given
	RawArgs     bool     // every word is an operand
	Hidden      bool
	Run         func(*Call) error
	Subcommands []Command
}

// Streams are a command's standard input, output and error. Err must be safe for concurrent use.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// A Program is a tree of commands.
type Program struct {
	Root    Command
	Version string
	// PrintVersion answers --version, which every command takes.
	PrintVersion func(*Call) error
}

// Run runs a command line and returns its exit status. The first word is the program's own name,
// or a link with a command's classic name. Ending ctx acts as Ctrl-C.
func (p Program) Run(ctx context.Context, streams Streams, args []string) int {
	c := &Call{
		Ctx: ctx, Program: args[0], Version: p.Version, printVersion: p.PrintVersion,
		In: streams.In, Out: bufio.NewWriterSize(streams.Out, 64<<10), Err: streams.Err, OutIsTerminal: IsTerminal(streams.Out),
	}
	typed, cmd := p.Root.Name, p.Root
	link := filepath.Base(args[0])
	for _, sub := range p.Root.Subcommands {
		if sub.Classic != "" && (link == sub.Classic || link+".sh" == sub.Classic) {
			typed, cmd = link, sub
		}
	}
	err := c.Dispatch(typed, cmd, args[1:])
	for _, cleanup := range slices.Backward(c.cleanups) {
		cleanup()
	}
	return c.exitStatus(err)
}

// Dispatch runs cmd, or the subcommand that args name. The help shows cmd as typed.
func (c *Call) Dispatch(typed string, cmd Command, args []string) error {
	root := c.translate(typed, cmd)
	app := &cli.App{
		Name: typed, Flags: root.Flags, Commands: root.Subcommands, Action: root.Action, BashComplete: root.BashComplete,
		HideHelp: true, SkipFlagParsing: true, DisableSliceFlagSeparator: true, EnableBashCompletion: true,
		ExitErrHandler: func(*cli.Context, error) {},
	}
	return app.RunContext(c.Ctx, slices.Concat([]string{typed}, args))
}

// translate returns cmd in urfave/cli's form. The library's own --help stays off,
// because it is a global variable that each run would write to.
func (c *Call) translate(typed string, cmd Command) *cli.Command {
	translated := &cli.Command{
		Name: cmd.Name, HelpName: typed, ArgsUsage: cmd.Operands, Flags: cmd.Flags, Hidden: cmd.Hidden,
		HideHelp: true, SkipFlagParsing: true,
		BashComplete: func(*cli.Context) {
			c.Printf("%s\n", strings.Join(append(cmd.subcommandNames(), cmd.FlagNames()...), "\n"))
		},
	}
	translated.Usage, _, _ = strings.Cut(cmd.Summary, "\n")
	if cmd.Classic != "" {
		translated.Aliases = []string{cmd.Classic}
	}
	for _, sub := range cmd.Subcommands {
		translated.Subcommands = append(translated.Subcommands, c.translate(typed+" "+sub.Name, sub))
	}
	translated.Action = func(flags *cli.Context) error {
		if args := flags.Args(); args.First() == "help" && len(cmd.Subcommands) > 0 {
			return c.Dispatch(typed, cmd, append(args.Tail(), "--help"))
		}
		page := helpPage{cmd, typed, translated.VisibleCommands()}
		err := c.run(page, flags)
		if _, ok := errors.AsType[usageError](err); !ok {
			return err
		}
		// The cause comes last, where a terminal still shows it.
		cli.HelpPrinter(c.Err, helpTemplate, page)
		c.Notef("\n%v", err)
		return ErrReported
	}
	return translated
}

func (c *Call) run(page helpPage, flags *cli.Context) error {
	line, err := splitArgs(page.Command, flags.Args().Slice())
	switch {
	case line.help:
		cli.HelpPrinter(c.Out, helpTemplate, page)
		return nil
	case line.version:
		return c.printVersion(c)
	case err != nil:
		return err
	case page.Run == nil:
		return Usagef("Name a command.")
	}
	for _, flag := range line.flags {
		name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
		if err := flags.Set(name, value); err != nil {
			return Usagef("%v", err)
		}
	}
	c.Typed, c.FlagValues, c.FlagWords, c.Operands = page.Typed, flags, line.flags, line.operands
	if err := c.Require(page.Required...); err != nil {
		return err
	}
	return page.Run(c)
}

// A helpPage is what helpTemplate shows.
type helpPage struct {
	Command
	Typed  string
	Listed []*cli.Command
}

const helpTemplate = `{{.Summary}}

Usage:{{if .Run}}
  {{.Typed}}{{if .Flags}} [options]{{end}}{{with .Operands}} {{.}}{{end}}{{end}}{{if .Listed}}
  {{.Typed}} COMMAND [options]

Commands:{{range .Listed}}
  {{.Name}}	{{.Usage}}{{end}}{{end}}{{if .Flags}}

Options:{{range .Flags}}
  {{.String}}{{end}}{{end}}

Examples:{{range .Examples}}
  {{.}}{{end}}
`
