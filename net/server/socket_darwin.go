package server

// cork does nothing: clearing TCP_NOPUSH on macOS does not send what it held back.
func (c *Conn) cork(bool) {}

// sendUnpaced has nothing to do: macOS does not pace.
func sendUnpaced(uintptr) {}
