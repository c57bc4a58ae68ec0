package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zurau-mq/zurau/broker/config"
)

// properties are Java-style settings of a client, reader or formatter. They
// remember which keys were read, so that the rest can be reported as ignored,
// and the first bad value, so that callers check once, in finish.
type properties struct {
	values map[string]string
	asked  map[string]bool
	err    error
}

func newProperties() *properties {
	return &properties{values: map[string]string{}, asked: map[string]bool{}}
}

// properties reads the file named by fileFlag, then the key=value pairs of
// pairFlag over it. A command need not have both flags.
func (c *call) properties(fileFlag, pairFlag string) (*properties, error) {
	p := newProperties()
	if c.IsSet(fileFlag) {
		values, err := config.ReadProperties(c.String(fileFlag))
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", fileFlag, err)
		}
		maps.Copy(p.values, values)
	}
	pairs, err := c.pairs(pairFlag)
	maps.Copy(p.values, pairs)
	return p, err
}

// setFromFlags lets each flag that was given override its key.
func (p *properties) setFromFlags(c *call, keyOfFlag map[string]string) {
	for _, flag := range slices.Sorted(maps.Keys(keyOfFlag)) {
		if c.IsSet(flag) {
			p.values[keyOfFlag[flag]] = c.String(flag)
		}
	}
}

func (p *properties) has(key string) bool {
	p.asked[key] = true
	_, ok := p.values[key]
	return ok
}

// exact returns a value with its spaces, as a separator needs.
func (p *properties) exact(key, fallback string) string {
	if !p.has(key) {
		return fallback
	}
	return p.values[key]
}

func (p *properties) text(key, fallback string) string {
	return strings.TrimSpace(p.exact(key, fallback))
}

func (p *properties) choice(key, fallback string, choices ...string) string {
	value := strings.ToLower(p.text(key, fallback))
	if !slices.Contains(choices, value) {
		p.refuse(key, "one of "+strings.Join(choices, ", "))
		return fallback
	}
	return value
}

func (p *properties) boolean(key string, fallback bool) bool {
	return p.choice(key, strconv.FormatBool(fallback), "true", "false") == "true"
}

// number returns a value from least to the largest int32.
func (p *properties) number(key string, fallback, least int) int {
	n, err := strconv.ParseInt(p.text(key, strconv.Itoa(fallback)), 10, 64)
	if err != nil || n < int64(least) {
		p.refuse(key, fmt.Sprintf("a whole number from %d up", least))
		return fallback
	}
	return int(min(n, math.MaxInt32))
}

func (p *properties) millis(key string, fallback time.Duration) time.Duration {
	return time.Duration(p.number(key, int(fallback.Milliseconds()), 0)) * time.Millisecond
}

func (p *properties) refuse(key, want string) {
	p.fail(fmt.Errorf("%s must be %s, not %q", key, want, p.values[key]))
}

func (p *properties) fail(err error) { p.err = cmp.Or(p.err, err) }

// finish returns the first bad value, or else warns of the keys nobody read.
// It never prints their values, which may be secrets.
func (p *properties) finish(c *call) error {
	if p.err != nil {
		return p.err
	}
	known := slices.Sorted(maps.Keys(p.asked))
	for _, key := range slices.Sorted(maps.Keys(p.values)) {
		if !p.asked[key] {
			c.warnf("Warning: the property %s is ignored.%s", printable(key), suggest(key, known))
		}
	}
	return nil
}
