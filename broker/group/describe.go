package group

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/zurau-mq/zurau/broker/group/classic"
)

// Describe returns the group as DescribeGroups shows it.
func (m *Machine) Describe() kmsg.DescribeGroupsResponseGroup {
	d := m.members.Describe()
	if m.Vacant() {
		d.State = string(classic.Dead)
	}
	return d
}

// Describe returns a group as DescribeGroups shows it. One that does not exist is Dead.
func (c *Coordinator) Describe(ctx context.Context, id string) (d kmsg.DescribeGroupsResponseGroup, err error) {
	err = c.view(ctx, id, func(m *Machine) error {
		d = m.Describe()
		return nil
	})
	return d, err
}

// view reads one group, under its lock.
func (c *Coordinator) view(ctx context.Context, id string, read func(*Machine) error) (result error) {
	sh, err := c.shards.Find(ctx, id)
	if err == nil {
		err = sh.groups.View(id, func(m *Machine) { result = read(m) })
	}
	return cmp.Or(err, result)
}

// each reads every group. Its error says that some are still being loaded.
func (c *Coordinator) each(ctx context.Context, read func(*Machine)) error {
	shards, err := c.shards.Loaded(ctx)
	for _, sh := range shards {
		sh.groups.Each(read)
	}
	return err
}

// List returns the groups. With COORDINATOR_LOAD_IN_PROGRESS some are missing.
func (c *Coordinator) List(ctx context.Context) (groups []kmsg.ListGroupsResponseGroup, err error) {
	err = c.each(ctx, func(m *Machine) { groups = append(groups, m.members.Listed()) })
	return groups, err
}

// Summary is what the metrics show of a group.
type Summary struct {
	ID      string
	Members int
	Offsets []Offset // those in the log
}

// Snapshot returns the groups that this broker coordinates. It waits briefly,
// or until ctx ends, for those that are being loaded, and else leaves them out.
func (c *Coordinator) Snapshot(ctx context.Context) (groups []Summary) {
	_ = c.each(ctx, func(m *Machine) {
		s := Summary{ID: m.id, Members: m.members.Size()}
		for _, f := range m.Fetch(nil, false) {
			s.Offsets = append(s.Offsets, f.Offset)
		}
		groups = append(groups, s)
	})
	return groups
}
