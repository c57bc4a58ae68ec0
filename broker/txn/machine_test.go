package txn

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/broker/replica"
	"github.com/zurau-mq/zurau/tools/checks/harness/script"
)

const testExpiration = time.Hour

// stage runs one Machine with a clock and a log of its own. The output of a
// command is the records written, the markers asked for, and the replies.
type stage struct {
	*script.Player
	t       *testing.T
	m       *Machine
	now     time.Time
	log     []replica.Record
	pending script.Log[*Write]
	markers *Markers // asked for, and not yet reported as committed
	clients map[string]Producer
	lastID  int64
	owed    int // replies
}

func newStage(t *testing.T) *stage {
	s := &stage{t: t, m: NewMachine("x", testExpiration), now: time.UnixMilli(1_700_000_000_000), clients: map[string]Producer{}}
	s.Player = script.New(t, s.do)
	return s
}

func (s *stage) step(ev Event) {
	for _, effect := range s.m.Step(s.now, ev, nil) {
		switch e := effect.(type) {
		case Answer:
			e()
		case *Write:
			s.pending.Append(e)
		case Markers:
			// Markers may only say what the committed log has decided.
			if logged := s.replay(); !logged.decided() || !reflect.DeepEqual(logged.Step(s.now, Start{}, nil), []Effect{e}) {
				s.t.Fatalf("markers %v for %v", e, logged.Status())
			}
			s.markers = &e
			s.Say("markers commit=%t epoch=%d %v", e.Commit, e.Producer.Epoch, e.Partitions)
		}
	}
	s.pending.Commit(s.commit)
}

func (s *stage) commit(w *Write) {
	var states []string
	for _, r := range w.Entry.Records {
		s.log = append(s.log, r)
		states = append(states, s.replay().Status().State.String())
	}
	s.Say("log %s", strings.Join(states, "+"))
	s.step(Written{Write: w})
}

func (s *stage) replay() *Machine {
	replay := NewReplay(testExpiration)
	for _, r := range s.log[max(len(s.log)-1, 0):] {
		if err := replay.Record(r); err != nil {
			s.t.Fatal(err)
		}
	}
	return cmp.Or(replay.Transactions["x"], NewMachine("x", testExpiration))
}

func (s *stage) reply(who string, err error, success string) {
	s.owed--
	var code *kerr.Error
	switch {
	case errors.As(err, &code):
		s.Say("%s %s", who, code.Message)
	case errors.Is(err, ErrDelayed):
		s.Say("%s is cut off", who)
	case err == nil:
		s.Say("%s %s", who, success)
	default:
		s.t.Fatal(err)
	}
}

func (s *stage) replyTo(who string) func(error) {
	s.owed++
	return func(err error) { s.reply(who, err, "ok") }
}

// do takes a client's name, and a number: a partition or a connection.
func (s *stage) do(c script.Command) {
	name := c.Text("1")
	p := s.clients[name]
	partition := func() common.TopicPartition {
		return common.TopicPartition{Topic: "t", Partition: int32(c.Int("2", 0))}
	}
	switch c.Verb {
	case "init":
		s.init(name, nil)
	case "bump":
		s.init(name, &p)
	case "copy":
		s.clients[c.Text("2")] = p
	case "add":
		s.step(Add{p, []common.TopicPartition{partition()}, 5, s.replyTo(name)})
	case "leader-adds":
		s.step(Add{p, []common.TopicPartition{partition()}, 0, s.replyTo(name)})
	case "commit", "abort":
		reply := s.replyTo(name)
		s.step(End{Producer: p, Commit: c.Verb == "commit", Connection: uint64(c.Int("2", 5)), Reply: func(g Granted) { reply(g.Err) }})
	case "commit2", "abort2":
		s.step(End{Producer: p, Commit: c.Verb == "commit2", RaisesEpoch: true, AfterMarkers: c.Text("2") == "slowly", FreshID: new(s.lastID + 100), Reply: s.grantTo(name)})
	case "verify":
		s.replyTo(name)(s.m.Verify(p, partition()))
	default:
		s.doToWorld(c)
	}
}

func (s *stage) init(name string, current *Producer) {
	s.lastID++
	s.step(Init{Timeout: time.Minute, Current: current, FreshID: new(s.lastID), Reply: s.grantTo(name)})
}

func (s *stage) grantTo(name string) func(Granted) {
	s.owed++
	return func(g Granted) {
		if g.Err == nil {
			s.clients[name] = g.Producer
		}
		s.reply(name, g.Err, fmt.Sprintf("is %d/%d", g.ID, g.Epoch))
	}
}

