package command

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"syscall"

	"golang.org/x/term"
)

// A Call is one run of a command: its arguments, its streams and its lifetime.
// Only the command's own goroutine writes to standard output. Any goroutine may call Warnf.
type Call struct {
	FlagValues
	FlagWords []string // the flags in the order in which they were given, each as --name=value
	Operands  []string

	Ctx     context.Context // ends on Ctrl-C or SIGTERM
	Program string          // as the user typed it, with its directory
	Typed   string          // the command without its options, such as "zurau topics"
	Version string          // Zurau's release

	In  io.Reader
	Out *bufio.Writer // is flushed when the command returns, and keeps a failed write's error until then
	Err io.Writer
	// OutIsTerminal says that a person watches Out.
	OutIsTerminal bool

	printVersion func(*Call) error
	incomplete   bool
	cleanups     []func()
}

// FlagValues gives a call's flags by name. A flag that the command does not have counts as not given.
type FlagValues interface {
	IsSet(name string) bool
	Bool(name string) bool
	String(name string) string
	StringSlice(name string) []string
	Int(name string) int
	Int64(name string) int64
	// LocalFlagNames returns the names of the flags that were given.
	LocalFlagNames() []string
}

// Defer has cleanup run when the command has returned, before the cleanups that were deferred earlier.
func (c *Call) Defer(cleanup func()) { c.cleanups = append(c.cleanups, cleanup) }

// IsTerminal reports whether one of a call's streams is a terminal.
func IsTerminal(stream any) bool {
	file, ok := stream.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// Printf writes to standard output. A failed write shows at the next flush.
func (c *Call) Printf(format string, args ...any) { fmt.Fprintf(c.Out, format, args...) }

// Stopped returns the reason to end a long listing early: Ctrl-C, or output that fails.
func (c *Call) Stopped() error {
	_, err := c.Out.Write(nil)
	return cmp.Or(c.Ctx.Err(), err)
}

// Warnf writes a line to standard error, from any goroutine.
func (c *Call) Warnf(format string, args ...any) {
	fmt.Fprintf(c.Err, strings.TrimSuffix(format, "\n")+"\n", args...)
}

// Notef is Warnf for the command's own goroutine: on a terminal the line follows what has been printed.
func (c *Call) Notef(format string, args ...any) {
	_ = c.Out.Flush() // The writer keeps its error for the last flush.
	c.Warnf(format, args...)
}

// Omit reports an error that leaves a gap in the output. The command goes on, and fails at its end.
func (c *Call) Omit(err error) {
	c.Warnf("Error: %v. What it should hold is not shown.", err)
	c.incomplete = true
}

// Incomplete reports whether Omit has been called.
func (c *Call) Incomplete() bool { return c.incomplete }

// A usageError is a command line that makes no sense. The help follows it.
type usageError string

func (e usageError) Error() string { return string(e) }

// Usagef returns an error in the command line.
func Usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// ErrReported fails a command that has already said why.
var ErrReported = errors.New("reported")

// statusInterrupted is the status that shells give a command ended by Ctrl-C.
const statusInterrupted = 130

// FailOnStdout reports err on standard output after prefix, where several
// classic tools put it and scripts look for it.
func (c *Call) FailOnStdout(prefix string, err error) error {
	if _, usage := errors.AsType[usageError](err); err == nil || usage || errors.Is(err, ErrReported) || c.Ctx.Err() != nil {
		return err
	}
	c.Printf("%s%s\n", prefix, Explain(err))
	return ErrReported
}

func (c *Call) exitStatus(err error) int {
	if flushErr := c.Out.Flush(); flushErr != nil && (err == nil || errors.Is(err, flushErr)) {
		err = fmt.Errorf("cannot write to standard output: %w", flushErr)
		if errors.Is(err, syscall.EPIPE) {
			return 0 // The reader has all that it wants, as with "| head".
		}
	}
	switch {
	case err == nil && !c.incomplete:
		return 0
	case err == nil, errors.Is(err, ErrReported):
	case c.Ctx.Err() != nil && errors.Is(err, context.Canceled):
		return statusInterrupted
	default:
		c.Warnf("Error: %s", Explain(err))
	}
	return 1
}

// Explain returns err's text, and the remedy where the text alone misleads.
func Explain(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return err.Error() + "\nThe cluster gave this address for a broker. Check that the broker is up, and that its advertised.listeners can be reached from here."
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return strings.ReplaceAll(err.Error(), context.DeadlineExceeded.Error(), "no answer came in time")
	}
	return err.Error()
}
