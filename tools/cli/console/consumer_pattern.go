package console

import (
	"cmp"
	"context"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/zurau-mq/zurau/broker/common/javaregex"
	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/broker/metadata"
	"github.com/zurau-mq/zurau/tools/cli/command"
	"github.com/zurau-mq/zurau/tools/cli/connect"
	"github.com/zurau-mq/zurau/tools/zkconsumer"
)

// topicsInterval is how often follow looks for new topics.
const topicsInterval = 5 * time.Second

// A topicPattern is --include.
type topicPattern struct {
	*javaregex.Pattern
	excludeInternal bool
}

func readTopicPattern(c *command.Call, excludeInternal bool) (*topicPattern, error) {
	pattern, err := zkconsumer.TopicPattern(cmp.Or(c.String("include"), c.String("whitelist")))
	return &topicPattern{pattern, excludeInternal}, err
}

// options has the client match topics by itself. It is nil for
// a pattern that Go's syntax cannot say, such as ^(?!test).*.
func (p topicPattern) options() []kgo.Opt {
	if _, err := regexp.Compile(p.String()); err != nil {
		return nil
	}
	options := []kgo.Opt{kgo.ConsumeRegex(), kgo.ConsumeTopics(p.String())}
	if p.excludeInternal {
		options = append(options, kgo.ConsumeExcludeTopics("^("+metadata.OffsetsTopic+"|"+metadata.TransactionsTopic+")$"))
	}
	return options
}

// follow keeps a client without those options on the topics that match, until the command ends.
func (p topicPattern) follow(c *command.Call, client connect.Client) {
	ctx, stop := context.WithCancel(c.Ctx)
	c.Defer(stop)
	go func() {
		for err := error(nil); err == nil; err = wait.Sleep(ctx, topicsInterval) {
			topics, err := client.ListTopicsWithInternal(ctx)
			if err != nil {
				continue // fetches report a cluster that is down
			}
			wanted := slices.DeleteFunc(topics.Names(), func(name string) bool {
				return !p.MatchesName(name) || p.excludeInternal && metadata.IsInternal(name)
			})
			gone := slices.DeleteFunc(client.Kgo.GetConsumeTopics(), func(name string) bool { _, ok := topics[name]; return ok })
			client.Kgo.PurgeTopicsFromConsuming(gone...)
			client.Kgo.AddConsumeTopics(wanted...)
		}
	}()
}
