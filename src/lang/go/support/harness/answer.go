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

// Answer is given the result of a call.
func Answer(value interface{}, err error) {
	if refusal = err; err == nil {
		answer = &value
	}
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
