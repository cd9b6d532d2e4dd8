package wire

import "testing"

func TestHalf(t *testing.T) {
	if Half(-3) != -2 {
		t.Fatal("Half has changed")
	}
}

func checkHalves(t *testing.T, number int8) {
	if Half(int(number)) != -Half(-int(number)) {
		t.Fatalf("%d has another half than its negative", number)
	}
}

func FuzzHalf(f *testing.F) {
	f.Add(int8(2))
	f.Fuzz(checkHalves)
}
