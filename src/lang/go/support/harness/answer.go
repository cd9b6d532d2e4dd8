package harness

// This file keeps what a call returned, so that it can be compared with another implementation's answer.

import (
	"encoding/json"
	"fmt"
	"os"
	"reflect"
)

var (
	answer  *interface{}
	refusal error
)

// Answer is given the result of a call. A nil pointer is a refusal, and a nil slice or map is empty.
func Answer(value interface{}, err error) {
	refusal = err
	inner := reflect.ValueOf(value)
	for inner.Kind() == reflect.Ptr || inner.Kind() == reflect.Interface {
		inner = inner.Elem()
	}
	switch kind := inner.Kind(); {
	case err != nil || kind == reflect.Invalid:
		return
	case kind == reflect.Slice && inner.IsNil():
		value = reflect.MakeSlice(inner.Type(), 0, 0).Interface()
	case kind == reflect.Map && inner.IsNil():
		value = struct{}{}
	}
	answer = &value
}

// answerText writes the answer as JSON, or else only its type.
func answerText() string {
	text, err := json.Marshal(*answer)
	if err != nil {
		return fmt.Sprintf(`{"<class>":%q}`, fmt.Sprintf("%T", *answer))
	}
	return string(text)
}

// Expect is deferred before a call, and fails unless that gives the expected answer. This is JSON, or
// "refused", or empty if any value will do. A panic counts as a refusal.
func Expect(expected string) {
	got := "refused"
	if recover() == nil && answer != nil {
		got = answerText()
	}
	var ours, theirs interface{}
	isValue := json.Unmarshal([]byte(got), &ours) == nil
	isEqual := isValue && json.Unmarshal([]byte(expected), &theirs) == nil && reflect.DeepEqual(ours, theirs)
	if got != expected && !isEqual && !(isValue && expected == "") {
		fmt.Fprintf(os.Stderr, "it disagrees: %s, and not %q\n", got, expected)
		os.Exit(1)
	}
}
