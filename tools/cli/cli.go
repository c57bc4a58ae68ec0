// Package cli is the zurau program: the servers' launchers and Kafka's classic
// tools, one file per command. A command is reached by its own name
// (zurau topics) or through a link with its classic name (kafka-topics.sh).
//
// A command that works both through brokers and through ZooKeeper has a small
// interface (topicStore, configStore, aclStore, mover) with one type for each.
// A command reads its flags from a call, and asks the cluster through brokers
// or a zkmeta.Session.
//
// To add one, write a function that returns a command and list it in commands.
//
// Run shares nothing between calls, so tests run many at once in one process.
// Within a call, only the command's own goroutine writes to standard output;
// any goroutine may warn.
package cli

import (
	"bufio"
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"
	"golang.org/x/term"

	"github.com/zurau-mq/zurau/broker/auth"
)

// A command is one tool, or a family of subcommands.
type command struct {
	name        string
	classic     string   // the name of its link, if Kafka has such a script
	classes     []string // the Java classes that kafka-run-class.sh maps to it
	summary     string
	operands    string // such as "FILE"; without any, a stray word is a usage error
	examples    []string
	flags       []cli.Flag
	rawArgs     bool // every word is an operand
	hidden      bool
	run         func(*call) error
	subcommands []command
}

// Streams are a command's standard input, output and error.
type Streams struct {
	In       io.Reader
	Out, Err io.Writer
}

// A call is one run of a command: its flags, its streams and its lifetime.
type call struct {
	*cli.Context
	ctx     context.Context // ends on Ctrl-C or SIGTERM
	program string          // as the user typed it, with its directory
	line    commandLine
	streams Streams
	out     *bufio.Writer // flushed when the command returns
	errOut  *lockedWriter

	zookeeperAuth auth.ZooKeeper
	incomplete    bool // the output lacks something, so the command fails at its end
}

// Main runs the process's command line and returns its exit status.
func Main() int {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	// With SIGPIPE caught, a closed pipe is an error from Write, and a consumer
	// can still commit and leave its group.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, os.Interrupt, syscall.SIGTERM)
	go func() {
		<-stop
		signal.Reset(os.Interrupt) // A second Ctrl-C ends the process at once.
		cancel()
	}()
	return Run(ctx, Streams{In: os.Stdin, Out: os.Stdout, Err: os.Stderr}, os.Args)
}

// Run runs a command line, whose first word is the program's name, and returns
// its exit status. Ending ctx acts as Ctrl-C.
func Run(ctx context.Context, streams Streams, args []string) int {
	c := &call{
		ctx:     ctx,
		program: args[0],
		streams: streams,
		out:     bufio.NewWriterSize(streams.Out, 64<<10),
		errOut:  &lockedWriter{w: streams.Err},
	}
	root := command{name: "zurau", summary: "Classic Kafka, coordinated by ZooKeeper, in one program.", subcommands: commands(),
		examples: []string{"zurau dev", "zurau topics --zookeeper localhost:2181 --list", "zurau topics --help"}}
	program, cmd := root.name, root
	link := filepath.Base(args[0])
	for _, sub := range root.subcommands {
		if sub.classic != "" && (link == sub.classic || link+".sh" == sub.classic) {
			program, cmd = link, sub
		}
	}
	return c.exitStatus(c.dispatch(program, cmd, args[1:]))
}

// dispatch runs cmd, which the user reached by typing program.
func (c *call) dispatch(program string, cmd command, args []string) error {
	if len(args) > 0 && len(cmd.subcommands) > 0 {
		name := args[0]
		if name == "help" {
			return c.dispatch(program, cmd, append(slices.Clone(args[1:]), "--help"))
		}
		for _, sub := range cmd.subcommands {
			if name == sub.name || name != "" && name == sub.classic {
				return c.dispatch(program+" "+name, sub, args[1:])
			}
		}
	}
	return c.explainUsage(program, cmd, c.parseAndRun(program, cmd, args))
}

func (c *call) parseAndRun(program string, cmd command, args []string) error {
	line, err := splitArgs(cmd, args)
	switch {
	case line.help:
		writeHelp(c.out, program, cmd)
		return nil
	case line.version:
		return printVersion(c)
	case err != nil:
		return err
	case cmd.run == nil:
		return usagef("Name a command.")
	}
	app := &cli.App{
		Name: program, Flags: cmd.flags, HideHelp: true, HideVersion: true,
		DisableSliceFlagSeparator: true,
		Writer:                    io.Discard, ErrWriter: io.Discard,
		ExitErrHandler: func(*cli.Context, error) {},
		OnUsageError:   func(_ *cli.Context, err error, _ bool) error { return usagef("%v", err) },
		Action: func(flags *cli.Context) error {
			c.Context, c.line = flags, line
			return cmd.run(c)
		},
	}
	return app.RunContext(c.ctx, slices.Concat([]string{program}, line.flags, []string{"--"}, line.operands))
}

// onTerminal reports whether a person is typing standard input.
func (c *call) onTerminal() bool { return isTerminal(c.streams.In) }

func isTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// printf writes to standard output. A failed write shows at the next flush.
func (c *call) printf(format string, args ...any) { fmt.Fprintf(c.out, format, args...) }

// stopped says why a long listing should end early: Ctrl-C, or output that fails.
func (c *call) stopped() error {
	_, err := c.out.Write(nil)
	return cmp.Or(c.ctx.Err(), err)
}

// warnf writes a line to standard error, from any goroutine.
func (c *call) warnf(format string, args ...any) {
	fmt.Fprintf(c.errOut, strings.TrimSuffix(format, "\n")+"\n", args...)
}

// notef is warnf for the command's own goroutine: on a terminal the line
// follows what has been printed.
func (c *call) notef(format string, args ...any) {
	_ = c.out.Flush() // The writer keeps its error for the last flush.
	c.warnf(format, args...)
}

type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(p)
}
