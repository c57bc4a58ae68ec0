// Package audit logs who did what: each change, refused writes and, when asked to, every request.
// It also has the loggers whose levels clients may set.
//
// What clients chose, such as names, goes only into a line's fields, which the log quotes.
// Everything is safe for concurrent use.
package audit

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/time/rate"

	"github.com/zurau-mq/zurau/broker/common"
	"github.com/zurau-mq/zurau/net/wire"
)

// Caller is who sent a request.
type Caller struct{ Principal, Host, ClientID string }

// Log is a broker's log of who did what.
type Log struct {
	log *logrus.Entry
	// always writes to the same place whatever the level, so that a quiet broker still says who did what.
	always *logrus.Entry
	// requestLevel is the logrus.Level of the request logger.
	requestLevel atomic.Int32
	refusals     sync.Map // error code to *refusalLimit
}

// New returns a Log that writes to a broker's log, whose output must be safe for concurrent use.
func New(log *logrus.Entry) *Log {
	root := log.Logger
	always := &logrus.Logger{Out: root.Out, Formatter: root.Formatter, Hooks: root.Hooks, Level: logrus.InfoLevel}
	l := &Log{log: log, always: always.WithFields(log.Data)}
	l.requestLevel.Store(int32(logrus.WarnLevel))
	return l
}

func (c Caller) fields() logrus.Fields {
	return logrus.Fields{"principal": common.Clip(c.Principal), "address": c.Host, "client_id": common.Clip(c.ClientID)}
}

// LogsRequests reports whether Request has anything to do. It is cheap enough for every request.
func (l *Log) LogsRequests() bool { return l.requestLevel.Load() >= int32(logrus.DebugLevel) }

// Request logs a request that has been answered. errors is how many its reply holds.
func (l *Log) Request(c Caller, key kmsg.Key, version int16, correlationID int32, size int, errors int64, took time.Duration) {
	l.always.WithFields(c.fields()).WithFields(logrus.Fields{
		"request": wire.RequestName(key), "version": version, "correlation_id": correlationID, "bytes": size, "errors": errors, "took": took.String(),
	}).Info("request answered")
}

// Contents logs what a request and its reply hold, if the request logger is at TRACE. resp may be nil.
func (l *Log) Contents(c Caller, correlationID int32, req kmsg.Request, resp kmsg.Response) {
	if l.requestLevel.Load() < int32(logrus.TraceLevel) {
		return
	}
	l.always.WithFields(c.fields()).WithFields(logrus.Fields{
		"request": wire.RequestName(kmsg.Key(req.Key())), "correlation_id": correlationID, "asked": show(req), "answer": show(resp),
	}).Info("request contents")
}

// Each error code may cause refusalsAtOnce lines, and then one in refusalInterval. So a common
// error does not hide a rare one.
const refusalsAtOnce, refusalInterval = 10, 5 * time.Second

type refusalLimit struct {
	lines    *rate.Limiter
	unlogged atomic.Int64
}

// RefusedWrite logs that a partition's records were refused, unless that has happened too often.
func (l *Log) RefusedWrite(c Caller, tp common.TopicPartition, cause error) {
	code := wire.Code(cause)
	found, ok := l.refusals.Load(code)
	if !ok {
		found, _ = l.refusals.LoadOrStore(code, &refusalLimit{lines: rate.NewLimiter(rate.Every(refusalInterval), refusalsAtOnce)})
	}
	limit := found.(*refusalLimit)
	if !limit.lines.Allow() {
		limit.unlogged.Add(1)
		return
	}
	line := l.log.WithFields(c.fields()).WithFields(logrus.Fields{
		"topic": common.Clip(tp.Topic), "partition": tp.Partition, "error": wire.ErrorName(code), "reason": common.Clip(*wire.Message(cause)),
	})
	if n := limit.unlogged.Swap(0); n > 0 {
		line = line.WithField("unlogged", n)
	}
	level := logrus.WarnLevel
	if code == kerr.NotLeaderForPartition.Code { // every change of leader causes some
		level = logrus.InfoLevel
	}
	line.Log(level, "write refused")
}
