package feature

import (
	"context"
	"errors"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/zurau-mq/zurau/net/wire"
	"github.com/zurau-mq/zurau/zkmeta"
)

// Update is an operator's choice of one feature's level.
type Update struct {
	Feature Feature
	Level   int16
	// Downgrade lets the level fall, and does not let it rise.
	Downgrade bool
}

var errOnlyValidated = errors.New("the updates are valid")

// Update makes all of the updates, or none.
func (s *Switch) Update(ctx context.Context, updates []Update, validateOnly bool) error {
	session, err := s.opts.ZooKeeper.Session(ctx)
	if err == nil {
		err = session.Sync(ctx)
	}
	if err != nil {
		return err
	}
	err = s.decide(ctx, session, func(c census, state *zkmeta.FeatureState) error {
		chosen := zkmeta.Levels{}
		maps.Copy(chosen, state.Chosen)
		for _, u := range updates {
			if err := u.check(c, *state); err != nil {
				return err
			}
			chosen[string(u.Feature)] = u.Level
		}
		state.Chosen = chosen
		if validateOnly {
			return errOnlyValidated
		}
		return nil
	})
	if errors.Is(err, errOnlyValidated) {
		return nil
	}
	return err
}

func (u Update) check(c census, state zkmeta.FeatureState) error {
	refuse := func(format string, args ...any) error {
		return wire.Errorf(kerr.InvalidUpdateVersion, "Invalid update version %d for feature %.100q. "+format, append([]any{u.Level, u.Feature}, args...)...)
	}
	current := state.Offered[string(u.Feature)]
	switch lacking := c.lacking(state, string(u.Feature), u.Level); {
	case !u.Feature.Known():
		return refuse("The features are %v.", All())
	case u.Level < 0 || u.Level > u.Feature.Level():
		return refuse("Its levels are 0 to %d.", u.Feature.Level())
	case u.Level < current && !u.Downgrade:
		return refuse("It is at level %d, and only a downgrade lowers that.", current)
	case u.Level > current && u.Downgrade:
		return refuse("It is at level %d, and a downgrade does not raise that.", current)
	case len(lacking) > 0:
		return refuse("The brokers %v lack it. Every broker that runs or holds a replica must be a Zurau from 0.2.0 on, "+
			"with an inter.broker.protocol.version from 3.6 on.", lacking)
	}
	return nil
}
