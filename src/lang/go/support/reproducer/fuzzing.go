package main

// This file stands in for testing.F and testing.T, so that a fuzz test can run outside `go test`.

import (
	"fmt"
	"os"
	"reflect"
	"testing"
)

// fuzzingT turns a failed check into a panic.
type fuzzingT struct {
	testing.TB
	isSkipped bool
	// isLenient ignores failures. A test's set-up may read seeds from files that are not there.
	isLenient bool
	cleanups  []func()
}

// fuzzingF collects a fuzz test's seeds and its function.
type fuzzingF struct {
	fuzzingT
	seeds    [][]interface{}
	function interface{}
}

// replayFuzzTest runs a fuzz test on one input.
func replayFuzzTest(test func(*fuzzingF), arguments ...interface{}) {
	values := make([]reflect.Value, len(arguments))
	for index, argument := range arguments {
		values[index] = reflect.ValueOf(argument)
	}
	loadFuzzTest(test, true).call(values)
}

func loadFuzzTest(test func(*fuzzingF), isLenient bool) *fuzzingF {
	f := &fuzzingF{fuzzingT: fuzzingT{isLenient: isLenient}}
	test(f)
	return f
}

func (f *fuzzingF) Add(seed ...interface{})   { f.seeds = append(f.seeds, seed) }
func (f *fuzzingF) Fuzz(function interface{}) { f.function = function }

func (f *fuzzingF) call(arguments []reflect.Value) {
	f.Run("", func(t *fuzzingT) {
		reflect.ValueOf(f.function).Call(append([]reflect.Value{reflect.ValueOf(t)}, arguments...))
	})
}

func (*fuzzingT) Run(_ string, test func(*fuzzingT)) bool {
	t := new(fuzzingT)
	defer func() {
		if t.isSkipped {
			_ = recover()
		}
		for index := len(t.cleanups) - 1; index >= 0; index-- {
			t.cleanups[index]()
		}
	}()
	test(t)
	return true
}

func (t *fuzzingT) fail(message string) {
	if !t.isLenient {
		panic("the fuzz test fails: " + message)
	}
}

func (t *fuzzingT) SkipNow() {
	t.isSkipped = true
	panic("the fuzz test is skipped")
}

func (t *fuzzingT) TempDir() string {
	folder, err := os.MkdirTemp("", "")
	if err != nil {
		panic(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	return folder
}

func (t *fuzzingT) Error(words ...interface{})                 { t.fail(fmt.Sprint(words...)) }
func (t *fuzzingT) Errorf(format string, words ...interface{}) { t.fail(fmt.Sprintf(format, words...)) }
func (t *fuzzingT) Fatal(words ...interface{})                 { t.fail(fmt.Sprint(words...)) }
func (t *fuzzingT) Fatalf(format string, words ...interface{}) { t.fail(fmt.Sprintf(format, words...)) }
func (t *fuzzingT) Fail()                                      { t.fail("") }
func (t *fuzzingT) FailNow()                                   { t.fail("") }
func (t *fuzzingT) Skip(...interface{})                        { t.SkipNow() }
func (t *fuzzingT) Skipf(string, ...interface{})               { t.SkipNow() }
func (t *fuzzingT) Cleanup(cleanup func())                     { t.cleanups = append(t.cleanups, cleanup) }
func (t *fuzzingT) Skipped() bool                              { return t.isSkipped }
func (*fuzzingT) Setenv(name, value string)                    { _ = os.Setenv(name, value) }
func (*fuzzingT) Failed() bool                                 { return false }
func (*fuzzingT) Name() string                                 { return "Fuzz" }
func (*fuzzingT) Log(...interface{})                           {}
func (*fuzzingT) Logf(string, ...interface{})                  {}
func (*fuzzingT) Helper()                                      {}
func (*fuzzingT) Parallel()                                    {}
