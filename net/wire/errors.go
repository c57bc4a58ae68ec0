package wire

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
)

// codedError is a message for a person, with the code that a client acts on.
type codedError struct {
	code *kerr.Error
	text string
}

func (e *codedError) Error() string { return e.text }
func (e *codedError) Unwrap() error { return e.code }

// Errorf returns an error that reads as the formatted text and wraps code.
func Errorf(code *kerr.Error, format string, args ...any) error {
	return &codedError{code, fmt.Sprintf(format, args...)}
}

// Code returns the Kafka error code that err wraps: 0 for nil, REQUEST_TIMED_OUT
// for an ended context, and UNKNOWN_SERVER_ERROR for any other error.
func Code(err error) int16 {
	if err == nil {
		return 0
	}
	if coded, ok := errors.AsType[*kerr.Error](err); ok {
		return coded.Code
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		return kerr.RequestTimedOut.Code
	}
	return kerr.UnknownServerError.Code
}

// maxMessage keeps a message that quotes a client's input within the protocol's strings.
const maxMessage = 8 << 10

// Message returns err's text for a reply's nullable message field.
func Message(err error) *string {
	if err == nil {
		return nil
	}
	text := err.Error()
	if bare, ok := err.(*kerr.Error); ok { //nolint:errorlint // a wrapped code has a text of its own
		text = bare.Description
	}
	return new(text[:min(len(text), maxMessage)])
}
