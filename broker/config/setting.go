package config

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// setting is one row of the table. Most rows are read from struct tags:
//
//	key      Kafka's name. Its suffix gives a duration's unit.
//	default  absent for Kafka's null
//	adopted  the default in a cluster that Kafka made, where it differs
//	check    MIN..MAX with either end open, or A|B|C
//	broker   for a topic setting, the broker setting behind it
//	section  starts a section of the manual
//	is       long: a duration of type LONG; class: a Java class; own: not in Kafka; lower: any
//	         letter case; unlisted: Kafka shows no default for it; or a mode
type setting struct {
	Key      string
	kind     kmsg.ConfigType
	mode     mode
	def      string
	nullable bool // it has no default
	adopted  string
	check    string
	broker   string
	section  string
	help     string
	own      bool
	lower    bool
	unlisted bool
	foreign  bool  // Kafka has it, and Zurau does not act on it
	field    []int // nil when no field holds it
}

// mode says whether and where a broker setting may be set at run time.
type mode string

const (
	static      mode = ""
	dynamic     mode = "dynamic"  // for one broker or for all
	perListener mode = "listener" // for one broker, under a listener's prefix
	stored      mode = "stored"   // for one broker, read from ZooKeeper at the start only
	nextStart   mode = "restart"  // for one broker or for all, stored at any time and applied at the start
)

type settings struct {
	broker, topic           []*setting
	brokerByKey, topicByKey map[string]*setting
}

// table is built once, and never changes.
var table = sync.OnceValue(func() *settings {
	t := &settings{broker: fromTags(reflect.TypeFor[Broker]()), topic: fromTags(reflect.TypeFor[Topic]())}
	t.topic = append(t.topic, foreignTopicSettings()...)
	for _, s := range t.topic {
		if s.broker != "" {
			t.broker = append(t.broker, s.brokerSetting())
		}
	}
	t.broker = slices.Concat(t.broker, coarseSettings(), hostAndPortSettings(), providerSettings(), foreignSettings(), authorizerSettings())
	t.brokerByKey, t.topicByKey = byKey(t.broker), byKey(t.topic)
	return t
})

func byKey(list []*setting) map[string]*setting {
	m := make(map[string]*setting, len(list))
	for _, s := range list {
		m[s.Key] = s
	}
	return m
}

func fromTags(t reflect.Type) []*setting {
	var list []*setting
	var section string
	for _, f := range reflect.VisibleFields(t) {
		tag := f.Tag
		if tag.Get("key") == "" {
			continue
		}
		if name, ok := tag.Lookup("section"); ok {
			section = name
		}
		def, hasDefault := tag.Lookup("default")
		s := &setting{
			Key: tag.Get("key"), kind: kindOf(f.Type), def: def, nullable: !hasDefault, adopted: tag.Get("adopted"),
			check: tag.Get("check"), broker: tag.Get("broker"), section: section, help: tag.Get("help"), field: f.Index,
		}
		for flag := range strings.SplitSeq(tag.Get("is"), ",") {
			switch flag {
			case "long":
				s.kind = kmsg.ConfigTypeLong
			case "class":
				s.kind = kmsg.ConfigTypeClass
			case "own":
				s.own = true
			case "unlisted":
				s.unlisted = true
			case "lower":
				s.lower = true
			default:
				s.mode = mode(flag)
			}
		}
		list = append(list, s)
	}
	return list
}

func kindOf(t reflect.Type) kmsg.ConfigType {
	switch t {
	case reflect.TypeFor[bool]():
		return kmsg.ConfigTypeBoolean
	case reflect.TypeFor[int16]():
		return kmsg.ConfigTypeShort
	case reflect.TypeFor[int32](), reflect.TypeFor[time.Duration]():
		return kmsg.ConfigTypeInt
	case reflect.TypeFor[int64]():
		return kmsg.ConfigTypeLong
	case reflect.TypeFor[float64]():
		return kmsg.ConfigTypeDouble
	case reflect.TypeFor[[]string]():
		return kmsg.ConfigTypeList
	case reflect.TypeFor[Secret]():
		return kmsg.ConfigTypePassword
	}
	return kmsg.ConfigTypeString
}

