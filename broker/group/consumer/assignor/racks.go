package assignor

import "slices"

// stray is a partition that its owner would read from another rack.
type stray struct{ topic, partition, owner int }

// alignRacks lets members with the same subscription exchange their strays, which changes nobody's
// load. It reports whether that brought any partition into its owner's rack.
func (g *Group) alignRacks() (improved bool) {
	if !slices.ContainsFunc(g.Members, func(m Member) bool { return m.Rack != "" }) {
		return false
	}
	strays := make([][]stray, len(g.Subscriptions))
	for t, topic := range g.Topics {
		for p, owner := range topic.Owners {
			if m := g.Members[owner]; !g.InRack(m.Rack, t, p) {
				strays[m.Subscription] = append(strays[m.Subscription], stray{t, p, owner})
			}
		}
	}
	for _, some := range strays {
		improved = g.exchange(some) || improved
	}
	return improved
}

// rackRoom is the strays of one rack's members whose places have not been given to another partition.
type rackRoom struct {
	rack   string
	places []int
}

// exchange gives each stray the place of another, with a member in its rack. Those that find none
// keep their own place if it is left, and else take any.
func (g *Group) exchange(strays []stray) (improved bool) {
	var rooms []rackRoom
	for i, s := range strays {
		rack := g.Members[s.owner].Rack
		r := slices.IndexFunc(rooms, func(room rackRoom) bool { return room.rack == rack })
		if r < 0 {
			r, rooms = len(rooms), append(rooms, rackRoom{rack: rack})
		}
		rooms[r].places = append(rooms[r].places, i)
	}
	placed, taken := make([]bool, len(strays)), make([]bool, len(strays))
	for i, s := range strays {
		var roomiest []int
		best := 0
		for r, room := range rooms {
			if len(room.places) > len(roomiest) && g.InRack(room.rack, s.topic, s.partition) {
				best, roomiest = r, room.places
			}
		}
		if len(roomiest) > 0 {
			g.Topics[s.topic].Owners[s.partition] = strays[roomiest[0]].owner
			rooms[best].places, placed[i], taken[roomiest[0]], improved = roomiest[1:], true, true, true
		}
	}
	free := 0
	for i, s := range strays {
		if taken[i] && !placed[i] {
			for taken[free] || !placed[free] {
				free++
			}
			g.Topics[s.topic].Owners[s.partition] = strays[free].owner
			free++
		}
	}
	return improved
}
