package group

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/logstore/batch"
)

// stage runs one Machine with a clock and a log of its own. Commands are a verb,
// a client's name and options; the output is what the clients are told.
type stage struct {
	t        *testing.T
	settings *Settings
	m        *Machine
	now      time.Time
	log      []batch.Batch
	held     []*Write
	holding  bool
	clients  map[string]*Identity
	nonces   int
	owed     int // replies
	out      []string
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, now: time.UnixMilli(1_700_000_000_000), clients: map[string]*Identity{}}
	s.settings = &Settings{MaxSize: 3, CommitTimeout: 5 * time.Second, OffsetsRetention: time.Hour}
	s.m = NewMachine("g", s.settings)
	return s
}

// play runs lines of "command => output".
func (s *stage) play(script string) {
	s.t.Helper()
	for line := range strings.Lines(strings.TrimSpace(script)) {
		command, want, _ := strings.Cut(line, "=>")
		if got := s.run(command); got != strings.TrimSpace(want) {
			s.t.Fatalf("%s\n got: %s", strings.TrimSpace(line), got)
		}
	}
}

func (s *stage) step(ev Event) {
	for _, effect := range s.m.Step(s.now, ev, nil) {
		switch e := effect.(type) {
		case Answer:
			e()
		case *Write:
			s.held = append(s.held, e)
		case Erase:
			s.say("erase all=%t %v", e.All, e.Partitions)
		}
	}
	if !s.holding {
		s.commitOne()
	}
}

func (s *stage) commitOne() {
	if len(s.held) == 0 {
		return
	}
	w := s.held[0]
	s.held = s.held[1:]
	s.log = append(s.log, batchOf(w.Entry, s.now))
	s.step(Written{Write: w})
}

func batchOf(e replica.Entry, now time.Time) batch.Batch {
	var b batch.Builder
	if e.Txn != nil {
		b = batch.NewBuilder(batch.Producer{ID: e.Txn.ProducerID, Sequence: batch.NoProducer, Transactional: true})
	}
	for _, r := range e.Records {
		b.Add(now.UnixMilli(), r.Key, r.Value)
	}
	return b.Finish()
}

func (s *stage) say(format string, args ...any) { s.out = append(s.out, fmt.Sprintf(format, args...)) }

func (s *stage) reply(who string, err error, success string) {
	s.owed--
	if code := (*kerr.Error)(nil); errors.As(err, &code) {
		success = code.Message
	}
	s.say("%s %s", who, success)
}

func (s *stage) replyTo(who string) func(error) {
	s.owed++
	return func(err error) { s.reply(who, err, "ok") }
}

type options map[string]string

func (o options) number(key string, otherwise int) int {
	if n, err := strconv.Atoi(o[key]); err == nil {
		return n
	}
	return otherwise
}

func (o options) millis(key, otherwise string) int32 {
	d, _ := time.ParseDuration(cmp.Or(o[key], otherwise))
	return int32(d.Milliseconds())
}

func (o options) partition() metadata.TopicPartition {
	return metadata.TopicPartition{Topic: cmp.Or(o["topic"], "t"), Partition: int32(o.number("p", 0))}
}

func (s *stage) run(command string) string {
	words, o := append(strings.Fields(command), ""), options{}
	for _, word := range words {
		if key, value, ok := strings.Cut(word, "="); ok {
			o[key] = value
		}
	}
	s.out = nil
	if verb, name := words[0], words[1]; !s.runWorld(verb, name, o) {
		s.runClient(verb, name, o)
	}
	return strings.Join(s.out, "; ")
}

func (s *stage) runWorld(verb, arg string, o options) bool {
	switch verb {
	case "wait":
		d, _ := time.ParseDuration(arg)
		end := s.now.Add(d)
		for at := s.m.Deadline(); !at.IsZero() && !at.After(end); at = s.m.Deadline() {
			s.now = at
			s.step(Tick{})
		}
		s.now = end
	case "hold":
		s.holding = true
	case "release":
		s.holding = false
		s.commitOne()
	case "refuse":
		held := s.held
		s.held, s.holding = nil, false
		for _, w := range held {
			s.step(Written{w, kerr.NotEnoughReplicas})
		}
	case "marker":
		s.runWorld("release", "", nil)
		marker := Marker{ProducerID: int64(o.number("txn", 0)), Commit: arg == "commit"}
		s.log = append(s.log, batch.NewMarker(marker.ProducerID, 0, batch.Marker{Commit: marker.Commit}, s.now.UnixMilli()))
		s.step(marker)
	case "failover":
		s.held, s.holding = nil, false
		s.step(Stop{})
		s.m = s.replay()
		s.step(Start{})
	case "expire":
		s.step(Expire{})
	case "drop":
		s.step(PartitionsDeleted{o.partition(): true})
	case "znode":
		written := s.now.UnixMilli() - int64(o.millis("age", "0s"))
		s.step(Adopt{[]Foreign{{o.partition(), int64(o.number("offset", 0)), written, o.number("uncopied", 0) == 1}}, s.now, s.replyTo("znode")})
	case "fetch":
		f := s.m.Fetch([]metadata.TopicPartition{o.partition()}, arg == "stable")[0]
		s.owed++
		s.reply("offset", f.Err, strconv.FormatInt(f.Offset.Offset, 10))
	case "state":
		s.say("%s %d", s.m.State(), len(s.m.Describe().Members))
	default:
		return false
	}
	return true
}

