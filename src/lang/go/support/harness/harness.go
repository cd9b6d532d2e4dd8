// Package harness runs one entry point on the cases that stakeout or Go's fuzzing engine gives it.
//
// $STAKEOUT_FUZZ names a folder. The harness reads plan.json there, appends a line of JSON to `records`
// for each event, and keeps the running case in `current`, where it outlasts a fatal error.
//
// The package is compiled as part of the target's module, so it keeps to the syntax of Go 1.11.
package harness

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

const (
	// stackLimit and nestingDepth are a small part of what a reproducer gets, to make an overflow cheap.
	stackLimit   = 125000000
	nestingDepth = 2500000
	// mostSamples is how many inputs are recorded for each place that panics, besides ever shorter ones.
	mostSamples = 32
)

// Entry is a function to fuzz.
type Entry struct {
	Types []reflect.Type
	Call  func([]reflect.Value)
	Seeds [][]interface{}
}

type plan struct {
	Entry, Mode  string
	Cases        []input
	Seeds, Words [][]byte
	// Fatal are the cases that have ended an earlier process.
	Fatal []input
	// Corpora are folders of inputs in the format of `go test`: the engine's, and the test's own.
	EngineCorpus, TestCorpus string
	RandomSeed               int64
	Executions               int
	Milliseconds             time.Duration
	TimeoutMilliseconds      time.Duration
	HasSmallNumbers          bool
	TriesNesting             bool
}

type record struct {
	Event     string   `json:"event"`
	Case      *input   `json:"case,omitempty"`
	IsReached bool     `json:"is_reached"`
	Message   string   `json:"message,omitempty"`
	Texts     []string `json:"texts,omitempty"`
	// Microseconds is the processor time of a replayed case.
	Microseconds int64 `json:"microseconds,omitempty"`
}

type runner struct {
	plan
	Entry
	records *os.File
	// serial is odd while a case runs.
	serial uint32
	sites  map[[4]uintptr]*site
}

// site counts the panics in one place.
type site struct{ count, shortest int }

// current is the mapped file. It has the number of cases that were run and that reached the call, as 8
// bytes each, then a byte for the stage, and from byte 24 the running case.
var current []byte

const (
	stageAt, caseAt        = 16, 24
	idle, building, called = 0, 1, 2
)

// Reached is called once the arguments are built, just before the entry point.
func Reached() {
	current[stageAt] = called
	count(current[8:])
}

func count(number []byte) {
	binary.LittleEndian.PutUint64(number, binary.LittleEndian.Uint64(number)+1)
}

// Function makes an entry of a function that takes fuzzed values and calls Reached.
func Function(function interface{}) Entry {
	value := reflect.ValueOf(function)
	return Entry{Types: parameters(function), Call: func(values []reflect.Value) { value.Call(values) }}
}

// FuzzTest makes an entry of the function that a fuzz test passes to `Fuzz`.
func FuzzTest(function interface{}, call func([]reflect.Value), seeds [][]interface{}) Entry {
	return Entry{parameters(function)[1:], func(values []reflect.Value) { Reached(); call(values) }, seeds}
}

func parameters(function interface{}) (all []reflect.Type) {
	for shape := reflect.TypeOf(function); len(all) < shape.NumIn(); {
		all = append(all, shape.In(len(all)))
	}
	return all
}

