package server

// cork does nothing: clearing TCP_NOPUSH on macOS does not send what it held back.
func (c *Conn) cork(bool) {}

// sendUnpaced has nothing to do: macOS does not pace.
func sendUnpaced(uintptr) {}

// eachKeepAlive leaves it to Go to set the keep-alive of each connection.
const eachKeepAlive = 0

func keepAllAlive(uintptr) {}