// brokerSetting makes the row of the broker setting behind a topic setting.
func (s *setting) brokerSetting() *setting {
	b := *s
	b.Key, b.broker, b.field, b.mode = s.broker, "", nil, dynamic
	if len(synonyms(b.Key)) > 1 { // a coarser setting has the default
		b.def, b.nullable = "", true
	}
	switch b.Key {
	case "log.retention.ms": // any negative number means -1
		b.check = ""
	case "log.message.format.version":
		b.mode = static
	}
	return &b
}

// coarseSettings are older forms that stand in for a setting in milliseconds.
func coarseSettings() []*setting {
	return []*setting{
		{Key: "log.retention.minutes", kind: kmsg.ConfigTypeInt, nullable: true, help: "Used if log.retention.ms is not set."},
		{Key: "log.retention.hours", kind: kmsg.ConfigTypeInt, def: "168", help: "Used if log.retention.minutes is not set."},
		{Key: "log.roll.hours", kind: kmsg.ConfigTypeInt, def: "168", check: "1..", help: "Used if log.roll.ms is not set."},
		{Key: "log.roll.jitter.hours", kind: kmsg.ConfigTypeInt, def: "0", check: "0..", help: "Used if log.roll.jitter.ms is not set."},
		{Key: "log.flush.scheduler.interval.ms", kind: kmsg.ConfigTypeLong, def: "9223372036854775807", check: "0..", help: "Used if log.flush.interval.ms is not set."},
		{Key: "node.id", kind: kmsg.ConfigTypeInt, def: "-1", check: "-1..", section: "Identity", help: "An alias of broker.id."},
	}
}

// synonyms lists the broker keys that say the same as key, strongest first.
func synonyms(key string) []string {
	switch key {
	case "":
		return nil
	case "log.retention.ms", "log.retention.minutes", "log.retention.hours":
		return []string{"log.retention.ms", "log.retention.minutes", "log.retention.hours"}
	case "log.roll.ms", "log.roll.hours":
		return []string{"log.roll.ms", "log.roll.hours"}
	case "log.roll.jitter.ms", "log.roll.jitter.hours":
		return []string{"log.roll.jitter.ms", "log.roll.jitter.hours"}
	case "log.flush.interval.ms":
		return []string{key, "log.flush.scheduler.interval.ms"}
	}
	return []string{key}
}

const (
	listenerPrefix   = "listener.name."
	plainUsersPrefix = "sasl.plain.users."
)

// baseKey strips a listener's prefix, and a mechanism's after it.
func baseKey(key string) string {
	rest, ok := strings.CutPrefix(key, listenerPrefix)
	if !ok {
		return key
	}
	_, base, _ := strings.Cut(rest, ".")
	if _, last, _ := strings.Cut(base, "."); table().brokerByKey[base] == nil &&
		(strings.HasPrefix(last, "sasl.") || last == "connections.max.reauth.ms") {
		return last
	}
	return base
}

// lookup finds the row of a broker key, prefixed or not. It is nil for a key
// that neither Zurau nor Kafka has.
func lookup(key string) *setting {
	base := baseKey(key)
	if strings.HasPrefix(base, plainUsersPrefix) {
		return &setting{Key: base, kind: kmsg.ConfigTypePassword, nullable: true, own: true}
	}
	if strings.HasPrefix(key, providersKey+".") {
		return providerSetting(key)
	}
	return table().brokerByKey[base]
}

// fallback returns the setting's default, if it has one.
func (s *setting) fallback(native bool) (string, bool) {
	if !native && s.adopted != "" {
		return s.adopted, true
	}
	return s.def, !s.nullable
}

func unit(key string) time.Duration {
	switch key[strings.LastIndexByte(key, '.')+1:] {
	case "hours":
		return time.Hour
	case "minutes":
		return time.Minute
	case "seconds":
		return time.Second
	}
	return time.Millisecond
}

func invalid(key, text, why string) error {
	return fmt.Errorf("Invalid value %s for configuration %s: %s", text, key, why)
}

func isTrue(text string) bool { return strings.EqualFold(strings.TrimSpace(text), "true") }

