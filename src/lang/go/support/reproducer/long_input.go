package main

import (
	"bytes"
	"os"
	"strconv"
)

// longInput makes an input of the size that the last argument gives. The control's has a size of 1.
func longInput() []byte {
	size, err := strconv.Atoi(os.Args[len(os.Args)-1])
	if err != nil {
		size = 1
	}
	var input bytes.Buffer
	input.Grow(size)
	// Parts
	return input.Bytes()
}
