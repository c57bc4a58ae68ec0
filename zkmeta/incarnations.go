package zkmeta

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"

	"github.com/zurau-mq/zurau/broker/common/wait"
	"github.com/zurau-mq/zurau/zkmeta/zkclient"
)

// ErrDeregistered means that a broker's registration was deleted under it.
var ErrDeregistered = errors.New("the broker's registration is gone")

// Incarnation is a znode that stands for one registration of a Zurau broker. The two
// are created and deleted together. Its name is never used again, so deleting both
// cannot hit a later registration of the same id. Java brokers have none.
type Incarnation struct {
	// Release is the broker's version of Zurau.
	Release string
	// DirectoryIDs are those of the log directories that the broker has locked.
	DirectoryIDs []string
	// Features are the highest levels that the broker has.
	Features Levels

	path    string
	data    []byte
	version int32
}

type incarnationJSON struct {
	Version      int      `json:"version"`
	Release      string   `json:"release"`
	DirectoryIDs []string `json:"directory_ids"`
	Features     Levels   `json:"features,omitempty"`
}

// Registration is a broker's znode, and the others that its eviction deletes too.
type Registration struct {
	Broker
	// Incarnation is nil for a Java broker.
	Incarnation *Incarnation

	// controllerTerm is set if the broker's session held /controller when this was read.
	controllerTerm *Term
}

// Incarnations registers a broker, and evicts one that has died before its session expires.
type Incarnations struct{ s *Session }

// Register creates the registration and its incarnation node. It fails with
// ErrNodeExists if the id is taken.
func (z Incarnations) Register(ctx context.Context, b Broker, inc Incarnation) (Registration, error) {
	inc.path = incarnationsPath + "/" + itoa(b.ID) + "-" + rand.Text()
	inc.data = encode(incarnationJSON{ownFormat, inc.Release, orEmpty(inc.DirectoryIDs), inc.Features})
	data := b.encode()
	// The set is there for its reply, which has the czxid.
	results, err := z.s.CreateWithParents(ctx, zkclient.CreateOp(BrokerPath(b.ID), data, zkclient.Ephemeral),
		zkclient.SetOp(BrokerPath(b.ID), data, 0), zkclient.CreateOp(inc.path, inc.data, zkclient.Ephemeral))
	var stat zkclient.Stat
	switch {
	case err == nil:
		stat = results[1].Stat
	case errors.Is(err, zkclient.ErrNodeExists):
		// The reply may have been lost, and the incarnation node challenged since.
		var missing error
		stat, missing = z.s.Stat(ctx, inc.path)
		if errors.Is(missing, zkclient.ErrNoNode) {
			return Registration{}, err
		} else if missing != nil {
			return Registration{}, missing
		}
	default:
		return Registration{}, err
	}
	b.Epoch, b.Session = stat.Czxid, z.s.ID()
	return Registration{Broker: b, Incarnation: &inc}, nil
}

func parseIncarnation(node zkclient.Node) (*Incarnation, error) {
	var j incarnationJSON
	err := decodeOwn(node.Data, &j)
	return &Incarnation{Release: j.Release, DirectoryIDs: j.DirectoryIDs, Features: j.Features, data: node.Data, version: node.Stat.Version}, err
}

// Get reads a broker's registration, in the order that makes Evict safe. It
// fails with ErrNoNode if the broker is not registered.
func (z Incarnations) Get(ctx context.Context, id int32) (Registration, error) {
	term, err := z.s.Controller.LatestTerm(ctx)
	if err != nil {
		return Registration{}, err
	}
	holder, err := z.s.Stat(ctx, ControllerPath)
	if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
		return Registration{}, err
	}
	var reg Registration
	if reg.Broker, err = z.s.Brokers.Get(ctx, id); err != nil {
		return Registration{}, err
	}
	if holder.EphemeralOwner != 0 && holder.EphemeralOwner == reg.Session {
		reg.controllerTerm = &term
	}
	reg.Incarnation, err = z.incarnationOf(ctx, reg.Broker)
	return reg, err
}

func (z Incarnations) incarnationOf(ctx context.Context, b Broker) (*Incarnation, error) {
	names, err := z.s.List(ctx, incarnationsPath)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, itoa(b.ID)+"-") }) {
		path := incarnationsPath + "/" + name
		inc, err := getAs(ctx, z.s, path, func(node zkclient.Node) (*Incarnation, error) {
			if node.Stat.Czxid != b.Epoch {
				return nil, nil
			}
			return parseIncarnation(node)
		})
		if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
			return nil, err
		}
		if inc != nil {
			inc.path = path
			return inc, nil
		}
	}
	return nil, nil
}

var errNoIncarnation = errors.New("only a Zurau broker's registration can be deleted")

// Challenge writes to a registration's incarnation node, and returns the registration as
// of that write. An owner that is alive writes back, which makes Evict of the result fail.
func (z Incarnations) Challenge(ctx context.Context, reg Registration) (Registration, error) {
	if reg.Incarnation == nil {
		return reg, errNoIncarnation
	}
	inc := *reg.Incarnation
	stat, err := z.s.Set(ctx, inc.path, inc.data, zkclient.AnyVersion)
	if err != nil {
		return reg, err
	}
	inc.version, reg.Incarnation = stat.Version, &inc
	return reg, nil
}

// Evict deletes a registration and its incarnation node, and /controller if the broker
// held that. It fails with ErrBadVersion if the incarnation node was written or a
// controller elected since reg was read or challenged, and with ErrNoNode if it is gone.
func (z Incarnations) Evict(ctx context.Context, reg Registration) error {
	if reg.Incarnation == nil {
		return errNoIncarnation
	}
	ops := []zkclient.Op{zkclient.DeleteOp(reg.Incarnation.path, reg.Incarnation.version), zkclient.DeleteOp(BrokerPath(reg.ID), zkclient.AnyVersion)}
	if reg.controllerTerm != nil {
		ops = append(ops, zkclient.CheckOp(controllerEpochPath, reg.controllerTerm.Version), zkclient.DeleteOp(ControllerPath, zkclient.AnyVersion))
	}
	_, err := z.s.Multi(ctx, ops...)
	return err
}

// Defend answers every challenge to this session's own registration. It
// returns ErrDeregistered when the registration or its incarnation node is gone, or
// why the context or the session ended.
func (z Incarnations) Defend(ctx context.Context, own Registration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed := wait.NewSignal()
	watcher := z.s.Watch(ctx, func(zkclient.Change) { changed.Raise() })
	if err := watcher.Data(ctx, own.Incarnation.path, BrokerPath(own.ID)); err != nil {
		return err
	}
	for answered := int32(0); ; {
		stats, err := zkclient.ReadPresent(ctx, []string{own.Incarnation.path, BrokerPath(own.ID)}, z.s.Stat)
		if err != nil {
			return err
		}
		if len(stats) < 2 || stats[1].Czxid != own.Epoch {
			return ErrDeregistered
		}
		if stats[0].Version != answered {
			stat, err := z.s.Set(ctx, own.Incarnation.path, own.Incarnation.data, zkclient.AnyVersion)
			if zkclient.Ignore(err, zkclient.ErrNoNode) != nil {
				return err
			}
			answered = stat.Version
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		case <-z.s.Expired():
			return z.s.Err()
		}
	}
}

// Answered reports whether the incarnation node has been written since Challenge returned challenged.
func (z Incarnations) Answered(ctx context.Context, challenged Registration) (bool, error) {
	stat, err := z.s.Stat(ctx, challenged.Incarnation.path)
	return err == nil && stat.Version != challenged.Incarnation.version, err
}
