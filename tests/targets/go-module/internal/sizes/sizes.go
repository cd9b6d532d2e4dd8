// Package sizes is private to its module.
package sizes

// Of reads a length.
//
//go:noinline
func Of(first byte) int {
	return int(first)
}
