package command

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

// Properties are Java-style settings of a client, reader or formatter. They
// remember which keys were read, so that the rest can be reported as ignored,
// and the first bad value, so that callers check once, in Finish.
type Properties struct {
	values map[string]string
	asked  map[string]bool
	call   *Call
	// unexpanded has the values whose placeholders nothing expands. One is a bad value once it is read.
	unexpanded map[string]error
	err        error
}

// NewProperties returns properties that start with the values.
func (c *Call) NewProperties(values map[string]string) *Properties {
	p := &Properties{values: map[string]string{}, asked: map[string]bool{}, call: c}
	maps.Copy(p.values, values)
	return p
}

// Properties reads a client's properties as LiteralProperties does, and expands their placeholders.
func (c *Call) Properties(fileFlag, pairFlag string) (*Properties, error) {
	p, err := c.LiteralProperties(fileFlag, pairFlag)
	if err != nil {
		return nil, err
	}
	p.values, p.unexpanded = config.Expand(p.values)
	maps.DeleteFunc(p.values, func(key, _ string) bool { return config.IsProviderKey(key) })
	return p, nil
}

// LiteralProperties reads the file named by fileFlag, then the key=value pairs of
// pairFlag over it. A command need not have both flags.
func (c *Call) LiteralProperties(fileFlag, pairFlag string) (*Properties, error) {
	p := c.NewProperties(nil)
	if c.IsSet(fileFlag) {
		values, err := config.ReadProperties(c.String(fileFlag))
		if err != nil {
			return nil, fmt.Errorf("--%s: %w", fileFlag, err)
		}
		maps.Copy(p.values, values)
	}
	pairs, err := c.Pairs(pairFlag)
	maps.Copy(p.values, pairs)
	return p, err
}

// SetFromFlags lets each flag that was given override its key.
func (p *Properties) SetFromFlags(keyOfFlag map[string]string) {
	for _, flag := range slices.Sorted(maps.Keys(keyOfFlag)) {
		if p.call.IsSet(flag) {
			p.Set(keyOfFlag[flag], p.call.String(flag))
		}
	}
}

// Set overrides a key's value.
func (p *Properties) Set(key, value string) {
	p.values[key] = value
	delete(p.unexpanded, key)
}

// SetDefault gives a key a value, unless it has one.
func (p *Properties) SetDefault(key, value string) { p.values[key] = p.Text(key, value) }

// Has reports whether the key has a value.
func (p *Properties) Has(key string) bool {
	p.asked[key] = true
	if err := p.unexpanded[key]; err != nil {
		p.Fail(fmt.Errorf("%s: %w", key, err))
	}
	_, ok := p.values[key]
	return ok
}

// Exact returns a value with its spaces, as a separator needs.
func (p *Properties) Exact(key, fallback string) string {
	if !p.Has(key) {
		return fallback
	}
	return p.values[key]
}

// Text returns a value without the spaces around it.
func (p *Properties) Text(key, fallback string) string {
	return config.Trim(p.Exact(key, fallback))
}

// Choice returns a value, in lower case, that must be one of the choices.
func (p *Properties) Choice(key, fallback string, choices ...string) string {
	value := strings.ToLower(p.Text(key, fallback))
	if !slices.Contains(choices, value) {
		p.Refuse(key, "one of "+strings.Join(choices, ", "))
		return fallback
	}
	return value
}

// Bool returns a value that must be true or false.
func (p *Properties) Bool(key string, fallback bool) bool {
	return p.Choice(key, strconv.FormatBool(fallback), "true", "false") == "true"
}

// Number returns a value from least to the largest int32.
func (p *Properties) Number(key string, fallback, least int) int {
	n, err := strconv.ParseInt(p.Text(key, strconv.Itoa(fallback)), 10, 64)
	if err != nil || n < int64(least) {
		p.Refuse(key, fmt.Sprintf("a whole number from %d up", least))
		return fallback
	}
	return int(min(n, math.MaxInt32))
}

// Millis returns a value that is given in milliseconds.
func (p *Properties) Millis(key string, fallback time.Duration) time.Duration {
	return time.Duration(p.Number(key, int(fallback.Milliseconds()), 0)) * time.Millisecond
}

// Refuse records that a key's value is not what is wanted.
func (p *Properties) Refuse(key, want string) {
	p.Fail(fmt.Errorf("%s must be %s, not %q", key, want, p.values[key]))
}

// Err returns the first error that was recorded.
func (p *Properties) Err() error { return p.err }

// Fail records an error, unless it is nil or there is an earlier one.
func (p *Properties) Fail(err error) { p.err = cmp.Or(p.err, err) }

// Finish returns the first bad value, or else warns of the keys nobody read.
// It never prints their values, which may be secrets.
func (p *Properties) Finish() error {
	if p.err != nil {
		return p.err
	}
	known := slices.Sorted(maps.Keys(p.asked))
	for _, key := range slices.Sorted(maps.Keys(p.values)) {
		if !p.asked[key] {
			p.call.Warnf("Warning: the property %s is ignored.%s", Printable(key), Suggest(key, known))
		}
	}
	return nil
}