func (s *stage) doToWorld(c script.Command) {
	switch c.Verb {
	case "wait":
		script.Wait(&s.now, c.Duration("1", 0), s.m.Deadline, func() { s.step(Tick{}) })
	case "marked":
		if s.markers != nil {
			s.markers = nil
			s.step(Marked{})
		}
	case "hold":
		s.pending.Hold(true)
	case "release":
		s.pending.Hold(false)
		s.pending.Commit(s.commit)
	case "refuse":
		for _, w := range s.pending.Drop() {
			s.step(Written{w, kerr.NotEnoughReplicas})
		}
	case "failover":
		s.pending.Drop()
		s.markers = nil
		s.step(Stop{})
		s.m = s.replay()
		s.step(Start{})
	default:
		s.t.Fatalf("unknown command %q", c.Verb)
	}
}

const begun = `
	init a => log Empty; a is 1/0
	add a 0 => log Ongoing; a ok`

const committing = begun + `
	commit a => log PrepareCommit; markers commit=true epoch=0 [t-0]; a ok`

func TestTransactions(t *testing.T) {
	script.PlayAll(t, map[string]string{
		"prepare, markers, complete": begun + `
			add a 0 => log Ongoing; a ok
			add a 2 => log Ongoing; a ok
			verify a 2 => a ok
			verify a 1 => a TRANSACTION_ABORTABLE
			abort a => log PrepareAbort; markers commit=false epoch=0 [t-0 t-2]; a ok
			verify a 2 => a CONCURRENT_TRANSACTIONS
			marked
			wait 20ms => log CompleteAbort
			verify a 2 => a TRANSACTION_ABORTABLE`,
		"the next transaction waits for the markers and shares a batch": committing + `
			add a 1
			marked => log CompleteCommit+Ongoing; a ok
			verify a 0 => a TRANSACTION_ABORTABLE`,
		"it does not wait for ever": committing + `
			add a 1
			wait 5s => a CONCURRENT_TRANSACTIONS`,
		"an end may be repeated but not reversed": committing + `
			abort a => a INVALID_TXN_STATE
			commit a
			marked => log CompleteCommit+CompleteCommit; a ok
			commit a => log CompleteCommit; a ok
			abort a => a INVALID_TXN_STATE`,
		"a replaced coordinator, which can commit nothing, confirms no end": committing + `
			marked
			hold
			commit a
			wait 5s => a COORDINATOR_NOT_AVAILABLE`,
		"nor that a partition is in the transaction": begun + `
			hold
			add a 0
			wait 5s => a COORDINATOR_NOT_AVAILABLE`,
		"a successor aborts and fences": begun + `
			init b => log PrepareAbort; markers commit=false epoch=1 [t-0]
			commit a => a PRODUCER_FENCED
			marked => log CompleteAbort+Empty; b is 1/2
			add a 0 => a PRODUCER_FENCED
			verify a 0 => a PRODUCER_FENCED
			commit b => b INVALID_TXN_STATE`,
		"a fenced producer cannot abort its successor": `
			init a => log Empty; a is 1/0
			init b => log Empty; b is 1/1
			add b 0 => log Ongoing; b ok
			bump a => a PRODUCER_FENCED
			verify b 0 => b ok`,
		"a repeated bump gets the same epoch": `
			init a => log Empty; a is 1/0
			copy a retry
			bump a => log Empty; a is 1/1
			bump retry => retry is 1/1`,
		"a timeout aborts, even if its first write is refused": begun + `
			hold
			wait 1m
			refuse
			wait 1s => log PrepareAbort; markers commit=false epoch=1 [t-0]
			commit a => a PRODUCER_FENCED`,
		"the next coordinator finishes what was decided": committing + `
			init b
			failover => b NOT_COORDINATOR; markers commit=true epoch=0 [t-0]
			marked
			init b => log CompleteCommit+Empty; b is 1/1`,
		"a slow decision stands": begun + `
			hold
			commit a
			wait 5s => a COORDINATOR_NOT_AVAILABLE
			abort a
			release => log PrepareCommit; markers commit=true epoch=0 [t-0]; a INVALID_TXN_STATE`,
		"an end from an older connection is not applied": begun + `
			commit a 4 => a is cut off
			commit a 6 => log PrepareCommit; markers commit=true epoch=0 [t-0]; a ok`,
		"an unused id expires": `
			init a => log Empty; a is 1/0
			wait 1h => log Dead
			add a 0 => a INVALID_PRODUCER_ID_MAPPING
			init a => log Empty; a is 2/0`,
	}, func(t *testing.T) *script.Player { return newStage(t).Player })
}

const committing2 = begun + `
	copy a old
	commit2 a => log PrepareCommit; markers commit=true epoch=1 [t-0]; a is 1/1`

