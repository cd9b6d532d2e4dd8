package harness

import (
	"math"
	"math/rand"
	"reflect"
	"runtime"
	"sort"
	"testing"
	"time"
)

const (
	// A text is first repeated probeDepth times, to see whether the stack grows by probeGrowth.
	probeDepth, probeGrowth = 8000, 128 << 10
	mostProbes, mostDeep    = 1500, 6
)

var (
	limits = []interface{}{0, 1, 2, 7, 16, 64, 255, 256, 65535, -1, -2, math.MaxInt32, math.MinInt32,
		int64(math.MaxInt64), int64(math.MinInt64)}
	fractions = []float64{0, 1, -1, 0.5, 1e9, 1e300, math.NaN(), math.Inf(1), math.Inf(-1)}
	// commonWords are inserted besides the target's own literals.
	commonWords = []string{"-1", "0", "2147483648", "9223372036854775807", "18446744073709551615", "1e999999999",
		"\xff\xff\xff\xff", "\xff\xff\xff\xff\xff\xff\xff\x7f", "\x7f\xff\xff\xff", "\x00", "\n", "é", "\xf0\x9f"}
)

// sifter keeps the cases that run new statements. Go's engine gives each of its seeds the same time and
// has no dictionary, so this picks its seeds, and tries the target's literals in them.
type sifter struct {
	*runner
	random   *rand.Rand
	until    time.Time
	coverage float64
	kept     []input
	fatal    map[string]bool
}

func (r *runner) sift() {
	s := &sifter{runner: r, random: rand.New(rand.NewSource(r.RandomSeed)), fatal: map[string]bool{}}
	s.until = time.Now().Add(r.Milliseconds * time.Millisecond)
	for _, word := range commonWords {
		s.Words = append(s.Words, []byte(word))
	}
	for _, one := range r.Fatal {
		s.fatal[one.key()] = true
	}
	var kinds []string
	for _, t := range r.Types {
		kinds = append(kinds, t.Kind().String())
	}
	r.write(record{Event: "kinds", Texts: kinds})
	for _, one := range s.given() {
		s.try(one)
	}
	for _, seed := range r.plan.Seeds {
		for index, t := range r.Types {
			if isText(t) && time.Now().Before(s.until) {
				s.try(s.kept[0].with(index, seed))
			}
		}
	}
	for count := 0; count < r.Executions && time.Now().Before(s.until); count++ {
		s.try(s.vary(s.pick()))
	}
	if r.TriesNesting {
		s.nest()
	}
}

// given returns the cases from the plan, the engine and the fuzz test, shortest first.
func (s *sifter) given() []input {
	cases := append([]input{{}}, s.Cases...)
	for _, parts := range readCorpus(s.EngineCorpus) {
		cases = append(cases, s.unpack(parts))
	}
	for _, values := range readCorpus(s.TestCorpus) {
		cases = append(cases, input{Values: values})
	}
	for _, seed := range s.Entry.Seeds {
		var one input
		for _, value := range seed {
			one.Values = append(one.Values, encode(value))
		}
		cases = append(cases, one)
	}
	sort.SliceStable(cases, func(one, other int) bool { return cases[one].size() < cases[other].size() })
	return cases
}

func (one input) key() string {
	data := make([]byte, one.size()+2*len(one.Values)+6)
	one.store(data)
	return string(data)
}

func (s *sifter) try(one input) {
	one = s.normalise(one)
	if len(s.fatal) == 0 || !s.fatal[one.key()] {
		s.run(one, 0, false)
	}
	if coverage := testing.Coverage(); coverage > s.coverage || len(s.kept) == 0 {
		s.coverage, s.kept = coverage, append(s.kept, one)
		s.write(record{Event: "kept", Case: &one})
	}
}

func (s *sifter) pick() input {
	return s.kept[s.random.Intn(len(s.kept))]
}

func (s *sifter) word() []byte {
	return s.Words[s.random.Intn(len(s.Words))]
}

// vary changes one or more of a case's values. Texts are changed more often than numbers.
func (s *sifter) vary(one input) input {
	index := s.random.Intn(len(s.Types))
	for tries := 0; tries < len(s.Types) && !isText(s.Types[index]); tries++ {
		index = s.random.Intn(len(s.Types))
	}
	if t := s.Types[index]; isText(t) {
		one = one.with(index, s.varyText(one.Values[index], index))
	} else {
		one = one.with(index, s.number(t))
	}
	if s.random.Intn(3) == 0 {
		return s.vary(one)
	}
	return one
}

func (s *sifter) number(t reflect.Type) []byte {
	switch fraction := fractions[s.random.Intn(len(fractions))]; {
	case t.Kind() == reflect.Float32:
		return encode(float32(fraction))
	case t.Kind() == reflect.Float64:
		return encode(fraction)
	case s.random.Intn(2) == 0:
		return encode(s.random.Intn(40))
	}
	return encode(limits[s.random.Intn(len(limits))])
}

func (s *sifter) varyText(text []byte, index int) []byte {
	from := s.random.Intn(len(text) + 1)
	to, middle := from, s.word()
	switch other := s.pick().Values[index]; s.random.Intn(10) {
	case 0:
		to, middle = len(text), nil
	case 1:
		to = len(text)
	case 2:
		to = from + len(middle)
	case 3:
		to = from + 1 + s.random.Intn(4)
	case 4:
		to, middle = len(text), other[s.random.Intn(len(other)+1):]
	case 5:
		middle = other
	case 6, 7:
		to, middle = from+s.random.Intn(2), []byte{byte(s.random.Intn(256))}
	case 8:
		if len(s.plan.Seeds) > 0 {
			return s.plan.Seeds[s.random.Intn(len(s.plan.Seeds))]
		}
	}
	if to > len(text) {
		to = len(text)
	}
	return append(append(text[:from:from], middle...), text[to:]...)
}

// nest looks for recursion with no limit. It repeats short parts of the kept texts, and tries those that
// make the stack grow at a depth that overflows it.
func (s *sifter) nest() {
	seen, deep := map[string]bool{}, 0
	for count := 0; count < mostProbes && deep < mostDeep && time.Now().Before(s.until); count++ {
		one, index := s.pick(), s.random.Intn(len(s.Types))
		text := one.Values[index]
		if !isText(s.Types[index]) || len(text) == 0 {
			continue
		}
		from := s.random.Intn(1 + s.random.Intn(len(text)))
		to := from + 1 + s.random.Intn(1+s.random.Intn(6))
		if to > len(text) {
			continue
		}
		one = one.with(index, text[:to])
		one.Nested = &nesting{index, from}
		if key := one.key(); !seen[key] && !s.fatal[key] {
			seen[key] = true
			if s.stackGrowth(one, probeDepth) >= probeGrowth {
				deep++
				s.stackGrowth(one, nestingDepth)
			}
		}
	}
}

// stackGrowth runs a case on a new goroutine, and returns by how many bytes its stack grew.
func (s *sifter) stackGrowth(one input, depth int) int64 {
	growth := make(chan int64)
	go func() {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		s.run(one, depth, true)
		runtime.ReadMemStats(&after)
		growth <- int64(after.StackInuse) - int64(before.StackInuse)
	}()
	return <-growth
}
