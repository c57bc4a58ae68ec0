package coordinator

import "errors"

// ErrOvertaken refuses a request that its client has probably given up on. The
// connection should be closed, so that a client which did mean it sends it again.
var ErrOvertaken = errors.New("the member has since used a newer connection")

// Committer keeps one group member's commits in order when they come over several
// connections. Connections are numbered in the order in which they were accepted.
type Committer struct {
	connection uint64 // the newest that the member has committed on
	inFlight   int    // how many of its commits the log has yet to confirm
}

// Overtaken reports whether a commit came late, on an older connection, and could undo
// a newer one. rewinds says whether it would move a committed offset back.
func (c *Committer) Overtaken(connection uint64, rewinds func() bool) bool {
	return connection < c.connection && (c.inFlight > 0 || rewinds())
}

// Begin notes a commit that goes to the log.
func (c *Committer) Begin(connection uint64) {
	c.connection = max(c.connection, connection)
	c.inFlight++
}

// End notes that such a commit has been answered.
func (c *Committer) End() { c.inFlight-- }
