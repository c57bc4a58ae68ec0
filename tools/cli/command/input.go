package command

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Chunk is what one read of the input gave.
type Chunk struct {
	Data []byte // valid until the next chunk is received
	Err  error
}

// ReadChunks reads in its own goroutine, since a read cannot be interrupted.
func ReadChunks(ctx context.Context, in io.Reader) <-chan Chunk {
	chunks := make(chan Chunk)
	go func() {
		buffer, other := make([]byte, 512<<10), make([]byte, 512<<10)
		for err := error(nil); err == nil; buffer, other = other, buffer {
			var n int
			n, err = in.Read(buffer)
			select {
			case chunks <- Chunk{buffer[:n], err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return chunks
}

// ErrLongLine is how Split fails for a line that passes the limit.
var ErrLongLine = errors.New("longer than the limit")

// A LineSplitter cuts chunks into lines. As in Java, LF, CR and CRLF end one.
type LineSplitter struct {
	Limit   int
	Number  int64  // of the latest line
	partial []byte // the start of a line that the next chunk continues
	afterCR bool
}

// Split calls emit for each line that data completes, and with last also for an unfinished one.
func (s *LineSplitter) Split(data []byte, last bool, emit func([]byte) error) error {
	if s.afterCR && len(data) > 0 {
		data, s.afterCR = bytes.TrimPrefix(data, []byte{'\n'}), false
	}
	// Each search resumes at its last match, so the cost stays linear.
	lf, cr := -1, -1
	for start := 0; start < len(data); {
		if lf < start {
			lf = indexFrom(data, start, '\n')
		}
		if cr < start {
			cr = indexFrom(data, start, '\r')
		}
		end := min(lf, cr)
		line := data[start:end]
		if len(s.partial)+len(line) > s.Limit {
			return fmt.Errorf("Line %d is %w, %d bytes.", s.Number+1, ErrLongLine, s.Limit)
		}
		if end == len(data) || len(s.partial) > 0 {
			s.partial = append(s.partial, line...)
			line = s.partial
		}
		if end == len(data) {
			break
		}
		if err := s.emit(line, emit); err != nil {
			return err
		}
		start = end + 1
		if end == cr && start == len(data) {
			s.afterCR = true
		} else if end == cr && start == lf {
			start++
		}
	}
	if last && len(s.partial) > 0 {
		return s.emit(s.partial, emit)
	}
	return nil
}

func (s *LineSplitter) emit(line []byte, emit func([]byte) error) error {
	s.partial = s.partial[:0]
	s.Number++
	if s.Number == 1 {
		if bytes.HasPrefix(line, []byte("\xff\xfe")) || bytes.HasPrefix(line, []byte("\xfe\xff")) {
			return errors.New("The input is UTF-16. Convert it to UTF-8, as with iconv -f UTF-16 -t UTF-8.")
		}
		line = bytes.TrimPrefix(line, []byte("\ufeff"))
	}
	return emit(line)
}

// indexFrom returns the first b at or after start, or the length of data.
func indexFrom(data []byte, start int, b byte) int {
	if i := bytes.IndexByte(data[start:], b); i >= 0 {
		return start + i
	}
	return len(data)
}

// InputLines yields the lines that a person types or a script pipes in, and ends
// with an error at Ctrl-C. All that was printed is shown before it waits.
func (c *Call) InputLines(prompt string) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		splitter := LineSplitter{Limit: 2 << 20}
		chunks := ReadChunks(c.Ctx, c.In)
		var err error
		for err == nil {
			if IsTerminal(c.In) {
				c.Printf("%s", prompt)
			}
			if c.Out.Flush() != nil {
				return // The writer keeps its error for the last flush.
			}
			select {
			case <-c.Ctx.Done():
				err = c.Ctx.Err()
			case read := <-chunks:
				err = cmp.Or(splitter.Split(read.Data, errors.Is(read.Err, io.EOF), func(line []byte) error {
					if !yield(string(line), nil) {
						return io.EOF
					}
					return nil
				}), read.Err)
			}
		}
		if !errors.Is(err, io.EOF) {
			yield("", err)
		}
	}
}

// ReadText reads a user's file, which is UTF-8 unless a byte-order mark says
// otherwise. Every kind of line end becomes LF.
func ReadText(path string) (string, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	content, _, err = transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), content)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content)), err
}

// ReadJSON reads a user's JSON file. As in Kafka, unknown keys are passed over,
// for they may be another tool's. The first gets a warning, for it may be misspelt.
func ReadJSON[T any](c *Call, path string) (value T, err error) {
	content, err := ReadText(path)
	if err != nil {
		return value, err
	}
	decoder := json.NewDecoder(strings.NewReader(content))
	err = decoder.Decode(&value)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return value, fmt.Errorf("%s, line %d: %w", path, 1+strings.Count(content[:syntax.Offset], "\n"), err)
	}
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return value, fmt.Errorf("%s, line %d: %s cannot be a JSON %s", path, 1+strings.Count(content[:wrong.Offset], "\n"), cmp.Or(wrong.Field, "the content"), wrong.Value)
	}
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return value, fmt.Errorf("%s is empty or cut short", path)
	case err != nil:
		return value, fmt.Errorf("%s: %w", path, err)
	case strings.TrimSpace(content[decoder.InputOffset():]) != "":
		return value, fmt.Errorf("%s has more after its first JSON value", path)
	}
	strict := json.NewDecoder(strings.NewReader(content))
	strict.DisallowUnknownFields()
	if err := strict.Decode(new(T)); err != nil {
		c.Warnf("Warning: %s has an %s, which is ignored.", path, strings.TrimPrefix(err.Error(), "json: "))
	}
	return value, nil
}