// SplitList splits a setting of type LIST as Kafka does.
func SplitList(text string) []string {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	items := strings.Split(text, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// value is a parsed setting. Its text is the form that Kafka shows.
type value struct {
	text   string
	whole  int64
	number float64
}

// parse checks text, which was given under key, against the setting.
func (s *setting) parse(key, text string) (value, error) {
	v := value{text: Trim(text)}
	if s.lower || s.kind == kmsg.ConfigTypeBoolean {
		v.text = strings.ToLower(v.text)
	}
	var err error
	switch s.kind {
	case kmsg.ConfigTypeBoolean:
		if v.text != "true" && v.text != "false" {
			return v, invalid(key, text, "Expected value to be either true or false")
		}
		return v, nil
	case kmsg.ConfigTypeList:
		items := SplitList(text)
		v.text = strings.Join(items, ",")
		return v, s.checkChoice(key, items...)
	case kmsg.ConfigTypeShort:
		v.whole, err = strconv.ParseInt(v.text, 10, 16)
	case kmsg.ConfigTypeInt:
		v.whole, err = strconv.ParseInt(v.text, 10, 32)
	case kmsg.ConfigTypeLong:
		v.whole, err = strconv.ParseInt(v.text, 10, 64)
	case kmsg.ConfigTypeDouble:
		v.number, err = strconv.ParseFloat(v.text, 64)
	default:
		return v, s.checkChoice(key, v.text)
	}
	if err != nil || math.IsNaN(v.number) {
		return v, invalid(key, text, "Not a number of type "+s.kind.String())
	}
	if s.kind == kmsg.ConfigTypeDouble {
		v.text = FormatDouble(v.number)
	} else {
		v.text, v.number = strconv.FormatInt(v.whole, 10), float64(v.whole)
	}
	return v, s.checkRange(key, v)
}

func (s *setting) checkChoice(key string, items ...string) error {
	if s.check == "" {
		return nil
	}
	choices := strings.Split(s.check, "|")
	for _, item := range items {
		if !slices.Contains(choices, item) {
			return invalid(key, item, "String must be one of: "+strings.Join(choices, ", "))
		}
	}
	return nil
}

func (s *setting) checkRange(key string, v value) error {
	low, high, _ := strings.Cut(s.check, "..")
	if bound, err := strconv.ParseFloat(low, 64); err == nil && v.number < bound {
		return invalid(key, v.text, "Value must be at least "+low)
	}
	if bound, err := strconv.ParseFloat(high, 64); err == nil && v.number > bound {
		return invalid(key, v.text, "Value must be no more than "+high)
	}
	return nil
}

// FormatDouble writes a number as Java does.
func FormatDouble(n float64) string {
	text, exponent := strconv.FormatFloat(n, 'f', -1, 64), ""
	if size := math.Abs(n); size != 0 && (size < 1e-3 || size >= 1e7) {
		text, exponent, _ = strings.Cut(strconv.FormatFloat(n, 'E', -1, 64), "E")
		power, _ := strconv.Atoi(exponent)
		exponent = "E" + strconv.Itoa(power)
	}
	if !strings.Contains(text, ".") {
		text += ".0"
	}
	return text + exponent
}

// assign parses text into the setting's field of a Broker or Topic.
func (s *setting) assign(fields reflect.Value, key, text string) error {
	v, err := s.parse(key, text)
	if err != nil || s.field == nil {
		return err
	}
	switch f := fields.FieldByIndex(s.field); {
	case f.Type() == reflect.TypeFor[time.Duration]():
		f.SetInt(int64(scale(v.whole, unit(s.Key))))
	case f.CanInt():
		f.SetInt(v.whole)
	case f.CanFloat():
		f.SetFloat(v.number)
	case f.Kind() == reflect.Bool:
		f.SetBool(v.text == "true")
	case f.Kind() == reflect.Slice:
		f.Set(reflect.ValueOf(SplitList(v.text)))
	default:
		f.SetString(v.text)
	}
	return nil
}

func scale(n int64, unit time.Duration) time.Duration {
	if n > int64(Forever/unit) {
		return Forever
	}
	return time.Duration(max(n, -1)) * unit
}
