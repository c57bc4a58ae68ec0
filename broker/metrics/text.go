package metrics

import (
	"bufio"
	"strconv"
	"strings"
)

// text writes series straight into a reply. A broker may have half a million, and the client library
// would build, check and sort an object for each. The writer keeps its error for Flush.
type text struct{ *bufio.Writer }

// family is the series of one name. They must be written together.
type family struct {
	text
	name string
}

func (t text) counter(name, help string) family { return t.begin(name, "counter", help) }
func (t text) gauge(name, help string) family   { return t.begin(name, "gauge", help) }

func (t text) begin(name, kind, help string) family {
	_, _ = t.WriteString("# HELP " + name + " " + help + "\n# TYPE " + name + " " + kind + "\n")
	return family{t, name}
}

func (f family) add(l labels, value int64) { f.end(strconv.AppendInt(f.line(l), value, 10)) }

func (f family) addFloat(l labels, value float64) {
	f.end(strconv.AppendFloat(f.line(l), value, 'g', -1, 64))
}

func (f family) line(l labels) []byte {
	line := append(f.AvailableBuffer(), f.name...)
	if l != "" {
		line = append(append(append(line, '{'), l...), '}')
	}
	return append(line, ' ')
}

func (f family) end(line []byte) { _, _ = f.Write(append(line, '\n')) }

// labels are those of a series, as they stand between its braces.
type labels string

const noLabels labels = ""

var escaper = strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`)

func label(name, value string) labels { return noLabels.and(name, value) }

func (l labels) and(name, value string) labels {
	if l != "" {
		l += ","
	}
	return l + labels(name+`="`+escaper.Replace(strings.ToValidUTF8(value, "\uFFFD"))+`"`)
}
