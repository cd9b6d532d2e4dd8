// Package wire has bugs that a reproducer can show, and panics that are not bugs.
package wire

import (
	"errors"
	"io"
	"strings"

	"example.invalid/wire/internal/sizes"
)

// Version is set as the package is initialised.
var Version = strings.ToUpper("v1")

// Value returns what follows the key of a setting.
func Value(setting string) string {
	defer func() {
		if cause := recover(); cause != nil {
			panic(cause)
		}
	}()
	if !strings.HasPrefix(setting, "[section]") {
		return ""
	}
	return strings.Split(setting, "=")[1]
}

// Skip counts the records, each of which starts with its length.
func Skip(data []byte) (records int) {
	for at := 0; at < len(data); at += sizes.Of(data[at]) {
		records++
	}
	return records
}

// Depth counts the opening brackets at the start of a text.
func Depth(text string) int {
	if text == "" || text[0] != '[' {
		return 0
	}
	return 1 + Depth(text[1:])
}

// Half rounds towards zero.
func Half(number int) int {
	return number >> 1
}

// Reader reads frames.
type Reader struct {
	source io.Reader
	frame  []byte
}

// NewReader makes a Reader.
func NewReader(source io.Reader) (*Reader, error) {
	var mark [1]byte
	if _, err := source.Read(mark[:]); err != nil || mark[0] != 'W' {
		return nil, errors.New("not a stream of frames")
	}
	return &Reader{source: source}, nil
}

// Frame makes room for the next frame, whose size is in gibibytes.
func (r *Reader) Frame() error {
	var size [1]byte
	_, err := r.source.Read(size[:])
	r.frame = make([]byte, int(size[0]&4)<<30)
	return err
}

// MustKey returns the first letter.
func MustKey(setting string) byte {
	return setting[0]
}

// Letter panics if the index is out of range.
func Letter(index int) byte {
	return "wire"[index]
}

// Pad returns as many bytes as it is asked for.
func Pad(count int) []byte {
	return make([]byte, count)
}

// Drain empties a channel.
func Drain(frames chan []byte) {
	for range frames {
	}
}

// Pool and Lease can each be made from the other.
type Pool struct{ Leases []Lease }

// Lease is a share of a Pool.
type Lease struct{ pool *Pool }

// Lease takes a share.
func (p *Pool) Lease() Lease {
	return Lease{p}
}

// Pool returns the pool that a lease is from.
func (l Lease) Pool() *Pool {
	return l.pool
}
