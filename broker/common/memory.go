package common

// Memory is how many bytes a broker may use in all. Zero is no limit.
type Memory int64

// Share is the size of a buffer that is usual bytes large, but takes at most 1/parts of the memory.
func (m Memory) Share(usual, parts int64) int64 {
	if m == 0 {
		return usual
	}
	return min(usual, max(int64(m)/parts, 1<<20))
}
