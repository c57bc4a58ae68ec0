package status

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
)

// amount is a figure that may lack some of its parts. It is then a lower bound.
type amount struct {
	n       int64
	partial bool
}

// unknown is an amount of which no part is known.
func unknown() amount { return amount{partial: true} }

func exactly[N int | int32 | int64](n N) amount { return amount{n: int64(n)} }

// rate rounds up, so that a trickle does not show as nothing.
func rate(perSecond float64, partial bool) amount {
	return amount{int64(math.Ceil(perSecond)), partial}
}

func (a amount) isUnknown() bool { return a == unknown() }

func (a *amount) add(b amount) { *a = amount{a.n + b.n, a.partial || b.partial} }

// worstFirst puts the unknown first, and then the largest.
func worstFirst(a, b amount) int {
	return cmp.Or(first(a.isUnknown(), b.isUnknown()), cmp.Compare(b.n, a.n), first(a.partial, b.partial))
}

// first orders true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	}
	return 1
}

// unit writes a figure out.
type unit func(int64) string

func (a amount) in(write unit) string {
	switch {
	case a.isUnknown():
		return "unknown"
	case a.partial:
		return "at least " + write(a.n)
	}
	return write(a.n)
}

// number groups digits by thousands.
func number(n int64) string {
	text := strconv.FormatInt(n, 10)
	for i := len(text) - 3; i > 0; i -= 3 {
		text = text[:i] + "," + text[i:]
	}
	return text
}

func size(n int64) string {
	if n < 1024 {
		return number(n) + " B"
	}
	scaled, prefixes := float64(n)/1024, "KMGTPE"
	for scaled >= 1024 {
		scaled, prefixes = scaled/1024, prefixes[1:]
	}
	return fmt.Sprintf("%.1f %ciB", scaled, prefixes[0])
}

// Count writes a number with its noun, in the plural if need be.
func Count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(int64(n)) + " " + noun
}
