package assignor

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

// alike returns a group whose members all read all topics, of which nothing is owned.
func alike(members int, sizes ...int) *Group {
	g := &Group{Subscriptions: [][]int{nil}}
	for m := range members {
		g.Members = append(g.Members, Member{Name: fmt.Sprintf("%05d", m)})
	}
	for t, size := range sizes {
		g.Subscriptions[0] = append(g.Subscriptions[0], t)
		g.Topics = append(g.Topics, Topic{slices.Repeat([]int{Nobody}, size)})
	}
	return g
}

func (g *Group) owners() (all []int) {
	for _, t := range g.Topics {
		all = append(all, t.Owners...)
	}
	return all
}

func (g *Group) loads() []int {
	loads := make([]int, len(g.Members))
	for _, m := range g.owners() {
		loads[m]++
	}
	return loads
}

func moves(g *Group, assign func(*Group)) (n int) {
	before := g.owners()
	assign(g)
	for i, m := range g.owners() {
		if m != before[i] {
			n++
		}
	}
	return n
}

func TestRangeDividesTopicsAlikeInTheOrderOfNames(t *testing.T) {
	g := alike(3, 7, 7, 2)
	g.Members[0].Name = "last"
	Range(g)
	if got, want := g.owners(), []int{1, 1, 1, 2, 2, 0, 0, 1, 1, 1, 2, 2, 0, 0, 1, 2}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestUniformMovesOnlyWhatANewMemberGets(t *testing.T) {
	g := alike(1, 60, 60, 1)
	Uniform(g)
	for n := 2; n <= 130; n++ {
		g.Members = append(g.Members, Member{})
		if got := moves(g, Uniform); got != 121/n {
			t.Fatalf("member %d moved %d partitions, want %d", n, got, 121/n)
		}
		if first := g.Topics[0].Owners; n == 2 && (first[0] == first[59]) {
			t.Error("the second member got no part of the first topic")
		}
	}
}

func TestUniformFindsEachPartitionsRackAsMembersCome(t *testing.T) {
	g := alike(0, 36)
	g.InRack = func(rack string, _, partition int) bool { return rack == fmt.Sprint(partition%3) }
	for m := range 6 {
		g.Members = append(g.Members, Member{Rack: fmt.Sprint(m / 2)})
		Uniform(g)
	}
	for p, m := range g.owners() {
		if !g.InRack(g.Members[m].Rack, 0, p) || g.loads()[m] != 6 {
			t.Fatalf("the owners are %v", g.owners())
		}
	}
}

func randomGroup(r *rand.Rand) *Group {
	g := &Group{Subscriptions: make([][]int, 1+r.IntN(4))}
	g.InRack = func(rack string, topic, partition int) bool {
		return rack == fmt.Sprint((topic+partition)%3) || rack == fmt.Sprint(partition%4)
	}
	for m := range len(g.Subscriptions) + r.IntN(12) {
		g.Members = append(g.Members, Member{fmt.Sprint(r.Int()), []string{"", "0", "1", "2"}[r.IntN(4)], m % len(g.Subscriptions)})
	}
	for t := range r.IntN(6) {
		sure := r.IntN(len(g.Subscriptions))
		for s := range g.Subscriptions {
			if s == sure || r.IntN(2) == 0 {
				g.Subscriptions[s] = append(g.Subscriptions[s], t)
			}
		}
		owners := make([]int, 1+r.IntN(20))
		for p := range owners {
			owners[p] = []int{Nobody, sure}[r.IntN(2)]
		}
		g.Topics = append(g.Topics, Topic{owners})
	}
	return g
}

func TestRandomGroupsAreAssignedEvenlyAndForGood(t *testing.T) {
	for seed := range uint64(3000) {
		name := []string{"uniform", "range"}[seed%2]
		g := randomGroup(rand.New(rand.NewPCG(seed, 0)))
		Named(name)(g)
		loads := g.loads()
		for topic, assigned := range g.Topics {
			if name == "range" {
				loads = (&Group{Members: g.Members, Topics: []Topic{assigned}}).loads()
			}
			for _, owner := range assigned.Owners {
				for m, member := range g.Members {
					reads := slices.Contains(g.Subscriptions[member.Subscription], topic)
					if m == owner && !reads || reads && loads[m]+1 < loads[owner] {
						t.Fatalf("seed %d: %s gave topic %d to member %d: %+v", seed, name, topic, owner, g)
					}
				}
			}
		}
		if n := moves(g, Named(name)); n > 0 {
			t.Fatalf("seed %d: %s moved %d partitions of its own result", seed, name, n)
		}
	}
}
