package audit

import (
	"slices"

	"github.com/sirupsen/logrus"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/config"
	"github.com/zurau-mq/zurau/net/wire"
)

// The loggers, under Kafka's names.
const (
	rootLogger    = "root"
	requestLogger = "kafka.request.logger"
)

// levelNames are Log4j's, in the order of logrus's levels from FatalLevel.
var levelNames = []string{"FATAL", "ERROR", "WARN", "INFO", "DEBUG", "TRACE"}

// Loggers lists the loggers and their levels, as DescribeConfigs shows them.
func (l *Log) Loggers() []config.Entry {
	entry := func(name string, level logrus.Level) config.Entry {
		text := levelNames[max(level, logrus.FatalLevel)-logrus.FatalLevel]
		return config.Entry{Origin: config.Origin{Key: name, Value: &text, Source: kmsg.ConfigSourceDynamicBrokerLoggerConfig}}
	}
	return []config.Entry{entry(requestLogger, logrus.Level(l.requestLevel.Load())), entry(rootLogger, l.log.Logger.GetLevel())}
}

// SetLoggers changes levels until the broker stops: all of them or none.
func (l *Log) SetLoggers(edits []config.Edit, validateOnly bool) error {
	levels := map[string]logrus.Level{}
	for _, e := range edits {
		level, err := levelAfter(e)
		if err != nil {
			return err
		}
		levels[e.Key] = level
	}
	if validateOnly {
		return nil
	}
	for name, level := range levels {
		if name == rootLogger {
			l.log.Logger.SetLevel(level)
		} else {
			l.requestLevel.Store(int32(level))
		}
	}
	return nil
}

func levelAfter(e config.Edit) (logrus.Level, error) {
	switch i := slices.Index(levelNames, e.Value); {
	case e.Op != kmsg.IncrementalAlterConfigOpSet && e.Op != kmsg.IncrementalAlterConfigOpDelete:
		return 0, wire.Errorf(kerr.InvalidRequest, "%s operation is not allowed for the BROKER_LOGGER resource", e.Op)
	case e.Key != rootLogger && e.Key != requestLogger:
		return 0, wire.Errorf(kerr.InvalidConfig, "Logger %s does not exist! Zurau has %s and %s.", e.Key, rootLogger, requestLogger)
	case e.Op == kmsg.IncrementalAlterConfigOpDelete && e.Key == rootLogger:
		return 0, wire.Errorf(kerr.InvalidRequest, "Removing the log level of the root logger is not allowed")
	case e.Op == kmsg.IncrementalAlterConfigOpDelete:
		return logrus.WarnLevel, nil
	case i < 0:
		return 0, wire.Errorf(kerr.InvalidConfig, "Cannot set the log level of %s to %s as it is not a supported log level. Valid log levels are DEBUG, ERROR, FATAL, INFO, TRACE, WARN", e.Key, e.Value)
	default:
		return logrus.FatalLevel + logrus.Level(i), nil
	}
}
