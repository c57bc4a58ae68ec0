package cli

import (
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A usageError is a command line that makes no sense. The help follows it.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

// errReported fails a command that has already said why.
var errReported = errors.New("reported")

// statusInterrupted is the status that shells give a command ended by Ctrl-C.
const statusInterrupted = 130

// explainUsage reports a usage error with cmd's help. It passes others on.
func (c *call) explainUsage(program string, cmd command, err error) error {
	if _, ok := errors.AsType[usageError](err); !ok {
		return err
	}
	// The cause comes last, where a terminal still shows it.
	writeHelp(c.errOut, program, cmd)
	c.notef("\n%v", err)
	return errReported
}

// failOnStdout reports err on standard output after prefix, where several
// classic tools put it and scripts look for it.
func (c *call) failOnStdout(prefix string, err error) error {
	if _, usage := errors.AsType[usageError](err); err == nil || usage || errors.Is(err, errReported) || c.ctx.Err() != nil {
		return err
	}
	c.printf("%s%s\n", prefix, explain(err))
	return errReported
}

func (c *call) exitStatus(err error) int {
	if flushErr := c.out.Flush(); flushErr != nil && (err == nil || errors.Is(err, flushErr)) {
		err = fmt.Errorf("cannot write to standard output: %w", flushErr)
		if errors.Is(err, syscall.EPIPE) {
			return 0 // The reader has all that it wants, as with "| head".
		}
	}
	switch {
	case err == nil && !c.incomplete:
		return 0
	case err == nil, errors.Is(err, errReported):
	case c.ctx.Err() != nil && errors.Is(err, context.Canceled):
		return statusInterrupted
	default:
		c.warnf("Error: %s", explain(err))
	}
	return 1
}

// explain returns err's text, and the remedy where the text alone misleads.
func explain(err error) string {
	if op, ok := errors.AsType[*net.OpError](err); ok && op.Op == "dial" {
		return err.Error() + "\nThe cluster gave this address for a broker. Check that the broker is up, and that its advertised.listeners can be reached from here."
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return strings.ReplaceAll(err.Error(), context.DeadlineExceeded.Error(), "no answer came in time")
	}
	return err.Error()
}

// A brokerError is a Kafka error code in the words that the broker sent.
type brokerError struct {
	code    error
	message string
}

func (e brokerError) Error() string { return e.message }
func (e brokerError) Unwrap() error { return e.code }

// withMessage gives err the broker's message, if it sent one.
func withMessage(err error, message string) error {
	if err == nil || strings.TrimSpace(message) == "" {
		return err
	}
	return brokerError{err, message}
}

// replyError returns the error in a reply's code and message.
func replyError(code int16, message *string) error {
	if message == nil {
		return kerr.ErrorForCode(code)
	}
	return withMessage(kerr.ErrorForCode(code), *message)
}
