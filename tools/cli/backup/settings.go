package backup

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/zurau-mq/zurau/tools/cli/command"
)

const (
	cleanupPolicy  = "cleanup.policy"
	retentionMs    = "retention.ms"
	retentionBytes = "retention.bytes"
	maxMessage     = "max.message.bytes"
	timestampType  = "message.timestamp.type"
	minInSync      = "min.insync.replicas"
	beforeMax      = "message.timestamp.before.max.ms"
	afterMax       = "message.timestamp.after.max.ms"
	differenceMax  = "message.timestamp.difference.max.ms"

	// restoring is 285 years in milliseconds. As retention.ms, it also marks a topic that a restore
	// has made and not finished, so that the next run knows that the settings are not the user's.
	restoring = "9000000000021"
)

// number reads a setting. One that is missing counts as -1, which is no limit.
func number(settings map[string]string, key string) int64 {
	n, err := strconv.ParseInt(settings[key], 10, 64)
	if err != nil {
		return -1
	}
	return n
}

func hasPolicy(settings map[string]string, policy string) bool {
	return slices.Contains(command.SplitList(settings[cleanupPolicy]), policy)
}

// inheritedSettings picks the brokers' defaults that a topic must not lose in a cluster with others.
func inheritedSettings(own, all map[string]string) map[string]string {
	inherited := map[string]string{}
	for _, key := range []string{cleanupPolicy, retentionMs, retentionBytes, maxMessage, timestampType} {
		if own[key] == "" && all[key] != "" {
			inherited[key] = all[key]
		}
	}
	return inherited
}

// portable returns a backup's settings with the user's, and without those that name the source's brokers or format.
func portable(kept, overrides map[string]string) map[string]string {
	settings := map[string]string{}
	maps.Copy(settings, kept)
	for _, key := range []string{"leader.replication.throttled.replicas", "follower.replication.throttled.replicas", "message.format.version"} {
		delete(settings, key)
	}
	for key, value := range overrides {
		if settings[key] = value; value == "" {
			delete(settings, key)
		}
	}
	return settings
}

// whileRestoring returns a new topic's settings: for Kafka from 3.6 on, and for those before.
func whileRestoring(final map[string]string) [2]map[string]string {
	newer := maps.Clone(final)
	maps.Copy(newer, map[string]string{
		cleanupPolicy: "delete", retentionMs: restoring, retentionBytes: "-1", timestampType: "CreateTime", maxMessage: fmt.Sprint(math.MaxInt32),
	})
	older := maps.Clone(newer)
	newer[beforeMax], newer[afterMax], older[differenceMax] = restoring, restoring, restoring
	return [2]map[string]string{newer, older}
}

// batchBytes leaves room for a codec that makes a batch larger.
func batchBytes(settings map[string]string) int {
	limit := int64(1 << 20)
	for _, key := range []string{maxMessage, "segment.bytes"} {
		if n := number(settings, key); n >= 0 {
			limit = min(limit, n)
		}
	}
	return int(limit * 7 / 8)
}

// contents is what a topic's settings must allow for, in its neediest partition.
type contents struct {
	// age is how long ago the oldest record was stamped, and lead how far ahead the newest is, in milliseconds.
	age, lead int64
	bytes     int64
	largest   int64 // record, as a batch of its own
	nullKey   bool
}

func (c contents) join(other contents) contents {
	return contents{max(c.age, other.age), max(c.lead, other.lead), max(c.bytes, other.bytes), max(c.largest, other.largest), c.nullKey || other.nullKey}
}

// retention returns higher values for the limits that would delete records at once.
// With them, the records last as long as if they were new.
func (c contents) retention(settings map[string]string) map[string]string {
	needed := map[string]string{}
	// What would go within a few minutes could go before anyone has read it.
	soon := min((10 * time.Minute).Milliseconds(), number(settings, retentionMs)/2)
	for key, used := range map[string]int64{retentionMs: c.age + soon, retentionBytes: c.bytes} {
		if limit := number(settings, key); hasPolicy(settings, "delete") && limit >= 0 && used > limit {
			needed[key] = fmt.Sprint(used + limit)
		}
	}
	return needed
}

// fit fails if a topic with the settings would change, refuse or delete records.
func (c contents) fit(settings map[string]string) error {
	needed := c.retention(settings)
	for key, used := range map[string]int64{maxMessage: c.largest, beforeMax: c.age, afterMax: c.lead} {
		if limit := number(settings, key); limit >= 0 && used > limit {
			needed[key] = fmt.Sprint(2 * used)
		}
	}
	if settings[timestampType] == "LogAppendTime" {
		needed[timestampType] = "CreateTime"
	}
	if c.nullKey && hasPolicy(settings, "compact") {
		needed[cleanupPolicy] = "delete"
	}
	var err error
	for _, key := range slices.Sorted(maps.Keys(needed)) {
		err = errors.Join(err, fmt.Errorf("its %s=%s would change, refuse or delete records. Set it to %s, or let the restore make the topic.", key, settings[key], needed[key]))
	}
	return err
}
