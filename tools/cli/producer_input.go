package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/zurau-mq/zurau/logstore/batch"
)

// A chunk is what one read of the input gave.
type chunk struct {
	data []byte // valid until the next chunk is received
	err  error
}

// readChunks reads in its own goroutine, since a read cannot be interrupted.
func readChunks(ctx context.Context, in io.Reader) <-chan chunk {
	chunks := make(chan chunk)
	go func() {
		buffer, other := make([]byte, 512<<10), make([]byte, 512<<10)
		for err := error(nil); err == nil; buffer, other = other, buffer {
			var n int
			n, err = in.Read(buffer)
			select {
			case chunks <- chunk{buffer[:n], err}:
			case <-ctx.Done():
				return
			}
		}
	}()
	return chunks
}

// A lineSplitter cuts chunks into lines. As in Java, LF, CR and CRLF end one.
type lineSplitter struct {
	limit   int
	number  int64  // of the latest line
	partial []byte // the start of a line that the next chunk continues
	afterCR bool
}

func (s *lineSplitter) split(data []byte, last bool, emit func([]byte) error) error {
	if s.afterCR && len(data) > 0 {
		data, s.afterCR = bytes.TrimPrefix(data, []byte{'\n'}), false
	}
	// Each search goes on from its last find, so the cost stays linear.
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
		if len(s.partial)+len(line) > s.limit {
			return fmt.Errorf("Line %d is longer than max.request.size, %d bytes. The lines before it were sent.", s.number+1, s.limit)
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
		if start = end + 1; end == cr && start == len(data) {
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

func (s *lineSplitter) emit(line []byte, emit func([]byte) error) error {
	s.partial = s.partial[:0]
	if s.number++; s.number == 1 {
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

// A lineParser reads "h1:v1,h2:v2<tab>key<tab>value", or the parts that are enabled.
type lineParser struct {
	keys, headers, lenient bool

	afterKey, afterHeaders, betweenHeaders, inHeader []byte
	null                                             []byte // nil for none
}

func newLineParser(c *call) (*lineParser, error) {
	props, err := c.properties("reader-config", "property")
	if err != nil {
		return nil, err
	}
	separator := func(key, fallback string) []byte {
		value := props.exact(key, fallback)
		if value == "" {
			props.refuse(key, "one character or more")
		}
		if props.has("null.marker") && value == props.exact("null.marker", "") {
			props.fail(fmt.Errorf("null.marker and %s may not be equal", key))
		}
		return []byte(value)
	}
	p := &lineParser{
		keys:           props.boolean("parse.key", false),
		headers:        props.boolean("parse.headers", false),
		lenient:        props.boolean("ignore.error", false),
		afterKey:       separator("key.separator", "\t"),
		afterHeaders:   separator("headers.delimiter", "\t"),
		betweenHeaders: separator("headers.separator", ","),
		inHeader:       separator("headers.key.separator", ":"),
	}
	if props.has("null.marker") {
		p.null = []byte(props.exact("null.marker", ""))
	}
	if bytes.Equal(p.afterHeaders, p.betweenHeaders) || bytes.Equal(p.afterHeaders, p.inHeader) || bytes.Equal(p.betweenHeaders, p.inHeader) {
		props.fail(errors.New("headers.delimiter, headers.separator and headers.key.separator must differ"))
	}
	if props.has("key.separator") && !p.keys {
		c.warnf("Warning: key.separator has no effect without --property parse.key=true.")
	}
	return p, props.finish(c)
}

// parse sets the record's key, value and headers to parts of line.
func (p *lineParser) parse(line []byte, record *lineRecord) error {
	record.Key, record.Headers = nil, record.Headers[:0]
	if p.headers {
		headers, rest, found := bytes.Cut(line, p.afterHeaders)
		if !found && !p.lenient {
			return errors.New("No headers delimiter found")
		}
		if found {
			if err := p.parseHeaders(headers, record); err != nil {
				return err
			}
			line = rest
		}
	}
	if p.keys {
		if key, rest, found := bytes.Cut(line, p.afterKey); found {
			record.Key, line = p.orNull(key), rest
		} else if !p.lenient {
			return errors.New("No key separator found")
		}
	}
	record.Value = p.orNull(line)
	return nil
}

func (p *lineParser) parseHeaders(headers []byte, record *lineRecord) error {
	if len(p.orNull(headers)) == 0 {
		return nil
	}
	for pair := range bytes.SplitSeq(headers, p.betweenHeaders) {
		key, value, found := bytes.Cut(pair, p.inHeader)
		if !found && !p.lenient {
			return fmt.Errorf("No header key separator found in pair %q", pair)
		}
		if p.orNull(key) == nil {
			return fmt.Errorf("A header's key is the null marker %q", p.null)
		}
		record.Headers = append(record.Headers, batch.Header{Key: key, Value: p.orNull(value)})
	}
	return nil
}

func (p *lineParser) orNull(field []byte) []byte {
	if p.null != nil && bytes.Equal(field, p.null) {
		return nil
	}
	return field
}