func TestSecondVersion(t *testing.T) {
	script.PlayAll(t, map[string]string{
		"the last transaction's requests are fenced": committing2 + `
			add old 1 => old PRODUCER_FENCED
			add a 1
			marked => log CompleteCommit+Ongoing; a ok
			add old 2 => old PRODUCER_FENCED
			commit2 old => old PRODUCER_FENCED
			abort2 old => old PRODUCER_FENCED`,
		"the next coordinator knows a repeated end": committing2 + `
			failover => markers commit=true epoch=1 [t-0]
			abort2 old => old INVALID_TXN_STATE
			copy old retry
			commit2 retry => retry is 1/1
			marked
			wait 20ms => log CompleteCommit
			failover
			commit2 old => old is 1/1`,
		"beside older brokers the reply waits for the markers": begun + `
			commit2 a slowly => log PrepareCommit; markers commit=true epoch=1 [t-0]
			wait 5s => a CONCURRENT_TRANSACTIONS
			commit2 a slowly
			marked => a is 1/1`,
		"an empty transaction can only be aborted": committing2 + `
			commit2 a => a INVALID_TXN_STATE
			abort2 a
			marked => log CompleteCommit+CompleteAbort; a is 1/2
			commit2 a => a INVALID_TXN_STATE`,
		"a leader that asks again costs no write": begun + `
			leader-adds a 1 => log Ongoing; a ok
			leader-adds a 1 => a ok`,
		"leaders that wait together share a write": committing2 + `
			add a 2
			add a 1
			marked => log CompleteCommit+Ongoing; a ok; a ok
			failover
			commit2 a => log PrepareCommit; markers commit=true epoch=2 [t-1 t-2]; a is 1/2`,
		"after a timeout the producer aborts and goes on": begun + `
			wait 1m => log PrepareAbort; markers commit=false epoch=1 [t-0]
			commit2 a => a INVALID_TXN_STATE
			abort a => a PRODUCER_FENCED
			abort2 a => a is 1/1`,
		"a successor's epoch is not taken for one's own": begun + `
			init b => log PrepareAbort; markers commit=false epoch=1 [t-0]
			abort2 a => a PRODUCER_FENCED
			marked => log CompleteAbort+Empty; b is 1/2
			init c => log Empty; c is 1/3
			add c 0 => log Ongoing; c ok
			commit c => log PrepareCommit; markers commit=true epoch=3 [t-0]; c ok
			commit2 b => b PRODUCER_FENCED`,
	}, func(t *testing.T) *script.Player { return newStage(t).Player })
}

func TestLastEpochsTransactionEndsWithNewProducerID(t *testing.T) {
	s := newStage(t)
	s.clients["a"] = Producer{77, lastEpoch}
	s.m.status = Status{Producer: s.clients["a"], State: kmsg.TransactionStateEmpty, Timeout: time.Minute, UpdateTime: s.now.UnixMilli()}
	s.Play(`
		add a 0 => log Ongoing; a ok
		copy a old
		commit2 a => log PrepareCommit; markers commit=true epoch=32767 [t-0]; a is 100/0
		failover => markers commit=true epoch=32767 [t-0]
		add old 0 => old PRODUCER_FENCED
		commit2 old => old is 100/0
		add a 1
		marked => log CompleteCommit+Ongoing; a ok
		commit2 a => log PrepareCommit; markers commit=true epoch=1 [t-1]; a is 100/1`)
}

func TestExhaustedEpochTakesNewProducerID(t *testing.T) {
	s := newStage(t)
	s.clients["a"] = Producer{77, lastEpoch}
	s.m.status = Status{Producer: s.clients["a"], State: kmsg.TransactionStateEmpty, UpdateTime: s.now.UnixMilli()}
	var got error
	s.step(Init{Reply: func(g Granted) { got = g.Err }})
	if !errors.Is(got, ErrNeedsProducerID) {
		t.Fatalf("without a fresh id: %v", got)
	}
	s.Play(`
		copy a retry
		bump a => log Empty; a is 1/0
		bump retry => retry is 1/0`)
}

// Whatever happens, every request gets one reply, markers follow the log, and
// an id left alone ends its transaction and goes away.
func TestRandomHistories(t *testing.T) {
	commands := []string{
		"init a", "init b", "bump a", "add a 0", "add a 1", "add b 0", "commit a", "abort a", "commit b", "commit a 1",
		"commit2 a", "abort2 a", "commit2 b", "abort2 b slowly",
		"marked", "marked", "wait 10ms", "wait 6s", "wait 1m", "hold", "release", "refuse", "failover",
	}
	for seed := range uint64(300) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random, s := rand.New(rand.NewPCG(seed, 0)), newStage(t)
			for range 150 {
				s.Run(commands[random.IntN(len(commands))])
			}
			for range 3 {
				for _, command := range []string{"release", "marked", "wait 2h"} {
					s.Run(command)
				}
			}
			if s.owed != 0 || !s.m.Vacant() || !s.replay().Vacant() {
				t.Fatalf("%d replies are owed, and the id is %v", s.owed, s.m.Status())
			}
		})
	}
}
