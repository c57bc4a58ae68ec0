package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// contender is a program with its durability.
type contender string

const (
	kafka              contender = "kafka"                 // its defaults: no fsync
	kafka4             contender = "kafka4"                // Kafka 4 in KRaft mode, with its defaults
	kafkaFsync         contender = "kafka-fsync"           // flush.messages=1
	zurau              contender = "zurau"                 // log.flush.before.ack=false
	zurauFsync         contender = "zurau-fsync"           // its defaults
	zurauNoCopies      contender = "zurau-no-copies"       // as zurau, with offsets.zookeeper.copy=false
	zurauFsyncNoCopies contender = "zurau-fsync-no-copies" // as zurau-fsync, likewise
	zurauACLs          contender = "zurau-acls"            // as zurau, with 10,000 ACLs
	bare               contender = "bare"
	bareFsync          contender = "bare-fsync"
	// rawDisk is no broker: it writes large pieces to the machine's disk as fast as that takes them.
	rawDisk contender = "disk"
	// fasterKafka is whichever of kafka and kafka4 did better. Only targets name it.
	fasterKafka contender = "faster-kafka"
	// These are clients of zurau.
	kcat        contender = "kcat"
	javaTools   contender = "java-tools"
	mirrorMaker contender = "mirrormaker"
)

func (c contender) isBare() bool { return c == bare || c == bareFsync }

func (c contender) isZurau() bool {
	return strings.HasPrefix(string(c), "zurau") || c == kcat || c == javaTools || c == mirrorMaker
}

// sample holds one run's figures by their units.
type sample map[string]float64

// row is one kind of work.
type row struct {
	name, title string
	brokers     int
	// disturbs marks work that restarts brokers. It runs last, and is no warm-up.
	disturbs bool
	// long work runs only when it is named. secure work needs a TLS listener, and logins one with SASL.
	long, secure, logins bool
	// slow work takes its own time, not a run's. It is a warm-up only for want of another.
	slow bool
	// cloud work runs on models of cloud volumes. It, and work that writes, runs for the plan's writeTime.
	cloud, writes bool
	// once is for work that is its own repetition.
	once    bool
	measure func(context.Context, *rig) (sample, error)
	targets []target
}

func (r *row) wants(who contender) bool {
	return slices.ContainsFunc(r.targets, func(t target) bool { return t.ours == who || slices.Contains(t.peers(), who) || t.ceiling() == who })
}

type resultKey struct {
	row string
	who contender
}

type results map[resultKey][]sample

// measureAll starts each cluster once, and runs every row that needs it.
func measureAll(ctx context.Context, p plan, chosen []*row) (results, error) {
	all := results{}
	var failures []error
	if slices.ContainsFunc(chosen, func(r *row) bool { return r.wants(rawDisk) }) && p.includes(rawDisk) {
		failures = append(failures, all.measureDisk(p))
	}
	for _, shape := range []row{{brokers: 1}, {brokers: 3}, {brokers: 3, cloud: true}} {
		for _, sharing := range [][]contender{{kafka, kafkaFsync}, {kafka4}, {zurau, kcat, javaTools, mirrorMaker}, {zurauFsync}, {zurauNoCopies}, {zurauFsyncNoCopies}, {zurauACLs}, {bare}, {bareFsync}} {
			var jobs []job
			for _, r := range chosen {
				for _, who := range sharing {
					if r.brokers == shape.brokers && r.cloud == shape.cloud && r.wants(who) && p.includes(who) {
						jobs = append(jobs, job{r, who})
					}
				}
			}
			if len(jobs) > 0 && ctx.Err() == nil {
				failures = append(failures, all.measureOn(ctx, p, jobs))
			}
		}
	}
	return all, errors.Join(failures...)
}

func (p plan) includes(who contender) bool {
	return len(p.only) == 0 || slices.Contains(p.only, string(who))
}

type job struct {
	*row
	who contender
}

func (all results) measureOn(ctx context.Context, p plan, jobs []job) (err error) {
	g, err := startRig(ctx, p, jobs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, g.close()) }()
	steady := slices.DeleteFunc(slices.Clone(jobs), func(j job) bool { return j.disturbs })
	warming := slices.DeleteFunc(slices.Clone(steady), func(j job) bool { return j.slow })
	if len(warming) == 0 {
		warming = slices.Clone(steady)
	}
	if err := warmUp(ctx, p, g, warming); err != nil {
		return err
	}
	for _, j := range append(steady, slices.DeleteFunc(jobs, func(j job) bool { return !j.disturbs })...) {
		for i := 0; i < p.runs && (i == 0 || !j.once); i++ {
			g.profile = ""
			if i == 0 && p.profile != "" {
				g.profile = fmt.Sprintf("%s/%s-%s.prof", p.profile, j.name, j.who)
			}
			duration := p.duration
			if j.cloud || j.writes {
				duration = p.writeTime
			}
			s, runErr := g.run(ctx, j, duration, true)
			if runErr != nil {
				err = errors.Join(err, fmt.Errorf("%s on %s: %w", j.name, j.who, runErr))
				break
			}
			fmt.Fprintf(os.Stderr, "%-12s %-12s %s\n", j.name, j.who, s)
			all[resultKey{j.name, j.who}] = append(all[resultKey{j.name, j.who}], s)
		}
	}
	return err
}

// warmUp takes the JVMs through all of the work, so that it is compiled for it.
func warmUp(ctx context.Context, p plan, g *rig, jobs []job) error {
	if len(jobs) == 0 {
		return nil
	}
	total := p.warmUp * time.Duration(min(jobs[0].brokers, 2))
	if jobs[0].who.isZurau() || jobs[0].who.isBare() {
		// Only ZooKeeper is a JVM, and only copies of offsets keep it busy.
		if jobs = slices.DeleteFunc(jobs, func(j job) bool { return j.name != "commits" }); len(jobs) == 0 {
			return nil
		}
		total = p.warmUp / 6
	}
	each := min(total/time.Duration(len(jobs)), 5*time.Second)
	for i := range int(total / each) { // only the time under load counts
		if _, err := g.run(ctx, jobs[i%len(jobs)], each, false); err != nil {
			return fmt.Errorf("warming up with %s: %w", jobs[i%len(jobs)].name, err)
		}
	}
	return nil
}
