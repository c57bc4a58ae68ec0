package status

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

// absenceAlarm is how long a broker without replicas is missed. It may have been retired.
const absenceAlarm = 24 * time.Hour

// review says what is wrong, the worst first, or that nothing is.
func (v *snapshot) review() (notices []tag) {
	if v.doubt != "" {
		notices = append(notices, tag{bad, v.doubt})
	}
	var all census
	for _, t := range v.topics {
		all.add(t.census)
	}
	for h, text := range [...]string{
		needsRecovery:   " without a leader or an intact replica in sync. To see the choices, run zurau recover on a damaged replica's broker.",
		offline:         " without a leader: neither writes nor reads are served there.",
		refusing:        " below min.insync.replicas: the leader refuses writes with acks=all.",
		diskFull:        " whose leader's disk is full: writes that do not fit are refused.",
		leaderSilent:    " whose leader does not answer.",
		underReplicated: " with a replica out of sync.",
		followerSilent:  " with a replica that does not answer.",
		moving:          " moving: " + all.moved.String() + ".",
	} {
		if all.of[h] > 0 {
			notices = append(notices, tag{v.healthTag(health(h)).Tone, Count(all.of[h], "partition") + text})
		}
	}
	brokers, replicas := "All brokers", "all replicas"
	for _, b := range v.brokers {
		notices = append(notices, v.reviewBroker(b)...)
		if !v.isLive(b.id) {
			brokers = "All other brokers"
		}
	}
	if all.of[moving] > 0 {
		replicas = "all other replicas"
	}
	if !slices.ContainsFunc(notices, tag.alarms) {
		notices = append(notices, tag{good, brokers + " are up, and " + replicas + " are in sync."})
	}
	slices.SortStableFunc(notices, func(a, b tag) int { return cmp.Compare(a.Tone, b.Tone) })
	return notices
}

func (v *snapshot) reviewBroker(b *brokerRow) (notices []tag) {
	say := func(t tone, text string) { notices = append(notices, tag{t, fmt.Sprint("Broker ", b.id, " ", text)}) }
	stored, told := v.storage[b.id]
	switch state := v.brokerState(b); {
	case !v.isLive(b.id) && b.replicas > 0:
		say(state.Tone, "is down, with "+Count(b.replicas, "replica")+".")
	case !v.isLive(b.id):
		say(state.Tone, "is down. It has no replicas.")
	case !v.answers(b.id):
		say(state.Tone, "does not answer.")
	case told && len(stored.disks) == 0:
		say(warn, "does not let this broker's principal describe the cluster, so its groups and sizes are unknown.")
	case !v.listings[b.id].whole:
		say(warn, "has not listed all of its groups.")
	case slices.ContainsFunc(v.listings[b.id].groups, (*groupState).lacksCommits):
		say(warn, "has not given the offsets of all of its groups.")
	case !told:
		say(warn, "has not described its disks.")
	}
	for _, d := range stored.disks {
		if state := d.state(); state.alarms() {
			say(state.Tone, "has a disk that is "+state.Text+": "+d.path)
		}
	}
	return notices
}