func open(entries map[string]func() Entry) *runner {
	r, folder := &runner{sites: map[[4]uintptr]*site{}}, os.Getenv("STAKEOUT_FUZZ")
	text, err := os.ReadFile(filepath.Join(folder, "plan.json"))
	check(err)
	check(json.Unmarshal(text, &r.plan))
	r.records, err = os.OpenFile(filepath.Join(folder, "records"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0600)
	check(err)
	file, err := os.OpenFile(filepath.Join(folder, "current"), os.O_RDWR|os.O_CREATE, 0600)
	check(err)
	check(file.Truncate(1 << 20))
	current, err = syscall.Mmap(int(file.Fd()), 0, 1<<20, syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	check(err)
	r.Entry = entries[r.plan.Entry]()
	debug.SetMaxStack(stackLimit)
	return r
}

// begin silences the target and starts to watch for hangs.
func (r *runner) begin() {
	nowhere, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	check(err)
	os.Stdout, os.Stderr, printed = nowhere, nowhere, []*os.File{os.Stdout, os.Stderr}
	log.SetOutput(io.Discard)
	go r.watch()
}

// printed keeps the real streams from being closed by the garbage collector.
var printed []*os.File

// Run does the work that needs no engine.
func Run(entries map[string]func() Entry) {
	r := open(entries)
	r.begin()
	switch r.Mode {
	case "sift":
		r.sift()
	case "replay":
		for _, one := range r.Cases {
			started := processorTime()
			answer, refusal = nil, nil
			result := r.run(r.normalise(one), nestingDepth, true)
			result.Microseconds = (processorTime() - started).Microseconds()
			if result.Event == "returned" && answer != nil {
				result.Texts = []string{answerText()}
			} else if result.Event == "returned" && refusal != nil {
				result.Message = refusal.Error()
			}
			r.write(result)
		}
	case "render":
		for _, one := range r.Cases {
			r.write(record{Event: "rendered", Texts: r.literals(r.normalise(one))})
		}
	}
}

// Fuzz hands the entry point to Go's engine. A panic is recorded and recovered, so the search goes on.
func Fuzz(f *testing.F, entries map[string]func() Entry) {
	r := open(entries)
	for _, one := range r.Cases {
		f.Add(r.pack(r.normalise(one))...)
	}
	types := []reflect.Type{reflect.TypeOf(&testing.T{})}
	for range r.pack(r.normalise(input{})) {
		types = append(types, reflect.TypeOf([]byte{}))
	}
	f.Fuzz(reflect.MakeFunc(reflect.FuncOf(types, nil, false), func(values []reflect.Value) []reflect.Value {
		if printed == nil {
			r.begin()
		}
		parts := make([][]byte, len(values)-1)
		for index := range parts {
			parts[index] = values[index+1].Bytes()
		}
		r.run(r.unpack(parts), 0, false)
		return nil
	}).Interface())
}

// run calls the entry point. In a replay it returns a panic's stack, and in a search it records the case.
func (r *runner) run(one input, depth int, isReplay bool) (result record) {
	values := r.values(one, depth)
	one.store(current[caseAt:])
	count(current)
	current[stageAt] = building
	atomic.AddUint32(&r.serial, 1)
	defer func() {
		cause := recover()
		atomic.AddUint32(&r.serial, 1)
		result.IsReached, current[stageAt] = current[stageAt] == called, idle
		if result.Event == "returned" {
			return
		}
		result.Event = "panicked"
		if isReplay {
			result.Message, result.Texts = fmt.Sprint(cause), []string{string(debug.Stack())}
		} else if place := panicPlace(); r.isWorthRecording(place, one) {
			r.write(record{Event: "failed", Case: &one, Message: fmt.Sprint(place, result.IsReached)})
		}
	}()
	r.Call(values)
	return record{Event: "returned"}
}

// panicPlace is called during a panic. It returns the innermost frames that are outside the runtime.
func panicPlace() (place [4]uintptr) {
	var stack [32]uintptr
	kept := 0
	for _, address := range stack[:runtime.Callers(3, stack[:])] {
		name := runtime.FuncForPC(address - 1).Name()
		if name == "runtime.gopanic" {
			// After a second panic, the frames that raised the first one count.
			kept, place = 0, [4]uintptr{}
		} else if kept < len(place) && !strings.HasPrefix(name, "runtime.") {
			place[kept] = address
			kept++
		}
	}
	return place
}

func (r *runner) isWorthRecording(place [4]uintptr, one input) bool {
	seen := r.sites[place]
	if seen == nil {
		seen = &site{shortest: one.size() + 1}
		r.sites[place] = seen
	}
	seen.count++
	isShorter := one.size() < seen.shortest
	if isShorter {
		seen.shortest = one.size()
	}
	return isShorter || seen.count <= mostSamples || seen.count&(seen.count-1) == 0
}

// watch ends the process when one case has used too much processor time, or has waited for too long.
func (r *runner) watch() {
	limit := r.TimeoutMilliseconds * time.Millisecond
	for seen, since, used := uint32(0), time.Now(), processorTime(); ; time.Sleep(20 * time.Millisecond) {
		if serial := atomic.LoadUint32(&r.serial); serial != seen || serial%2 == 0 {
			seen, since, used = serial, time.Now(), processorTime()
		} else if processorTime()-used > limit || time.Since(since) > 5*limit+time.Second {
			hang, stacks := record{Event: "hung", IsReached: current[stageAt] == called}, make([]byte, 1<<16)
			// A stack is sampled after each slice of about 10 ms that the scheduler gives the case.
			for samples := int(limit/(100*time.Millisecond)) + 2; len(hang.Texts) < samples; runtime.Gosched() {
				hang.Texts = append(hang.Texts, string(stacks[:runtime.Stack(stacks, true)]))
			}
			if atomic.LoadUint32(&r.serial) == seen {
				r.write(hang)
				os.Exit(3)
			}
		}
	}
}

func processorTime() time.Duration {
	var usage syscall.Rusage
	check(syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func (r *runner) write(event record) {
	check(json.NewEncoder(r.records).Encode(event))
}

func check(err error) {
	if err != nil {
		println("the harness failed:", err.Error())
		os.Exit(4)
	}
}
