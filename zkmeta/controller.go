package zkmeta

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
)

// ErrMigrating means that a KRaft quorum controls the cluster.
var ErrMigrating = errors.New("the cluster is being migrated to KRaft, which Zurau takes no part in")

// Term is one controller's time in office. Writes that take a Term fail with
// ErrFenced once another controller has been elected. The zero Term fences
// nothing, and is for writers that are not the controller.
type Term struct {
	// Epoch is the controller epoch.
	Epoch int32
	// Version is the znode version of /controller_epoch.
	Version int32
}

// Fence returns the ops that must open a multi of this term.
func (t Term) Fence() []Op {
	if t == (Term{}) {
		return nil
	}
	return []Op{{kind: opFence, path: controllerEpochPath, version: t.Version}}
}

// Controller is the holder of /controller.
type Controller struct {
	BrokerID int32
	// Session owns the znode.
	Session int64
	// Migrating is true if a KRaft controller holds it.
	Migrating bool
}

type controllerJSON struct {
	Version    int    `json:"version"`
	BrokerID   *int32 `json:"brokerid"`
	Timestamp  string `json:"timestamp"`
	KRaftEpoch int32  `json:"kraftControllerEpoch"`
}

func parseController(node Node) (Controller, error) {
	var j controllerJSON
	if err := json.Unmarshal(node.Data, &j); err != nil {
		return Controller{}, err
	}
	if j.BrokerID == nil {
		return Controller{}, errors.New("it has no brokerid")
	}
	return Controller{BrokerID: *j.BrokerID, Session: node.Stat.EphemeralOwner, Migrating: j.KRaftEpoch > 0}, nil
}

// Controller reads who the controller is. It fails with ErrNoNode if there is none.
func (s *Session) Controller(ctx context.Context) (Controller, error) {
	return getAs(ctx, s, ControllerPath, parseController)
}

func parseTerm(node Node) (Term, error) {
	epoch, err := atoi(strings.TrimSpace(string(node.Data)))
	return Term{Epoch: epoch, Version: node.Stat.Version}, err
}

// LatestTerm reads /controller_epoch. Before the first election it is the zero Term.
func (s *Session) LatestTerm(ctx context.Context) (Term, error) {
	term, err := getAs(ctx, s, controllerEpochPath, parseTerm)
	return term, ignore(err, ErrNoNode)
}

// Elect makes the broker the controller, or returns the term that this session
// holds already. It fails with ErrNodeExists if another session is in office.
func (s *Session) Elect(ctx context.Context, brokerID int32) (Term, error) {
	for {
		last, err := getAs(ctx, s, controllerEpochPath, parseTerm)
		if errors.Is(err, ErrNoNode) {
			if _, err = s.Create(ctx, controllerEpochPath, []byte("0"), Persistent); ignore(err, ErrNodeExists) == nil {
				continue
			}
		}
		if err != nil {
			return Term{}, err
		}
		switch holder, err := s.Controller(ctx); {
		case errors.Is(err, ErrNoNode):
		case err != nil:
			return Term{}, err
		case holder.Migrating:
			return Term{}, ErrMigrating
		case holder.Session == s.id:
			// The office belongs to the epoch only if no election came between the reads.
			if now, err := s.LatestTerm(ctx); err != nil || now == last {
				return now, err
			}
			continue
		default:
			return Term{}, nodeError(ControllerPath, 0, ErrNodeExists)
		}
		inherit, err := s.inheritLists(ctx, last)
		if err != nil {
			return Term{}, err
		}
		results, err := s.Multi(ctx, append([]Op{
			CreateOp(ControllerPath, encode(controllerJSON{2, &brokerID, timestamp(), -1}), Ephemeral),
			SetOp(controllerEpochPath, []byte(itoa(last.Epoch+1)), last.Version),
		}, inherit...)...)
		if err == nil {
			return Term{Epoch: last.Epoch + 1, Version: results[1].Stat.Version}, nil
		}
		if !isRace(err) {
			return Term{}, err
		}
	}
}

// Resign deletes /controller, unless the term is over anyway.
func (s *Session) Resign(ctx context.Context, term Term) error {
	_, err := s.Multi(ctx, checkOp(controllerEpochPath, term.Version), DeleteOp(ControllerPath, AnyVersion))
	if isRace(err) {
		return nil
	}
	return err
}