func (s *stage) runClient(verb, name string, o options) {
	if s.clients[name] == nil {
		s.clients[name] = &Identity{Generation: -1}
	}
	if instance, ok := o["instance"]; ok {
		s.clients[name].InstanceID = &instance
	}
	from := *s.clients[name]
	from.Generation = int32(o.number("generation", int(from.Generation)))
	switch verb {
	case "join":
		s.join(name, o)
	case "sync":
		s.sync(name, from)
	case "heartbeat":
		s.step(Heartbeat{from, s.replyTo(name)})
	case "leave":
		reply := s.replyTo(name)
		s.step(Leave{[]Identity{from}, func(errs []error) { reply(errs[0]) }})
		delete(s.clients, name)
	case "commit":
		offset := Offset{o.partition(), int64(o.number("offset", 0)), 3, "note", s.now.UnixMilli(), -1}
		if keep := o.millis("retention", "0s"); keep > 0 {
			offset.ExpireTime, offset.LeaderEpoch = offset.CommitTime+int64(keep), -1
		}
		commit := Commit{From: from, Offsets: []Offset{offset}, Reply: s.replyTo(name)}
		if id := o.number("txn", -1); id >= 0 {
			commit.Txn = &replica.Txn{ProducerID: int64(id)}
		}
		s.step(commit)
	case "delete":
		s.step(Delete{s.replyTo(name)})
	case "forget":
		reply := s.replyTo(name)
		s.step(DeleteOffsets{[]metadata.TopicPartition{o.partition()}, func(r OffsetsDeleted) {
			if len(r.Kept) > 0 {
				r.Err = kerr.GroupSubscribedToTopic
			}
			reply(r.Err)
		}})
	default:
		s.t.Fatalf("unknown command %q", verb)
	}
}

func (s *stage) join(name string, o options) {
	c := s.clients[name]
	req := &kmsg.JoinGroupRequest{
		Version: int16(o.number("v", 3)), MemberID: c.MemberID, InstanceID: c.InstanceID, ProtocolType: cmp.Or(o["type"], consumerProtocol),
		SessionTimeoutMillis: o.millis("session", "10s"), RebalanceTimeoutMillis: o.millis("rebalance", "60s"),
	}
	subscription := kmsg.ConsumerMemberMetadata{Topics: []string{o.partition().Topic}}
	for protocol := range strings.SplitSeq(cmp.Or(o["protocols"], "range"), ",") {
		req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: protocol, Metadata: subscription.AppendTo(nil)})
	}
	s.nonces++
	s.owed++
	s.step(Join{req, name, "/host", strconv.Itoa(s.nonces), func(r *kmsg.JoinGroupResponse) {
		c.MemberID = r.MemberID
		if r.ErrorCode == kerr.UnknownMemberID.Code {
			c.MemberID = ""
		}
		var text string
		if r.ErrorCode == 0 {
			c.Generation, text = r.Generation, fmt.Sprintf("generation %d %s", r.Generation, *r.Protocol)
			if r.LeaderID == r.MemberID {
				text += fmt.Sprintf(" leads %d", len(r.Members))
			}
			if r.SkipAssignment {
				text += " skips"
			}
		}
		s.reply(name, kerr.ErrorForCode(r.ErrorCode), text)
	}})
}

// sync assigns each member its place in the roster.
func (s *stage) sync(name string, from Identity) {
	req := &kmsg.SyncGroupRequest{MemberID: from.MemberID, InstanceID: from.InstanceID, Generation: from.Generation}
	for i, mb := range s.m.Describe().Members {
		req.GroupAssignment = append(req.GroupAssignment, kmsg.SyncGroupRequestGroupAssignment{MemberID: mb.MemberID, MemberAssignment: []byte(strconv.Itoa(i))})
	}
	s.owed++
	s.step(Sync{req, func(r *kmsg.SyncGroupResponse) {
		s.reply(name, kerr.ErrorForCode(r.ErrorCode), "gets "+string(r.MemberAssignment))
	}})
}

// replay builds the group from the log, and checks that its offsets are those in memory.
func (s *stage) replay() *Machine {
	replay := NewReplay(s.settings, batch.NewCodec())
	for _, b := range s.log {
		if err := replay.Batch(b); err != nil {
			s.t.Fatal(err)
		}
	}
	m := cmp.Or(replay.Groups["g"], NewMachine("g", s.settings))
	if got, want := m.Fetch(m.partitions(), true), s.m.Fetch(s.m.partitions(), true); !reflect.DeepEqual(got, want) {
		s.t.Fatalf("the log gives %v, memory has %v", got, want)
	}
	return m
}
