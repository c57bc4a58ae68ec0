package console

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"
	"unsafe"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/tools/cli/command"
)

// A lineBlock is consecutive lines of the input, as records. Its memory is used
// again for a later block, so that nothing is allocated for a line.
type lineBlock struct {
	firstLine int64 // the number of the first record's line
	records   []kgo.Record
	text      []byte // what the records point into
	size      int    // about what the records would take in a batch
}

// memory is about what the block's lines take in memory. For short lines that is far more than their size.
func (b *lineBlock) memory() int { return b.size + len(b.records)*int(unsafe.Sizeof(kgo.Record{})) }

// A lineReader parses standard input into one block while the sender delivers the block before.
type lineReader struct {
	*command.Call
	settings producerSettings
	parser   *lineParser
	lines    command.LineSplitter
	// blockBytes is the size at which a block is full.
	blockBytes int

	open, spare *lineBlock
	// blocks has no buffer, so once the sender takes a block it is done with the one before.
	blocks  chan<- *lineBlock
	stopped <-chan struct{} // closed when the sender has failed
}

// readAll hands every line to the sender, up to the end of the input, a bad line, Ctrl-C or the sender's failure.
func (r *lineReader) readAll() error {
	// The reads outlast Ctrl-C, so that what has already left the input can still be taken.
	reading, cancel := context.WithCancel(context.WithoutCancel(r.Ctx))
	defer cancel()
	input := command.ReadChunks(reading, r.In)
	defer r.handOver()
	var lingered <-chan time.Time
	var ready chan<- *lineBlock // r.blocks, once the open block has waited for linger.ms or may fill a batch
	r.prompt()
	for {
		select {
		case <-r.stopped:
			return nil
		case <-r.Ctx.Done():
			select {
			case chunk := <-input:
				return cmp.Or(r.addLines(chunk.Data, false), r.Ctx.Err())
			default:
				return r.Ctx.Err()
			}
		case chunk := <-input:
			ended := errors.Is(chunk.Err, io.EOF)
			if err := r.addLines(chunk.Data, ended); err != nil || ended {
				return err
			} else if chunk.Err != nil {
				return fmt.Errorf("cannot read standard input after line %d: %w", r.lines.Number, chunk.Err)
			}
			r.prompt()
		case <-lingered:
			ready = r.blocks
		case ready <- r.open:
			r.swapBlocks()
		}
		switch {
		case len(r.open.records) == 0:
			lingered, ready = nil, nil
		case r.open.size >= r.settings.batchBytes:
			ready = r.blocks
		case lingered == nil:
			lingered = time.After(r.settings.linger)
		}
	}
}

func (r *lineReader) prompt() {
	if command.IsTerminal(r.In) {
		r.Printf(">")
		_ = r.Out.Flush() // A prompt that cannot be shown loses nothing.
	}
}

func (r *lineReader) addLines(data []byte, last bool) error {
	now, sync := time.Now(), r.Bool("sync")
	err := r.lines.Split(data, last, func(line []byte) error {
		if r.open.size+len(line)+recordOverhead > r.blockBytes {
			r.handOver()
		}
		err := r.add(line, now)
		if sync || r.open.size >= r.blockBytes || r.open.memory() >= r.settings.bufferBytes/2 {
			r.handOver()
		}
		return err
	})
	if errors.Is(err, command.ErrLongLine) {
		return fmt.Errorf("Line %d is longer than max.request.size, %d bytes. The lines before it were sent.", r.lines.Number+1, r.lines.Limit)
	}
	return err
}

func (r *lineReader) add(line []byte, now time.Time) error {
	b := r.open
	start := len(b.text)
	b.text = append(b.text, line...)
	record := kgo.Record{Partition: r.settings.partition, Timestamp: now}
	if err := r.parser.parse(b.text[start:], &record); err != nil {
		return fmt.Errorf("%w on line number %d: '%.200s'", err, r.lines.Number, command.Printable(string(line)))
	}
	if len(b.records) == 0 {
		b.firstLine = r.lines.Number
	}
	b.records, b.size = append(b.records, record), b.size+recordSize(&record)
	return nil
}

// handOver waits until the sender takes the open block. If the sender has failed, the block is dropped.
func (r *lineReader) handOver() {
	if len(r.open.records) == 0 {
		return
	}
	select {
	case r.blocks <- r.open:
		r.swapBlocks()
	case <-r.stopped:
		r.open.clear()
	}
}

func (r *lineReader) swapBlocks() {
	r.open, r.spare = r.spare, r.open
	r.open.clear()
}

// newLineBlock gives text a buffer at once, so that an empty line is an empty value and not a null one.
func newLineBlock() *lineBlock { return &lineBlock{text: make([]byte, 0, 64<<10)} }

func (b *lineBlock) clear() { b.records, b.text, b.size = b.records[:0], b.text[:0], 0 }

// A lineParser reads "h1:v1,h2:v2<tab>key<tab>value", or the parts that are enabled.
type lineParser struct {
	keys, headers, lenient bool

	afterKey, afterHeaders, betweenHeaders, inHeader []byte
	null                                             []byte // nil for none
}

func newLineParser(c *command.Call) (*lineParser, error) {
	props, err := c.LiteralProperties("reader-config", "property")
	if err != nil {
		return nil, err
	}
	separator := func(key, fallback string) []byte {
		value := props.Exact(key, fallback)
		if value == "" {
			props.Refuse(key, "one character or more")
		}
		if props.Has("null.marker") && value == props.Exact("null.marker", "") {
			props.Fail(fmt.Errorf("null.marker and %s may not be equal", key))
		}
		return []byte(value)
	}
	p := &lineParser{
		keys:           props.Bool("parse.key", false),
		headers:        props.Bool("parse.headers", false),
		lenient:        props.Bool("ignore.error", false),
		afterKey:       separator("key.separator", "\t"),
		afterHeaders:   separator("headers.delimiter", "\t"),
		betweenHeaders: separator("headers.separator", ","),
		inHeader:       separator("headers.key.separator", ":"),
	}
	if props.Has("null.marker") {
		p.null = []byte(props.Exact("null.marker", ""))
	}
	if bytes.Equal(p.afterHeaders, p.betweenHeaders) || bytes.Equal(p.afterHeaders, p.inHeader) || bytes.Equal(p.betweenHeaders, p.inHeader) {
		props.Fail(errors.New("headers.delimiter, headers.separator and headers.key.separator must differ"))
	}
	if props.Has("key.separator") && !p.keys {
		c.Warnf("Warning: key.separator has no effect without --property parse.key=true.")
	}
	return p, props.Finish()
}

// parse sets the record's key, value and headers to parts of line.
func (p *lineParser) parse(line []byte, record *kgo.Record) error {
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

func (p *lineParser) parseHeaders(headers []byte, record *kgo.Record) error {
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
		record.Headers = append(record.Headers, kgo.RecordHeader{Key: string(key), Value: p.orNull(value)})
	}
	return nil
}

func (p *lineParser) orNull(field []byte) []byte {
	if p.null != nil && bytes.Equal(field, p.null) {
		return nil
	}
	return field
}
